/* The part of a store that deals with planes whose axes are not neighbours, and with their results. A piece
 * holds such items whole, end to end, and so does a transposed store. */
#pragma once

#include "client/cli/array/format.h"
#include "client/cli/array/runs.h"
#include "common/items.h"

/* Any such array has these five axes, from the slowest to the fastest. An item is LINES by ALONG, and the
 * other three number the items. */
enum { APART_OUTER, APART_LINES, APART_BETWEEN, APART_ALONG, APART_INNER, APART_RANK };

/* For the `apart` of pieces. Its rank is 0 if the items lie end to end in the array too. */
struct rp_shape apart_shape(const struct rp_shape *shape, struct rp_axes axes, bool fortran);

/* These serve the functions of store.h with the like names. */
bool apart_needs_transposing(const struct pieces *pieces, uint64_t rows, unsigned sample_size);
bool apart_move(const struct store *store, enum direction direction, uint64_t first, uint64_t count,
                char *piece, struct rp_error *error);
bool apart_transpose(const struct store *from, const struct store *to, struct rp_error *error);
