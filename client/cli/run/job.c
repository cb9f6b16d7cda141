#include "client/cli/run/job.h"

#include <stdlib.h>

#include "client/cli/array/apart.h"
#include "client/cli/array/api_types.h"
#include "client/cli/run/coordinates.h"
#include "common/text.h"

enum { MOST_READ_THREADS = 8 }; /* by default: together they keep up with a GPU's bus */

static struct progress_counter *counter_of(const struct file_job *job)
{
    return &job->run->progress.counter;
}

static bool pass_failure(const struct rp_error *failure, rowpipe_error *error)
{
    error->code = (rowpipe_code)failure->code;
    snprintf(error->message, sizeof error->message, "%s", failure->message);
    return false;
}

/* Reading is timed for as long as any thread is at it. */
static void count_readers(struct file_job *job, int change)
{
    pthread_mutex_lock(&job->reading.lock);
    const uint64_t now = rp_now_ns();
    if (job->reading.threads)
        job->read_ns += now - job->reading.changed_ns;
    job->reading.threads += change;
    job->reading.changed_ns = now;
    pthread_mutex_unlock(&job->reading.lock);
}

static bool read_from(struct file_job *job, struct reader *reader, uint64_t first_row, uint64_t rows,
                      void *piece, rowpipe_error *error)
{
    struct rp_error failure;
    count_readers(job, 1);
    const bool done = reader->read(reader, first_row, rows, piece, &failure);
    count_readers(job, -1);
    return done || pass_failure(&failure, error);
}

static struct rp_layout input_layout(const struct file_job *job)
{
    const struct rp_shape shape = shape_of(&job->input);
    return rp_item_layout(&shape, job->axes, job->input.fortran);
}

static bool read_piece(void *context, uint64_t first_row, uint64_t rows, void *piece, rowpipe_error *error)
{
    struct file_job *job = context;
    counter_of(job)->done = first_row * input_layout(job).length * rp_type_size(type_of(&job->input));
    return read_from(job, job->reader, first_row, rows, piece, error);
}

/* Only streamed operands come this way: the shared ones are loaded. */
static bool read_operand(void *context, size_t operand, uint64_t first_row, uint64_t rows, void *piece,
                         rowpipe_error *error)
{
    struct file_job *job = context;
    return read_from(job, job->run->operands.readers[operand], first_row, rows, piece, error);
}

static bool write_piece(void *context, uint64_t first_row, uint64_t rows, const void *piece,
                        rowpipe_error *error)
{
    struct file_job *job = context;
    const uint64_t began = rp_now_ns();
    struct rp_error failure;
    values_add(&job->values, first_row, rows, piece);
    const bool done = (!job->summary || summary_add(job->summary, first_row, rows, piece, &failure)) &&
                      outputs_write(&job->outputs, job->plan, first_row, rows, piece, &failure);
    job->write_ns += rp_now_ns() - began;
    return done || pass_failure(&failure, error);
}

static bool same_plan(const rowpipe_result *a, const rowpipe_result *b)
{
    bool same = a->digest == b->digest && a->chunk_rows == b->chunk_rows && a->row_length == b->row_length &&
                a->array.type == b->array.type && a->array.rank == b->array.rank && a->total == b->total &&
                a->height == b->height && a->halo_before == b->halo_before && a->halo_after == b->halo_after;
    for (size_t each = 0; same && each < a->role_count; each++)
        same = a->roles[each]->shared == b->roles[each]->shared &&
               a->roles[each]->streamed_length == b->roles[each]->streamed_length;
    return same;
}

/* The readers and the writers were made ready for the plan. Since then, a preset or the daemon itself may
 * have been replaced. */
static bool check_plan(void *context, const rowpipe_result *result, rowpipe_error *error)
{
    struct file_job *job = context;
    if (same_plan(job->plan, result))
        return true;
    return pass_failure(&(struct rp_error){RP_UNAVAILABLE, "the daemon changed its plan for the job"}, error);
}

static bool find_axis(struct file_job *job, struct rp_error *error)
{
    const struct rp_shape shape = shape_of(&job->input);
    job->axis = job->run->arguments->axis;
    return rp_axes_resolve(&shape, job->axis, &job->axes, error);
}

static bool open_input(struct file_job *job, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    const struct run_context *run = job->run;
    struct input_spec input = arguments_input(run->arguments, job->path);
    input.counter = counter_of(job);
    input.may_be_endless = job->may_run_live && run->input_count == 1; /* Ctrl-C would end only that one */
    if (!(job->reader = reader_open(&input, error)))
        return false;
    job->read_ns += rp_now_ns() - began;
    job->input = job->reader->array;
    if (find_axis(job, error))
        return true;
    rp_error_prefix(error, "%s: ", job->reader->source.file.name);
    return false;
}

static bool take_coordinates(struct file_job *job, struct rp_error *error)
{
    const struct run_context *run = job->run;
    free(job->chain_with_coords);
    job->chain_with_coords = NULL;
    job->coordinate_notes = (struct rp_notes){0};
    return !run->arguments->given[FLAG_COORDS] ||
           coordinates_prepend(job->reader, job->axes, run->chain, &job->chain_with_coords,
                               &job->coordinate_notes, error);
}

const char *job_chain(const struct file_job *job)
{
    return job->chain_with_coords ? job->chain_with_coords : job->run->chain;
}

static bool give_up(const struct file_job *job)
{
    job->run->failed_for_all = true;
    return false;
}

static bool get_ready(struct file_job *job, struct rp_error *error)
{
    struct run_context *run = job->run;
    if (run->daemon.connection)
        return true;
    const uint64_t began = rp_now_ns();
    run->operands = (struct operands){.counter = counter_of(job), .reused = run->input_count > 1};
    if (!operands_open(&run->operands, run->arguments, error))
        return give_up(job);
    const uint64_t opened = rp_now_ns();
    job->read_ns += opened - began;

    progress_hide(&run->progress);
    if (!daemon_find_or_start(&run->daemon, run->arguments, error))
        return give_up(job);
    job->connect_ns = rp_now_ns() - opened;
    progress_show(&run->progress, "planning");
    return true;
}

static rowpipe_job_options options_along(const struct run_context *run, struct rp_axis_choice axis)
{
    rowpipe_job_options options = operands_job_options(&run->operands, run->arguments);
    options.planes = axis.planes;
    options.down_axis = (int)axis.down;
    return options;
}

static rowpipe_result *explain(const struct run_context *run, const char *chain, const rowpipe_array *input,
                               struct rp_axis_choice axis, rowpipe_error *cause)
{
    const rowpipe_job_options options = options_along(run, axis);
    return rowpipe_explain(run->daemon.connection, chain, input, (int)axis.across, &options, cause);
}

/* The chain itself is at fault if two very different arrays are refused with the same message. */
static bool is_fault_of_chain(const struct run_context *run, const rowpipe_error *refusal)
{
    static const rowpipe_array probes[] = {
        {.type = ROWPIPE_F32, .rank = 1, .shape = {1}},
        {.type = ROWPIPE_C128, .rank = 2, .shape = {3, 65536}},
    };
    bool same = refusal->code == ROWPIPE_INVALID;
    for (size_t each = 0; same && each < RP_COUNT(probes); each++) {
        rowpipe_error cause;
        rowpipe_result *plan = explain(run, run->chain, &probes[each], (struct rp_axis_choice){-1}, &cause);
        same = !plan && !strcmp(cause.message, refusal->message);
        rowpipe_result_free(plan);
    }
    return same;
}

/* A refused job prints no notes, so its error says what part the file's coordinates had in it. */
static void mention_coordinates(const struct file_job *job, struct rp_error *error)
{
    const struct run_context *run = job->run;
    if (job->chain_with_coords) {
        rp_append(error->message, sizeof error->message, " (step 1 is \"%.*s\", from --coords)",
                  (int)strcspn(job->chain_with_coords, "|") - 1, job->chain_with_coords);
        return;
    }
    struct rp_notes doubts = {0};
    char *chain;
    if (!coordinates_prepend(job->reader, job->axes, run->chain, &chain, &doubts, &(struct rp_error){0}))
        return;
    rowpipe_result *prepended = chain ? explain(run, chain, &job->input, job->axis, NULL) : NULL;
    if (prepended)
        rp_append(error->message, sizeof error->message,
                  " (it would run on the coordinates in %s; add --coords)", job->reader->source.file.name);
    else if (doubts.count && run->arguments->given[FLAG_COORDS])
        rp_append(error->message, sizeof error->message, " (%s)", doubts.lines[0]);
    rowpipe_result_free(prepended);
    free(chain);
}

/* The stand-in for N is past any limit if the job runs along it. The library has better words for that. */
static void explain_endless_refusal(const struct file_job *job, struct rp_error *error)
{
    const struct run_context *run = job->run;
    const rowpipe_job_options options = operands_job_options(&run->operands, run->arguments);
    rowpipe_array items = job->input;
    items.shape[0] = ROWPIPE_UNKNOWN;
    rowpipe_error cause;
    rowpipe_live *live = rowpipe_live_open(run->daemon.connection, run->chain, &items,
                                           (int)run->arguments->axis.across, &options, &cause);
    if (!live)
        fail_as(error, &cause);
    rowpipe_live_close(live);

    rowpipe_result *along_items =
        job->axes.across ? explain(run, run->chain, &job->input, (struct rp_axis_choice){0}, NULL) : NULL;
    if (along_items && along_items->window)
        rp_append(error->message, sizeof error->message, " (for interleaved channels, add --axis 0)");
    rowpipe_result_free(along_items);
}

/* Only the daemon knows whether the chain makes the default axis mean planes. If it refused the chain, as it
 * may for want of the coordinates down a plane, then that shows in refusing it otherwise for rows. */
static bool default_meant_planes(const struct file_job *job, const rowpipe_error *refusal)
{
    if (job->axis.planes || job->axis.across != -1 || job->input.rank < 2)
        return false;
    if (job->plan || refusal->code != ROWPIPE_INVALID)
        return job->plan && job->plan->input_axes.count == 2;
    rowpipe_error cause;
    rowpipe_result *of_rows = explain(job->run, job_chain(job), &job->input, rp_choice_of(job->axes), &cause);
    const bool differs =
        !of_rows && cause.code == ROWPIPE_INVALID && strcmp(cause.message, refusal->message) != 0;
    rowpipe_result_free(of_rows);
    return differs;
}

static bool ask_for_plan(struct file_job *job, struct rp_error *error)
{
    struct run_context *run = job->run;
    rowpipe_error cause;
    rowpipe_result_free(job->plan);
    job->plan = explain(run, job_chain(job), &job->input, job->axis, &cause);
    if (default_meant_planes(job, &cause)) {
        job->axes = rp_last_two_axes(job->input.rank);
        job->axis = rp_choice_of(job->axes);
        if (!take_coordinates(job, error))
            return false;
        rowpipe_result_free(job->plan);
        job->plan = explain(run, job_chain(job), &job->input, job->axis, &cause);
    }
    if (job->plan) {
        job->axis = rp_choice_of(job->axes);
        return true;
    }
    /* With --coords, another input may bring what this one lacks. */
    run->failed_for_all =
        run->input_count > 1 && !run->arguments->given[FLAG_COORDS] && is_fault_of_chain(run, &cause);
    fail_as(error, &cause);
    if (run->arguments->is_endless)
        explain_endless_refusal(job, error);
    else if (job->reader && cause.code == ROWPIPE_INVALID)
        mention_coordinates(job, error);
    return false;
}

static bool note_unused_coordinates(struct file_job *job, struct rp_error *error)
{
    const struct run_context *run = job->run;
    char *chain = NULL;
    if (job->reader && !run->arguments->given[FLAG_COORDS] && coordinates_first_position(job->plan) &&
        !coordinates_prepend(job->reader, job->axes, run->chain, &chain, NULL, error))
        return false;
    if (chain) {
        rowpipe_result *prepended = explain(run, chain, &job->input, job->axis, NULL);
        coordinates_note_unused(job->reader, job->plan, prepended, &job->reader->notes);
        rowpipe_result_free(prepended);
    }
    free(chain);
    return true;
}

/* A piped recording is read as it comes only if the chain allows. Otherwise its length must be known. */
static bool settle_length(struct file_job *job, struct rp_error *error)
{
    struct reader *reader = job->reader;
    if (!reader || !reader->read_some || !reader->format)
        return true;
    rowpipe_result *endless = explain(job->run, job_chain(job), &job->input, job->axis, NULL);
    const bool settled =
        (endless && live_job_suits(reader, endless, &job->run->daemon)) || reader_spool(reader, error);
    rowpipe_result_free(endless);
    job->input = reader->array;
    return settled;
}

/* Where Fortran order would give a chain its rows under the wrong numbers, the job is in C order. */
static bool plan(struct file_job *job, struct rp_error *error)
{
    pthread_mutex_init(&job->reading.lock, NULL);
    if (!(job->path ? open_input : find_axis)(job, error) || !take_coordinates(job, error) ||
        !get_ready(job, error) || !settle_length(job, error) || !ask_for_plan(job, error) ||
        !note_unused_coordinates(job, error))
        return false;
    const struct rp_shape shape = shape_of(&job->input);
    if (!job->input.fortran || !job->plan->row_order_matters || !rp_item_orders_differ(&shape, job->axes))
        return true;
    job->input.fortran = false;
    return ask_for_plan(job, error);
}

/* Of an array that has an item along these axes for each of the input's. */
static struct pieces pieces_of(const struct file_job *job, const rowpipe_array *array, struct rp_axes axes)
{
    const struct rp_shape shape = shape_of(array);
    const struct rp_layout input = input_layout(job);
    return (struct pieces){
        .layout = {input.outer, rp_item_samples(rp_item_of(&shape, axes)), input.inner},
        .apart = rp_axes_lie_apart(job->axes) ? apart_shape(&shape, axes, job->input.fortran)
                                              : (struct rp_shape){0},
        .rows = job->plan->chunk_rows,
        .uneven = job->plan->halo_before || job->plan->halo_after,
        .scattered = job->scattered,
        .sparse = job->scattered && !job->plan->total,
    };
}

static struct output output_of(const struct file_job *job, const rowpipe_result *result)
{
    return (struct output){result, job_chain(job), counter_of(job), job->run->arguments->picture};
}

/* `columns` is the layout of the pieces that a summary would get. */
static bool open_outputs(struct file_job *job, const struct output *output, const struct pieces *pieces,
                         const struct rp_layout *columns, struct rp_error *error)
{
    struct run_context *run = job->run;
    for (size_t each = 0; each < run->arguments->output_count; each++) {
        if (run->destinations.derived[each] && !make_folders_for(job->output_paths[each], error))
            return give_up(job);
        if (!outputs_add(&job->outputs, job->output_paths[each], output, pieces, error))
            return false;
    }
    if (job->outputs.use_terminal)
        progress_hide(&run->progress);

    if (pieces)
        values_init(&job->values, output->result, pieces);
    if (job->outputs.count && !run->arguments->given[FLAG_JSON])
        return true;
    /* Medians would cost a job that has outputs a second copy of its result. */
    return (job->summary = summary_new(output->result, columns, job->outputs.count == 0, error));
}

static bool prepare_reader(struct file_job *job, struct reader *reader, struct rp_error *error)
{
    /* An operand with fewer axes has one value for each item. */
    const struct rp_axes axes = reader->array.rank == job->input.rank ? job->axes : (struct rp_axes){0};
    struct pieces pieces = pieces_of(job, &reader->array, axes);
    pieces.reversed = reader->array.fortran != job->input.fortran;
    counter_start(counter_of(job), "reading", 0);
    if (!reader->prepare(reader, &pieces, error))
        return false;
    job->repeatable &= reader->repeatable;
    job->concurrent &= reader->concurrent;
    return true;
}

static bool prepare_operand(struct file_job *job, size_t index, struct rp_error *error)
{
    struct operands *operands = &job->run->operands;
    const rowpipe_role *role = job->plan->roles[index];
    if (role->shared)
        return operands_load(operands, index, error);
    struct reader *reader = operands_stream(operands, index, error);
    return reader && prepare_reader(job, reader, error);
}

static bool prepare_inputs(struct file_job *job, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    job->repeatable = !job->outputs.count || job->outputs.repeatable;
    job->concurrent = true;
    for (size_t each = 0; each < job->run->operands.count; each++)
        if (!prepare_operand(job, each, error))
            return give_up(job);
    const bool prepared = prepare_reader(job, job->reader, error);
    job->read_ns += rp_now_ns() - began;
    return prepared;
}

/* By default half the cores, since a local daemon needs as many. */
static size_t read_threads(const struct file_job *job)
{
    const uint64_t asked = job->run->arguments->stripes;
    const uint64_t threads = asked ? asked : rp_min(rp_core_count() / 2, MOST_READ_THREADS);
    return job->concurrent && threads > 1 ? threads : 0;
}

static rowpipe_stream stream_of(struct file_job *job)
{
    return (rowpipe_stream){
        .size = sizeof(rowpipe_stream),
        .context = job,
        .begin = check_plan,
        .read = read_piece,
        .read_operand = read_operand,
        .write = write_piece,
        .repeatable = job->repeatable,
        .read_threads = read_threads(job),
    };
}

static rowpipe_job_options options_of(const struct file_job *job)
{
    rowpipe_job_options options = options_along(job->run, job->axis);
    options.chunk_rows = job->plan->chunk_rows;
    return options;
}

static bool stream_rows(struct file_job *job, struct rp_error *error)
{
    const rowpipe_stream stream = stream_of(job);
    const rowpipe_job_options options = options_of(job);
    counter_start(counter_of(job), "running", rowpipe_array_bytes(&job->input));
    rowpipe_error cause;
    job->result = job->streamed = rowpipe_run_stream(job->run->daemon.connection, job_chain(job), &job->input,
                                                     (int)job->axis.across, &stream, &options, &cause);
    return job->result || fail_as(error, &cause);
}

static bool inspect_row(struct file_job *job, struct rp_error *error)
{
    const struct arguments *arguments = job->run->arguments;
    const rowpipe_stream stream = stream_of(job);
    rowpipe_job_options options = options_of(job);
    options.digest = job->plan->digest;
    counter_start(counter_of(job), "running", job->plan->total ? rowpipe_array_bytes(&job->input) : 0);
    rowpipe_error cause;
    job->inspection =
        rowpipe_inspect(job->run->daemon.connection, job_chain(job), &job->input, (int)job->axis.across,
                        arguments->given[FLAG_ROW] ? arguments->row : NULL, arguments->row_index_count,
                        &stream, &options, &cause);
    return job->inspection || fail_as(error, &cause);
}

typedef bool job_stage(struct file_job *job, struct rp_error *error);

static bool check_inputs(const struct file_job *job, struct rp_error *error)
{
    return reader_check_unchanged(job->reader, error) && operands_check_streamed(&job->run->operands, error);
}

static bool read_inputs(struct file_job *job, job_stage *consume, struct rp_error *error)
{
    const bool consumed = prepare_inputs(job, error) && consume(job, error);
    /* A file that has changed is also the true cause of any damage that a format has found in it. */
    return (consumed || error->code == RP_INVALID) && check_inputs(job, error) && consumed;
}

static bool inspect(struct file_job *job, struct rp_error *error)
{
    job->scattered = true;
    return read_inputs(job, inspect_row, error);
}

static bool compute_as_one_job(struct file_job *job, struct rp_error *error)
{
    const rowpipe_result *plan = job->plan;
    const struct pieces one_row = {.layout = {1, plan->row_length, 1}, .rows = 1};
    const struct pieces pieces = plan->total ? one_row : pieces_of(job, &plan->array, axes_of(plan->axes));
    const struct output output = output_of(job, plan);
    return open_outputs(job, &output, &pieces, &pieces.layout, error) && read_inputs(job, stream_rows, error);
}

static bool open_live_job(struct file_job *job, struct rp_error *error)
{
    struct run_context *run = job->run;
    for (size_t each = 0; each < run->operands.count; each++)
        if (job->plan->roles[each]->shared && !operands_load(&run->operands, each, error))
            return give_up(job);
    return live_job_open(&job->live, &run->daemon, job_chain(job), job->reader, job->plan,
                         operands_job_options(&run->operands, run->arguments), error);
}

static bool compute_live(struct file_job *job, struct rp_error *error)
{
    struct live_results *results = &job->live.results;
    const struct pieces pieces = live_results_pieces(results);
    struct output output = output_of(job, job->result = &results->whole);
    output.grows = live_results_grow(results);
    output.growing_axis = results->axis;
    if (!open_outputs(job, &output, results->knows_length ? &pieces : NULL, &results->columns, error) ||
        !outputs_publish(&job->outputs, error))
        return false;
    if (!results->knows_length) /* the bar has no end to show, and its Ctrl-C would lose the results */
        progress_hide(&job->run->progress);
    results->outputs = &job->outputs;
    results->summary = job->summary;
    results->values = &job->values;
    const bool done = live_job_run(&job->live, counter_of(job), error);
    job->read_ns += job->live.feed.read_ns;
    job->write_ns += results->write_ns;
    return (done || error->code == RP_INVALID) && check_inputs(job, error) && done;
}

/* An input of known length that cannot run in batches may still fit in one job. */
static bool compute_results(struct file_job *job, struct rp_error *error)
{
    if (!live_job_suits(job->reader, job->plan, &job->run->daemon))
        return compute_as_one_job(job, error);
    if (open_live_job(job, error))
        return compute_live(job, error);
    return error->code == RP_INVALID && !job->reader->read_some && !job->run->failed_for_all &&
           compute_as_one_job(job, error);
}

static bool compute(struct file_job *job, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    /* Everything that can be refused is refused before an input is spooled, which may take long. */
    job->may_run_live = true;
    if (!plan(job, error) || !compute_results(job, error))
        return false;

    const uint64_t computed = rp_now_ns();
    if ((job->summary && !summary_finish(job->summary, counter_of(job), error)) ||
        !outputs_commit(&job->outputs, error))
        return false;
    job->write_ns += rp_now_ns() - computed;
    job->total_ns = rp_now_ns() - began;
    return true;
}

static bool show_progress_of(struct file_job *job, job_stage *stage, struct rp_error *error)
{
    struct run_context *run = job->run;
    progress_show(&run->progress, "reading");
    const bool done = stage(job, error);
    progress_hide(&run->progress);
    if (!done) {
        daemon_explain_loss(&run->daemon, error);
        run->failed_for_all |=
            error->code == RP_UNAVAILABLE || error->code == RP_DENIED || error->code == RP_PROTOCOL;
    }
    return done;
}

bool job_compute(struct file_job *job, struct rp_error *error)
{
    return show_progress_of(job, compute, error);
}

bool job_check_complete(struct file_job *job, struct rp_error *error)
{
    if (!job->live.shortfall.code)
        return true;
    *error = job->live.shortfall;
    daemon_explain_loss(&job->run->daemon, error);
    return false;
}

bool job_plan(struct file_job *job, struct rp_error *error)
{
    return show_progress_of(job, plan, error);
}

bool job_inspect(struct file_job *job, struct rp_error *error)
{
    return show_progress_of(job, inspect, error);
}

struct rp_notes job_notes(const struct file_job *job)
{
    struct rp_notes notes = job->reader ? job->reader->notes : (struct rp_notes){0};
    rp_notes_merge(&notes, &job->coordinate_notes);
    operands_add_notes(&job->run->operands, job->plan, &notes);
    return notes;
}

void job_close(struct file_job *job)
{
    free(job->chain_with_coords);
    rowpipe_inspection_free(job->inspection);
    summary_free(job->summary);
    outputs_close(&job->outputs);
    live_job_close(&job->live);
    reader_close(job->reader);
    rowpipe_result_free(job->streamed);
    rowpipe_result_free(job->plan);
}
