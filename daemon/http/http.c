#include "daemon/http/http.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "daemon/http/metrics.h"

#define MOST_CONNECTIONS 128U
#define MOST_HEADER_BYTES ((size_t)16384)
#define IDLE_S 5U

struct answer {
    unsigned status;
    const char *text;
    const char *header, *value; /* optional */
};

static enum MHD_Result send_answer(struct MHD_Connection *connection, struct answer answer,
                                   const char *content_type)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(answer.text), (void *)answer.text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    if (answer.header)
        MHD_add_response_header(response, answer.header, answer.value);
    const enum MHD_Result queued = MHD_queue_response(connection, answer.status, response);
    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result send_text(struct MHD_Connection *connection, struct answer answer)
{
    return send_answer(connection, answer, "text/plain; charset=utf-8");
}

/* NULL if it is ready. */
static const char *why_not_ready(struct rp_http *http)
{
    struct rp_probe *probe = http->probe;
    if (!probe)
        return "starting\n";
    const bool works = probe->engine->state == RP_SERVING && rp_probe_device(probe);
    const enum rp_engine_state state = probe->engine->state;
    if (state != RP_SERVING)
        return state == RP_DRAINING ? "stopping\n" : "restarting after a fault\n";
    return works ? NULL : "the device does not answer\n";
}

static enum MHD_Result send_readiness(struct rp_http *http, struct MHD_Connection *connection)
{
    const char *why = why_not_ready(http);
    return send_text(
        connection, why ? (struct answer){MHD_HTTP_SERVICE_UNAVAILABLE, why, MHD_HTTP_HEADER_RETRY_AFTER, "1"}
                        : (struct answer){MHD_HTTP_OK, "ready\n"});
}

static bool authorized(struct rp_http *http, struct MHD_Connection *connection)
{
    const char *header =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);
    const bool bearer = header && !strncasecmp(header, "Bearer ", strlen("Bearer "));
    return rp_gate_admits(http->gate, bearer ? header + strlen("Bearer ") : "");
}

static enum MHD_Result send_metrics(struct rp_http *http, struct MHD_Connection *connection)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return MHD_NO;
    rp_write_metrics(out, http->engine, http->restarts);
    const enum MHD_Result sent = fclose(out) == 0
                                     ? send_answer(connection, (struct answer){MHD_HTTP_OK, text},
                                                   "text/plain; version=0.0.4; charset=utf-8")
                                     : MHD_NO;
    free(text);
    return sent;
}

/* Answering at the first call, before any body, also closes the connection after it. */
static enum MHD_Result route(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version, const char *body, size_t *body_size,
                             void **request)
{
    struct rp_http *http = context;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return send_text(connection, (struct answer){MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n",
                                                     MHD_HTTP_HEADER_ALLOW, "GET, HEAD"});
    if (!strcmp(path, "/healthz"))
        return send_text(connection, (struct answer){MHD_HTTP_OK, "alive\n"});
    if (!strcmp(path, "/readyz"))
        return send_readiness(http, connection);
    if (!authorized(http, connection))
        return send_text(connection, (struct answer){MHD_HTTP_UNAUTHORIZED, "this needs a bearer token\n",
                                                     MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer"});
    if (!strcmp(path, "/metrics"))
        return send_metrics(http, connection);
    return send_text(connection,
                     (struct answer){MHD_HTTP_NOT_FOUND, "there are /healthz, /readyz and /metrics\n"});
}

bool rp_http_start(struct rp_http *http, const struct rp_endpoints *endpoints, struct rp_error *error)
{
    for (const struct rp_endpoint *endpoint = endpoints->each; endpoint < endpoints->each + endpoints->count;
         endpoint++) {
        if (endpoint->transport != RP_HTTP)
            continue;
        const int socket = fcntl(endpoint->socket, F_DUPFD_CLOEXEC, 0);
        struct MHD_Daemon *server =
            socket < 0
                ? NULL
                : MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
                                   0, NULL, NULL, route, http, MHD_OPTION_LISTEN_SOCKET, socket,
                                   MHD_OPTION_CONNECTION_LIMIT, MOST_CONNECTIONS,
                                   MHD_OPTION_CONNECTION_MEMORY_LIMIT, MOST_HEADER_BYTES,
                                   MHD_OPTION_CONNECTION_TIMEOUT, IDLE_S, MHD_OPTION_END);
        if (!server)
            return rp_fail(error, RP_FAILED, "cannot start the HTTP server");
        http->servers[http->server_count++] = server;
    }
    return true;
}

void rp_http_stop(struct rp_http *http)
{
    while (http->server_count)
        MHD_stop_daemon(http->servers[--http->server_count]);
}
