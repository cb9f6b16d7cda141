/* Reads part of an array of any format, by way of the decoder of the whole. */
#pragma once

#include "client/cli/array/format.h"

/* The reader has begun on the whole array, and its `part` is set. From now on its array is that part. */
bool part_begin_reading(struct reader *reader, struct rp_error *error);
