#include "daemon/http/server.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "daemon/http/request.h"

/* libmicrohttpd reads into half of this. That is room for the longest chain with every byte percent-encoded,
 * and for a piece of a body that is still in the cache when it is copied to its slot. */
#define CONNECTION_BYTES ((size_t)(512 * RP_KIB))

static struct MHD_Daemon *start_mhd(struct rp_http_server *server)
{
    /* clang-format off */
    return MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC | MHD_USE_NO_LISTEN_SOCKET,
        0, NULL, NULL, rp_request_advance, server->http,
        MHD_OPTION_URI_LOG_CALLBACK, rp_request_open, server->http,
        MHD_OPTION_NOTIFY_COMPLETED, rp_request_close, server->http,
        MHD_OPTION_NOTIFY_CONNECTION, rp_http_connections_notify, &server->http->connections,
        MHD_OPTION_CONNECTION_LIMIT, 2 * server->http->connections.most, /* never reached; its count lags */
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, RP_HTTP_IDLE_S,
        MHD_OPTION_END);
    /* clang-format on */
}

static bool has_room(void *context)
{
    struct rp_http_server *server = context;
    return rp_http_connections_make_room(&server->http->connections);
}

static void take(void *context, int socket, enum rp_transport transport)
{
    struct rp_http_server *server = context;
    rp_http_connections_add(&server->http->connections, server->mhd, socket);
}

static bool listen_on(struct rp_http_server *server, const struct rp_endpoint *endpoint,
                      struct rp_error *error)
{
    static const struct rp_acceptor acceptor = {RP_FOR_HTTP, has_room, take};
    const int socket = fcntl(endpoint->socket, F_DUPFD_CLOEXEC, 0);
    if (socket < 0)
        return rp_system_failure(error);
    /* A hint: the kernel keeps a connection until its first bytes come, so a silent one takes no thread. */
    setsockopt(socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){RP_HTTP_IDLE_S}, sizeof(int));
    if (!rp_listener_start(&server->listeners[server->listener_count], socket, RP_HTTP, &acceptor, server,
                           &server->loop, error)) {
        close(socket);
        return false;
    }
    server->listener_count++;
    return true;
}

static void stop_lingering(struct rp_message *message)
{
    struct rp_http_server *server = RP_CONTAINER(message, struct rp_http_server, stop);
    rp_lingering_close(&server->http->lingering);
    rp_mailbox_close(&server->mailbox);
}

/* The message is posted again, so that it follows the last sockets that the server's threads sent to
 * linger. */
static void stop_accepting(struct rp_message *message)
{
    struct rp_http_server *server = RP_CONTAINER(message, struct rp_http_server, stop);
    while (server->listener_count) {
        struct rp_listener *listener = &server->listeners[--server->listener_count];
        rp_listener_stop(listener);
        close(listener->socket);
    }
    rp_http_connections_await_queued(&server->http->connections);
    if (server->mhd)
        MHD_stop_daemon(server->mhd);
    message->deliver = stop_lingering;
    rp_post(message);
}

static void *run(void *context)
{
    struct rp_http_server *server = context;
    pthread_setname_np(pthread_self(), "rowpipe-accept");
    uv_run(&server->loop, UV_RUN_DEFAULT);
    return NULL;
}

static bool open_server(struct rp_http_server *server, struct rp_error *error)
{
    int failure = uv_loop_init(&server->loop);
    if (failure || (failure = rp_mailbox_init(&server->mailbox, &server->loop)))
        return rp_fail(error, RP_FAILED, "cannot make an event loop: %s", uv_strerror(failure));
    server->has_loop = true;
    return (server->mhd = start_mhd(server)) || rp_fail(error, RP_FAILED, "cannot start the HTTP server");
}

bool rp_http_start(struct rp_http_server *server, struct rp_http *http, const struct rp_endpoints *endpoints,
                   struct rp_error *error)
{
    server->http = http;
    http->spools.most = http->config->http_spool;
    rp_http_connections_init(&http->connections, (unsigned)http->config->http_jobs);
    http->lingering = (struct rp_lingering){&server->mailbox, http->config->limits.stall_ms};
    rp_list_init(&http->lingering.sockets);
    for (const struct rp_endpoint *endpoint = endpoints->each; endpoint < endpoints->each + endpoints->count;
         endpoint++)
        if (endpoint->transport == RP_HTTP &&
            !((server->mhd || open_server(server, error)) && listen_on(server, endpoint, error)))
            return false;
    if (!server->mhd)
        return true;
    const int failure = pthread_create(&server->thread, NULL, run, server);
    server->has_thread = !failure;
    return !failure || rp_fail(error, RP_FAILED, "cannot start the HTTP server: %s", strerror(failure));
}

void rp_http_stop(struct rp_http_server *server)
{
    if (!server->has_loop)
        return;
    server->stop = (struct rp_message){.mailbox = &server->mailbox, .deliver = stop_accepting};
    rp_post(&server->stop);
    if (server->has_thread)
        pthread_join(server->thread, NULL);
    else
        uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
}
