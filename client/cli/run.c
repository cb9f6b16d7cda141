/* rowpipe run: streams a file through a chain, into a file, a summary or both. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/arguments.h"
#include "client/cli/bridge.h"
#include "client/cli/daemon.h"
#include "client/cli/summary.h"
#include "common/util.h"

struct run {
    const struct arguments *arguments;
    struct daemon daemon;
    struct reader *reader;
    struct writer *writer;   /* with -o */
    struct summary *summary; /* without -o, or with --json */
    rowpipe_result *plan, *result;
    struct rp_error failure; /* of a callback */
    uint64_t connect_ns, read_ns, write_ns, total_ns;
};

static bool pass_failure(const struct run *run, rowpipe_error *error)
{
    error->code = (rowpipe_code)run->failure.code;
    snprintf(error->message, sizeof error->message, "%s", run->failure.message);
    return false;
}

static bool read_piece(void *context, uint64_t first_row, uint64_t rows, void *piece, rowpipe_error *error)
{
    struct run *run = context;
    const uint64_t began = rp_now_ns();
    const bool done = run->reader->read(run->reader, first_row, rows, piece, &run->failure);
    run->read_ns += rp_now_ns() - began;
    return done || pass_failure(run, error);
}

static bool write_piece(void *context, uint64_t first_row, uint64_t rows, const void *piece,
                        rowpipe_error *error)
{
    struct run *run = context;
    const uint64_t began = rp_now_ns();
    if (run->summary)
        summary_add(run->summary, first_row, rows, piece);
    const bool done = !run->writer || run->writer->write(run->writer, first_row, rows, piece, &run->failure);
    run->write_ns += rp_now_ns() - began;
    return done || pass_failure(run, error);
}

/* The reader and the writer were made ready for the plan. A daemon that has since been replaced may differ.
 */
static bool check_plan(void *context, const rowpipe_result *result, rowpipe_error *error)
{
    struct run *run = context;
    if (result->chunk_rows == run->plan->chunk_rows && result->row_length == run->plan->row_length &&
        result->array.type == run->plan->array.type)
        return true;
    rp_error_set(&run->failure, RP_UNAVAILABLE, "the daemon changed its plan for the job");
    return pass_failure(run, error);
}

/* Everything that can be refused is refused before the input is spooled, which may take long. */
static bool prepare(struct run *run, unsigned axis, struct rp_error *error)
{
    const rowpipe_array *input = &run->reader->array;
    const struct rp_shape shape = shape_of(input);
    const struct pieces in = {rp_layout_of(&shape, axis, input->fortran), run->plan->chunk_rows};
    const struct pieces out = {{in.layout.outer, run->plan->row_length, in.layout.inner}, in.rows};

    const char *output = run->arguments->text[FLAG_OUTPUT];
    if (output && !(run->writer = writer_open(output, run->plan, &out, error)))
        return false;
    if ((!output || run->arguments->given[FLAG_JSON]) &&
        !(run->summary = summary_new(run->plan, &out.layout, error)))
        return false;
    const uint64_t began = rp_now_ns();
    const bool prepared = run->reader->prepare(run->reader, &in, error);
    run->read_ns += rp_now_ns() - began;
    return prepared;
}

static bool compute(struct run *run, struct rp_error *error)
{
    const struct arguments *arguments = run->arguments;
    const char *chain = arguments->words[0];
    const uint64_t began = rp_now_ns();
    if (!(run->reader = arguments_open_input(arguments, arguments->words[1], error)))
        return false;
    const rowpipe_array *input = &run->reader->array;
    const struct rp_shape shape = shape_of(input);
    unsigned axis;
    if (!rp_shape_axis(&shape, arguments->axis, &axis, error)) {
        rp_error_prefix(error, "%s: ", run->reader->source.file.name);
        return false;
    }

    const uint64_t opened = rp_now_ns();
    if (!daemon_find_or_start(&run->daemon, arguments->text[FLAG_CONNECT], error))
        return false;
    run->connect_ns = rp_now_ns() - opened;

    rowpipe_error cause;
    rowpipe_job_options options = {.size = sizeof options, .precision = arguments->precision};
    if (!(run->plan = rowpipe_explain(run->daemon.connection, chain, input, (int)axis, &options, &cause)))
        return fail_as(error, &cause);
    if (!prepare(run, axis, error))
        return false;

    const rowpipe_stream stream = {
        .size = sizeof stream,
        .context = run,
        .begin = check_plan,
        .read = read_piece,
        .write = write_piece,
        .repeatable = run->reader->repeatable && (!run->writer || run->writer->repeatable),
    };
    options.chunk_rows = run->plan->chunk_rows;
    run->result =
        rowpipe_run_stream(run->daemon.connection, chain, input, (int)axis, &stream, &options, &cause);
    if (!run->result)
        return fail_as(error, &cause);

    const uint64_t computed = rp_now_ns();
    if (run->writer && !writer_commit(run->writer, error))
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
    const char *output = run->arguments->text[FLAG_OUTPUT];
    json_t *times =
        json_pack("{sf sf sf sf sf sf sf sf sf}", "total", ms(run->total_ns), "connect", ms(run->connect_ns),
                  "read", ms(run->read_ns), "write", ms(run->write_ns), "job", ms(timings->total_ns), "queue",
                  ms(timings->queue_ns), "upload", ms(timings->upload_ns), "compute", ms(timings->compute_ns),
                  "download", ms(timings->download_ns));
    json_t *data = json_pack(
        "{so so so so}", "start", json_number(result->start), "step", json_number(result->step), "columns",
        json_texts(result->columns, result->column_count), "summary", summary_json(run->summary));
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
    if (json && run->writer && run->writer->sink.standard_output)
        return print_json(stderr, report_json(run), error);
    if (run->writer)
        print_line(stderr, "rowpipe: wrote %s to %s in %.1f ms, on %s", array_text(&run->result->array).text,
                   run->writer->sink.output.name, ms(run->total_ns), run->result->device);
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
    writer_close(run.writer);
    reader_close(run.reader);
    rowpipe_result_free(run.result);
    rowpipe_result_free(run.plan);
    daemon_close(&run.daemon);
    return done;
}

static const struct poptOption flags[] = {
    OUTPUT_FLAG, AXIS_FLAG, PRECISION_FLAG, RAW_FLAGS, JSON_FLAG, CONNECT_FLAG, LAST_FLAGS,
};

const struct command run_command = {
    .name = "run",
    .usage = "CHAIN INPUT [-o FILE] [FLAG]...",
    .summary = "Run a chain on every row of a file",
    .help = "INPUT is a .npy file or raw data, gzipped or not; - is standard input.\n"
            "Without -o, a summary of the result is printed.\n\n"
            "Example:\n"
            "  rowpipe run 'dc | rfft | slice 30:40 | phasefit | pick delay' \\\n"
            "      stack.npy --axis 0 -o delays.npy\n",
    .least_words = 2,
    .most_words = 2,
    .flags = flags,
    .run = run_chain,
};
