/* An array in a file that can seek, read and written in pieces.
 *
 * A piece of frame-major data is one run from each frame, and a system call for each run. The longer the
 * rows, the fewer fit in a piece, until the runs are a few bytes each. Such an array goes through a
 * transposed store, in which each row is contiguous. Transposing is done in square tiles, so both its sides
 * move long runs.
 */
#pragma once

#include "client/cli/array/format.h"
#include "client/cli/array/runs.h"

uint64_t store_bytes(const struct store *store);

/* The axes that are longer than 1, from the slowest to the fastest. */
struct rp_shape stored_shape(const rowpipe_array *array);

/* Whether the pieces, one after another, are the samples in their stored order. */
bool pieces_are_in_order(const struct pieces *pieces);

/* Moving the pieces' runs one by one would cost more than transposing the array. */
bool pieces_need_transposing(const struct pieces *pieces, unsigned sample_size);

/* So few pieces share the array's lines that to read all of it for each costs less than transposing it. */
bool pieces_take_few_passes(const struct pieces *pieces);

bool store_read(const struct store *store, uint64_t first_row, uint64_t rows, void *piece,
                struct rp_error *error);
bool store_write(const struct store *store, uint64_t first_row, uint64_t rows, const void *piece,
                 struct rp_error *error);

/* In memory. An element may have any size. */
void transpose_matrix(void *to, const void *from, size_t height, size_t width, size_t element_size);

/* Copies an array between two stores, of which one is transposed. */
bool store_transpose(const struct store *from, const struct store *to, struct rp_error *error);

/* Copies an array between two stores that are not transposed, from C order to Fortran's or back. `shape` has
 * two or more axes, the slowest of `from` first. */
bool store_reverse(const struct store *from, const struct store *to, const struct rp_shape *shape,
                   struct rp_error *error);
