/* Conversions between the public header's types, the project's own and the wire's. */
#pragma once

#include "client/lib/rowpipe.h"
#include "common/array.h"
#include "common/error.h"
#include "common/items.h"
#include "proto/frame.h"

/* Hands a failure to the caller, who may not want it. Returns NULL, for the public function to return. */
void *rp_export_error(const struct rp_error *error, rowpipe_error *out);
void *rp_export_out_of_memory(rowpipe_error *out);

/* Takes the failure of a callback, which may have filled in nothing. */
void rp_import_error(const rowpipe_error *error, const char *callback, struct rp_error *out);

/* Copies a struct that begins with its own size, from a caller whose header may be older or newer than ours.
 * NULL gives the defaults. */
bool rp_import_options(const void *given, void *options, size_t size, const char *name,
                       struct rp_error *error);

/* Checks everything but the data. */
bool rp_import_array(const rowpipe_array *array, struct rp_shape *shape, uint64_t *bytes,
                     struct rp_error *error);

/* The same, and it copies the name. */
bool rp_import_operand(const rowpipe_operand *operand, char name[RP_MAX_NAME + 1], struct rp_shape *shape,
                       uint64_t *bytes, struct rp_error *error);

static inline struct rp_axes rp_import_axes(rowpipe_axes axes)
{
    return (struct rp_axes){axes.count, axes.down, axes.across};
}

/* The message points into the shape. */
Rowpipe__Array rp_array_message(enum rp_type type, struct rp_shape *shape);
