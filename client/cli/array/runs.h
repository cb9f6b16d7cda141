/* Moves parts of a stored array to or from memory, as runs of samples, with a system call for each. */
#pragma once

#include "client/cli/array/decoder.h"
#include "client/cli/io/file.h"
#include "common/items.h"
#include "common/span.h"
#include "common/util.h"

#define TILE_BYTES (4 * RP_MIB)

enum {
    SHORT_RUN_BYTES = 1024, /* a system call costs about as much as transposing this many */
    LONGEST_GAP = 4096,     /* and as much as reading this many */
    FEW_RUNS = 64,          /* in a piece, they cost less than the piece's trip to the daemon */
};

enum direction { READ, WRITE };

struct store {
    const struct file *file;
    uint64_t start; /* the offset of the first sample */
    unsigned sample_size;
    struct rp_layout layout;
    bool transposed;         /* the file holds (outer, inner, length); the layout of a piece is unchanged */
    struct decoder *decoder; /* if it has no file, this is read instead */
    struct rp_shape apart;   /* as in its pieces */
};

/* Copies `count` elements of `size` bytes. A pitch is the bytes from one to the next. */
void copy_strided(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, uint64_t count,
                  size_t size);

/* In memory, the block's runs lie end to end. */
bool store_move_block(const struct store *store, enum direction direction, struct rp_block block,
                      char *memory, struct rp_error *error);

/* Part of an array in C order. */
struct subarray {
    struct rp_shape array;
    uint64_t corner[RP_MAX_DIMENSIONS], sides[RP_MAX_DIMENSIONS];
};

/* Walk over an array in tiles with these sides, or less at its edges. The second is false after the last. */
struct subarray subarray_first(const struct rp_shape *array, const uint64_t *tile);
bool subarray_next(struct subarray *box, const uint64_t *tile);

/* Of its first sample, in the array. */
uint64_t subarray_offset(const struct subarray *box);

/* In memory, the box is an array of its own. */
bool store_move_box(const struct store *store, enum direction direction, const struct subarray *box,
                    char *memory, struct rp_error *error);

/* Of the axes [first, end). */
uint64_t product_over(const uint64_t *factors, unsigned first, unsigned end);

/* Steps the index along axes [first, end), in C order. Returns false once it is back at 0. */
bool next_index(uint64_t *index, const uint64_t *extents, unsigned first, unsigned end);
