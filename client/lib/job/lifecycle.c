#include "client/lib/job/lifecycle.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/job/arrays.h"
#include "client/lib/job/attempt.h"
#include "client/lib/job/deadline.h"
#include "client/lib/transport/convert.h"

void rp_job_destroy(rowpipe_job *job)
{
    rp_list_remove(&job->link);
    if (job->result)
        rowpipe_result_free(&job->result->exported);
    rp_job_arrays_destroy(job);
    rp_kept_set_drop(job->kept);
    free(job->piece.data);
    free(job);
}

void rp_jobs_destroy(struct rp_session *session)
{
    RP_LIST_EACH (link, &session->jobs)
        rp_job_destroy(RP_CONTAINER(link, rowpipe_job, link));
}

static bool describe_origin(rowpipe_job *job, struct rp_error *error)
{
    const rowpipe_job_options *options = &job->options;
    struct rp_client_origin *origin = &job->origin;
    struct rp_axes axes;
    uint64_t bytes;
    if (!options->origin)
        return true;
    origin->type = (enum rp_type)options->origin->type;
    origin->axis = (struct rp_axis_choice){options->origin_axis, options->planes, options->down_axis};
    if (rp_import_array(options->origin, &origin->shape, &bytes, error) &&
        rp_axes_resolve(&origin->shape, origin->axis, &axes, error))
        return true;
    rp_error_prefix(error, "the origin: ");
    return false;
}

static bool describe(rowpipe_job *job, const struct rp_job_arguments *arguments, struct rp_error *error)
{
    const rowpipe_job_options *options = &job->options;
    if (!rp_import_options(arguments->options, &job->options, sizeof job->options, "rowpipe_job_options",
                           error) ||
        !rp_import_array(arguments->input, &job->numbering.shape, &job->input.size, error))
        return false;
    const struct rp_axis_choice axis = {arguments->axis, options->planes && !options->origin,
                                        options->down_axis};
    struct rp_axes axes;
    if (!rp_axes_resolve(&job->numbering.shape, axis, &axes, error))
        return false;
    if ((unsigned)options->precision > ROWPIPE_PRECISION_F64)
        return rp_fail(error, RP_INVALID, "the precision, %d, is no rowpipe_precision",
                       (int)options->precision);

    job->type = (enum rp_type)arguments->input->type;
    job->input.fortran = arguments->input->fortran;
    job->input.sample_bytes = rp_type_size(job->type);
    job->has_default_axis = axis.across == -1 && !axis.planes;
    rp_job_arrays_set_axes(job, axes);
    job->slab_first = arguments->slab.first;
    job->slab_count = arguments->slab.count;
    job->deadline_ns = arguments->deadline_ns;
    job->reads_once = arguments->reads_once || options->partial || options->origin;
    if (arguments->rows) {
        job->first_row = arguments->rows->first;
        job->end_row = job->first_row + arguments->rows->count;
        rp_job_reset_attempt(job);
    }
    return describe_origin(job, error);
}

static bool attach_stream(rowpipe_job *job, const rowpipe_stream *stream, struct rp_error *error)
{
    if (!rp_import_options(stream, &job->stream, sizeof job->stream, "rowpipe_stream", error))
        return false;
    if (!job->stream.read || !job->stream.write)
        return rp_fail(error, RP_INVALID, "a stream needs a read and a write callback");
    if (job->options.result)
        return rp_fail(error, RP_INVALID, "a stream's result goes to its write callback, not to memory");
    job->reads_once |= !job->stream.repeatable && !job->stream.rereadable;
    return true;
}

static rowpipe_job *allocate(struct rp_session *session, const char *chain, struct rp_kept_set *kept,
                             struct rp_error *error)
{
    const size_t chain_size = strlen(chain) + 1;
    rowpipe_job *job = calloc(1, sizeof *job + chain_size);
    if (!job) {
        rp_out_of_memory(error);
        return NULL;
    }
    rp_exchange_init(&job->exchange, &rp_job_exchange, &session->channel.exchanges);
    job->session = session;
    rp_list_append(&session->jobs, &job->link);
    memcpy(job->chain, chain, chain_size);
    job->kept = rp_kept_set_hold(kept);
    return job;
}

rowpipe_job *rp_job_create(struct rp_session *session, const struct rp_job_arguments *arguments,
                           struct rp_kept_set *kept, struct rp_error *error)
{
    if (!arguments->chain) {
        rp_error_set(error, RP_INVALID, "the chain is NULL");
        return NULL;
    }
    rowpipe_job *job = allocate(session, arguments->chain, kept, error);
    if (!job)
        return NULL;
    job->kind = arguments->kind;
    if (describe(job, arguments, error) &&
        (job->kind != RP_JOB_STREAM || attach_stream(job, arguments->stream, error)) &&
        rp_job_arrays_attach(job, arguments->input->data, error))
        return job;
    rp_job_destroy(job);
    return NULL;
}

rowpipe_job *rp_job_create_part(const rowpipe_job *whole, struct rp_session *session, uint64_t first_row,
                                uint64_t end_row, struct rp_error *error)
{
    rowpipe_job *part = allocate(session, whole->chain, whole->kept, error);
    if (!part)
        return NULL;
    part->is_part = true;
    part->type = whole->type;
    part->numbering = whole->numbering;
    part->first_row = first_row;
    part->end_row = end_row;
    part->options = whole->options;
    part->in_place = whole->in_place;
    part->deadline_ns = whole->deadline_ns;
    rp_job_reset_attempt(part);
    if ((part->result = rp_result_borrow(whole->result, error)) && rp_job_arrays_borrow(part, whole, error))
        return part;
    rp_job_destroy(part);
    return NULL;
}

rowpipe_job *rp_job_create_rest(const rowpipe_job *whole, double *total, struct rp_error *error)
{
    rowpipe_job *rest = allocate(whole->session, whole->chain, whole->kept, error);
    if (!rest)
        return NULL;
    const struct rp_job_arguments arguments = {.input = &whole->result->exported.total_row};
    if (!describe(rest, &arguments, error) || !rp_job_arrays_borrow(rest, whole, error)) {
        rp_job_destroy(rest);
        return NULL;
    }
    rest->input.data = (uint8_t *)total;
    rest->origin =
        (struct rp_client_origin){whole->type, whole->numbering.shape, rp_choice_of(whole->numbering.axes)};
    rest->options = whole->options;
    rest->deadline_ns = whole->deadline_ns;
    return rest;
}

void rp_job_cancel(rowpipe_job *job)
{
    static const struct rp_error cancelled = {RP_CANCELLED, "the job was cancelled"};
    struct rp_exchange *exchange = &job->exchange;
    if (exchange->phase == RP_IDLE)
        return;
    job->cancelled = true;
    if (exchange->opened && job->options.bounded_cancel)
        rp_deadline_expire_now(job);
    if (exchange->phase == RP_DELEGATED)
        job->splitter->stop(job->splitter, job, &cancelled);
    else if (exchange->opened)
        rp_exchange_want_turn(exchange);
    else
        rp_exchange_end(exchange, &cancelled);
}
