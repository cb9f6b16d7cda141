/* A cursor over the bytes of some rows, where they lie in their array, in the order of a payload. */
#pragma once

#include <stddef.h>
#include <sys/uio.h>

#include "common/span.h"

struct rp_cursor {
    uint8_t *base;
    struct rp_block blocks[RP_SPAN_MAX_BLOCKS]; /* in bytes */
    unsigned block;
    uint64_t run, run_done;
    uint64_t left; /* bytes; 0 at the end, where only rp_cursor_vectors may be called */
};

void rp_cursor_init(struct rp_cursor *cursor, void *base, const struct rp_span *span, unsigned sample_bytes);
void rp_cursor_init_bytes(struct rp_cursor *cursor, void *base, uint64_t bytes);

/* The rest of the run at hand. */
struct iovec rp_cursor_peek(const struct rp_cursor *cursor);
void rp_cursor_skip(struct rp_cursor *cursor, uint64_t bytes);

/* The bytes ahead that lie in a block of runs shorter than `run_bytes`; 0 if the block at hand is no such. */
uint64_t rp_cursor_scattered(const struct rp_cursor *cursor, uint64_t run_bytes);

/* Lists the runs ahead, without moving, as far as the first block of runs shorter than `run_bytes`. */
size_t rp_cursor_vectors(const struct rp_cursor *cursor, uint64_t run_bytes, struct iovec *vectors,
                         size_t room);

/* Both copy, and move on. */
void rp_cursor_gather(struct rp_cursor *cursor, uint8_t *packed, size_t bytes);
void rp_cursor_scatter(struct rp_cursor *cursor, const uint8_t *packed, size_t bytes);
