#include "client/cli/run/job.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/array/apart.h"
#include "client/cli/array/api_types.h"
#include "client/cli/run/planning.h"

enum {
    MOST_READ_THREADS = 8, /* by default: together they keep up with a GPU's bus */
    GATHERING_READS = 4,   /* the progress bar takes a step that gathers to last as long as so many reads */
};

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

/* One bar covers the first looks, by what they read, and then the job itself. */
static void start_progress(const struct file_job *job)
{
    const rowpipe_result *plan = job->plan;
    struct progress_counter *counter = counter_of(job);
    const uint64_t reads = plan->input_reads + (plan->gathers ? GATHERING_READS : 0);
    counter_start(counter, "running", reads * rowpipe_array_bytes(&job->input));
    counter->is_estimate = reads > 1;
}

/* The library's figure covers a job that gathers, with its looks and slabs. */
static void show_progress(void *context, double done)
{
    const struct file_job *job = context;
    struct progress_counter *counter = counter_of(job);
    if (!job->is_looking)
        counter->done = rp_max(job->looked_bytes, (uint64_t)(done * (double)counter->total));
}

static bool read_piece(void *context, uint64_t first_row, uint64_t rows, void *piece, rowpipe_error *error)
{
    struct file_job *job = context;
    const uint64_t row_bytes = input_layout(job).length * rp_type_size(type_of(&job->input));
    if (job->is_looking)
        counter_add(counter_of(job), rows * row_bytes);
    else if (!job->plan->gathers || job->scattered)
        counter_of(job)->done = job->looked_bytes + first_row * row_bytes;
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
    bool same = a->digest == b->digest && a->row_length == b->row_length && a->array.type == b->array.type &&
                a->array.rank == b->array.rank && a->total == b->total && a->height == b->height &&
                a->halo_before == b->halo_before && a->halo_after == b->halo_after;
    for (size_t each = 0; same && each < a->role_count; each++)
        same = a->roles[each]->shared == b->roles[each]->shared &&
               a->roles[each]->streamed_length == b->roles[each]->streamed_length;
    return same;
}

/* Even to show what becomes of one. */
static bool reads_all_rows(const rowpipe_result *plan)
{
    return plan->total || plan->gathers || plan->input_reads > 1;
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
        .uneven = job->plan->halo_before || job->plan->halo_after || job->plan->input_reads > 1,
        .scattered = job->scattered || job->plan->input_reads > 1,
        .sparse = job->scattered && !reads_all_rows(job->plan),
    };
}

/* A total, and what a step has gathered, owe nothing to the input's layout. */
static struct pieces result_pieces(const struct file_job *job)
{
    const rowpipe_result *plan = job->plan;
    if (!plan->total && !plan->gathers)
        return pieces_of(job, &plan->array, axes_of(plan->axes));
    const uint64_t items = plan->gathers && plan->array.rank > plan->axes.count ? plan->array.shape[0] : 1;
    return (struct pieces){.layout = {items, plan->row_length, 1}, .rows = 1};
}

static struct output output_of(const struct file_job *job, const rowpipe_result *result)
{
    return (struct output){result, job_chain(job), counter_of(job), job->run->arguments->picture,
                           job->run->arguments->storage};
}

/* `columns` is the layout of the pieces that a summary would get. */
static bool open_outputs(struct file_job *job, const struct output *output, const struct pieces *pieces,
                         const struct rp_layout *columns, struct rp_error *error)
{
    struct run_context *run = job->run;
    if (output->storage.unit.name && !is_volume(output->result))
        return rp_fail(error, RP_INVALID, "--unit is for a volume, as fbp and fdk make");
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

static bool open_outputs_as_planned(struct file_job *job, struct rp_error *error)
{
    const struct pieces pieces = result_pieces(job);
    const struct output output = output_of(job, job->plan);
    return open_outputs(job, &output, &pieces, &pieces.layout, error);
}

/* After a first look they may be smaller than planned, which matters only if they were to be read in order.
 */
static bool takes_pieces_of(const struct file_job *job, uint64_t rows)
{
    const rowpipe_result *plan = job->plan;
    return rows == plan->chunk_rows ||
           (rows < plan->chunk_rows && (plan->input_reads > 1 || input_layout(job).inner == 1));
}

static void settle_shape(rowpipe_result *plan, const rowpipe_result *result)
{
    memcpy(plan->array.shape, result->array.shape, sizeof plan->array.shape);
    plan->row_length = result->row_length;
    plan->height = result->height;
    plan->start = result->start;
    plan->step = result->step;
    plan->down_start = result->down_start;
    plan->down_step = result->down_step;
}

/* The readers and the writers were made ready for the plan. Since then, a preset or the daemon itself may
 * have been replaced. Only the writers of a shape that was a guess have waited for the first looks. */
static bool begin_results(void *context, const rowpipe_result *result, rowpipe_error *error)
{
    struct file_job *job = context;
    job->is_looking = false;
    job->looked_bytes = counter_of(job)->done;

    struct rp_error failure = {RP_UNAVAILABLE, "the daemon changed its plan for the job"};
    const bool was_guess = job->plan->shape_is_guess;
    if (was_guess)
        settle_shape(job->plan, result);
    return (same_plan(job->plan, result) && takes_pieces_of(job, result->chunk_rows) &&
            (!was_guess || open_outputs_as_planned(job, &failure))) ||
           pass_failure(&failure, error);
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
    job->rereadable &= reader->repeatable;
    job->may_pause |= reader->source.is_pipe && !reader->repeatable;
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

/* One from the input's own file is no concern of the other inputs. */
static bool fail_for_operand(const struct file_job *job, size_t index)
{
    return index < job->run->operands.bound_count && give_up(job);
}

static bool prepare_inputs(struct file_job *job, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    job->rereadable = job->concurrent = true;
    for (size_t each = 0; each < job->run->operands.count; each++)
        if (!prepare_operand(job, each, error))
            return fail_for_operand(job, each);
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

/* Those that wait for their shape are not open yet, and may prove to be pipes. */
static bool outputs_can_restart(const struct file_job *job)
{
    return job->outputs.count ? job->outputs.repeatable
                              : job->scattered || !job->run->arguments->output_count;
}

static rowpipe_stream stream_of(struct file_job *job)
{
    return (rowpipe_stream){
        .size = sizeof(rowpipe_stream),
        .context = job,
        .begin = begin_results,
        .read = read_piece,
        .read_operand = read_operand,
        .write = write_piece,
        .repeatable = job->rereadable && outputs_can_restart(job),
        .rereadable = job->rereadable,
        .may_pause = job->may_pause,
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
    rowpipe_job_options options = options_of(job);
    options.progress = job->plan->gathers ? show_progress : NULL;
    options.progress_context = job;
    job->is_looking = true;
    start_progress(job);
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
    counter_start(counter_of(job), "running",
                  reads_all_rows(job->plan) ? rowpipe_array_bytes(&job->input) : 0);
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
    return (job->plan->shape_is_guess || open_outputs_as_planned(job, error)) &&
           read_inputs(job, stream_rows, error);
}

static bool open_live_job(struct file_job *job, struct rp_error *error)
{
    struct run_context *run = job->run;
    for (size_t each = 0; each < run->operands.count; each++)
        if (job->plan->roles[each]->shared && !operands_load(&run->operands, each, error))
            return fail_for_operand(job, each);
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
    if (!job_open_and_plan(job, error) || !compute_results(job, error))
        return false;

    const uint64_t computed = rp_now_ns();
    if ((job->summary && !summary_finish(job->summary, counter_of(job), error)) ||
        !outputs_commit(&job->outputs, error))
        return false;
    job->write_ns += rp_now_ns() - computed;
    job->total_ns = rp_now_ns() - began;
    return true;
}

/* A message that quotes a live input's shape shows N, as it was typed. */
static void hide_endless_length(struct rp_error *error)
{
    char stand_in[32];
    const int length = snprintf(stand_in, sizeof stand_in, "(%" PRIu64, ENDLESS_LENGTH);
    for (char *at = error->message; (at = strstr(at, stand_in));) {
        at[1] = 'N';
        memmove(at + 2, at + length, strlen(at + length) + 1);
    }
}

static bool show_progress_of(struct file_job *job, job_stage *stage, struct rp_error *error)
{
    struct run_context *run = job->run;
    progress_show(&run->progress, "reading");
    const bool done = stage(job, error);
    progress_hide(&run->progress);
    if (!done) {
        if (run->arguments->is_endless)
            hide_endless_length(error);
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
    return show_progress_of(job, job_open_and_plan, error);
}

bool job_inspect(struct file_job *job, struct rp_error *error)
{
    return show_progress_of(job, inspect, error);
}

struct rp_notes job_notes(const struct file_job *job)
{
    struct rp_notes notes = job->reader ? job->reader->notes : (struct rp_notes){0};
    rp_notes_merge(&notes, &job->coordinate_notes);
    operands_add_notes(&job->run->operands, job->streamed ? job->streamed : job->plan, &notes);
    return notes;
}

void job_close(struct file_job *job)
{
    free(job->chain_with_coords);
    rowpipe_inspection_free(job->inspection);
    summary_free(job->summary);
    outputs_close(&job->outputs);
    live_job_close(&job->live);
    operands_drop_found(&job->run->operands);
    reader_close(job->reader);
    rowpipe_result_free(job->streamed);
    rowpipe_result_free(job->plan);
}
