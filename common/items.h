/* An array seen as a job's items, which are rows or planes. Above the devices a plane is one long row, with
 * its samples in the order in which they lie in the array. */
#pragma once

#include "common/array.h"
#include "common/span.h"

/* The axes along which an array's items lie: two for planes, one for rows, and none for single values. With
 * fewer than two, `down` is `across`. */
struct rp_axes {
    unsigned count, down, across;
};

static inline struct rp_axes rp_row_axes(unsigned axis)
{
    return (struct rp_axes){1, axis, axis};
}

/* What the default axis means to a chain that needs planes. The rank must be at least 2. */
static inline struct rp_axes rp_last_two_axes(unsigned rank)
{
    return (struct rp_axes){2, rank - 2, rank - 1};
}

/* Planes whose axes are not neighbours fit no span of their array. They travel whole, end to end. */
static inline bool rp_axes_lie_apart(struct rp_axes axes)
{
    return axes.down > axes.across + 1 || axes.across > axes.down + 1;
}

/* Whether a plane's columns, and not its rows, follow one another in memory. */
static inline bool rp_axes_are_transposed(struct rp_axes axes, bool fortran)
{
    return axes.count == 2 && (axes.down > axes.across) != fortran;
}

static inline bool rp_axes_include(struct rp_axes axes, unsigned axis)
{
    return axes.count && (axis == axes.down || axis == axes.across);
}

/* Axes as a caller gives them, which may count from the end. */
struct rp_axis_choice {
    int64_t across;
    bool planes;
    int64_t down; /* only for planes */
};

static inline struct rp_axis_choice rp_choice_of(struct rp_axes axes)
{
    return (struct rp_axis_choice){axes.across, axes.count == 2, axes.count == 2 ? axes.down : 0};
}

bool rp_axes_resolve(const struct rp_shape *shape, struct rp_axis_choice choice, struct rp_axes *axes,
                     struct rp_error *error);

/* Reads "1" or "1,2". */
bool rp_axis_choice_parse(const char *text, struct rp_axis_choice *choice);

/* One item's shape. An axis that it lacks counts as 1. */
struct rp_item {
    unsigned rank;
    uint64_t height, width;
};

struct rp_item rp_item_of(const struct rp_shape *shape, struct rp_axes axes);

static inline uint64_t rp_item_samples(struct rp_item item)
{
    return item.height * item.width;
}

/* A result's axes take the places of the input's. Where their number changes, they stand at the first one's
 * place. A total has no others. */
struct rp_axes rp_result_axes(struct rp_axes input, unsigned item_rank, bool totalled);

/* The array that has such an item for each of the input's, or one for all. Its rank must not pass
 * RP_MAX_DIMENSIONS. */
struct rp_shape rp_result_shape(const struct rp_shape *input, struct rp_axes axes, struct rp_item item,
                                bool totalled);

/* Any array is (outer, length, inner) in C order, with the items' axes in the middle. Item r lies at outer
 * index r / inner and inner index r % inner. Fortran order is the same with the axes reversed. Planes whose
 * axes lie apart are described as they travel, with an `inner` of 1. */
struct rp_layout {
    uint64_t outer, length, inner;
};

struct rp_layout rp_item_layout(const struct rp_shape *shape, struct rp_axes axes, bool fortran);

/* Whether C and Fortran order number the items differently, as they do once two other axes are longer than
 * 1. */
bool rp_item_orders_differ(const struct rp_shape *shape, struct rp_axes axes);

/* An array whose items fit no span: its planes' axes lie apart, or it has another order than its job. */
struct rp_scattered {
    struct rp_shape shape;
    struct rp_axes axes;
    unsigned sample_bytes;
    bool fortran;     /* the order in which it lies */
    bool job_fortran; /* the order that numbers its items, and the samples of each */
};

/* Both copy the items [first, first + count), which the span must hold, between `spanned` and the array. */
void rp_gather_items(uint8_t *spanned, const struct rp_span *span, const uint8_t *data,
                     const struct rp_scattered *array, uint64_t first, uint64_t count);
void rp_scatter_items(uint8_t *data, const struct rp_scattered *array, const uint8_t *spanned,
                      const struct rp_span *span, uint64_t first, uint64_t count);
