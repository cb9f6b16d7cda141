/* Where a run of rows lies in memory. All offsets, strides and pitches here count samples. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define RP_ANY_PROCESSOR __host__ __device__
#else
#define RP_ANY_PROCESSOR
#endif

/* Rows [first, first + count) of an array laid out as (outer, length, inner). */
struct rp_span {
    uint64_t length, inner;
    uint64_t first, count;
    /* False: offsets count from the start of the whole array. True: only these rows are there, as in a data
     * frame: for each outer index touched, a block of (length, its rows) in C order. */
    bool packed;
};

struct rp_row_place {
    uint64_t offset;     /* of the row's first sample */
    uint64_t stride;     /* from one of its samples to the next */
    uint64_t neighbours; /* rows of the span, this one included, that start at offset, offset + 1, ... */
};

/* Finds the span's row number `row`, counted from 0. */
RP_ANY_PROCESSOR static inline struct rp_row_place rp_span_locate(const struct rp_span *span, uint64_t row)
{
    const uint64_t at = span->first + row, end = span->first + span->count;
    const uint64_t outer_first = at - at % span->inner, outer_end = outer_first + span->inner;
    const uint64_t low = outer_first > span->first ? outer_first : span->first;
    const uint64_t high = outer_end < end ? outer_end : end;

    struct rp_row_place place;
    place.offset = span->packed ? (low - span->first) * span->length + (at - low)
                                : outer_first * span->length + (at - outer_first);
    place.stride = span->packed ? high - low : span->inner;
    place.neighbours = high - at;
    return place;
}

/* A strided copy: `runs` runs of `run_length` samples, `pitch` apart. */
struct rp_block {
    uint64_t offset, runs, run_length, pitch;
};

#define RP_SPAN_MAX_BLOCKS 3

/* Cuts the span into the copies that pack it: part of an outer index, whole ones, and part of another. Laid
 * end to end, their runs are the packed form. Returns how many there are. */
unsigned rp_span_blocks(const struct rp_span *span, struct rp_block blocks[RP_SPAN_MAX_BLOCKS]);
