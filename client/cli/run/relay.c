#include "client/cli/run/relay.h"

#include "client/cli/bridge.h"
#include "common/util.h"

/* Small pieces stay in the cache between the read and the device, and have few pages to fault in. */
#define PIECE_BYTES RP_MIB
#define MOST_BYTES (16 * RP_MIB) /* of shared memory, which only very long rows would need */

enum { LANES = 3, LEAST_PIECES = 16, ALIGNMENT = 4096 };

/* A lane of the memory holds one piece, and then its result. */
struct lanes {
    uint64_t total_rows, piece_rows;
    size_t input_bytes, result_bytes;
};

static struct rp_layout layout_of(const rowpipe_array *input, unsigned axis)
{
    const struct rp_shape shape = shape_of(input);
    return rp_layout_of(&shape, axis, input->fortran);
}

static struct lanes lanes_of(const rowpipe_array *input, unsigned axis, const rowpipe_result *plan)
{
    const uint64_t input_row = input->shape[axis] * rp_type_size(type_of(input));
    const uint64_t result_row = plan->row_length * rp_type_size(type_of(&plan->array));
    const uint64_t rows =
        rp_min(plan->chunk_rows, rp_divide_up(PIECE_BYTES, rp_max(1, rp_max(input_row, result_row))));
    return (struct lanes){layout_of(input, axis).outer, rows, rp_round_up(rows * input_row, ALIGNMENT),
                          rp_round_up(rows * result_row, ALIGNMENT)};
}

bool relay_prepare(struct relay *relay, rowpipe_connection *connection, const rowpipe_array *input,
                   unsigned axis, const rowpipe_result *plan, const rowpipe_job_options *options)
{
    const struct lanes lanes = lanes_of(input, axis, plan);
    const size_t size = LANES * (lanes.input_bytes + lanes.result_bytes);
    const bool independent =
        !plan->row_order_matters && !plan->halo_before && !plan->halo_after && !plan->total;
    const bool plain = !options->operand_count && !options->deadline_ms && layout_of(input, axis).inner == 1;
    const bool gains = rowpipe_array_bytes(input) >= LEAST_PIECES * PIECE_BYTES && size <= MOST_BYTES &&
                       !strncmp(plan->device, "cpu", strlen("cpu"));
    if (!independent || !plain || !gains)
        return false;
    if (size > relay->size) {
        rowpipe_free(connection, relay->memory);
        relay->memory = rowpipe_alloc(connection, size, NULL);
        relay->size = relay->memory ? size : 0;
    }
    return relay->memory != NULL;
}

/* A daemon that has been replaced since the plan may differ. */
static bool is_as_planned(const rowpipe_result *result, const rowpipe_result *plan, rowpipe_error *error)
{
    if (result->row_length == plan->row_length && result->array.type == plan->array.type && !result->total &&
        !result->row_order_matters)
        return true;
    *error = (rowpipe_error){ROWPIPE_UNAVAILABLE, "the daemon changed its plan for the job"};
    return false;
}

static void add_timings(rowpipe_timings *sum, const rowpipe_timings *more)
{
    sum->queue_ns += more->queue_ns;
    sum->upload_ns += more->upload_ns;
    sum->compute_ns += more->compute_ns;
    sum->download_ns += more->download_ns;
    sum->chunks += more->chunks;
}

rowpipe_result *relay_run(const struct relay *relay, rowpipe_connection *connection, const char *chain,
                          const rowpipe_array *input, unsigned axis, const rowpipe_result *plan,
                          const rowpipe_stream *stream, const rowpipe_job_options *options,
                          rowpipe_error *error)
{
    const struct lanes lanes = lanes_of(input, axis, plan);
    const uint64_t pieces = rp_divide_up(lanes.total_rows, lanes.piece_rows), began = rp_now_ns();
    rowpipe_job *jobs[LANES] = {0};
    rowpipe_result *result = NULL;
    rowpipe_timings timings = {0};
    uint64_t sent = 0, taken = 0;
    bool going = true;
    while (going && taken < pieces) {
        const bool sending = sent < pieces && sent - taken < LANES;
        const uint64_t piece = sending ? sent : taken, first = piece * lanes.piece_rows;
        const uint64_t rows = rp_min(lanes.piece_rows, lanes.total_rows - first);
        char *lane = relay->memory + piece % LANES * (lanes.input_bytes + lanes.result_bytes);
        if (sending) {
            const rowpipe_array array = {lane, input->type, 2, {rows, input->shape[axis]}};
            rowpipe_job_options own = *options;
            own.result = lane + lanes.input_bytes;
            own.result_size = lanes.result_bytes;
            going = stream->read(stream->context, first, rows, lane, error) &&
                    (jobs[piece % LANES] = rowpipe_submit(connection, chain, &array, 1, &own, error));
            sent += going;
        } else {
            rowpipe_result_free(result);
            result = rowpipe_wait(jobs[taken++ % LANES], error);
            going = result && is_as_planned(result, plan, error) &&
                    stream->write(stream->context, first, rows, lane + lanes.input_bytes, error);
            if (going)
                add_timings(&timings, &result->timings);
        }
    }
    for (; taken < sent; taken++) {
        rowpipe_cancel(jobs[taken % LANES]);
        rowpipe_result_free(rowpipe_wait(jobs[taken % LANES], NULL));
    }
    if (!going || !result) {
        rowpipe_result_free(result);
        return NULL;
    }
    result->array = plan->array;
    result->timings = timings;
    result->timings.total_ns = rp_now_ns() - began;
    return result;
}
