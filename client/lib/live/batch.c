#include "client/lib/live/batch.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/transport/convert.h"
#include "common/items.h"

/* The items before its own, whose results it leaves alone. */
static uint64_t halo_items(const struct rp_live_batch *batch)
{
    return batch->first * batch->batching->hop - batch->first_item;
}

rowpipe_array rp_batch_results(const struct rp_live_batch *batch)
{
    const rowpipe_array *unit = &batch->batching->result;
    if (rp_adds_batches(batch->batching))
        return rp_with_length(*unit, unit->shape[0], batch->results);
    return rp_with_length(*unit, batch->count,
                          batch->results + halo_items(batch) * rowpipe_array_bytes(unit));
}

static bool submit(struct rp_live_batch *batch, const struct rp_job_arguments *arguments,
                   struct rp_error *error)
{
    rowpipe_error failure;
    if (!(batch->job =
              rp_submit_job(batch->batching->connection, arguments, batch->batching->kept, &failure)))
        rp_import_error(&failure, "job", error);
    return batch->job != NULL;
}

static rowpipe_job_options options_for(const struct rp_live_batch *batch, uint64_t units)
{
    rowpipe_job_options options = batch->batching->options;
    options.partial = batch->batching->combining == RP_SUMMED;
    options.bounded_cancel = true;
    options.result = batch->results;
    options.result_size =
        (rp_adds_batches(batch->batching) ? 1 : units) * rowpipe_array_bytes(&batch->batching->result);
    return options;
}

static bool submit_windows(struct rp_live_batch *batch, struct rp_error *error)
{
    const rowpipe_array input = rp_with_length(batch->batching->input, batch->items, batch->input);
    rowpipe_job_options options = options_for(batch, batch->count);
    options.digest = 0; /* this is only some of the chain, with presets expanded */
    char *chain = rp_batching_window_chain(batch->batching, batch->first, error);
    const bool submitted =
        chain &&
        submit(batch, &(struct rp_job_arguments){RP_JOB_IN_MEMORY, chain, &input, 0, &options}, error);
    free(chain);
    return submitted;
}

/* The job's array is the batch's items, and its range leaves out the halo. */
static bool submit_items(struct rp_live_batch *batch, struct rp_error *error)
{
    const struct rp_batching *batching = batch->batching;
    const rowpipe_array input = rp_with_length(batching->input, batch->items, batch->input);
    const rowpipe_job_options options = options_for(batch, batch->items);
    const struct rp_row_range rows = {halo_items(batch) * batching->item_rows,
                                      batch->count * batching->item_rows};
    const struct rp_job_arguments arguments = {RP_JOB_IN_MEMORY, batching->chain, &input,
                                               batching->axis,   &options,        .rows = &rows};
    return submit(batch, &arguments, error);
}

/* ---- Rows that must keep their numbers ----
 *
 * The job's array is then the whole input so far. No memory holds that, so the job is a stream. */

/* The batch's own part of the input or of the result, and where some rows lie in a piece of it. */
struct rows_in_batch {
    struct rp_scattered array;
    struct rp_span piece;
};

static struct rows_in_batch locate(const struct rp_live_batch *batch, const rowpipe_array *array,
                                   rowpipe_axes axes, uint64_t first_row, uint64_t rows)
{
    struct rp_scattered part = {.shape.rank = array->rank,
                                .axes = rp_import_axes(axes),
                                .sample_bytes = rp_type_size((enum rp_type)array->type)};
    memcpy(part.shape.extents, array->shape, sizeof array->shape);
    part.shape.extents[0] = batch->items;
    const rowpipe_array *input = &batch->batching->input;
    struct rp_shape shape = {.rank = input->rank};
    memcpy(shape.extents, input->shape, sizeof input->shape);
    const uint64_t inner =
        rp_item_layout(&shape, rp_import_axes(batch->batching->plan->input_axes), false).inner;
    return (struct rows_in_batch){part,
                                  {rp_item_samples(rp_item_of(&part.shape, part.axes)), inner,
                                   first_row - batch->first_item * batch->batching->item_rows, rows, true}};
}

static bool read_rows(void *context, uint64_t first_row, uint64_t rows, void *piece, rowpipe_error *error)
{
    const struct rp_live_batch *batch = context;
    const struct rp_batching *batching = batch->batching;
    const struct rows_in_batch at =
        locate(batch, &batching->input, batching->plan->input_axes, first_row, rows);
    rp_gather_items(piece, &at.piece, batch->input, &at.array, at.piece.first, rows);
    return true;
}

static bool write_rows(void *context, uint64_t first_row, uint64_t rows, const void *piece,
                       rowpipe_error *error)
{
    const struct rp_live_batch *batch = context;
    const struct rp_batching *batching = batch->batching;
    if (batching->combining == RP_SUMMED) {
        memcpy(batch->results, piece, rowpipe_array_bytes(&batching->result));
        return true;
    }
    const struct rows_in_batch at = locate(batch, &batching->result, batching->plan->axes, first_row, rows);
    rp_scatter_items(batch->results, &at.array, piece, &at.piece, at.piece.first, rows);
    return true;
}

static bool submit_numbered_items(struct rp_live_batch *batch, struct rp_error *error)
{
    const struct rp_batching *batching = batch->batching;
    const rowpipe_array input = rp_with_length(batching->input, batch->first_item + batch->items, NULL);
    rowpipe_job_options options = options_for(batch, 0);
    options.result = NULL;
    options.result_size = 0;
    const rowpipe_stream stream = {
        .size = sizeof stream, .context = batch, .read = read_rows, .write = write_rows, .repeatable = true};
    const struct rp_row_range rows = {batch->first * batching->item_rows, batch->count * batching->item_rows};
    return submit(batch,
                  &(struct rp_job_arguments){RP_JOB_STREAM, batching->chain, &input, batching->axis, &options,
                                             &stream, &rows},
                  error);
}

bool rp_batch_submit(struct rp_live_batch *batch, struct rp_error *error)
{
    if (rp_is_recording(batch->batching))
        return submit_windows(batch, error);
    return (batch->batching->reads_position ? submit_numbered_items : submit_items)(batch, error);
}
