#include "client/lib/walk.h"

#include <string.h>

void rp_walk_init(struct rp_walk *walk, void *base, const struct rp_span *span, unsigned sample_bytes)
{
    *walk = (struct rp_walk){.base = base, .left = span->count * span->length * sample_bytes};
    const unsigned count = rp_span_blocks(span, walk->blocks);
    for (struct rp_block *block = walk->blocks; block < walk->blocks + count; block++) {
        block->offset *= sample_bytes;
        block->run_length *= sample_bytes;
        block->pitch *= sample_bytes;
    }
}

void rp_walk_init_bytes(struct rp_walk *walk, void *base, uint64_t bytes)
{
    *walk = (struct rp_walk){.base = base, .blocks = {{0, 1, bytes, bytes}}, .left = bytes};
}

struct iovec rp_walk_peek(const struct rp_walk *walk)
{
    const struct rp_block *block = &walk->blocks[walk->block];
    return (struct iovec){walk->base + block->offset + walk->run * block->pitch + walk->run_done,
                          block->run_length - walk->run_done};
}

/* Moves over the rest of the run at hand, or over `most` bytes of it, and returns what it passed. */
static inline struct iovec step(struct rp_walk *walk, uint64_t most)
{
    struct iovec run = rp_walk_peek(walk);
    if (most < run.iov_len) {
        run.iov_len = most;
        walk->run_done += most;
    } else {
        walk->run_done = 0;
        if (++walk->run == walk->blocks[walk->block].runs) {
            walk->run = 0;
            walk->block++;
        }
    }
    walk->left -= run.iov_len;
    return run;
}

void rp_walk_skip(struct rp_walk *walk, uint64_t bytes)
{
    while (bytes)
        bytes -= step(walk, bytes).iov_len;
}

uint64_t rp_walk_scattered(const struct rp_walk *walk, uint64_t run_bytes)
{
    const struct rp_block *block = &walk->blocks[walk->block];
    if (block->runs == 1 || block->run_length >= run_bytes)
        return 0;
    return (block->runs - walk->run) * block->run_length - walk->run_done;
}

size_t rp_walk_vectors(const struct rp_walk *walk, uint64_t run_bytes, struct iovec *vectors, size_t room)
{
    struct rp_walk ahead = *walk;
    size_t count = 0;
    while (count < room && ahead.left && !rp_walk_scattered(&ahead, run_bytes))
        vectors[count++] = step(&ahead, UINT64_MAX);
    return count;
}

void rp_walk_gather(struct rp_walk *walk, uint8_t *packed, size_t bytes)
{
    for (const uint8_t *end = packed + bytes; packed < end;) {
        const struct iovec run = step(walk, (size_t)(end - packed));
        packed = mempcpy(packed, run.iov_base, run.iov_len);
    }
}

void rp_walk_scatter(struct rp_walk *walk, const uint8_t *packed, size_t bytes)
{
    for (const uint8_t *end = packed + bytes; packed < end;) {
        const struct iovec run = step(walk, (size_t)(end - packed));
        memcpy(run.iov_base, packed, run.iov_len);
        packed += run.iov_len;
    }
}
