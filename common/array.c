#include "common/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const struct rp_type_info types[RP_TYPE_END] = {
    [RP_BOOL] = {"bool", "bool", 'b', 1, false},    [RP_I8] = {"i8", "int8", 'i', 1, false},
    [RP_U8] = {"u8", "uint8", 'u', 1, false},       [RP_I16] = {"i16", "int16", 'i', 2, false},
    [RP_U16] = {"u16", "uint16", 'u', 2, false},    [RP_I32] = {"i32", "int32", 'i', 4, true},
    [RP_U32] = {"u32", "uint32", 'u', 4, true},     [RP_I64] = {"i64", "int64", 'i', 8, true},
    [RP_U64] = {"u64", "uint64", 'u', 8, true},     [RP_F16] = {"f16", "float16", 'f', 2, false},
    [RP_F32] = {"f32", "float32", 'f', 4, false},   [RP_F64] = {"f64", "float64", 'f', 8, true},
    [RP_C64] = {"c64", "complex64", 'c', 8, false}, [RP_C128] = {"c128", "complex128", 'c', 16, true},
};

const struct rp_type_info *rp_type_info(enum rp_type type)
{
    return type >= RP_BOOL && type < RP_TYPE_END ? &types[type] : NULL;
}

bool rp_type_parse(const char *name, enum rp_type *type, struct rp_error *error)
{
    for (enum rp_type each = RP_BOOL; each < RP_TYPE_END; each++) {
        if (!strcasecmp(name, types[each].name) || !strcasecmp(name, types[each].numpy_name)) {
            *type = each;
            return true;
        }
    }
    return rp_fail(error, RP_INVALID,
                   "no type \"%s\"; the types are bool, i8 to i64, u8 to u64, f16, f32, f64, c64 and c128",
                   name);
}

bool rp_shape_bytes(const struct rp_shape *shape, enum rp_type type, uint64_t *bytes, struct rp_error *error)
{
    int64_t size = rp_type_size(type);
    bool empty = false;
    for (unsigned axis = 0; axis < shape->rank; axis++) {
        if (shape->extents[axis] == 0)
            empty = true;
        else if (__builtin_mul_overflow(size, shape->extents[axis], &size))
            return rp_fail(error, RP_LIMIT, "the shape %s is too large: its bytes do not fit in 63 bits",
                           rp_shape_text(shape).text);
    }
    *bytes = empty ? 0 : (uint64_t)size;
    return true;
}

bool rp_shape_axis(const struct rp_shape *shape, int64_t axis, unsigned *index, struct rp_error *error)
{
    const int64_t rank = shape->rank;
    if (rank == 0)
        return rp_fail(error, RP_INVALID, "an array of shape () has no axis for rows to run along");
    if (axis < -rank || axis >= rank)
        return rp_fail(error, RP_INVALID,
                       "axis %" PRId64 " is out of range for the shape %s: choose from %" PRId64
                       " to %" PRId64,
                       axis, rp_shape_text(shape).text, -rank, rank - 1);
    *index = (unsigned)(axis < 0 ? axis + rank : axis);
    return true;
}

struct rp_shape_text rp_shape_text(const struct rp_shape *shape)
{
    struct rp_shape_text out = {"("};
    size_t used = 1;
    for (unsigned axis = 0; axis < shape->rank; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRIu64, axis ? ", " : "",
                                 shape->extents[axis]);
    out.text[used] = ')';
    return out;
}

static inline void reverse_words(uint8_t *data, size_t size, size_t word_size)
{
    for (size_t at = 0; at < size; at += word_size) {
        uint8_t word[sizeof(double)];
        memcpy(word, data + at, word_size);
        for (size_t each = 0; each < word_size; each++)
            data[at + each] = word[word_size - 1 - each];
    }
}

void rp_swap_bytes(void *data, size_t size, enum rp_type type)
{
    const unsigned word_size = rp_type_size(type) / (rp_type_is_complex(type) ? 2 : 1);
    if (word_size == 2)
        reverse_words(data, size, 2);
    else if (word_size == 4)
        reverse_words(data, size, 4);
    else if (word_size == 8)
        reverse_words(data, size, 8);
}
