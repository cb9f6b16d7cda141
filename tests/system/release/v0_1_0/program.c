/* Uses every function and every field of release 0.1.0's rowpipe.h, on the daemon at the address that it is
 * given. */
#define _POSIX_C_SOURCE 200809L

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <rowpipe.h>

static rowpipe_error error;

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(bool holds, const char *text, int line)
{
    if (holds)
        return;
    fprintf(stderr, "program.c:%d: %s is false; the last error was \"%s\"\n", line, text, error.message);
    abort();
}

static bool same(const char *text, const char *expected)
{
    return strcmp(text, expected) == 0;
}

static bool holds(const float *samples, const float *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (samples[i] != expected[i])
            return false;
    return true;
}

/* A copy that is followed by bytes that are not 0, so that a library that reads past the struct goes wrong.
 */
static void *followed_by_junk(const void *options, size_t size)
{
    static union {
        max_align_t alignment;
        unsigned char bytes[1024];
    } copies[2];
    static unsigned next;
    return memcpy(memset(copies[next++ % 2].bytes, 0xa5, sizeof *copies), options, size);
}
#define AS_BUILT(options) followed_by_junk(&(options), sizeof(options))

static float samples[3][4] = {{1, 2, 3, 4}, {8, 7, 6, 5}, {0, 9, 0, 3}};
static float weights[4] = {1, 0, 2, 0};
static const rowpipe_array rows = {.data = samples, .type = ROWPIPE_F32, .rank = 2, .shape = {3, 4}};
static const rowpipe_operand weighting = {
    .name = "weights",
    .array = {.data = weights, .type = ROWPIPE_F32, .rank = 1, .shape = {4}},
};

static void expect(rowpipe_result *result, const float *expected, size_t count)
{
    CHECK(result && result->array.type == ROWPIPE_F32);
    CHECK(rowpipe_array_bytes(&result->array) == count * sizeof(float));
    CHECK(holds(result->array.data, expected, count));
    rowpipe_result_free(result);
}

static void size_arrays(void)
{
    const uint64_t sizes[] = {0, 1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 8, 16};
    for (rowpipe_type type = ROWPIPE_BOOL; type <= ROWPIPE_C128; type++) {
        const rowpipe_array array = {
            .type = type, .rank = ROWPIPE_MAX_RANK, .shape = {1, 1, 1, 1, 1, 1, 1, 3}};
        CHECK(rowpipe_array_bytes(&array) == 3 * sizes[type]);
    }
}

static void run(rowpipe_connection *connection)
{
    expect(rowpipe_run(connection, "sum", &rows, -1, NULL, &error), (float[]){10, 26, 12}, 3);

    const rowpipe_array turned = {samples, ROWPIPE_F32, 2, {4, 3}, .fortran = true};
    double peaks[6];
    const rowpipe_job_options options = {
        .size = sizeof options,
        .precision = ROWPIPE_PRECISION_F64,
        .result = peaks,
        .result_size = sizeof peaks,
        .chunk_rows = 2,
        .operands = &weighting,
        .operand_count = 1,
        .deadline_ms = 100000,
        .bounded_cancel = true,
        .gpu = false,
        .gpu_stream = NULL,
    };
    rowpipe_result *result =
        rowpipe_run(connection, "add @weights | peak", &turned, 0, AS_BUILT(options), &error);
    CHECK(result && result->array.data == peaks && result->array.type == ROWPIPE_F64 &&
          result->array.fortran);
    CHECK(result->array.rank == 2 && result->array.shape[0] == 2 && result->array.shape[1] == 3);
    CHECK(peaks[0] == 2 && peaks[1] == 5 && peaks[2] == 0 && peaks[3] == 9 && peaks[4] == 1 && peaks[5] == 9);
    CHECK(result->row_length == 2 && result->column_count == 2 && same(result->columns[1], "value"));
    CHECK(result->chunk_rows == 2 && strncmp(result->device, "cpu", 3) == 0);
    const rowpipe_timings timings = result->timings;
    CHECK(timings.chunks == 2 && timings.total_ns > 0);
    CHECK(timings.queue_ns + timings.upload_ns + timings.compute_ns + timings.download_ns <=
          2 * timings.total_ns);
    rowpipe_result_free(result);

    /* Probably a mistake, but valid. */
    expect(rowpipe_run(connection, "stencil 2,1", &weighting.array, -1, NULL, &error), (float[]){2, 0, 4, 0},
           4);
}

static void explain(rowpipe_connection *connection)
{
    const rowpipe_operand operands[] = {weighting, {.name = "dark", .array = rows}};
    const rowpipe_job_options options = {.size = sizeof options, .operands = operands, .operand_count = 2};
    const char *chain =
        "mul @weights | sub @dark | coords start=3 step=2 | stencil 1,1,1,1 origin=1 | total mean";
    rowpipe_result *plan = rowpipe_explain(connection, chain, &rows, -1, AS_BUILT(options), &error);
    CHECK(plan && plan->array.rank == 1 && plan->row_length == 4 && plan->start == 3 && plan->step == 2);
    CHECK(plan->row_order_matters && plan->halo_before == 1 && plan->halo_after == 2);
    CHECK(plan->total == ROWPIPE_TOTAL_MEAN && plan->role_count == 2 && plan->step_count == 5);
    CHECK(plan->roles[0]->shared && plan->roles[0]->streamed_length == 0);
    CHECK(!plan->roles[1]->shared && plan->roles[1]->streamed_length == 4);
    const rowpipe_step *step = plan->steps[2];
    CHECK(same(step->text, "coords start=3 step=2") && step->start == 3 && step->step == 2 && !step->fused);
    CHECK(step->array.shape[1] == 4 && step->column_count == 0);
    rowpipe_result_free(plan);

    plan = rowpipe_explain(connection, "linfit", &rows, -1, NULL, &error);
    CHECK(plan && plan->total == ROWPIPE_TOTAL_NONE && same(plan->steps[0]->columns[2], "rms"));
    rowpipe_result_free(plan);
}

static void keep_an_operand(rowpipe_connection *connection)
{
    CHECK(rowpipe_keep(connection, &weighting, &error));
    expect(rowpipe_run(connection, "dot @weights", &rows, -1, NULL, &error), (float[]){7, 20, 0}, 3);
    CHECK(rowpipe_forget(connection, "weights", &error));
    CHECK(!rowpipe_forget(connection, "weights", NULL));
}

static void share_memory(rowpipe_connection *connection)
{
    rowpipe_array shared = rows;
    shared.data = rowpipe_alloc(connection, sizeof samples, &error);
    CHECK(shared.data);
    memcpy(shared.data, samples, sizeof samples);
    const rowpipe_job_options in_place = {sizeof in_place, .result = shared.data,
                                          .result_size = sizeof samples};
    rowpipe_result_free(rowpipe_run(connection, "mul 2", &shared, -1, AS_BUILT(in_place), &error));
    rowpipe_unshare(connection, shared.data);
    CHECK(holds(shared.data, (float[]){2, 4, 6, 8, 16}, 5));
    CHECK(munmap(shared.data, sizeof samples) == 0);

    rowpipe_free(connection, rowpipe_alloc(connection, 1, &error));
    rowpipe_release_gpu_memory(connection);
}

static void run_in_an_event_loop(rowpipe_connection *connection)
{
    rowpipe_job *job = rowpipe_submit(connection, "max", &rows, 0, NULL, &error);
    rowpipe_job *cancelled = rowpipe_submit(connection, "min", &rows, 0, NULL, &error);
    CHECK(job && cancelled);
    rowpipe_cancel(cancelled);
    while (!rowpipe_poll(job, 0)) {
        const rowpipe_interest interest = rowpipe_connection_interest(connection);
        CHECK(interest.descriptor >= 0 && interest.events);
        poll(&(struct pollfd){.fd = interest.descriptor, .events = interest.events}, 1, interest.timeout_ms);
    }
    CHECK(rowpipe_has_ended(job));
    expect(rowpipe_wait(job, &error), (float[]){8, 9, 6, 5}, 4);

    rowpipe_result *in_time = rowpipe_wait(cancelled, &error);
    CHECK(in_time || error.code == ROWPIPE_CANCELLED);
    rowpipe_result_free(in_time);
}

struct streamed {
    uint64_t row_length;
    float sums[3];
};

static bool begin(void *context, const rowpipe_result *result, rowpipe_error *failure)
{
    ((struct streamed *)context)->row_length = result->row_length;
    return true;
}

static bool read_rows(void *context, uint64_t first, uint64_t count, void *piece, rowpipe_error *failure)
{
    memcpy(piece, samples[first], count * sizeof *samples);
    return true;
}

static bool read_operand(void *context, size_t operand, uint64_t first, uint64_t count, void *piece,
                         rowpipe_error *failure)
{
    if (operand == 1)
        return read_rows(context, first, count, piece, failure);
    CHECK(count == ROWPIPE_WHOLE);
    memcpy(piece, weights, sizeof weights);
    return true;
}

static bool write_rows(void *context, uint64_t first, uint64_t count, const void *piece,
                       rowpipe_error *failure)
{
    memcpy(((struct streamed *)context)->sums + first, piece, count * sizeof(float));
    return true;
}

static bool refuse(void *context, const rowpipe_result *result, rowpipe_error *failure)
{
    *failure = (rowpipe_error){ROWPIPE_FAILED, "no room"};
    return false;
}

static void stream(rowpipe_connection *connection)
{
    struct streamed streamed = {0};
    rowpipe_stream callbacks = {
        .size = sizeof callbacks,
        .context = &streamed,
        .begin = begin,
        .read = read_rows,
        .write = write_rows,
        .repeatable = true,
        .read_operand = read_operand,
    };
    const rowpipe_array input = {.type = ROWPIPE_F32, .rank = 2, .shape = {3, 4}};
    rowpipe_operand operands[] = {weighting, {.name = "again", .array = input}};
    operands[0].array.data = NULL;
    const rowpipe_job_options options = {sizeof options, .chunk_rows = 2, .operands = operands,
                                         .operand_count = 2};
    const char *chain = "add @again | dot @weights";
    rowpipe_result *result =
        rowpipe_run_stream(connection, chain, &input, -1, AS_BUILT(callbacks), AS_BUILT(options), &error);
    CHECK(result && streamed.row_length == 1 && holds(streamed.sums, (float[]){14, 40, 0}, 3));
    rowpipe_result_free(result);

    callbacks.begin = refuse;
    CHECK(!rowpipe_run_stream(connection, chain, &input, -1, &callbacks, &options, &error));
    CHECK(error.code == ROWPIPE_FAILED && strstr(error.message, "no room"));
}

static void ask_about_the_daemon(rowpipe_connection *connection)
{
    rowpipe_report *report = rowpipe_get_report(connection, &error);
    CHECK(report && same(report->release, rowpipe_get_release()) && report->pid > 0 && report->uptime_s > 0);
    CHECK(report->device_count == 1 && strncmp(report->devices[0], "cpu", 3) == 0);
    CHECK(report->connections == 1 && report->jobs_running == 0);
    CHECK(report->jobs_done == 0 && report->jobs_failed == 0);
    CHECK(report->pool_bytes == 256 << 20 && report->pool_used_bytes == 0);
    CHECK(report->region_bytes == 0 && report->pinned_region_bytes == 0 && report->operand_bytes == 0);
    rowpipe_report_free(report);

    rowpipe_catalogue *catalogue = rowpipe_get_catalogue(connection, &error);
    CHECK(catalogue);
    unsigned found = 0;
    for (size_t i = 0; i < catalogue->operation_count; i++) {
        const rowpipe_operation *operation = catalogue->operations[i];
        found += same(operation->name, "rfft") && strstr(operation->usage, "n=") && *operation->takes &&
                 *operation->summary && *operation->help;
    }
    for (size_t i = 0; i < catalogue->preset_count; i++) {
        const rowpipe_preset *preset = catalogue->presets[i];
        found += same(preset->name, "spectrum") && same(preset->chain, "dc | rfft | abs");
    }
    CHECK(found == 2);
    rowpipe_catalogue_free(catalogue);
}

static void fail(rowpipe_connection *connection)
{
    CHECK(!rowpipe_run(connection, "rftt", &rows, -1, NULL, &error));
    CHECK(error.code == ROWPIPE_INVALID && strstr(error.message, "rftt"));
    const rowpipe_array long_row = {.type = ROWPIPE_F64, .rank = 1, .shape = {1 << 30}};
    CHECK(!rowpipe_explain(connection, "dc", &long_row, -1, NULL, &error) && error.code == ROWPIPE_LIMIT);
}

static bool never(void *context)
{
    CHECK(context == samples);
    return false;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const rowpipe_connect_options options = {
        .size = sizeof options,
        .address = argv[1],
        .timeout_ms = 100000,
        .token = "",
        .ca_file = NULL,
        .stripes = 2,
        .should_stop = never,
        .stop_context = samples,
    };
    rowpipe_connection *connection = rowpipe_connect(AS_BUILT(options), &error);
    CHECK(connection && same(rowpipe_connection_address(connection), argv[1]));

    ask_about_the_daemon(connection);
    size_arrays();
    run(connection);
    explain(connection);
    keep_an_operand(connection);
    share_memory(connection);
    run_in_an_event_loop(connection);
    stream(connection);
    fail(connection);

    CHECK(rowpipe_connection_retries(connection) == 0);
    rowpipe_close(connection);
    puts("done");
}
