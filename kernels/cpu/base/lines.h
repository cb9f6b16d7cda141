/* Where a view's rows lie. In a pass they are the lines of its items; elsewhere `lines` is NULL, and they are
 * the items themselves. */
#pragma once

#include "kernels/cpu/base/program.h"

/* What a pass's row plan runs on. Its rows count from the first line of the first item that the job's chunk
 * holds, as do those of its operands. Its input and its result may begin later. */
struct rp_pass_chunk {
    struct rp_chunk base;
    uint64_t input_first, result_first;
    bool may_bypass_cache; /* it writes the job's result, and not in place */
};

/* NULL if the chunk is a job's own. */
static inline const struct rp_pass_chunk *rp_pass_chunk_of(const struct rp_chunk *chunk)
{
    return rp_cpu_program_of(chunk)->pass ? RP_CONTAINER(chunk, const struct rp_pass_chunk, base) : NULL;
}

static inline uint64_t rows_in(const struct rp_view *view, const struct rp_lines *lines)
{
    return view->span.count * (lines ? lines->count : 1);
}

static inline struct rp_row_place locate_row(const struct rp_span *span, const struct rp_lines *lines,
                                             uint64_t row)
{
    if (!lines)
        return rp_span_locate(span, row);
    const uint64_t line = row % lines->count;
    struct rp_row_place place = rp_span_locate(span, row / lines->count);
    place.offset += line * lines->pitch * place.stride;
    if (lines->count > 1)
        place.neighbours = lines->pitch * place.stride == 1 ? lines->count - line : 1;
    place.stride *= lines->stride;
    return place;
}

/* Whether each row's samples lie side by side. */
static inline bool is_row_major(const struct rp_span *span, const struct rp_lines *lines)
{
    return span->inner == 1 && (!lines || lines->stride == 1);
}

/* From one row to the next, where they are evenly spaced. */
static inline uint64_t row_pitch(const struct rp_span *span, const struct rp_lines *lines)
{
    return lines && lines->count > 1 ? lines->pitch : span->length;
}

static inline bool are_evenly_spaced(const struct rp_span *span, const struct rp_lines *lines, uint64_t first,
                                     uint64_t rows)
{
    return span->inner == 1 && (!lines || lines->count * row_pitch(span, lines) == span->length ||
                                first % lines->count + rows <= lines->count);
}
