#include "daemon/engine/job/admission.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "daemon/engine/client/region.h"
#include "daemon/engine/job/placement.h"
#include "daemon/engine/job/planning.h"
#include "daemon/engine/job/sizing.h"

/* Where a whole array lies in a region. */
struct extent {
    struct rp_region *region; /* NULL if it does not */
    uint64_t offset, bytes;
};

/* A job that is being admitted. */
struct admission {
    struct rp_job *job;
    const struct rp_job_request *request;
    const struct rp_plan_basis *basis;
    struct extent result;
    uint64_t shared_weight;
    struct rp_error *error;
};

static bool check_limits(const struct rp_client *client, const struct rp_job_request *request,
                         struct rp_error *error)
{
    const struct rp_limits *limits = &client->engine->limits;
    const struct rp_error *refusal = rp_engine_refusal(client->engine);
    if (refusal && !(request->in_flight && client->engine->state == RP_DRAINING))
        return rp_fail(error, refusal->code, "%s", refusal->message);
    if (client->job_count >= limits->jobs)
        return rp_fail(error, RP_BUSY,
                       "this connection has all the jobs in flight that it may; limits.jobs is %" PRIu64,
                       limits->jobs);
    const size_t chain_bytes = strlen(request->chain);
    return chain_bytes <= limits->chain ||
           rp_fail(error, RP_LIMIT, "the chain has %zu bytes; limits.chain is %" PRIu64, chain_bytes,
                   limits->chain);
}

static bool resolve_rows(struct rp_job *job, const struct rp_job_request *request, struct rp_error *error)
{
    const struct rp_layout layout = rp_item_layout(&job->shape, job->axes, request->fortran);
    const uint64_t rows = job->array_rows = layout.outer * layout.inner;
    if (request->ranged && (request->first_row > rows || request->row_count > rows - request->first_row))
        return rp_fail(error, RP_INVALID,
                       "%" PRIu64 " rows from row %" PRIu64 " pass the array's %" PRIu64 " rows",
                       request->row_count, request->first_row, rows);
    if (request->partial && request->result.given)
        return rp_fail(error, RP_INVALID, "a partial total leaves in a frame, and takes no place");
    job->partial = request->partial;
    job->inner = layout.inner;
    job->next_row = job->first_row = request->ranged ? request->first_row : 0;
    job->end_row = job->first_row + (job->explain ? 0 : request->ranged ? request->row_count : rows);
    return true;
}

/* A client of the wire's first version adds up the results of any jobs that have a total, which would be
 * wrong after further steps. So its ranges are refused, and it is told that row order matters, which keeps it
 * from cutting the array into blocks. It also sends no operands with a job that has no rows. */
static bool allow_for_old_client(struct rp_job *job, const struct rp_job_request *request,
                                 struct rp_error *error)
{
    const struct rp_plan *plan = rp_job_plan(job);
    job->row_order_matters = plan->row_order_matters || plan->gathers;
    if (!plan->rest || !request->is_from_old_client)
        return true;
    job->row_order_matters = true;
    if (request->partial || (request->ranged && request->row_count < job->array_rows))
        return rp_fail(error, RP_INVALID,
                       "steps follow total, and this client is too old to run those after a job in ranges; "
                       "upgrade it, or connect with stripes set to 1");
    for (size_t i = 0; i < request->operand_count && !job->array_rows; i++)
        if (!request->operands[i].place.given)
            return rp_fail(
                error, RP_INVALID,
                "steps follow total, and this client is too old to send operands for an array with "
                "no rows; upgrade it");
    return true;
}

/* Checks a place for an array of `extent->bytes`. */
static bool find_extent(struct admission *admission, const char *name, const struct rp_place *place,
                        enum rp_type type, struct extent *extent)
{
    struct rp_error *error = admission->error;
    if (!place->given)
        return true;
    struct rp_region *region = rp_region_find(admission->job->client, place->region, error);
    if (!region)
        return false;
    if (place->offset > region->size || place->size > region->size - place->offset)
        return rp_fail(error, RP_INVALID,
                       "the %s's place, %" PRIu64 " bytes from %" PRIu64
                       ", passes the end of its region of %" PRIu64 " bytes",
                       name, place->size, place->offset, region->size);
    if (place->size < extent->bytes)
        return rp_fail(error, RP_INVALID, "the %s takes %" PRIu64 " bytes, but its place has %" PRIu64, name,
                       extent->bytes, place->size);
    if (place->offset % rp_type_size(type))
        return rp_fail(error, RP_INVALID,
                       "the %s's offset, %" PRIu64 ", is not a multiple of its samples' %u bytes", name,
                       place->offset, rp_type_size(type));
    extent->region = region;
    extent->offset = place->offset;
    return true;
}

/* For comparing extents. A file shared twice is mapped at two addresses, so its offset is used. A device's
 * memory has one address. */
static uint64_t start_of(const struct extent *extent)
{
    return extent->offset + (extent->region->device ? (uintptr_t)extent->region->data : 0);
}

static bool overlap(const struct extent *a, const struct extent *b)
{
    return a->region && b->region && a->region->device == b->region->device &&
           a->region->file == b->region->file && a->bytes && b->bytes &&
           start_of(a) < start_of(b) + b->bytes && start_of(b) < start_of(a) + a->bytes;
}

/* For an array that has something for each item. */
static bool check_may_have_place(const struct admission *admission, const char *name,
                                 const struct rp_place *place)
{
    return !place->given || !rp_axes_lie_apart(admission->job->axes) ||
           rp_fail(admission->error, RP_INVALID,
                   "the planes' axes are not neighbours, so the %s travels in frames, and takes no place",
                   name);
}

static struct rp_job_array hold_array(uint64_t length, enum rp_type type, const struct extent *extent)
{
    rp_region_hold(extent->region);
    return (struct rp_job_array){length, length * rp_type_size(type), extent->region,
                                 extent->region ? extent->region->data + extent->offset : NULL};
}

static void add_source(struct rp_job *job, uint64_t length, enum rp_type type, const struct extent *extent)
{
    job->sources[job->source_count++] = hold_array(length, type, extent);
    job->framed |= !extent->region;
}

static bool resolve_result(struct admission *admission)
{
    const struct rp_plan *plan = rp_job_last_plan(admission->job);
    const struct rp_shape shape = rp_job_shape(admission->job, &plan->result);
    if (!rp_shape_bytes(&shape, plan->result_type, &admission->result.bytes, admission->error) ||
        (!rp_job_gathers(admission->job) &&
         !check_may_have_place(admission, "result", &admission->request->result)) ||
        !find_extent(admission, "result", &admission->request->result, plan->result_type, &admission->result))
        return false;
    admission->job->result =
        hold_array(rp_form_samples(&plan->result), plan->result_type, &admission->result);
    return true;
}

static bool resolve_input(struct admission *admission, uint64_t bytes)
{
    struct rp_job *job = admission->job;
    const struct rp_plan *plan = rp_job_plan(job);
    struct extent input = {.bytes = bytes};
    if (!check_may_have_place(admission, "input", &admission->request->input) ||
        !find_extent(admission, "input", &admission->request->input, plan->load.type, &input))
        return false;
    add_source(job, plan->load.length, plan->load.type, &input);
    if (!overlap(&input, &admission->result))
        return true;

    job->in_place =
        job->result.data == job->sources[0].data && job->result.row_bytes == job->sources[0].row_bytes &&
        (job->inner == 1 || job->result.length == plan->load.length) && !plan->total && !plan->gathers;
    if (!job->in_place)
        return rp_fail(admission->error, RP_INVALID,
                       "the result's place overlaps the input; to run in place, each row's result must lie "
                       "exactly on that row");
    if (job->explain || plan->halo.before + plan->halo.after == 0)
        return true;
    /* The engine saves each halo on the host, before a neighbour overwrites it. */
    if (input.region->device)
        return rp_fail(admission->error, RP_INVALID,
                       "a stencil cannot run in place in a GPU's memory; give the result memory of its own");
    /* Another job could be overwriting the rows next to a range. */
    return job->end_row - job->first_row == job->array_rows ||
           rp_fail(admission->error, RP_INVALID,
                   "a stencil in place must cover the whole array, not a range of its rows");
}

static bool resolve_ring(struct admission *admission)
{
    const struct rp_job_request *request = admission->request;
    struct extent ring = {0};
    if (!request->ring.given)
        return true;
    if (!find_extent(admission, "ring", &request->ring, RP_C128, &ring))
        return false;
    if (request->input.given || request->result.given)
        return rp_fail(admission->error, RP_INVALID,
                       "a job with a ring takes no place for its input or result");
    if (ring.region->device)
        return rp_fail(admission->error, RP_INVALID, "a ring must lie in the host's memory");
    rp_region_hold(ring.region);
    admission->job->ring = (struct rp_ring){ring.region, ring.region->data + ring.offset, request->ring.size};
    return true;
}

static bool check_weight(struct admission *admission, size_t index, const struct rp_offer *offer,
                         uint64_t bytes)
{
    const uint64_t most = admission->job->client->engine->limits.operands;
    admission->shared_weight +=
        rp_operand_weight(offer, bytes, rp_copy_kind_for(rp_job_plan(admission->job), index));
    return admission->shared_weight <= most ||
           rp_fail(admission->error, RP_LIMIT,
                   "with @%s, the job's shared operands take %s; limits.operands is %s", offer->name,
                   rp_bytes_text(admission->shared_weight).text, rp_bytes_text(most).text);
}

static bool resolve_own_operand(struct admission *admission, size_t number)
{
    struct rp_job *job = admission->job;
    const struct rp_operand_request *request = &admission->request->operands[number];
    const struct rp_offer *offer = &request->offer;
    struct rp_job_operand *operand = &job->operands[job->operand_count++];
    *operand =
        (struct rp_job_operand){.job = job, .index = rp_plan_operand_index(rp_job_plan(job), offer->name)};
    const struct rp_plan_operand *role = &rp_job_plan(job)->operands[operand->index];

    struct extent extent = {.bytes = admission->basis->operand_bytes[number]};
    if (!find_extent(admission, "operand", &request->place, offer->type, &extent))
        return false;
    if (overlap(&extent, &admission->result))
        return rp_fail(admission->error, RP_INVALID, "the result's place overlaps the operand \"%s\"",
                       offer->name);

    if (role->streamed_length) {
        if (!check_may_have_place(admission, "streamed operand", &request->place))
            return false;
        if (extent.region && request->fortran != admission->request->fortran)
            return rp_fail(admission->error, RP_INVALID,
                           "the operand \"%s\" is streamed, so its place must lie in the job's order",
                           offer->name);
        operand->source = job->source_count;
        add_source(job, role->streamed_length, offer->type, &extent);
    }
    if (!role->columns)
        return true;
    if (!check_weight(admission, operand->index, offer, extent.bytes))
        return false;
    if (job->explain || (job->first_row == job->end_row && !job->rest))
        return true;
    operand->shared = rp_operand_make(job->client, request, extent.bytes, extent.region, admission->error);
    if (!operand->shared)
        return false;
    operand->shared->keeps_data = rp_job_gathers(job);
    operand->frame_due = !extent.region;
    return true;
}

static bool is_own_operand(const struct rp_job *job, size_t index)
{
    for (size_t i = 0; i < job->own_operand_count; i++)
        if (job->operands[i].index == index)
            return true;
    return false;
}

static bool resolve_operands(struct admission *admission)
{
    struct rp_job *job = admission->job;
    const struct rp_plan *plan = rp_job_plan(job);
    if (!plan->operand_count)
        return true;
    if (!(job->operands = calloc(plan->operand_count, sizeof *job->operands)))
        return rp_out_of_memory(admission->error);
    for (; job->own_operand_count < admission->request->operand_count; job->own_operand_count++)
        if (!resolve_own_operand(admission, job->own_operand_count))
            return false;

    for (size_t index = 0; index < plan->operand_count; index++) {
        if (is_own_operand(job, index))
            continue;
        struct rp_operand *kept = rp_kept_find(job->client, plan->operands[index].name);
        kept->holders++;
        job->operands[job->operand_count++] =
            (struct rp_job_operand){.job = job, .index = index, .shared = kept};
        if (!check_weight(admission, index, &(struct rp_offer){kept->name, kept->type}, kept->bytes))
            return false;
    }
    return true;
}

/* Rows in a device's memory keep the job on that device. */
static bool resolve_route(struct admission *admission)
{
    struct rp_job *job = admission->job;
    const struct rp_devices *devices = job->client->engine->devices;
    rp_device_set allowed = rp_all_devices(devices);
    bool resident = false;
    for (size_t side = 0; side <= job->source_count; side++) {
        const struct rp_region *region =
            side < job->source_count ? job->sources[side].region : job->result.region;
        if (rp_region_device(region)) {
            allowed &= rp_only_device(region->device_number);
            resident = true;
        }
    }
    if (!allowed)
        return rp_fail(admission->error, RP_INVALID,
                       "the job's arrays lie on different GPUs; move them to one");
    if (rp_job_gathers(job)) {
        if (!rp_place_stores(job, &admission->basis->request, allowed, admission->error))
            return false;
        allowed = rp_only_device(job->gathering.device);
    }
    rp_size_chunks(job, allowed, admission->request->chunk_rows);
    job->route = rp_cache_route(job->cached, allowed, rp_min(job->chunk_rows, job->end_row - job->first_row),
                                resident);
    return true;
}

static uint64_t carry_bytes(const struct rp_job *job)
{
    for (const struct rp_plan *plan = rp_job_plan(job); plan; plan = plan->rest)
        if (plan->total)
            return rp_form_samples(&plan->result) * rp_type_size(rp_chunk_result_type(plan));
    return job->in_place ? rp_job_plan(job)->halo.before * job->sources[0].row_bytes : 0;
}

static bool resolve_carry(struct rp_job *job, struct rp_error *error)
{
    job->carry_bytes = job->explain ? 0 : carry_bytes(job);
    return !job->carry_bytes ||
           (job->carry = rp_engine_allocate(job->client->engine, job->carry_bytes, error));
}

bool rp_job_admit(struct rp_job *job, const struct rp_job_request *request, struct rp_error *error)
{
    struct rp_plan_basis basis;
    struct admission admission = {.job = job, .request = request, .basis = &basis, .error = error};
    uint64_t input_bytes;
    job->shape = request->shape;
    job->explain = request->explain;
    return check_limits(job->client, request, error) &&
           rp_shape_bytes(&job->shape, request->type, &input_bytes, error) &&
           rp_axes_resolve(&job->shape, request->axis, &job->axes, error) &&
           rp_job_find_plan(job, request, &basis, error) && resolve_rows(job, request, error) &&
           allow_for_old_client(job, request, error) && resolve_ring(&admission) &&
           resolve_result(&admission) && resolve_input(&admission, input_bytes) &&
           resolve_operands(&admission) && resolve_carry(job, error) && resolve_route(&admission);
}

void rp_job_release(struct rp_job *job)
{
    rp_engine_free(job->client->engine, job->carry, job->carry_bytes);
    for (size_t i = 0; i < job->operand_count; i++)
        rp_operand_drop(job->operands[i].shared);
    free(job->operands);
    for (size_t i = 0; i < job->source_count; i++)
        rp_region_drop(job->sources[i].region);
    rp_region_drop(job->result.region);
    rp_region_drop(job->ring.region);
    rp_give_up_place(job);
    free(job->gathering.notes);
    for (size_t part = 0; part < job->part_count; part++)
        rp_cache_put(job->parts[part]);
}
