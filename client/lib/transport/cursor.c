#include "client/lib/transport/cursor.h"

#include <string.h>

void rp_cursor_init(struct rp_cursor *cursor, void *base, const struct rp_span *span, unsigned sample_bytes)
{
    *cursor = (struct rp_cursor){.base = base, .left = span->count * span->length * sample_bytes};
    const unsigned count = rp_span_blocks(span, cursor->blocks);
    for (struct rp_block *block = cursor->blocks; block < cursor->blocks + count; block++) {
        block->offset *= sample_bytes;
        block->run_length *= sample_bytes;
        block->pitch *= sample_bytes;
    }
}

void rp_cursor_init_bytes(struct rp_cursor *cursor, void *base, uint64_t bytes)
{
    *cursor = (struct rp_cursor){.base = base, .blocks = {{0, 1, bytes, bytes}}, .left = bytes};
}

struct iovec rp_cursor_peek(const struct rp_cursor *cursor)
{
    const struct rp_block *block = &cursor->blocks[cursor->block];
    return (struct iovec){cursor->base + block->offset + cursor->run * block->pitch + cursor->run_done,
                          block->run_length - cursor->run_done};
}

/* Moves over the rest of the run at hand, or over `most` bytes of it, and returns what it passed. */
static inline struct iovec step(struct rp_cursor *cursor, uint64_t most)
{
    struct iovec run = rp_cursor_peek(cursor);
    if (most < run.iov_len) {
        run.iov_len = most;
        cursor->run_done += most;
    } else {
        cursor->run_done = 0;
        if (++cursor->run == cursor->blocks[cursor->block].runs) {
            cursor->run = 0;
            cursor->block++;
        }
    }
    cursor->left -= run.iov_len;
    return run;
}

void rp_cursor_skip(struct rp_cursor *cursor, uint64_t bytes)
{
    while (bytes)
        bytes -= step(cursor, bytes).iov_len;
}

uint64_t rp_cursor_scattered(const struct rp_cursor *cursor, uint64_t run_bytes)
{
    const struct rp_block *block = &cursor->blocks[cursor->block];
    if (block->runs == 1 || block->run_length >= run_bytes)
        return 0;
    return (block->runs - cursor->run) * block->run_length - cursor->run_done;
}

size_t rp_cursor_vectors(const struct rp_cursor *cursor, uint64_t run_bytes, struct iovec *vectors,
                         size_t room)
{
    struct rp_cursor ahead = *cursor;
    size_t count = 0;
    while (count < room && ahead.left && !rp_cursor_scattered(&ahead, run_bytes))
        vectors[count++] = step(&ahead, UINT64_MAX);
    return count;
}

void rp_cursor_gather(struct rp_cursor *cursor, uint8_t *packed, size_t bytes)
{
    for (const uint8_t *end = packed + bytes; packed < end;) {
        const struct iovec run = step(cursor, (size_t)(end - packed));
        packed = mempcpy(packed, run.iov_base, run.iov_len);
    }
}

void rp_cursor_scatter(struct rp_cursor *cursor, const uint8_t *packed, size_t bytes)
{
    for (const uint8_t *end = packed + bytes; packed < end;) {
        const struct iovec run = step(cursor, (size_t)(end - packed));
        memcpy(run.iov_base, packed, run.iov_len);
        packed += run.iov_len;
    }
}
