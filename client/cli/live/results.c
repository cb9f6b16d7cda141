#include "client/cli/live/results.h"

#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/store.h"
#include "common/util.h"

#define REPLAY_BYTES (4 * RP_MIB)

static unsigned sample_size(const struct live_results *results)
{
    return rp_type_size(type_of(&results->whole.array));
}

/* Moves the result's own axes from the front to where the recording's axis was. */
static rowpipe_result in_place_of(unsigned axis, const rowpipe_result *given)
{
    rowpipe_result moved = *given;
    const unsigned own = given->axes.count;
    if (!axis)
        return moved;
    for (unsigned each = 0; each < axis + own; each++)
        moved.array.shape[each] = given->array.shape[each < axis ? own + each : each - axis];
    moved.axes.down += axis;
    moved.axes.across += axis;
    return moved;
}

static void describe_whole(struct live_results *results)
{
    const rowpipe_result *given = rowpipe_live_result(results->live);
    if (!results->knows_length)
        results->whole = in_place_of(results->axis, given);
    results->whole.array.fortran = false;
    results->whole.waits_for_end = given->waits_for_end;
    results->whole.device = given->device;
    results->whole.timings = given->timings;
}

void live_results_init(struct live_results *results, rowpipe_live *live, const rowpipe_result *plan,
                       unsigned axis)
{
    const rowpipe_result *given = rowpipe_live_result(live);
    const rowpipe_array *array = &given->array;
    *results = (struct live_results){
        .live = live,
        .whole = plan ? *plan : *given,
        .knows_length = plan != NULL,
        .axis = given->total ? 0 : axis,
        .backlog.descriptor = -1,
    };
    describe_whole(results);
    const unsigned own = results->axis ? given->axes.count : 0;
    results->outer = product_over(array->shape, own, own + results->axis);
    results->inner = results->outer > 1 ? product_over(array->shape, own + results->axis, array->rank) : 1;

    /* An axis that may yet grow has no columns to count. */
    const bool has_columns = given->axes.count && (given->axes.across || given->column_count ||
                                                   (given->waits_for_end && results->knows_length));
    const unsigned across = given->axes.across;
    results->columns = (struct rp_layout){1, 1, 1};
    if (has_columns)
        results->columns =
            (struct rp_layout){plan || !across ? product_over(array->shape, 0, across) : UINT32_MAX,
                               array->shape[across], product_over(array->shape, across + 1, array->rank)};
}

struct pieces live_results_pieces(const struct live_results *results)
{
    const uint64_t samples = samples_in(&results->whole.array);
    return (struct pieces){
        .layout = {1, results->outer, samples / results->outer}, .rows = RP_MIB, .uneven = true};
}

bool live_results_grow(const struct live_results *results)
{
    return results->outer == 1 && !results->whole.waits_for_end;
}

/* The next so many samples, to where they belong in the whole. */
static bool place(struct live_results *results, const void *data, uint64_t samples, struct rp_error *error)
{
    const uint64_t first = results->samples_placed / results->outer, rows = samples / results->outer;
    if (results->outer > 1) {
        void *scratch = realloc(results->scratch, samples * sample_size(results));
        if (!scratch)
            return rp_out_of_memory(error);
        transpose_matrix(scratch, data, rows / results->inner, results->outer,
                         results->inner * sample_size(results));
        data = results->scratch = scratch;
    }
    results->samples_placed += samples;
    values_add(results->values, first, rows, data);
    return outputs_write(results->outputs, &results->whole, first, rows, data, error);
}

static bool begin_outputs(struct live_results *results, struct rp_error *error)
{
    describe_whole(results);
    results->knows_length = true;
    const struct pieces pieces = live_results_pieces(results);
    values_init(results->values, &results->whole, &pieces);
    return outputs_begin(results->outputs, &pieces, error);
}

/* Without outputs that wait, it is kept only for as long as its values may be few enough to show. */
static bool hold_back(struct live_results *results, const void *data, uint64_t samples,
                      struct rp_error *error)
{
    if (!outputs_are_waiting(results->outputs) && (!results->summary || results->samples > FEW_VALUES))
        return true;
    return (results->backlog.descriptor >= 0 || file_open_spool(&results->backlog, 0, error)) &&
           file_write(&results->backlog, data, samples * sample_size(results), error);
}

bool live_results_add(struct live_results *results, const rowpipe_array *piece, struct rp_error *error)
{
    const uint64_t began = rp_now_ns(), samples = samples_in(piece);
    const uint64_t first_row = results->samples / results->columns.length;
    if (results->whole.waits_for_end && !results->knows_length && !begin_outputs(results, error))
        return false;
    results->samples += samples;
    const bool added =
        outputs_append(results->outputs, piece->data, samples, error) &&
        (!results->summary ||
         summary_add(results->summary, first_row, samples / results->columns.length, piece->data, error)) &&
        (results->knows_length ? place : hold_back)(results, piece->data, samples, error);
    results->write_ns += rp_now_ns() - began;
    return added;
}

static bool replay(struct live_results *results, struct rp_error *error)
{
    const uint64_t size = sample_size(results), channels = results->outer * results->inner;
    const uint64_t most = rp_round_up(REPLAY_BYTES / size, channels);
    void *data = malloc(most * size);
    bool done = data || rp_out_of_memory(error);
    while (done && results->samples_placed < results->samples) {
        const uint64_t samples = rp_min(most, results->samples - results->samples_placed);
        done = file_read_at(&results->backlog, results->samples_placed * size, data, samples * size, error) &&
               place(results, data, samples, error);
    }
    free(data);
    return done;
}

bool live_results_finish(struct live_results *results, struct rp_error *error)
{
    describe_whole(results);
    if (results->knows_length)
        return true;
    const bool outputs_wait = outputs_are_waiting(results->outputs);
    return begin_outputs(results, error) &&
           (!(outputs_wait || (results->summary && results->values->count)) || replay(results, error));
}

void live_results_close(struct live_results *results)
{
    file_close(&results->backlog);
    free(results->scratch);
}
