/* rowpipe run: streams a file through a chain, into a file, a summary or both. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/arguments.h"
#include "client/cli/bridge.h"
#include "client/cli/daemon.h"
#include "client/cli/operands.h"
#include "client/cli/outputs.h"
#include "client/cli/summary.h"
#include "client/cli/values.h"
#include "common/util.h"

struct run {
    const struct arguments *arguments;
    struct daemon daemon;
    struct reader *reader;
    rowpipe_array input; /* as the job sees it, which may not be in the file's order */
    unsigned axis;
    struct operands operands;
    struct outputs outputs;
    struct summary *summary; /* without -o, or with --json */
    struct values values;
    rowpipe_result *plan, *result;
    bool repeatable;         /* every file can start again from row 0 */
    struct rp_error failure; /* of a callback */
    uint64_t connect_ns, read_ns, write_ns, total_ns;
};

static bool pass_failure(const struct run *run, rowpipe_error *error)
{
    error->code = (rowpipe_code)run->failure.code;
    snprintf(error->message, sizeof error->message, "%s", run->failure.message);
    return false;
}

static bool read_from(struct run *run, struct reader *reader, uint64_t first_row, uint64_t rows, void *piece,
                      rowpipe_error *error)
{
    const uint64_t began = rp_now_ns();
    const bool done = reader->read(reader, first_row, rows, piece, &run->failure);
    run->read_ns += rp_now_ns() - began;
    return done || pass_failure(run, error);
}

static bool read_piece(void *context, uint64_t first_row, uint64_t rows, void *piece, rowpipe_error *error)
{
    struct run *run = context;
    return read_from(run, run->reader, first_row, rows, piece, error);
}

/* Only streamed operands come this way: the shared ones are loaded. */
static bool read_operand(void *context, size_t operand, uint64_t first_row, uint64_t rows, void *piece,
                         rowpipe_error *error)
{
    struct run *run = context;
    return read_from(run, run->operands.readers[operand], first_row, rows, piece, error);
}

static bool write_piece(void *context, uint64_t first_row, uint64_t rows, const void *piece,
                        rowpipe_error *error)
{
    struct run *run = context;
    const uint64_t began = rp_now_ns();
    values_add(&run->values, first_row, rows, piece);
    if (run->summary)
        summary_add(run->summary, first_row, rows, piece);
    const bool done = outputs_write(&run->outputs, run->plan, first_row, rows, piece, &run->failure);
    run->write_ns += rp_now_ns() - began;
    return done || pass_failure(run, error);
}

static bool same_plan(const rowpipe_result *a, const rowpipe_result *b)
{
    bool same = a->chunk_rows == b->chunk_rows && a->row_length == b->row_length &&
                a->array.type == b->array.type && a->array.rank == b->array.rank && a->total == b->total &&
                a->halo_before == b->halo_before && a->halo_after == b->halo_after;
    for (size_t each = 0; same && each < a->role_count; each++)
        same = a->roles[each]->shared == b->roles[each]->shared &&
               a->roles[each]->streamed_length == b->roles[each]->streamed_length;
    return same;
}

/* The readers and the writer were made ready for the plan. A daemon that has since been replaced may differ.
 */
static bool check_plan(void *context, const rowpipe_result *result, rowpipe_error *error)
{
    struct run *run = context;
    if (same_plan(run->plan, result))
        return true;
    rp_error_set(&run->failure, RP_UNAVAILABLE, "the daemon changed its plan for the job");
    return pass_failure(run, error);
}

static bool open_inputs(struct run *run, struct rp_error *error)
{
    const struct arguments *arguments = run->arguments;
    const struct input input = arguments_input(arguments, arguments->words[1]);
    if (!arguments_check_raw(arguments, error) || !(run->reader = reader_open(&input, error)))
        return false;
    run->input = run->reader->array;
    const struct rp_shape shape = shape_of(&run->input);
    if (!rp_shape_axis(&shape, arguments->axis, &run->axis, error)) {
        rp_error_prefix(error, "%s: ", run->reader->source.file.name);
        return false;
    }
    return operands_open(&run->operands, arguments, error);
}

static bool ask_for_plan(struct run *run, struct rp_error *error)
{
    const rowpipe_job_options options = operands_job_options(&run->operands, run->arguments);
    rowpipe_error cause;
    rowpipe_result_free(run->plan);
    run->plan = rowpipe_explain(run->daemon.connection, run->arguments->words[0], &run->input, (int)run->axis,
                                &options, &cause);
    return run->plan || fail_as(error, &cause);
}

/* Where Fortran order would give a chain its rows under the wrong numbers, the job is in C order. */
static bool plan(struct run *run, struct rp_error *error)
{
    if (!ask_for_plan(run, error))
        return false;
    const struct rp_shape shape = shape_of(&run->input);
    if (!run->input.fortran || !run->plan->row_order_matters || !rp_orders_differ(&shape, run->axis))
        return true;
    run->input.fortran = false;
    return ask_for_plan(run, error);
}

/* Of an array with `length` samples for each of the input's rows. */
static struct pieces pieces_of(const struct run *run, uint64_t length)
{
    const struct rp_shape shape = shape_of(&run->input);
    const struct rp_layout input = rp_layout_of(&shape, run->axis, run->input.fortran);
    return (struct pieces){
        .layout = {input.outer, length, input.inner},
        .rows = run->plan->chunk_rows,
        .uneven = run->plan->halo_before || run->plan->halo_after,
    };
}

static bool open_outputs(struct run *run, struct rp_error *error)
{
    const rowpipe_result *plan = run->plan;
    const struct pieces one_row = {.layout = {1, plan->row_length, 1}, .rows = 1};
    const struct pieces pieces = plan->total ? one_row : pieces_of(run, plan->row_length);
    const char *output = run->arguments->outputs[0];
    values_init(&run->values, plan, &pieces.layout);
    const bool has_axis = plan->array.rank == (plan->total ? 1 : run->input.rank);
    const struct output described = {plan, run->arguments->words[0],
                                     !has_axis     ? -1
                                     : plan->total ? 0
                                                   : (int)run->axis};
    for (size_t each = 0; each < run->arguments->output_count; each++)
        if (!outputs_add(&run->outputs, run->arguments->outputs[each], &described, &pieces, error))
            return false;
    if (!output || run->arguments->given[FLAG_JSON])
        return (run->summary = summary_new(plan, &pieces.layout, error));
    return true;
}

static bool prepare_reader(struct run *run, struct reader *reader, uint64_t length, struct rp_error *error)
{
    struct pieces pieces = pieces_of(run, length);
    pieces.reversed = reader->array.fortran != run->input.fortran;
    if (!reader->prepare(reader, &pieces, error))
        return false;
    run->repeatable &= reader->repeatable;
    return true;
}

static bool prepare_inputs(struct run *run, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    run->repeatable = !run->outputs.count || run->outputs.repeatable;
    for (size_t each = 0; each < run->operands.count; each++) {
        const rowpipe_role *role = run->plan->roles[each];
        if (role->shared ? !operands_load(&run->operands, each, error)
                         : !prepare_reader(run, run->operands.readers[each], role->streamed_length, error))
            return false;
    }
    const bool prepared = prepare_reader(run, run->reader, run->input.shape[run->axis], error);
    run->read_ns += rp_now_ns() - began;
    return prepared;
}

static bool run_job(struct run *run, struct rp_error *error)
{
    const rowpipe_stream stream = {
        .size = sizeof stream,
        .context = run,
        .begin = check_plan,
        .read = read_piece,
        .read_operand = read_operand,
        .write = write_piece,
        .repeatable = run->repeatable,
    };
    rowpipe_job_options options = operands_job_options(&run->operands, run->arguments);
    options.chunk_rows = run->plan->chunk_rows;
    rowpipe_error cause;
    run->result = rowpipe_run_stream(run->daemon.connection, run->arguments->words[0], &run->input,
                                     (int)run->axis, &stream, &options, &cause);
    return run->result || fail_as(error, &cause);
}

static bool compute(struct run *run, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    if (!open_inputs(run, error))
        return false;

    const uint64_t opened = rp_now_ns();
    if (!daemon_find_or_start(&run->daemon, run->arguments, error))
        return false;
    run->connect_ns = rp_now_ns() - opened;

    /* Everything that can be refused is refused before an input is spooled, which may take long. */
    if (!plan(run, error) || !open_outputs(run, error) || !prepare_inputs(run, error) || !run_job(run, error))
        return false;

    const uint64_t computed = rp_now_ns();
    if (!outputs_commit(&run->outputs, error))
        return false;
    run->write_ns += rp_now_ns() - computed;
    run->total_ns = rp_now_ns() - began;
    return true;
}

static double ms(uint64_t ns)
{
    return (double)ns / 1e6;
}

static json_t *report_json(const struct run *run)
{
    const rowpipe_result *result = run->result;
    const rowpipe_timings *timings = &result->timings;
    const char *output = run->arguments->outputs[0];
    json_t *times =
        json_pack("{sf sf sf sf sf sf sf sf sf}", "total", ms(run->total_ns), "connect", ms(run->connect_ns),
                  "read", ms(run->read_ns), "write", ms(run->write_ns), "job", ms(timings->total_ns), "queue",
                  ms(timings->queue_ns), "upload", ms(timings->upload_ns), "compute", ms(timings->compute_ns),
                  "download", ms(timings->download_ns));
    json_t *data = json_pack(
        "{so so so so}", "start", json_number(result->start), "step", json_number(result->step), "columns",
        json_texts(result->columns, result->column_count), "summary", summary_json(run->summary));
    if (run->values.count)
        data = json_merge(data, json_pack("{so}", "values", values_json(&run->values)));
    json_t *job = json_pack("{so so so sI so}", "input", json_text(run->arguments->words[1]), "output",
                            output ? json_text(output) : json_null(), "device", json_text(result->device),
                            "chunks", (json_int_t)timings->chunks, "time_ms", times);
    return json_merge(json_merge(json_describe(&result->array), data), job);
}

static void print_summary(const struct run *run)
{
    const rowpipe_result *result = run->result;
    const rowpipe_timings *timings = &result->timings;
    const struct rp_shape shape = shape_of(&result->array);
    print_line(stdout, "shape        %s", rp_shape_text(&shape).text);
    print_line(stdout, "type         %s", rp_type_info(type_of(&result->array))->name);
    if (!result->column_count)
        print_line(stdout, "coordinates  start %.9g, step %.9g", result->start, result->step);
    print_line(stdout, "device       %s", result->device);
    print_line(stdout, "time         %.1f ms: connect %.1f, read %.1f, summarise %.1f", ms(run->total_ns),
               ms(run->connect_ns), ms(run->read_ns), ms(run->write_ns));
    print_line(stdout,
               "daemon       %.1f ms; over %" PRIu64
               " chunk%s: queue %.1f, upload %.1f, compute %.1f, download %.1f",
               ms(timings->total_ns), timings->chunks, timings->chunks == 1 ? "" : "s", ms(timings->queue_ns),
               ms(timings->upload_ns), ms(timings->compute_ns), ms(timings->download_ns));
    putchar('\n');
    summary_print(run->summary, stdout);
}

static bool report(const struct run *run, struct rp_error *error)
{
    const bool json = run->arguments->given[FLAG_JSON];
    char remark[256];
    snprintf(remark, sizeof remark, " in %.1f ms, on %s", ms(run->total_ns), run->result->device);
    if (run->outputs.count) {
        outputs_announce(&run->outputs, remark);
        return !json ||
               print_json(run->outputs.use_standard_output ? stderr : stdout, report_json(run), error);
    }
    if (!json && run->values.count)
        values_print(&run->values, run->axis, stdout);
    else if (!json)
        print_summary(run);
    return !json || print_json(stdout, report_json(run), error);
}

static bool run_chain(const struct arguments *arguments, struct rp_error *error)
{
    struct run run = {.arguments = arguments};
    const bool done = compute(&run, error) && report(&run, error);
    if (!done)
        daemon_explain_loss(&run.daemon, error);
    free(run.summary);
    outputs_close(&run.outputs);
    operands_close(&run.operands);
    reader_close(run.reader);
    rowpipe_result_free(run.result);
    rowpipe_result_free(run.plan);
    daemon_close(&run.daemon);
    return done;
}

static const struct poptOption flags[] = {
    OUTPUT_FLAG,   WITH_FLAG, AXIS_FLAG,    PRECISION_FLAG, INPUT_FLAGS,
    DEADLINE_FLAG, JSON_FLAG, DAEMON_FLAGS, LAST_FLAGS,
};

const struct command run_command = {
    .name = "run",
    .usage = "CHAIN INPUT [-o FILE] [FLAG]...",
    .summary = "Run a chain on every row of a file",
    .help = "INPUT is a .npy file or raw data, gzipped or not; - is standard input.\n"
            "So is an operand; a raw one is given as --with NAME:TYPE:SHAPE=FILE.\n"
            "Without -o, a small result is printed, and a large one summarised.\n\n"
            "Example:\n"
            "  rowpipe run 'dc | rfft | slice 30:40 | phasefit | pick delay' \\\n"
            "      stack.npy --axis 0 -o delays.npy\n"
            "  rowpipe run 'sub @dark' stack.npy --axis 0 --with dark=dark.npy -o stack.npy\n",
    .least_words = 2,
    .most_words = 2,
    .flags = flags,
    .run = run_chain,
};
