#include "client/cli/run/stream.h"

#include "client/cli/array/api_types.h"
#include "client/cli/run/preparation.h"

enum {
    MOST_READ_THREADS = 8, /* by default: together they keep up with a GPU's bus */
    GATHERING_READS = 4,   /* the progress bar takes a step that gathers to last as long as so many reads */
};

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
    const uint64_t row_bytes = job_input_layout(job).length * rp_type_size(type_of(&job->input));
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

/* After a first look they may be smaller than planned, which matters only if they were to be read in order.
 */
static bool takes_pieces_of(const struct file_job *job, uint64_t rows)
{
    const rowpipe_result *plan = job->plan;
    return rows == plan->chunk_rows ||
           (rows < plan->chunk_rows && (plan->input_reads > 1 || job_input_layout(job).inner == 1));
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
            (!was_guess || job_open_outputs_as_planned(job, &failure))) ||
           pass_failure(&failure, error);
}

/* By default half the cores, since a local daemon needs as many. */
size_t job_read_threads(const struct file_job *job)
{
    const uint64_t asked = job->run->arguments->stripes;
    const uint64_t threads = asked ? asked : rp_min(rp_core_count() / 2, MOST_READ_THREADS);
    return threads > 1 ? threads : 0;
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
        .read_threads = job->concurrent ? job_read_threads(job) : 0,
    };
}

static rowpipe_job_options options_of(const struct file_job *job)
{
    rowpipe_job_options options = options_along(job->run, job->axis);
    options.chunk_rows = job->plan->chunk_rows;
    return options;
}

bool job_stream_rows(struct file_job *job, struct rp_error *error)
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

bool job_inspect_row(struct file_job *job, struct rp_error *error)
{
    const struct arguments *arguments = job->run->arguments;
    const rowpipe_stream stream = stream_of(job);
    rowpipe_job_options options = options_of(job);
    options.digest = job->plan->digest;
    counter_start(counter_of(job), "running",
                  plan_reads_all_rows(job->plan) ? rowpipe_array_bytes(&job->input) : 0);
    rowpipe_error cause;
    job->inspection =
        rowpipe_inspect(job->run->daemon.connection, job_chain(job), &job->input, (int)job->axis.across,
                        arguments->given[FLAG_ROW] ? arguments->row : NULL, arguments->row_index_count,
                        &stream, &options, &cause);
    return job->inspection || fail_as(error, &cause);
}
