#include "client/lib/job/copy.h"

#include <string.h>

#include "common/util.h"

/* Rows that are transposed together, so that on the side where they are neighbours they share cache lines. */
#define BATCH_ROWS 16

/* Where a row lies. The stride counts bytes. */
struct strided_row {
    uint8_t *start;
    uint64_t stride;
};

void rp_numbering_set_order(struct rp_numbering *numbering, bool fortran)
{
    const struct rp_layout layout = rp_layout_of(&numbering->shape, numbering->axis, fortran);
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

static struct strided_row locate_in_view(const struct rp_row_view *view, uint64_t row)
{
    const struct rp_row_place place = rp_span_locate(&view->span, row - view->span.first);
    return (struct strided_row){view->base + place.offset * view->sample_bytes,
                                place.stride * view->sample_bytes};
}

/* The axis that varies fastest in the numbering varies slowest in the transposed array. So the row's indices
 * come off its number in just the order in which Horner's rule wants them. */
static struct strided_row locate_transposed(uint8_t *transposed, const struct rp_row_view *view,
                                            const struct rp_numbering *numbering, uint64_t row)
{
    const struct rp_shape *shape = &numbering->shape;
    uint64_t offset = 0, stride = 0;
    for (unsigned nth = 0; nth < shape->rank; nth++) {
        const unsigned axis = numbering->fortran ? nth : shape->rank - 1 - nth;
        if (axis == numbering->axis) {
            offset *= view->span.length;
            stride = 1;
        } else {
            offset = offset * shape->extents[axis] + row % shape->extents[axis];
            stride *= shape->extents[axis];
            row /= shape->extents[axis];
        }
    }
    return (struct strided_row){transposed + offset * view->sample_bytes, stride * view->sample_bytes};
}

static inline void copy_samples(const struct strided_row *to, const struct strided_row *from, size_t rows,
                                uint64_t length, size_t size)
{
    for (uint64_t sample = 0; sample < length; sample++)
        for (size_t row = 0; row < rows; row++)
            memcpy(to[row].start + sample * to[row].stride, from[row].start + sample * from[row].stride,
                   size);
}

/* With its size a constant, each memcpy is one move. */
static void copy_batch(const struct strided_row *to, const struct strided_row *from, size_t rows,
                       const struct rp_row_view *view)
{
    switch (view->sample_bytes) {
    case 1:
        copy_samples(to, from, rows, view->span.length, 1);
        break;
    case 2:
        copy_samples(to, from, rows, view->span.length, 2);
        break;
    case 4:
        copy_samples(to, from, rows, view->span.length, 4);
        break;
    case 8:
        copy_samples(to, from, rows, view->span.length, 8);
        break;
    default:
        copy_samples(to, from, rows, view->span.length, 16);
    }
}

static void transpose(const struct rp_row_view *view, uint8_t *transposed,
                      const struct rp_numbering *numbering, uint64_t first, uint64_t count, bool gathers)
{
    for (uint64_t done = 0; done < count && view->span.length; done += BATCH_ROWS) {
        const size_t rows = rp_min(BATCH_ROWS, count - done);
        struct strided_row in_view[BATCH_ROWS], in_array[BATCH_ROWS];
        for (size_t row = 0; row < rows; row++) {
            in_view[row] = locate_in_view(view, first + done + row);
            in_array[row] = locate_transposed(transposed, view, numbering, first + done + row);
        }
        copy_batch(gathers ? in_view : in_array, gathers ? in_array : in_view, rows, view);
    }
}

void rp_gather_rows(const struct rp_row_view *to, const uint8_t *transposed,
                    const struct rp_numbering *numbering, uint64_t first, uint64_t count)
{
    transpose(to, (uint8_t *)transposed, numbering, first, count, true);
}

void rp_scatter_rows(uint8_t *transposed, const struct rp_row_view *from,
                     const struct rp_numbering *numbering)
{
    transpose(from, transposed, numbering, from->span.first, from->span.count, false);
}
