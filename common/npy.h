/* The head of a .npy file or of a member of a .npz: a magic string, a version, a length, and then a Python
 * dictionary of the type, the order and the shape. */
#pragma once

#include "common/array.h"

#define RP_NPY_MAGIC "\x93NUMPY"

enum {
    RP_NPY_MAGIC_SIZE = sizeof RP_NPY_MAGIC - 1,
    RP_NPY_LONGEST_TEXT = UINT16_MAX, /* only structured types need more */
    RP_NPY_LONGEST_READ = RP_NPY_MAGIC_SIZE + 2 + 4 + RP_NPY_LONGEST_TEXT,
    RP_NPY_LONGEST_WRITTEN = 320,
};

struct rp_npy_header {
    enum rp_type type;
    struct rp_shape shape;
    bool fortran, big_endian;
    const char *unreadable; /* set on failure, if the header is sound but its array is not one of numbers */
};

/* Stops short of `size` only at the end. */
typedef bool rp_npy_input(void *from, void *data, size_t size, size_t *got, struct rp_error *error);

/* Reads up to the first sample. `name` is for messages. */
bool rp_npy_read(rp_npy_input *read, void *from, const char *name, struct rp_npy_header *header,
                 struct rp_error *error);

/* Writes all that comes before the first sample, and returns its size. */
size_t rp_npy_format(const struct rp_npy_header *header, char out[RP_NPY_LONGEST_WRITTEN]);
