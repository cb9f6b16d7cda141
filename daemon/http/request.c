#include "daemon/http/request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "daemon/http/access.h"
#include "daemon/http/pages.h"
#include "daemon/http/upload.h"

static const struct route {
    const char *path;
    rp_page *page; /* NULL for the one that runs jobs */
    enum { FOR_ANYONE, FOR_BEARERS, FOR_CLIENTS } access;
} routes[] = {
    {"/v1/run", NULL, FOR_CLIENTS},
    {"/v1/ops", rp_send_catalogue, FOR_CLIENTS},
    {"/healthz", rp_send_health, FOR_ANYONE},
    {"/readyz", rp_send_readiness, FOR_ANYONE},
    {"/metrics", rp_send_metrics, FOR_BEARERS},
};

struct request {
    struct rp_http *http;
    struct MHD_Connection *connection;
    enum {
        NEW,
        UPLOADING,
        REFUSED, /* the answer waits for the body's end */
    } stage;
    bool in_flight;
    uint64_t unread; /* of the body, or RP_LENGTH_UNKNOWN */
    struct rp_refusal refusal;
    struct rp_upload upload;
    char query[];
};

static bool header_is(const struct request *request, const char *name, const char *value)
{
    const char *found = rp_request_header(request->connection, name);
    return found && !strcasecmp(found, value);
}

static uint64_t body_length(const struct request *request)
{
    const char *text = rp_request_header(request->connection, MHD_HTTP_HEADER_CONTENT_LENGTH);
    uint64_t length = 0;
    if (rp_request_header(request->connection, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return RP_LENGTH_UNKNOWN;
    return text && rp_parse_count(text, &length) ? length : 0;
}

/* Setting 0 first restarts the clock, so that time spent in the engine does not count against the client. */
static void allow_silence(const struct request *request, unsigned seconds)
{
    MHD_set_connection_option(request->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    MHD_set_connection_option(request->connection, MHD_CONNECTION_OPTION_TIMEOUT, seconds);
}

static void allow_stall(const struct request *request)
{
    allow_silence(request, (unsigned)rp_divide_up(request->http->config->limits.stall_ms, 1000));
}

static const struct route *find_route(const char *path, const char *method, struct rp_refusal *refusal)
{
    for (const struct route *route = routes; route < routes + RP_COUNT(routes); route++) {
        if (strcmp(path, route->path) != 0)
            continue;
        if (route->page ? !strcmp(method, MHD_HTTP_METHOD_GET) || !strcmp(method, MHD_HTTP_METHOD_HEAD)
                        : !strcmp(method, MHD_HTTP_METHOD_POST))
            return route;
        refusal->status = MHD_HTTP_METHOD_NOT_ALLOWED;
        refusal->allow = route->page ? "GET, HEAD" : "POST";
        rp_error_set(&refusal->error, RP_INVALID, "%s takes %s", path, refusal->allow);
        return NULL;
    }
    *refusal = (struct rp_refusal){{RP_INVALID, "there are /v1/run, /v1/ops, /healthz, /readyz and /metrics"},
                                   MHD_HTTP_NOT_FOUND};
    return NULL;
}

static bool check_access(struct request *request, const struct route *route)
{
    struct rp_http *http = request->http;
    struct rp_refusal *refusal = &request->refusal;
    if (route->access != FOR_CLIENTS)
        return route->access == FOR_ANYONE || rp_check_bearer(http->auth, request->connection, refusal);
    return rp_check_origin(http->auth, request->connection, refusal) &&
           rp_check_bearer(http->auth, request->connection, refusal) &&
           (http->engine || rp_fail(&refusal->error, RP_UNAVAILABLE, "the daemon is starting"));
}

static bool check_encoding(struct request *request)
{
    if (!rp_request_header(request->connection, MHD_HTTP_HEADER_CONTENT_ENCODING) ||
        header_is(request, MHD_HTTP_HEADER_CONTENT_ENCODING, "identity"))
        return true;
    request->refusal.status = MHD_HTTP_UNSUPPORTED_MEDIA_TYPE;
    return rp_fail(&request->refusal.error, RP_INVALID,
                   "the body must come as it is, with no Content-Encoding");
}

/* It is counted before the engine's state is read, so that a drain either waits for it or refuses it. */
static bool admit(struct request *request)
{
    struct rp_http *http = request->http;
    struct rp_error *error = &request->refusal.error;
    const bool has_room = ++http->in_flight <= http->config->http_jobs;
    const struct rp_error *refusal = rp_engine_refusal(http->engine);
    if (refusal || !has_room) {
        http->in_flight--;
        return refusal ? rp_fail(error, refusal->code, "%s", refusal->message)
                       : rp_fail(error, RP_BUSY,
                                 "the daemon has all the requests in hand that it may; http.jobs is %" PRIu64,
                                 http->config->http_jobs);
    }
    request->in_flight = true;
    allow_stall(request);
    return true;
}

/* Call it once the request has been answered. */
static void release(struct request *request)
{
    if (!request->in_flight)
        return;
    rp_upload_destroy(&request->upload);
    request->in_flight = false;
    request->http->in_flight--;
    allow_silence(request, RP_HTTP_IDLE_S);
}

/* libmicrohttpd cannot answer here, so it is told to drop the connection once we have. */
static enum MHD_Result refuse_in_mid_body(struct request *request)
{
    const int socket = rp_socket_of(request->connection);
    rp_refuse_in_mid_body(socket, &request->refusal);
    rp_linger(&request->http->lingering, socket);
    return MHD_NO;
}

/* An answer that is queued here, before any body, also closes the connection after it. */
static enum MHD_Result take_headers(struct request *request, const char *path, const char *method)
{
    struct MHD_Connection *connection = request->connection;
    rp_http_connections_set_idle(&request->http->connections, connection, false);
    const struct route *route = find_route(path, method, &request->refusal);
    const bool admitted = route && check_access(request, route);
    if (admitted && route->page)
        return route->page(request->http, connection);

    request->unread = body_length(request);
    request->stage = UPLOADING;
    if (admitted && check_encoding(request) && admit(request) &&
        rp_upload_begin(&request->upload, request->http, rp_socket_of(connection), request->query,
                        rp_request_header(connection, MHD_HTTP_HEADER_CONTENT_TYPE), request->unread,
                        &request->refusal.error))
        return MHD_YES;
    request->stage = REFUSED;
    if (!request->unread || header_is(request, MHD_HTTP_HEADER_EXPECT, "100-continue"))
        return rp_refuse(connection, &request->refusal);
    return refuse_in_mid_body(request);
}

static enum MHD_Result take_piece(struct request *request, const uint8_t *piece, size_t size)
{
    if (request->stage == REFUSED)
        return MHD_YES;
    if (request->unread != RP_LENGTH_UNKNOWN)
        request->unread -= size;
    if (rp_upload_take(&request->upload, piece, size, &request->refusal.error))
        allow_stall(request);
    else if (request->unread)
        return refuse_in_mid_body(request);
    else
        request->stage = REFUSED;
    return MHD_YES;
}

static enum MHD_Result take_end(struct request *request)
{
    if (request->stage == REFUSED || !rp_upload_finish(&request->upload, &request->refusal.error))
        return rp_refuse(request->connection, &request->refusal);
    const struct rp_result *result = &request->upload.result;
    struct rp_device_names names;
    struct MHD_Response *response = rp_result_response(
        result, rp_name_devices(request->http->engine->devices, result->timings.devices, &names));
    if (response && rp_http_connections_nearly_full(&request->http->connections))
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    return rp_answer(request->connection, MHD_HTTP_OK, "application/x-npy", response);
}

void *rp_request_open(void *context, const char *target, struct MHD_Connection *connection)
{
    const char *mark = target ? strchr(target, '?') : NULL, *query = mark ? mark + 1 : "";
    struct request *request = calloc(1, sizeof *request + strlen(query) + 1);
    if (request) {
        request->http = context;
        request->connection = connection;
        memcpy(request->query, query, strlen(query) + 1);
    }
    return request;
}

enum MHD_Result rp_request_advance(void *context, struct MHD_Connection *connection, const char *path,
                                   const char *method, const char *version, const char *piece,
                                   size_t *piece_bytes, void **state)
{
    struct request *request = *state;
    const size_t size = *piece_bytes;
    *piece_bytes = 0;
    if (!request)
        return MHD_NO;
    if (request->stage == NEW)
        return take_headers(request, path, method);
    return size ? take_piece(request, (const uint8_t *)piece, size) : take_end(request);
}

void rp_request_close(void *context, struct MHD_Connection *connection, void **state,
                      enum MHD_RequestTerminationCode why)
{
    struct rp_http *http = context;
    if (*state)
        release(*state);
    rp_http_connections_set_idle(&http->connections, connection, true);
    free(*state);
    *state = NULL;
}
