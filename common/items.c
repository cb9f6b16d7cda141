#include "common/items.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"

/* Items that are copied together, so that on the side where they are neighbours they share cache lines. */
#define BATCH_ITEMS 16

/* ---- Axes ---- */

bool rp_axes_resolve(const struct rp_shape *shape, struct rp_axis_choice choice, struct rp_axes *axes,
                     struct rp_error *error)
{
    axes->count = choice.planes ? 2 : 1;
    if (choice.planes && shape->rank < 2)
        return rp_fail(error, RP_INVALID, "planes need two axes, but the array's shape is %s",
                       rp_shape_text(shape).text);
    if (!rp_shape_axis(shape, choice.across, &axes->across, error))
        return false;
    axes->down = axes->across;
    if (!choice.planes)
        return true;
    return rp_shape_axis(shape, choice.down, &axes->down, error) &&
           (axes->down != axes->across || rp_fail(error, RP_INVALID,
                                                  "a plane needs two different axes, but %" PRId64
                                                  " and %" PRId64 " are the same axis of the shape %s",
                                                  choice.down, choice.across, rp_shape_text(shape).text));
}

bool rp_axis_choice_parse(const char *text, struct rp_axis_choice *choice)
{
    const char *comma = strchr(text, ',');
    *choice = (struct rp_axis_choice){.planes = comma != NULL};
    if (!comma)
        return rp_parse_integer(text, &choice->across);
    char down[24];
    return snprintf(down, sizeof down, "%.*s", (int)(comma - text), text) < (int)sizeof down &&
           rp_parse_integer(down, &choice->down) && rp_parse_integer(comma + 1, &choice->across);
}

struct rp_item rp_item_of(const struct rp_shape *shape, struct rp_axes axes)
{
    return (struct rp_item){axes.count, axes.count == 2 ? shape->extents[axes.down] : 1,
                            axes.count ? shape->extents[axes.across] : 1};
}

struct rp_axes rp_result_axes(struct rp_axes input, unsigned item_rank, bool totalled)
{
    if (item_rank == input.count && !totalled)
        return input;
    const unsigned first = totalled ? 0 : (unsigned)rp_min(input.down, input.across);
    return (struct rp_axes){item_rank, first, first + (item_rank == 2)};
}

struct rp_shape rp_result_shape(const struct rp_shape *input, struct rp_axes axes, struct rp_item item,
                                bool totalled)
{
    const struct rp_axes places = rp_result_axes(axes, item.rank, totalled);
    struct rp_shape shape = {.rank = item.rank + (totalled ? 0 : input->rank - axes.count)};
    for (unsigned axis = 0, other = 0; axis < shape.rank; axis++) {
        if (rp_axes_include(places, axis)) {
            shape.extents[axis] = axis == places.across ? item.width : item.height;
            continue;
        }
        while (rp_axes_include(axes, other))
            other++;
        shape.extents[axis] = input->extents[other++];
    }
    return shape;
}

struct rp_layout rp_item_layout(const struct rp_shape *shape, struct rp_axes axes, bool fortran)
{
    struct rp_layout layout = {1, 1, 1};
    for (unsigned axis = 0; axis < shape->rank; axis++) {
        if (rp_axes_include(axes, axis))
            layout.length *= shape->extents[axis];
        else if (rp_axes_lie_apart(axes) || (axis < axes.across) != fortran)
            layout.outer *= shape->extents[axis];
        else
            layout.inner *= shape->extents[axis];
    }
    return layout;
}

bool rp_item_orders_differ(const struct rp_shape *shape, struct rp_axes axes)
{
    unsigned long_axes = 0;
    for (unsigned axis = 0; axis < shape->rank; axis++)
        long_axes += !rp_axes_include(axes, axis) && shape->extents[axis] > 1;
    return long_axes > 1;
}

/* ---- Gathering and scattering ---- */

/* Its stride counts bytes. */
struct strided_axis {
    uint64_t extent, stride;
};

/* The axes of a scattered array, each list beginning with the one that varies fastest in the job's order. */
struct geometry {
    struct strided_axis own[2], others[RP_MAX_DIMENSIONS];
    unsigned other_count;
};

struct strided_run {
    uint8_t *start;
    uint64_t stride;
};

static struct geometry geometry_of(const struct rp_scattered *array)
{
    const struct rp_shape *shape = &array->shape;
    uint64_t strides[RP_MAX_DIMENSIONS] = {0}, stride = array->sample_bytes;
    for (unsigned nth = 0; nth < shape->rank; nth++) {
        const unsigned axis = array->fortran ? nth : shape->rank - 1 - nth;
        strides[axis] = stride;
        stride *= shape->extents[axis];
    }
    struct geometry geometry = {.own = {{1, 0}, {1, 0}}};
    for (unsigned nth = 0, own = 0; nth < shape->rank; nth++) {
        const unsigned axis = array->job_fortran ? nth : shape->rank - 1 - nth;
        const struct strided_axis each = {shape->extents[axis], strides[axis]};
        if (rp_axes_include(array->axes, axis))
            geometry.own[own++] = each;
        else
            geometry.others[geometry.other_count++] = each;
    }
    return geometry;
}

static uint64_t offset_of_item(const struct geometry *geometry, uint64_t item)
{
    uint64_t offset = 0;
    for (unsigned nth = 0; nth < geometry->other_count; nth++) {
        offset += item % geometry->others[nth].extent * geometry->others[nth].stride;
        item /= geometry->others[nth].extent;
    }
    return offset;
}

static inline void copy_samples(const struct strided_run *to, const struct strided_run *from, size_t runs,
                                uint64_t length, size_t size)
{
    for (uint64_t sample = 0; sample < length; sample++)
        for (size_t run = 0; run < runs; run++)
            memcpy(to[run].start + sample * to[run].stride, from[run].start + sample * from[run].stride,
                   size);
}

/* With its size a constant, each memcpy is one move. */
static void copy_strided(const struct strided_run *to, const struct strided_run *from, size_t runs,
                         uint64_t length, size_t size)
{
    switch (size) {
    case 1:
        copy_samples(to, from, runs, length, 1);
        break;
    case 2:
        copy_samples(to, from, runs, length, 2);
        break;
    case 4:
        copy_samples(to, from, runs, length, 4);
        break;
    case 8:
        copy_samples(to, from, runs, length, 8);
        break;
    default:
        copy_samples(to, from, runs, length, 16);
    }
}

static void copy_items(uint8_t *spanned, const struct rp_span *span, uint8_t *data,
                       const struct rp_scattered *array, uint64_t first, uint64_t count, bool gathers)
{
    const struct geometry geometry = geometry_of(array);
    const struct strided_axis along = geometry.own[0], lines = geometry.own[1];
    const size_t size = array->sample_bytes;
    const bool contiguous = along.stride == size && span->inner == 1;
    struct strided_run in_span[BATCH_ITEMS], in_array[BATCH_ITEMS];
    const struct strided_run *to = gathers ? in_span : in_array, *from = gathers ? in_array : in_span;

    for (uint64_t done = 0; done < count && span->length; done += BATCH_ITEMS) {
        const size_t items = rp_min(BATCH_ITEMS, count - done);
        for (size_t i = 0; i < items; i++) {
            const uint64_t item = first + done + i;
            const struct rp_row_place place = rp_span_locate(span, item - span->first);
            in_span[i] = (struct strided_run){spanned + place.offset * size, place.stride * size};
            in_array[i] = (struct strided_run){data + offset_of_item(&geometry, item), along.stride};
        }
        for (uint64_t line = 0; line < lines.extent; line++) {
            for (size_t i = 0; line && i < items; i++) {
                in_span[i].start += along.extent * in_span[i].stride;
                in_array[i].start += lines.stride;
            }
            for (size_t i = 0; contiguous && i < items; i++)
                memcpy(to[i].start, from[i].start, along.extent * size);
            if (!contiguous)
                copy_strided(to, from, items, along.extent, size);
        }
    }
}

void rp_gather_items(uint8_t *spanned, const struct rp_span *span, const uint8_t *data,
                     const struct rp_scattered *array, uint64_t first, uint64_t count)
{
    copy_items(spanned, span, (uint8_t *)data, array, first, count, true);
}

void rp_scatter_items(uint8_t *data, const struct rp_scattered *array, const uint8_t *spanned,
                      const struct rp_span *span, uint64_t first, uint64_t count)
{
    copy_items((uint8_t *)spanned, span, data, array, first, count, false);
}
