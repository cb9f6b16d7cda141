#include "daemon/net/requests.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "daemon/engine/region.h"
#include "daemon/net/replies.h"

_Static_assert((int)ROWPIPE__TYPE__TYPE_C128 == RP_C128 && (int)ROWPIPE__CODE__CODE_FAILED == RP_FAILED &&
                   (int)ROWPIPE__PRECISION__PRECISION_DOUBLE == RP_DOUBLE,
               "the engine's enums have the wire's values");

static bool take_hello(struct rp_connection *connection, const Rowpipe__Request *request,
                       struct rp_error *error)
{
    if (request->kind_case != ROWPIPE__REQUEST__KIND_HELLO)
        return rp_fail(error, RP_PROTOCOL, "the first request must be a hello");
    if (request->hello->version < 1)
        return rp_fail(error, RP_PROTOCOL, "the wire has no version 0; this daemon speaks version %d",
                       RP_WIRE_VERSION);
    connection->greeted = true;
    rp_reply_welcome(&connection->outbox, request->id, connection->client.engine);
    return true;
}

static struct rp_place place_of(const Rowpipe__Place *place)
{
    return place ? (struct rp_place){true, place->region, place->offset, place->size} : (struct rp_place){0};
}

static bool open_job(struct rp_client *client, uint64_t id, const Rowpipe__Job *job, struct rp_error *error)
{
    const Rowpipe__Array *input = job->input;
    if (!input || input->type == ROWPIPE__TYPE__TYPE_UNSPECIFIED)
        return rp_fail(error, RP_INVALID, "the job does not give its input's type");
    if (input->n_shape > client->engine->limits.dimensions)
        return rp_fail(error, RP_LIMIT, "the input has %zu dimensions; limits.dimensions is %" PRIu64,
                       input->n_shape, client->engine->limits.dimensions);

    struct rp_job_request request = {
        .id = id,
        .chain = job->chain,
        .type = (enum rp_type)input->type,
        .shape.rank = (unsigned)input->n_shape,
        .axis = job->axis,
        .fortran = job->fortran,
        .precision = (enum rp_precision)job->precision,
        .ranged = job->rows != NULL,
        .first_row = job->rows ? job->rows->first : 0,
        .row_count = job->rows ? job->rows->count : 0,
        .input = place_of(job->input_place),
        .result = place_of(job->result_place),
        .chunk_rows = job->chunk_rows,
        .explain = job->explain,
    };
    for (size_t axis = 0; axis < input->n_shape; axis++)
        request.shape.extents[axis] = input->shape[axis];
    return rp_job_open(client, &request, error);
}

static bool share(struct rp_connection *connection, uint64_t id, uint64_t number, struct rp_error *error)
{
    if (!connection->descriptor_count)
        return rp_fail(error, RP_INVALID,
                       "no descriptor came with the share: it needs a Unix socket, and a daemon with "
                       "descriptors to spare");
    const int descriptor = connection->descriptors[0];
    memmove(connection->descriptors, connection->descriptors + 1,
            --connection->descriptor_count * sizeof(int));
    const bool shared = rp_region_share(&connection->client, id, number, descriptor, error);
    close(descriptor);
    return shared;
}

static bool unshare_region(struct rp_connection *connection, uint64_t id, uint64_t number,
                           struct rp_error *error)
{
    struct rp_region *region = rp_region_find(&connection->client, number, error);
    if (region) {
        rp_region_unshare(&connection->client, region);
        rp_reply_status(&connection->outbox, id, NULL);
    }
    return region != NULL;
}

/* A failure here ends this exchange alone. */
static bool open_exchange(struct rp_connection *connection, const Rowpipe__Request *request,
                          struct rp_error *error)
{
    switch (request->kind_case) {
    case ROWPIPE__REQUEST__KIND_JOB:
        return open_job(&connection->client, request->id, request->job, error);
    case ROWPIPE__REQUEST__KIND_SHARE:
        return share(connection, request->id, request->share->number, error);
    case ROWPIPE__REQUEST__KIND_UNSHARE:
        return unshare_region(connection, request->id, request->unshare->number, error);
    case ROWPIPE__REQUEST__KIND_REPORT:
        rp_reply_report(&connection->outbox, request->id, connection->client.engine);
        return true;
    case ROWPIPE__REQUEST__KIND_CATALOGUE:
        rp_reply_catalogue(&connection->outbox, request->id);
        return true;
    case ROWPIPE__REQUEST__KIND_HELLO:
        return rp_fail(error, RP_PROTOCOL, "this connection has already had its hello");
    default:
        return rp_fail(error, RP_PROTOCOL, "the request asks for nothing");
    }
}

bool rp_take_request(struct rp_connection *connection, struct rp_error *error)
{
    const Rowpipe__Request *request = (const Rowpipe__Request *)connection->decoder.message;
    const uint64_t payload_bytes = connection->decoder.payload_bytes;
    const bool is_data = request->kind_case == ROWPIPE__REQUEST__KIND_DATA;
    if (request->id == 0)
        return rp_fail(error, RP_PROTOCOL, "a request's id must not be 0");
    if (payload_bytes && !is_data)
        return rp_fail(error, RP_PROTOCOL, "only a data frame may have a payload");
    if (!connection->greeted)
        return take_hello(connection, request, error);

    /* Data or a cancellation may have crossed its job's status on the way, and is then of no account. */
    struct rp_job *job = rp_job_find(&connection->client, request->id);
    if (is_data) {
        if (job)
            rp_job_expect(job, request->data->first, request->data->count, payload_bytes);
    } else if (request->kind_case == ROWPIPE__REQUEST__KIND_CANCEL) {
        if (job)
            rp_job_fail(job, &(struct rp_error){RP_CANCELLED, "the job was cancelled"});
    } else if (job) {
        return rp_fail(error, RP_PROTOCOL, "id %" PRIu64 " is that of a job still open", request->id);
    } else if (!open_exchange(connection, request, error)) {
        rp_reply_status(&connection->outbox, request->id, error);
    }
    return true;
}
