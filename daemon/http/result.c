#include "daemon/http/result.h"

#include <string.h>

#include "common/npy.h"
#include "common/text.h"
#include "daemon/engine/job/notes.h"

bool rp_result_begin(struct rp_result *result, const struct rp_job *job, bool fortran, uint64_t most,
                     struct rp_error *error)
{
    const struct rp_plan *plan = rp_job_last_plan(job);
    const struct rp_form *form = &plan->result;
    result->has_planes = rp_job_form(job, form).height;
    /* What a step has gathered is always in C order, and so is a total that is a plane. */
    result->fortran = fortran && !rp_job_gathers(job) && !(form->totalled && result->has_planes);
    const struct rp_npy_header header = {plan->result_type, rp_job_shape(job, form), result->fortran};
    uint64_t bytes;
    if (!rp_shape_bytes(&header.shape, header.type, &bytes, error))
        return false;
    if (bytes > most)
        return rp_fail(error, RP_LIMIT, "the result, %s %s, takes %s; http.result is %s",
                       rp_type_info(header.type)->name, rp_shape_text(&header.shape).text,
                       rp_bytes_text(bytes).text, rp_bytes_text(most).text);

    char text[RP_NPY_LONGEST_WRITTEN];
    result->header_bytes = rp_npy_format(&header, text);
    result->start = form->start;
    result->step = form->step;
    result->down_start = form->down_start;
    result->down_step = form->down_step;
    result->slice_step = rp_job_slice_step(job);
    for (uint64_t column = 0; form->named && column < form->length; column++)
        rp_append(result->columns, sizeof result->columns, column ? ", %s" : "%s", form->names[column]);
    rp_job_notes(job, &result->notes);
    if (!rp_spool_reserve(&result->file, result->header_bytes + bytes, error))
        return false;
    memcpy(result->file.data, text, result->header_bytes);
    result->file.size = result->header_bytes + bytes;
    return true;
}

void rp_result_add(struct rp_result *result, const struct rp_job *job, const struct rp_job_chunk *chunk)
{
    const struct rp_plan *plan = rp_job_plan(job);
    const struct rp_span span =
        plan->total ? (struct rp_span){job->result.length, 1, 0, 1}
                    : (struct rp_span){job->result.length, job->inner, chunk->first_row, chunk->rows};
    const unsigned size = rp_type_size(rp_job_last_plan(job)->result_type);
    const uint8_t *from = chunk->slot.data + chunk->result_offset;
    uint8_t *samples = result->file.data + result->header_bytes;
    if (rp_axes_lie_apart(job->axes) && !plan->total && !rp_job_gathers(job)) {
        const struct rp_scattered array = {rp_job_shape(job, &plan->result), rp_job_axes(job, &plan->result),
                                           size, result->fortran, result->fortran};
        const struct rp_span packed = {span.length, 1, span.first, span.count, true};
        rp_scatter_items(samples, &array, from, &packed, span.first, span.count);
        return;
    }
    struct rp_block blocks[RP_SPAN_MAX_BLOCKS];
    const unsigned count = rp_span_blocks(&span, blocks);
    for (const struct rp_block *block = blocks; block < blocks + count; block++)
        for (uint64_t run = 0; run < block->runs; run++, from += block->run_length * size)
            memcpy(samples + (block->offset + run * block->pitch) * size, from, block->run_length * size);
}

static void add_text(struct MHD_Response *response, const char *name, const char *text)
{
    char escaped[1024];
    rp_escape(escaped, sizeof escaped, text);
    MHD_add_response_header(response, name, escaped);
}

static void add_real(struct MHD_Response *response, const char *name, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    MHD_add_response_header(response, name, text);
}

static void add_timings(struct MHD_Response *response, const struct rp_timings *timings)
{
    static const char *const stages[RP_TIMED_END] = {"queue", "upload", "compute", "download"};
    char text[256] = "";
    rp_append(text, sizeof text, "total;dur=%.3f", (double)timings->total_ns / 1e6);
    for (enum rp_timed stage = RP_QUEUE; stage < RP_TIMED_END; stage++)
        rp_append(text, sizeof text, ", %s;dur=%.3f", stages[stage], (double)timings->stage_ns[stage] / 1e6);
    MHD_add_response_header(response, "Server-Timing", text);
}

struct MHD_Response *rp_result_response(const struct rp_result *result, const char *device)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(result->file.size, result->file.data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return NULL;
    if (*result->columns) {
        /* The planner allows only plain names. */
        MHD_add_response_header(response, "Rowpipe-Columns", result->columns);
    } else {
        add_real(response, "Rowpipe-Start", result->start);
        add_real(response, "Rowpipe-Step", result->step);
    }
    if (result->has_planes) {
        add_real(response, "Rowpipe-Down-Start", result->down_start);
        add_real(response, "Rowpipe-Down-Step", result->down_step);
    }
    if (result->slice_step > 0)
        add_real(response, "Rowpipe-Slice-Step", result->slice_step);
    add_text(response, "Rowpipe-Device", device);
    for (size_t i = 0; i < result->notes.count; i++)
        add_text(response, "Rowpipe-Note", result->notes.lines[i]);
    add_timings(response, &result->timings);
    return response;
}
