/* The head of a .npy file or of a member of a .npz: a magic string, a version, a length, and then a Python
 * dictionary of the type, the order and the shape. */
#pragma once

#include "client/lib/rowpipe.h"
#include "common/error.h"

#define NPY_MAGIC "\x93NUMPY"

enum { NPY_MAGIC_SIZE = sizeof NPY_MAGIC - 1 };

struct npy_header {
    rowpipe_array array; /* with no data */
    bool big_endian;
    const char *unreadable; /* set on failure, if the header is sound but its array is not one of numbers */
};

/* Stops short of `size` only at the end. */
typedef bool npy_input(void *from, void *data, size_t size, size_t *got, struct rp_error *error);

/* Reads up to the first sample. `name` is for messages. */
bool npy_header_read(npy_input *read, void *from, const char *name, struct npy_header *header,
                     struct rp_error *error);
