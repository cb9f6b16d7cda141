/* rowpipe_run: one job, or else, for a recording that is too long for that, a live input that is fed from the
 * caller's array. */
#include <inttypes.h>
#include <string.h>

#include "client/lib/connection.h"
#include "client/lib/submit.h"
#include "client/lib/transport/convert.h"

/* An array with some of its axes moved to the front, as a live input and its pieces have them. */
struct moved_array {
    rowpipe_array array;
    uint64_t strides[ROWPIPE_MAX_RANK]; /* in bytes */
};

static struct moved_array move_to_front(const rowpipe_array *array, unsigned first, unsigned count)
{
    struct moved_array moved = {*array};
    moved.array.fortran = false;
    uint64_t stride = rp_type_size((enum rp_type)array->type);
    for (unsigned nth = 0; nth < array->rank; nth++) {
        const unsigned axis = array->fortran ? nth : array->rank - 1 - nth;
        const unsigned place = axis < first ? axis + count : axis < first + count ? axis - first : axis;
        moved.array.shape[place] = array->shape[axis];
        moved.strides[place] = stride;
        stride *= array->shape[axis];
    }
    return moved;
}

/* Copies between `packed`, which is in C order, and as much of the array from index `first` on. */
static void copy(const rowpipe_array *packed, const struct moved_array *moved, uint64_t first, bool packs)
{
    unsigned rank = packed->rank;
    uint64_t run = rp_type_size((enum rp_type)packed->type), index[ROWPIPE_MAX_RANK] = {0};
    while (rank && (moved->strides[rank - 1] == run || packed->shape[rank - 1] == 1))
        run *= packed->shape[--rank];

    uint8_t *at = packed->data, *place = (uint8_t *)moved->array.data + first * moved->strides[0];
    for (const uint8_t *end = at + rowpipe_array_bytes(packed); at < end; at += run) {
        memcpy(packs ? at : place, packs ? place : at, run);
        unsigned axis = rank;
        while (axis && ++index[axis - 1] == packed->shape[axis - 1]) {
            axis--;
            place -= (index[axis] - 1) * moved->strides[axis];
            index[axis] = 0;
        }
        place += axis ? moved->strides[axis - 1] : 0;
    }
}

/* Puts in the items from `first` on that there is room for, and returns how many. */
static uint64_t feed(rowpipe_live *live, const struct moved_array *input, uint64_t first)
{
    size_t room;
    rowpipe_array items = input->array;
    items.shape[0] = 1;
    if (!(items.data = rowpipe_live_reserve(live, &room, 0)))
        return 0;
    items.shape[0] = rp_min(room / rowpipe_array_bytes(&items), input->array.shape[0] - first);
    copy(&items, input, first, true);
    rowpipe_live_commit(live, rowpipe_array_bytes(&items));
    if (first + items.shape[0] == input->array.shape[0])
        rowpipe_live_end(live);
    return items.shape[0];
}

static bool run_batches(rowpipe_live *live, const struct moved_array *input, const rowpipe_result *result,
                        unsigned deadline_ms, rowpipe_error *error)
{
    const struct moved_array output = move_to_front(&result->array, result->axes.down, result->axes.count);
    const uint64_t began_ns = rp_now_ns();
    for (uint64_t fed = 0; !deadline_ms || rp_now_ns() - began_ns < deadline_ms * RP_NS_PER_MS;) {
        const uint64_t more = feed(live, input, fed);
        fed += more;
        /* Handing a piece on frees its room only at the next call, so no wait may be endless. */
        rowpipe_piece piece;
        const rowpipe_live_event event = rowpipe_live_next(live, &piece, more ? 0 : 1, error);
        if (event == ROWPIPE_LIVE_PIECE)
            copy(&piece.array, &output, piece.first, false);
        else if (event != ROWPIPE_LIVE_WAITING)
            return event == ROWPIPE_LIVE_ENDED;
    }
    return rp_export_error(&(struct rp_error){RP_EXPIRED, "the job's deadline passed"}, error);
}

static bool find_room(struct rp_client_result *result, const rowpipe_array *input,
                      const rowpipe_job_options *options, struct rp_error *error)
{
    const uint64_t bytes = rowpipe_array_bytes(&result->exported.array);
    const uintptr_t from = (uintptr_t)input->data, to = (uintptr_t)options->result;
    if (!options->result)
        return rp_result_allocate(result, error);
    if (bytes > options->result_size)
        return rp_fail(error, RP_INVALID, "the result needs %" PRIu64 " bytes, but has room for %zu", bytes,
                       options->result_size);
    result->exported.array.data = options->result;
    return from >= to + bytes || to >= from + rowpipe_array_bytes(input) ||
           rp_fail(error, RP_INVALID, "the result's memory overlaps a recording that runs in batches");
}

/* Fills in the plan, so that it becomes the result. */
static bool run_recording(rowpipe_connection *connection, const struct rp_job_arguments *arguments,
                          const rowpipe_job_options *options, struct rp_client_result *plan,
                          rowpipe_error *error)
{
    const struct moved_array input = move_to_front(arguments->input, plan->exported.input_axes.across, 1);
    rowpipe_job_options for_batches = *options;
    for_batches.size = sizeof for_batches;
    for_batches.result = NULL;
    for_batches.digest = plan->exported.digest;
    rowpipe_live *live =
        rowpipe_live_open(connection, arguments->chain, &input.array, 0, &for_batches, error);
    if (!live)
        return false;
    struct rp_error failure;
    const bool done =
        (find_room(plan, arguments->input, options, &failure) || rp_export_error(&failure, error)) &&
        run_batches(live, &input, &plan->exported, options->deadline_ms, error);
    plan->exported.timings = rowpipe_live_result(live)->timings;
    plan->exported.steps = NULL;
    plan->exported.step_count = 0;
    rowpipe_live_close(live);
    return done;
}

/* A recording is a whole job on rows in host memory. A daemon of the wire's first version knows of none. */
static bool may_be_recording(const rowpipe_connection *connection, const rowpipe_job_options *options)
{
    return connection->session.channel.wire_version >= 2 && !options->planes && !options->gpu &&
           !options->partial && !options->origin;
}

rowpipe_result *rowpipe_run(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                            int axis, const rowpipe_job_options *options, rowpipe_error *error)
{
    const struct rp_job_arguments arguments = {RP_JOB_IN_MEMORY, chain, input, axis, options};
    rowpipe_error ignored;
    error = error ? error : &ignored;
    rowpipe_result *result = rp_run_job(connection, &arguments, error);
    rowpipe_job_options given;
    if (result || error->code != ROWPIPE_LIMIT ||
        !rp_import_options(options, &given, sizeof given, "rowpipe_job_options", &(struct rp_error){0}) ||
        !may_be_recording(connection, &given))
        return result;

    result = rowpipe_explain(connection, chain, input, axis, options, NULL);
    if (result && result->window &&
        run_recording(connection, &arguments, &given, RP_CONTAINER(result, struct rp_client_result, exported),
                      error))
        return result;
    rowpipe_result_free(result);
    return NULL;
}
