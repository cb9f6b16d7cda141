/* What the planner is asked: a chain, and the types and shapes of a job's arrays. */
#pragma once

#include "kernels/chain/preset_list.h"

/* The values are those of Precision in rowpipe.proto. */
enum rp_precision { RP_BY_TYPE, RP_SINGLE, RP_DOUBLE };

/* An array that the chain may name. Its shape has passed rp_shape_bytes. */
struct rp_offer {
    const char *name;
    enum rp_type type;
    struct rp_shape shape;
    bool kept; /* so it need not be used, and cannot be streamed */
};

/* Some of the items that the chain's first gathering step would emit. A count of 0 means all. */
struct rp_slab {
    uint64_t first, count;
};

struct rp_plan_request {
    const char *chain;
    enum rp_type type;
    uint64_t length; /* of a row, or across a plane */
    enum rp_precision precision;
    size_t max_steps, max_taps;       /* 0 for the most that a plan can hold, as is the next */
    uint64_t max_escape;              /* steps for one row */
    const struct rp_presets *presets; /* or NULL */

    /* Of two offers of one name, the first counts. The input's shape and axis serve only to tell
     * their roles. */
    const struct rp_offer *offers;
    size_t offer_count;
    struct rp_shape shape;
    unsigned axis;

    /* The items are planes, as high as the shape's `down_axis`. Their rows run along `axis`. */
    bool planes;
    unsigned down_axis;
    /* A plane of the input and its streamed operands, or of the chain's result, lies as (across, down).
     * Nothing does from a total on. Neither means anything for a row. */
    bool input_transposed, result_transposed;
    struct rp_slab slab;
    uint64_t interleaved_planes; /* that share a cache line of the input; it only sizes chunks */
};

/* How many items the array has. */
static inline uint64_t rp_request_items(const struct rp_plan_request *request)
{
    uint64_t items = 1;
    for (unsigned axis = 0; axis < request->shape.rank; axis++)
        if (axis != request->axis && !(request->planes && axis == request->down_axis))
            items *= request->shape.extents[axis];
    return items;
}

/* 0 if the items are rows. */
static inline uint64_t rp_request_height(const struct rp_plan_request *request)
{
    return request->planes ? request->shape.extents[request->down_axis] : 0;
}
