/* For a format that has only C order, or only Fortran's. */
#pragma once

#include "client/cli/array/format.h"

/* Whether the array's samples would lie differently in the order that is named. */
bool needs_reordering(const rowpipe_array *array, bool fortran);

/* Copies such an array's samples, in the other order, to a file that can seek. */
bool reorder_into(const rowpipe_array *array, const struct file *samples, const struct file *target,
                  struct rp_error *error);

/* The same, to a new spool. Close the spool even if this fails. */
bool reorder(const rowpipe_array *array, const struct file *samples, struct file *spool,
             struct rp_error *error);

/* Writes a whole output to a file in which it may seek. */
typedef bool seeking_encoder(struct writer *writer, const struct file *samples, const struct file *to,
                             struct rp_error *error);

/* Gives `encode` the writer's result in the order that is named. A pipe gets its bytes from a spool, which
 * has room for `most_bytes`. */
bool encode_in_order(struct writer *writer, const struct file *samples, bool fortran, uint64_t most_bytes,
                     seeking_encoder *encode, struct rp_error *error);
