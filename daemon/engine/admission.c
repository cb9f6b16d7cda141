#include "daemon/engine/admission.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "daemon/engine/region.h"

/* A narrow type swells on the device. This many times a chunk's bytes lets u8 fill a chunk in single
 * precision. */
#define MOST_SWELLING 4

/* Whole tiles on the CPU and whole blocks on the GPU, and aligned runs in frame-major data. */
#define ROW_MULTIPLE 128

static uint64_t input_row_bytes(const struct rp_plan *plan)
{
    return plan->load.length * rp_type_size(plan->load.type);
}

static uint64_t result_row_bytes(const struct rp_plan *plan)
{
    return plan->result.length * rp_type_size(plan->result_type);
}

uint64_t rp_chunk_rows(const struct rp_engine *engine, const struct rp_plan *plan)
{
    const uint64_t rows = rp_min(engine->chunk_bytes / rp_max(input_row_bytes(plan), result_row_bytes(plan)),
                                 MOST_SWELLING * engine->chunk_bytes / plan->widest_bytes);
    return rows >= 4 * ROW_MULTIPLE ? rows - rows % ROW_MULTIPLE : rp_max(rows, 1);
}

struct rp_shape rp_job_shape(const struct rp_job *job, const struct rp_form *form)
{
    struct rp_shape shape = {0};
    for (unsigned axis = 0; axis < job->shape.rank; axis++)
        if (axis != job->axis || !form->scalar)
            shape.extents[shape.rank++] = axis == job->axis ? form->length : job->shape.extents[axis];
    return shape;
}

static bool check_limits(const struct rp_client *client, const struct rp_job_request *request,
                         struct rp_error *error)
{
    const struct rp_limits *limits = &client->engine->limits;
    if (client->job_count >= limits->jobs)
        return rp_fail(error, RP_BUSY,
                       "this connection has all the jobs in flight that it may; limits.jobs is %" PRIu64,
                       limits->jobs);
    const size_t chain_bytes = strlen(request->chain);
    return chain_bytes <= limits->chain ||
           rp_fail(error, RP_LIMIT, "the chain has %zu bytes; limits.chain is %" PRIu64, chain_bytes,
                   limits->chain);
}

static bool check_row_fits(const struct rp_engine *engine, const struct rp_plan *plan, struct rp_error *error)
{
    const uint64_t most = engine->pool.size / 4;
    uint64_t bytes = rp_max(input_row_bytes(plan), plan->widest_bytes);
    if (bytes <= UINT64_MAX / 2)
        bytes += result_row_bytes(plan);
    return bytes <= most ||
           rp_fail(error, RP_LIMIT,
                   "one row at its widest step, with its result, takes %s; the limit is %s, a quarter "
                   "of engine.pool",
                   rp_bytes_text(bytes).text, rp_bytes_text(most).text);
}

static bool settle_rows(struct rp_job *job, const struct rp_job_request *request, uint64_t rows,
                        struct rp_error *error)
{
    if (request->ranged && (request->first_row > rows || request->row_count > rows - request->first_row))
        return rp_fail(error, RP_INVALID,
                       "%" PRIu64 " rows from row %" PRIu64 " pass the array's %" PRIu64 " rows",
                       request->row_count, request->first_row, rows);
    job->next_row = request->ranged ? request->first_row : 0;
    job->end_row = job->next_row + (request->explain ? 0 : request->ranged ? request->row_count : rows);
    return true;
}

static bool settle_place(struct rp_client *client, struct rp_side *side, const char *name,
                         const struct rp_place *place, uint64_t bytes, struct rp_error *error)
{
    if (!place->given)
        return true;
    struct rp_region *region = rp_region_find(client, place->region, error);
    if (!region)
        return false;
    if (place->offset > region->size || place->size > region->size - place->offset)
        return rp_fail(error, RP_INVALID,
                       "the %s's place, %" PRIu64 " bytes from %" PRIu64
                       ", passes the end of its region of %" PRIu64 " bytes",
                       name, place->size, place->offset, region->size);
    if (place->size < bytes)
        return rp_fail(error, RP_INVALID, "the %s takes %" PRIu64 " bytes, but its place has %" PRIu64, name,
                       bytes, place->size);
    const uint64_t sample_bytes = side->row_bytes / side->length;
    if (place->offset % sample_bytes)
        return rp_fail(error, RP_INVALID,
                       "the %s's offset, %" PRIu64 ", is not a multiple of its samples' %" PRIu64 " bytes",
                       name, place->offset, sample_bytes);
    side->region = region;
    side->data = region->data + place->offset;
    return true;
}

static bool settle_places(struct rp_job *job, const struct rp_job_request *request, uint64_t input_bytes,
                          uint64_t result_bytes, struct rp_error *error)
{
    const struct rp_place *input = &request->input, *result = &request->result;
    if (!settle_place(job->client, &job->input, "input", input, input_bytes, error) ||
        !settle_place(job->client, &job->result, "result", result, result_bytes, error))
        return false;
    const bool overlap =
        job->input.region && job->result.region && job->input.region->file == job->result.region->file &&
        input->offset < result->offset + result_bytes && result->offset < input->offset + input_bytes;
    return !overlap || rp_fail(error, RP_INVALID, "the result's place overlaps the input");
}

bool rp_admit(struct rp_job *job, const struct rp_job_request *request, struct rp_error *error)
{
    struct rp_engine *engine = job->client->engine;
    uint64_t input_bytes, result_bytes;
    job->shape = request->shape;
    if (!check_limits(job->client, request, error) ||
        !rp_shape_bytes(&job->shape, request->type, &input_bytes, error) ||
        !rp_shape_axis(&job->shape, request->axis, &job->axis, error))
        return false;

    const struct rp_layout layout = rp_layout_of(&job->shape, job->axis, request->fortran);
    const struct rp_plan_request wanted = {
        .chain = request->chain,
        .type = request->type,
        .length = layout.length,
        .precision = request->precision,
        .max_steps = engine->limits.steps,
    };
    if (!(job->cached = rp_cache_get(&engine->cache, &wanted, error)))
        return false;
    const struct rp_plan *plan = job->cached->plan;
    const struct rp_shape result_shape = rp_job_shape(job, &plan->result);
    if (!check_row_fits(engine, plan, error) ||
        !rp_shape_bytes(&result_shape, plan->result_type, &result_bytes, error))
        return false;

    job->inner = layout.inner;
    job->input = (struct rp_side){.length = layout.length, .row_bytes = input_row_bytes(plan)};
    job->result = (struct rp_side){.length = plan->result.length, .row_bytes = result_row_bytes(plan)};
    job->chunk_rows =
        rp_min(rp_chunk_rows(engine, plan), request->chunk_rows ? request->chunk_rows : UINT64_MAX);
    job->explain = request->explain;
    return settle_rows(job, request, layout.outer * layout.inner, error) &&
           settle_places(job, request, input_bytes, result_bytes, error);
}
