/* The text at the head of a .npy file: a Python dictionary of the type, the order and the shape. */
#pragma once

#include "client/lib/rowpipe.h"
#include "common/error.h"

/* Sets all of the array but its data, and tells whether the samples are big-endian. */
bool npy_header_parse(const char *text, rowpipe_array *array, bool *big_endian, struct rp_error *error);
