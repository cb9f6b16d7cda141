/* Converts between the types of rowpipe.h and their counterparts in common/. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "client/lib/rowpipe.h"
#include "common/items.h"
#include "common/npy.h"

static inline bool fail_as(struct rp_error *error, const rowpipe_error *cause)
{
    return rp_fail(error, (enum rp_code)cause->code, "%s", cause->message);
}

/* The other way, from a callback to the library. */
static inline bool pass_failure(const struct rp_error *failure, rowpipe_error *error)
{
    error->code = (rowpipe_code)failure->code;
    snprintf(error->message, sizeof error->message, "%s", failure->message);
    return false;
}

static inline enum rp_type type_of(const rowpipe_array *array)
{
    return (enum rp_type)array->type;
}

static inline uint64_t samples_in(const rowpipe_array *array)
{
    return rowpipe_array_bytes(array) / rp_type_size(type_of(array));
}

static inline struct rp_shape shape_of(const rowpipe_array *array)
{
    struct rp_shape shape = {.rank = array->rank};
    memcpy(shape.extents, array->shape, sizeof shape.extents);
    return shape;
}

static inline rowpipe_array array_of(enum rp_type type, const struct rp_shape *shape)
{
    rowpipe_array array = {.type = (rowpipe_type)type, .rank = shape->rank};
    memcpy(array.shape, shape->extents, sizeof array.shape);
    return array;
}

static inline rowpipe_array array_of_npy(const struct rp_npy_header *header)
{
    rowpipe_array array = array_of(header->type, &header->shape);
    array.fortran = header->fortran;
    return array;
}

static inline struct rp_axes axes_of(rowpipe_axes axes)
{
    return (struct rp_axes){axes.count, axes.down, axes.across};
}

/* Whether the names of a result's columns lie along its axis across. A single column has dropped that axis.
 */
static inline bool has_named_axis(const rowpipe_result *result)
{
    return result->axes.count && result->column_count &&
           result->column_count == result->array.shape[result->axes.across];
}

/* Whether it is (slices, down, across), with a known size of voxel. */
static inline bool is_volume(const rowpipe_result *result)
{
    return result->slice_step > 0 && result->array.rank == 3 && result->height && !result->column_count;
}

/* What the job's input is made of. */
static inline const char *item_noun(const rowpipe_result *plan)
{
    return plan->input_axes.count == 2 ? "plane" : "row";
}

struct array_text {
    char text[sizeof(struct rp_shape_text) + 8];
};

/* "u8 (128, 400, 400)". The text lasts to the end of the full expression. */
static inline struct array_text array_text(const rowpipe_array *array)
{
    const struct rp_shape shape = shape_of(array);
    struct array_text out;
    snprintf(out.text, sizeof out.text, "%s %s", rp_type_info(type_of(array))->name,
             rp_shape_text(&shape).text);
    return out;
}
