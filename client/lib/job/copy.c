#include "client/lib/job/copy.h"

#include <string.h>

#include "common/util.h"

void rp_numbering_set_order(struct rp_numbering *numbering, bool fortran)
{
    const struct rp_layout layout = rp_item_layout(&numbering->shape, numbering->axes, fortran);
    numbering->fortran = fortran;
    numbering->rows = layout.outer * layout.inner;
    numbering->inner = layout.inner;
}

void rp_copy_rows(const struct rp_row_view *to, const struct rp_row_view *from, uint64_t first,
                  uint64_t count)
{
    const uint64_t size = to->sample_bytes, length = to->span.length, inner = to->span.inner;
    for (uint64_t row = first, end = first + count; row < end && length;) {
        const struct rp_row_place target = rp_span_locate(&to->span, row - to->span.first);
        const struct rp_row_place source = rp_span_locate(&from->span, row - from->span.first);
        uint64_t rows = rp_min(end - row, rp_min(target.neighbours, source.neighbours));
        if (rows == inner) {
            /* Whole outer indices lie alike in any view. */
            rows = (end - row) / inner * inner;
            memcpy(to->base + target.offset * size, from->base + source.offset * size, rows * length * size);
        } else {
            for (uint64_t sample = 0; sample < length; sample++)
                memcpy(to->base + (target.offset + sample * target.stride) * size,
                       from->base + (source.offset + sample * source.stride) * size, rows * size);
        }
        row += rows;
    }
}

struct rp_scattered rp_numbering_scattered(const struct rp_numbering *numbering, struct rp_item item,
                                           unsigned sample_bytes, bool fortran)
{
    return (struct rp_scattered){
        .shape = rp_result_shape(&numbering->shape, numbering->axes, item, false),
        .axes = rp_result_axes(numbering->axes, item.rank, false),
        .sample_bytes = sample_bytes,
        .fortran = fortran,
        .job_fortran = numbering->fortran,
    };
}
