#include "client/cli/run/preparation.h"

#include <string.h>
#include <strings.h>

#include "client/cli/array/apart.h"
#include "client/cli/array/api_types.h"

struct rp_layout job_input_layout(const struct file_job *job)
{
    const struct rp_shape shape = shape_of(&job->input);
    return rp_item_layout(&shape, job->axes, job->input.fortran);
}

bool plan_reads_all_rows(const rowpipe_result *plan)
{
    return plan->total || plan->gathers || plan->input_reads > 1;
}

/* Of an array that has an item along these axes for each of the input's. */
static struct pieces pieces_of(const struct file_job *job, const rowpipe_array *array, struct rp_axes axes)
{
    const struct rp_shape shape = shape_of(array);
    const struct rp_layout input = job_input_layout(job);
    return (struct pieces){
        .layout = {input.outer, rp_item_samples(rp_item_of(&shape, axes)), input.inner},
        .apart = rp_axes_lie_apart(job->axes) ? apart_shape(&shape, axes, job->input.fortran)
                                              : (struct rp_shape){0},
        .rows = job->plan->chunk_rows,
        .uneven = job->plan->halo_before || job->plan->halo_after || job->plan->input_reads > 1,
        .scattered = job->scattered || job->plan->input_reads > 1,
        .sparse = job->scattered && !plan_reads_all_rows(job->plan),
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

static bool is_rendered(const rowpipe_result *plan)
{
    for (size_t i = 0; i < plan->step_count; i++)
        if (!strncasecmp(plan->steps[i]->text, "render", strlen("render")))
            return true;
    return false;
}

/* The brightest part of a rendered view is its subject, and no outlier. */
static struct picture_options picture_options_of(const struct file_job *job)
{
    struct picture_options options = job->run->arguments->picture;
    if (options.high.kind == LIMIT_AUTOMATIC && job->plan && is_rendered(job->plan))
        options.high.kind = LIMIT_EXTREME;
    return options;
}

struct output job_output_of(const struct file_job *job, const rowpipe_result *result)
{
    return (struct output){result, job_chain(job), counter_of(job), picture_options_of(job),
                           job->run->arguments->storage};
}

bool job_open_outputs(struct file_job *job, const struct output *output, const struct pieces *pieces,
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
    if (job->outputs.count && !run->arguments->given[FLAG_JSON] && !summary_may_have_notes(output->result))
        return true;
    /* Medians would cost a job that has outputs a second copy of its result. */
    return (job->summary = summary_new(output->result, columns, job->outputs.count == 0, error));
}

bool job_open_outputs_as_planned(struct file_job *job, struct rp_error *error)
{
    const struct pieces pieces = result_pieces(job);
    const struct output output = job_output_of(job, job->plan);
    return job_open_outputs(job, &output, &pieces, &pieces.layout, error);
}

static bool prepare_reader(struct file_job *job, struct reader *reader, struct rp_error *error)
{
    /* An operand with fewer axes has one value for each item. */
    const struct rp_axes axes = reader->array.rank == job->input.rank ? job->axes : (struct rp_axes){0};
    struct pieces pieces = pieces_of(job, &reader->array, axes);
    pieces.reversed = reader->array.fortran != job->input.fortran;
    /* A job that gathers cannot wait in pieces, and would hold its volume while a pipe pauses. So that
     * spools. */
    pieces.scattered |= job->plan->gathers && reader->source.is_pipe;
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

bool job_fail_for_operand(const struct file_job *job, size_t index)
{
    return index < job->run->operands.bound_count && give_up(job);
}

bool job_prepare_inputs(struct file_job *job, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    job->rereadable = job->concurrent = true;
    for (size_t each = 0; each < job->run->operands.count; each++)
        if (!prepare_operand(job, each, error))
            return job_fail_for_operand(job, each);
    const bool prepared = prepare_reader(job, job->reader, error);
    job->read_ns += rp_now_ns() - began;
    return prepared;
}
