#include "daemon/net/requests.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "daemon/engine/client/region.h"
#include "daemon/engine/job/intake.h"
#include "daemon/engine/job/lifecycle.h"
#include "daemon/net/replies.h"

_Static_assert((int)ROWPIPE__TYPE__TYPE_C128 == RP_C128 && (int)ROWPIPE__CODE__CODE_DENIED == RP_DENIED &&
                   (int)ROWPIPE__PRECISION__PRECISION_F64 == RP_DOUBLE &&
                   (int)ROWPIPE__TOTAL__TOTAL_MEAN == RP_TOTAL_MEAN,
               "the engine's enums have the wire's values");

static bool take_hello(struct rp_peer *peer, const Rowpipe__Request *request, struct rp_error *error)
{
    if (request->kind_case != ROWPIPE__REQUEST__KIND_HELLO)
        return rp_fail(error, RP_PROTOCOL, "the first request must be a hello");
    if (request->hello->version < 1)
        return rp_fail(error, RP_PROTOCOL, "the wire has no version 0; this daemon speaks versions 1 to %d",
                       RP_WIRE_VERSION);
    /* A Unix socket's file permissions have already authenticated the client. */
    if (peer->transport != RP_UNIX && !rp_auth_accepts(peer->auth, request->hello->token))
        return rp_fail(error, RP_DENIED,
                       *request->hello->token ? "the token is wrong" : "this daemon needs a token");
    peer->authenticated = true;
    peer->version = (unsigned)rp_min(request->hello->version, RP_WIRE_VERSION);
    peer->decoder.max_message_bytes = peer->client.engine->limits.message;
    rp_reply_welcome(&peer->outbox, request->id, peer->client.engine, peer->version);
    return true;
}

static struct rp_place place_of(const Rowpipe__Place *place)
{
    return place ? (struct rp_place){true, place->region, place->offset, place->size} : (struct rp_place){0};
}

static bool read_array(const struct rp_client *client, const Rowpipe__Array *array, const char *what,
                       enum rp_type *type, struct rp_shape *shape, struct rp_error *error)
{
    if (!array || array->type == ROWPIPE__TYPE__TYPE_UNSPECIFIED)
        return rp_fail(error, RP_INVALID, "the request does not give its %s's type", what);
    if (array->n_shape > client->engine->limits.dimensions)
        return rp_fail(error, RP_LIMIT, "the %s has %zu dimensions; limits.dimensions is %" PRIu64, what,
                       array->n_shape, client->engine->limits.dimensions);
    *type = (enum rp_type)array->type;
    for (shape->rank = 0; shape->rank < array->n_shape; shape->rank++)
        shape->extents[shape->rank] = array->shape[shape->rank];
    return true;
}

static bool read_operand(const struct rp_client *client, const Rowpipe__Operand *operand,
                         struct rp_operand_request *request, struct rp_error *error)
{
    *request = (struct rp_operand_request){
        .offer.name = operand->name, .fortran = operand->fortran, .place = place_of(operand->place)};
    return read_array(client, operand->array, "operand", &request->offer.type, &request->offer.shape, error);
}

static bool read_origin(const struct rp_client *client, const Rowpipe__Origin *given,
                        struct rp_origin *origin, struct rp_error *error)
{
    *origin = (struct rp_origin){.given = true, .axis = {given->axis, given->planes, given->down_axis}};
    return read_array(client, given->input, "origin", &origin->type, &origin->shape, error);
}

static bool open_job(struct rp_peer *peer, uint64_t id, const Rowpipe__Job *job, struct rp_error *error)
{
    struct rp_client *client = &peer->client;
    struct rp_operand_request operands[RP_MAX_OPERANDS];
    if (job->n_operands > RP_MAX_OPERANDS)
        return rp_fail(error, RP_LIMIT, "the job has %zu operands; the most is %d", job->n_operands,
                       RP_MAX_OPERANDS);
    for (size_t i = 0; i < job->n_operands; i++)
        if (!read_operand(client, job->operands[i], &operands[i], error))
            return false;

    struct rp_job_request request = {
        .id = id,
        .chain = job->chain,
        .axis = {job->axis, job->planes, job->down_axis},
        .fortran = job->fortran,
        .precision = (enum rp_precision)job->precision,
        .ranged = job->rows != NULL,
        .first_row = job->rows ? job->rows->first : 0,
        .row_count = job->rows ? job->rows->count : 0,
        .input = place_of(job->input_place),
        .result = place_of(job->result_place),
        .ring = place_of(job->ring),
        .digest = job->digest,
        .operands = operands,
        .operand_count = job->n_operands,
        .chunk_rows = job->chunk_rows,
        .explain = job->explain,
        .may_batch = job->may_batch,
        .looks = (enum rp_looks_taken)job->looks,
        .partial = job->partial,
        .slab = {job->slab ? job->slab->first : 0, job->slab ? job->slab->count : 0},
        .is_from_old_client = peer->version < 2,
        .deadline_ms = job->deadline_ms,
    };
    if (!read_array(client, job->input, "input", &request.type, &request.shape, error) ||
        (job->origin && !read_origin(client, job->origin, &request.origin, error)))
        return false;
    const enum rp_opening opening = rp_job_open(client, &request, error);
    peer->may_pause |= job->may_pause && opening == RP_JOB_OPENED;
    if (opening == RP_JOB_AWAITS_ROOM)
        rp_reply_awaits_room(&peer->outbox, id, error);
    return opening != RP_JOB_REFUSED;
}

static bool keep(struct rp_peer *peer, uint64_t id, const Rowpipe__Operand *operand, struct rp_error *error)
{
    struct rp_operand_request request;
    return read_operand(&peer->client, operand, &request, error) &&
           rp_intake_keep(&peer->client, id, &request, peer->decoder.payload_bytes, error);
}

static bool forget(struct rp_peer *peer, uint64_t id, const char *name, struct rp_error *error)
{
    struct rp_operand *operand = rp_kept_find(&peer->client, name);
    if (!operand)
        return rp_fail(error, RP_INVALID, "no operand \"%.80s\" is kept on this connection", name);
    rp_kept_forget(&peer->client, operand);
    rp_reply_status(&peer->outbox, id, NULL);
    return true;
}

static bool share_allocation(struct rp_peer *peer, uint64_t id, const Rowpipe__Region *region,
                             struct rp_error *error)
{
    const Rowpipe__Allocation *given = region->allocation;
    struct rp_allocation allocation;
    if (peer->transport != RP_UNIX)
        return rp_fail(error, RP_INVALID, "a GPU's memory can be shared only on a Unix socket");
    if (given->handle.len != sizeof allocation.handle || given->gpu.len != sizeof allocation.gpu)
        return rp_fail(error, RP_INVALID,
                       "an allocation's handle has %zu bytes and its gpu %zu, not %zu and %zu",
                       sizeof allocation.handle, sizeof allocation.gpu, given->handle.len, given->gpu.len);
    memcpy(&allocation.handle, given->handle.data, sizeof allocation.handle);
    memcpy(allocation.gpu, given->gpu.data, sizeof allocation.gpu);
    return rp_region_attach(&peer->client, id, region->number, &allocation, error);
}

static bool share_file(struct rp_peer *peer, uint64_t id, uint64_t number, struct rp_error *error)
{
    const int descriptor = rp_channel_take_descriptor(&peer->channel);
    if (descriptor == RP_DESCRIPTOR_LOST)
        return rp_fail(error, RP_BUSY, "the daemon has no descriptor free to receive the region");
    if (descriptor == RP_NO_DESCRIPTOR)
        return rp_fail(error, RP_INVALID, "no descriptor came with the share: it needs a Unix socket");
    const bool shared = rp_region_share(&peer->client, id, number, descriptor, error);
    close(descriptor);
    return shared;
}

static bool unshare_region(struct rp_peer *peer, uint64_t id, uint64_t number, struct rp_error *error)
{
    struct rp_region *region = rp_region_find(&peer->client, number, error);
    if (region) {
        rp_region_unshare(&peer->client, region);
        rp_reply_status(&peer->outbox, id, NULL);
    }
    return region != NULL;
}

/* A failure here ends this exchange alone. */
static bool open_exchange(struct rp_peer *peer, const Rowpipe__Request *request, struct rp_error *error)
{
    switch (request->kind_case) {
    case ROWPIPE__REQUEST__KIND_JOB:
        return open_job(peer, request->id, request->job, error);
    case ROWPIPE__REQUEST__KIND_SHARE:
        return request->share->allocation ? share_allocation(peer, request->id, request->share, error)
                                          : share_file(peer, request->id, request->share->number, error);
    case ROWPIPE__REQUEST__KIND_UNSHARE:
        return unshare_region(peer, request->id, request->unshare->number, error);
    case ROWPIPE__REQUEST__KIND_KEEP:
        return keep(peer, request->id, request->keep, error);
    case ROWPIPE__REQUEST__KIND_FORGET:
        return forget(peer, request->id, request->forget->name, error);
    case ROWPIPE__REQUEST__KIND_REPORT:
        rp_reply_report(&peer->outbox, request->id, peer->client.engine);
        return true;
    case ROWPIPE__REQUEST__KIND_CATALOGUE:
        rp_reply_catalogue(&peer->outbox, request->id, peer->client.engine);
        return true;
    case ROWPIPE__REQUEST__KIND_HELLO:
        return rp_fail(error, RP_PROTOCOL, "this connection has already had its hello");
    default:
        return rp_fail(error, RP_PROTOCOL, "the request asks for nothing");
    }
}

static void take_rows(struct rp_job *job, const Rowpipe__Rows *rows, uint64_t payload_bytes)
{
    if (job->ring.region || rows->n_offsets)
        rp_intake_ring_frame(job, &(struct rp_ring_frame){rows->first, rows->count, rows->offsets,
                                                          rows->n_offsets, payload_bytes});
    else
        rp_intake_rows(job, rows->first, rows->count, payload_bytes);
}

static void continue_job(struct rp_job *job, const Rowpipe__Request *request, uint64_t payload_bytes)
{
    if (request->kind_case == ROWPIPE__REQUEST__KIND_DATA)
        take_rows(job, request->data, payload_bytes);
    else if (request->kind_case == ROWPIPE__REQUEST__KIND_OPERAND)
        rp_intake_operand(job, request->operand->name, payload_bytes);
    else
        rp_job_fail(job, &(struct rp_error){RP_CANCELLED, "the job was cancelled"});
}

bool rp_take_request(struct rp_peer *peer, struct rp_error *error)
{
    const Rowpipe__Request *request = (const Rowpipe__Request *)peer->decoder.message;
    const Rowpipe__Request__KindCase kind = request->kind_case;
    const bool feeds_job = kind == ROWPIPE__REQUEST__KIND_DATA || kind == ROWPIPE__REQUEST__KIND_OPERAND;
    if (request->id == 0)
        return rp_fail(error, RP_PROTOCOL, "a request's id must not be 0");
    if (peer->decoder.payload_bytes && !feeds_job && kind != ROWPIPE__REQUEST__KIND_KEEP)
        return rp_fail(error, RP_PROTOCOL, "only a data frame or an operand may have a payload");
    if (!peer->authenticated)
        return take_hello(peer, request, error);

    struct rp_job *job = rp_job_find(&peer->client, request->id);
    if (feeds_job || kind == ROWPIPE__REQUEST__KIND_CANCEL) {
        /* The job may have ended while this frame was on its way. The frame is then ignored. */
        if (job)
            continue_job(job, request, peer->decoder.payload_bytes);
    } else if (job) {
        return rp_fail(error, RP_PROTOCOL, "id %" PRIu64 " is that of a job still open", request->id);
    } else if (!open_exchange(peer, request, error)) {
        rp_reply_status(&peer->outbox, request->id, error);
    }
    return true;
}
