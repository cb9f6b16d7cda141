/* Prefetches the input of later tiles. A processor waits on only a few lines at once, so asking for a whole
 * tile in one go would stall it. Asked for a little at a time, memory works while the steps do. */
#pragma once

#include "common/util.h"

#define CACHE_LINE ((size_t)64)

/* Runs of bytes that are yet to be asked for. Where they are all of a piece, each is a cache line. */
struct rp_lookahead {
    const char *next;
    size_t run_bytes, pitch, runs;
    size_t runs_per_step;
};

static inline void prefetch(const char *address)
{
    __builtin_prefetch(address, 0, 2);
}

/* Call before each step. */
static inline void look_ahead(struct rp_lookahead *ahead)
{
    const size_t runs = rp_min(ahead->runs, ahead->runs_per_step);
    for (size_t run = 0; run < runs; run++, ahead->next += ahead->pitch)
        for (size_t at = 0; at < ahead->run_bytes; at += CACHE_LINE)
            prefetch(ahead->next + at);
    ahead->runs -= runs;
}

/* For a long loop of arithmetic, which prefetches these bytes as it goes. Where there are none to ask for, it
 * gets `cached`, of the same size. See rp_cpu_program.prefetched. */
static inline const char *bytes_ahead(struct rp_lookahead *ahead, size_t bytes, const void *cached)
{
    if (!ahead->runs || ahead->pitch != CACHE_LINE)
        return cached;
    const char *start = ahead->next;
    const size_t lines = rp_min(ahead->runs, bytes / CACHE_LINE);
    ahead->next += lines * CACHE_LINE;
    ahead->runs -= lines;
    return start;
}
