#include "client/lib/striping/range.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/job/feed.h"
#include "client/lib/job/lifecycle.h"

static const rowpipe_result *plan_of(const rowpipe_job *job)
{
    return &job->result->exported;
}

static bool is_single(const rowpipe_job *job)
{
    return plan_of(job)->array.type == ROWPIPE_F32 || plan_of(job)->array.type == ROWPIPE_C64;
}

uint64_t rp_range_sums_bytes(const rowpipe_job *job)
{
    const rowpipe_array sums = rp_result_sums(job->result);
    return plan_of(job)->total ? rowpipe_array_bytes(&sums) : 0;
}

static struct rp_client_array *source_of(rowpipe_job *job, size_t source)
{
    return source ? &job->operands[source - 1].array : &job->input;
}

static bool is_read_by_callback(rowpipe_job *job, size_t source)
{
    return !source_of(job, source)->data && (!source || job->result->roles[source - 1].streamed_length);
}

/* ---- Before ---- */

/* The range takes the frames that were read, and leaves its last ones to be read into. */
static bool read_rows(struct rp_range *range, rowpipe_job *job)
{
    if (!range->sources && !(range->sources = calloc(1 + job->operand_count, sizeof *range->sources)))
        return rp_out_of_memory(&job->failure);
    if (!rp_feed_stage(job, range->end - range->first, &range->low, &range->high))
        return false;
    for (size_t source = 0; source <= job->operand_count; source++) {
        const struct rp_scratch spare = range->sources[source];
        range->sources[source] = source_of(job, source)->frame;
        source_of(job, source)->frame = spare;
    }
    return true;
}

static bool save_rows(rowpipe_job *job, struct rp_scratch *scratch, uint64_t first, uint64_t end)
{
    if (first == end)
        return true;
    if (!rp_job_reserve(job, scratch, rp_bytes_of_rows(&job->input, end - first)))
        return false;
    const struct rp_row_view saved = rp_packed_view(job, &job->input, scratch->data, first, end - first);
    rp_feed_copy(job, &job->input, &saved, first, end - first);
    return true;
}

bool rp_range_fill(struct rp_range *range, rowpipe_job *job)
{
    if (job->kind == RP_JOB_STREAM)
        return read_rows(range, job);
    range->low = range->first - rp_min(plan_of(job)->halo_before, range->first);
    range->high = range->end + rp_min(plan_of(job)->halo_after, job->end_row - range->end);
    return !job->in_place || (save_rows(job, &range->before, range->low, range->first) &&
                              save_rows(job, &range->after, range->end, range->high));
}

/* ---- Its part ---- */

static bool lend_result(struct rp_range *range, rowpipe_job *part, const rowpipe_job *job,
                        struct rp_error *error)
{
    struct rp_client_array *output = &part->output;
    const uint64_t rows = range->end - range->first;
    if (plan_of(job)->total) {
        if (!rp_scratch_reserve(&range->result, rp_range_sums_bytes(job), error))
            return false;
        output->data = range->result.data;
        const rowpipe_array sums = rp_result_sums(job->result);
        output->length = sums.shape[0];
        output->sample_bytes = rp_type_size((enum rp_type)sums.type);
    } else if (job->kind == RP_JOB_STREAM) {
        if (!rp_scratch_reserve(&range->result, rp_bytes_of_rows(output, rows), error))
            return false;
        output->held[0] = rp_packed_view(part, output, range->result.data, range->first, rows);
    }
    return true;
}

rowpipe_job *rp_range_create_part(struct rp_range *range, const rowpipe_job *job, struct rp_session *session,
                                  struct rp_error *error)
{
    rowpipe_job *part = rp_job_create_part(job, session, range->first, range->end, error);
    if (!part)
        return NULL;
    struct rp_client_array *input = &part->input;
    input->held[0] = rp_packed_view(part, input, range->before.data, range->low, range->first - range->low);
    input->held[1] = rp_packed_view(part, input, range->after.data, range->end, range->high - range->end);
    for (size_t source = 0; range->sources && source <= part->operand_count; source++) {
        struct rp_client_array *array = source_of(part, source);
        if (is_read_by_callback(part, source))
            array->held[0] = rp_packed_view(part, array, range->sources[source].data, range->low,
                                            range->high - range->low);
    }
    if (lend_result(range, part, job, error))
        return part;
    rp_job_destroy(part);
    return NULL;
}

/* ---- After ---- */

static bool write_piece(rowpipe_job *job, uint64_t first, uint64_t rows, const void *piece)
{
    rowpipe_error error = {0};
    return job->stream.write(job->stream.context, first, rows, piece, &error) ||
           rp_job_abandon_for_callback(job, "write", &error);
}

bool rp_range_retire(struct rp_range *range, rowpipe_job *job, double *sums)
{
    if (!plan_of(job)->total)
        return job->kind != RP_JOB_STREAM ||
               write_piece(job, range->first, range->end - range->first, range->result.data);
    for (uint64_t j = 0, count = rp_range_sums_bytes(job) / sizeof *sums; j < count; j++)
        sums[j] += ((const double *)range->result.data)[j];
    free(range->result.data);
    range->result = (struct rp_scratch){0};
    return true;
}

void rp_range_finish_total(const rowpipe_job *job, double *sums)
{
    if (plan_of(job)->total != ROWPIPE_TOTAL_MEAN || job->options.partial)
        return;
    for (uint64_t j = 0, count = rp_range_sums_bytes(job) / sizeof *sums; j < count; j++)
        sums[j] /= (double)job->end_row;
}

bool rp_range_deliver_rest(rowpipe_job *job, const rowpipe_job *rest)
{
    return job->kind != RP_JOB_STREAM || write_piece(job, 0, 1, rest->output.data);
}

bool rp_range_deliver_total(rowpipe_job *job, double *sums)
{
    /* A stream's is rounded where it lies. */
    uint8_t *to = job->kind == RP_JOB_STREAM ? (uint8_t *)sums : job->output.data;
    for (uint64_t j = 0, count = rp_range_sums_bytes(job) / sizeof *sums; j < count; j++) {
        const double value = sums[j];
        if (is_single(job))
            memcpy(to + j * sizeof(float), &(float){(float)value}, sizeof(float));
        else
            memcpy(to + j * sizeof value, &value, sizeof value);
    }
    return job->kind != RP_JOB_STREAM || write_piece(job, 0, 1, to);
}

void rp_range_destroy(struct rp_range *range, const rowpipe_job *job)
{
    for (size_t source = 0; range->sources && source <= job->operand_count; source++)
        free(range->sources[source].data);
    free(range->sources);
    free(range->before.data);
    free(range->after.data);
    free(range->result.data);
}
