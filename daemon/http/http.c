#include "daemon/http/http.h"

#include <fcntl.h>

#include "daemon/http/request.h"

/* libmicrohttpd reads into half of this. That is room for the longest chain with every byte percent-encoded,
 * and for a piece of a body that is still in the cache when it is copied to its slot. */
#define CONNECTION_BYTES ((size_t)(512 * RP_KIB))

static struct MHD_Daemon *serve(struct rp_http *http, int socket)
{
    /* Those that were shown out of the lobby count until their threads have ended. */
    const unsigned most_connections = (unsigned)http->config->http_jobs + 2 * RP_LOBBY_SEATS;
    /* clang-format off */
    return MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        rp_request_advance, http,
        MHD_OPTION_URI_LOG_CALLBACK, rp_request_open, http,
        MHD_OPTION_NOTIFY_COMPLETED, rp_request_close, http,
        MHD_OPTION_NOTIFY_CONNECTION, rp_lobby_notify, &http->lobby,
        MHD_OPTION_LISTEN_SOCKET, socket,
        MHD_OPTION_CONNECTION_LIMIT, most_connections,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, RP_HTTP_IDLE_S,
        MHD_OPTION_END);
    /* clang-format on */
}

bool rp_http_start(struct rp_http *http, const struct rp_endpoints *endpoints, struct rp_error *error)
{
    http->spools.most = http->config->http_spool;
    rp_lobby_init(&http->lobby);
    for (const struct rp_endpoint *endpoint = endpoints->each; endpoint < endpoints->each + endpoints->count;
         endpoint++) {
        if (endpoint->transport != RP_HTTP)
            continue;
        const int socket = fcntl(endpoint->socket, F_DUPFD_CLOEXEC, 0);
        struct MHD_Daemon *server = socket < 0 ? NULL : serve(http, socket);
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
