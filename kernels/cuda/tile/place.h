/* Where a segment's rows lie in the GPU's memory. */
#pragma once

#include "common/span.h"
#include "kernels/chain/pass.h"

/* They are a span's items, or the lines of each. Items of length 0 all lie in one place. */
struct rp_cuda_place {
    struct rp_span items;
    struct rp_lines lines; /* its count is 0 if the items are the rows */
};

static inline struct rp_span rp_cuda_end_to_end(uint64_t length, uint64_t count)
{
    const struct rp_span span = {length, 1, 0, count, true};
    return span;
}

static inline struct rp_lines rp_cuda_dense_lines(uint64_t count, uint64_t length)
{
    const struct rp_lines lines = {count, length, length, 1, count * length};
    return lines;
}

static inline bool rp_cuda_lies_in_rows(const struct rp_cuda_place *place)
{
    const struct rp_span *items = &place->items;
    return !place->lines.count &&
           (items->inner == 1 || (items->packed && (items->count == 1 || items->length == 1)));
}

/* It has no lines where a span will do, which the kernel follows more quickly. */
static inline struct rp_cuda_place rp_cuda_place_of(struct rp_span items, struct rp_lines lines)
{
    struct rp_cuda_place place = {items, {0, 0, 0, 0, 0}};
    if (!items.length || !rp_lines_are_rows(&lines) || (lines.count > 1 && !rp_cuda_lies_in_rows(&place)))
        place.lines = lines;
    else if (lines.count > 1)
        place.items = rp_cuda_end_to_end(lines.length, items.count * lines.count);
    return place;
}
