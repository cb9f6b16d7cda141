/* Sample types and array shapes, as the client, the wire and the devices all see them. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define RP_MAX_DIMENSIONS 8
#define RP_MAX_OPERANDS 16 /* of one job */
#define RP_MAX_NAME 63     /* bytes in the name of an operand or a preset */
#define RP_MAX_COLUMNS 128 /* that have names */
#define RP_COLUMN_LIST_BYTES (RP_MAX_COLUMNS * (RP_MAX_NAME + sizeof ", "))

/* The values are those of Type in rowpipe.proto. */
enum rp_type {
    RP_BOOL = 1, /* one byte; anything but 0 counts as 1 */
    RP_I8,
    RP_U8,
    RP_I16,
    RP_U16,
    RP_I32,
    RP_U32,
    RP_I64,
    RP_U64,
    RP_F16,
    RP_F32,
    RP_F64,
    RP_C64,
    RP_C128,
    RP_TYPE_END,
};

struct rp_type_info {
    const char *name;       /* "f32" */
    const char *numpy_name; /* "float32" */
    char kind;              /* NumPy's: b, i, u, f or c */
    unsigned size;
    bool needs_double; /* single precision would lose some of its digits */
};

/* NULL for a number that is no type. */
const struct rp_type_info *rp_type_info(enum rp_type type);

/* Takes our names and NumPy's, in any letter case. */
bool rp_type_parse(const char *name, enum rp_type *type, struct rp_error *error);

static inline unsigned rp_type_size(enum rp_type type)
{
    return rp_type_info(type)->size;
}

static inline bool rp_type_is_complex(enum rp_type type)
{
    return type == RP_C64 || type == RP_C128;
}

static inline enum rp_type rp_working_type(bool is_complex, bool is_double)
{
    if (is_complex)
        return is_double ? RP_C128 : RP_C64;
    return is_double ? RP_F64 : RP_F32;
}

/* Turns `size` bytes of samples from one byte order to the other. */
void rp_swap_bytes(void *data, size_t size, enum rp_type type);

struct rp_shape {
    unsigned rank;
    uint64_t extents[RP_MAX_DIMENSIONS];
};

/* Fails unless the size, with empty axes counted as 1, fits in 63 bits. After it, no offset can overflow. */
bool rp_shape_bytes(const struct rp_shape *shape, enum rp_type type, uint64_t *bytes, struct rp_error *error);

/* Turns NumPy's axis, which may count from the end, into an index. */
bool rp_shape_axis(const struct rp_shape *shape, int64_t axis, unsigned *index, struct rp_error *error);

struct rp_shape_text {
    char text[RP_MAX_DIMENSIONS * 22 + 4];
};

/* "(128, 400, 400)". The text lasts to the end of the full expression. */
struct rp_shape_text rp_shape_text(const struct rp_shape *shape);
