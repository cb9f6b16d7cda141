#include "daemon/net/listener.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

#include "common/util.h"
#include "daemon/base/log.h"

#define PAUSE_MS 10
#define KEEPALIVE_S 60
#define UNIX_SEND_BUFFER (4 * RP_MIB)

static void accept_one(uv_poll_t *poll, int status, int events);

static void resume(uv_timer_t *timer)
{
    uv_poll_start(&RP_CONTAINER(timer, struct rp_listener, pause)->poll, UV_READABLE, accept_one);
}

static void pause_accepting(struct rp_listener *listener)
{
    uv_poll_stop(&listener->poll);
    uv_timer_start(&listener->pause, resume, PAUSE_MS, 0);
}

/* All are hints. TCP sizes its own buffers, and stops doing so if it is told a size. */
static void tune(int socket, sa_family_t family)
{
    if (family == AF_UNIX) {
        setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){UNIX_SEND_BUFFER}, sizeof(int));
        return;
    }
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* Or an idle client whose host has gone would keep its connection for ever. */
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_S}, sizeof(int));
}

static void accept_one(uv_poll_t *poll, int status, int events)
{
    struct rp_listener *listener = RP_CONTAINER(poll, struct rp_listener, poll);
    if (!listener->acceptor->has_room(listener->context)) {
        pause_accepting(listener);
        return;
    }
    struct sockaddr peer = {0};
    const int socket =
        rp_descriptor_to_spare(listener->socket, listener->acceptor->use)
            ? accept4(listener->socket, &peer, &(socklen_t){sizeof peer}, SOCK_NONBLOCK | SOCK_CLOEXEC)
            : -1;
    if (socket >= 0) {
        listener->starved = false;
        tune(socket, peer.sa_family);
        listener->acceptor->take(listener->context, socket, listener->transport);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        if (!listener->starved)
            rp_log(RP_WARNING, "cannot accept connections for now: %s", strerror(errno));
        listener->starved = true;
        pause_accepting(listener);
    }
}

bool rp_listener_start(struct rp_listener *listener, int socket, enum rp_transport transport,
                       const struct rp_acceptor *acceptor, void *context, uv_loop_t *loop,
                       struct rp_error *error)
{
    *listener = (struct rp_listener){socket, transport, acceptor, context};
    uv_timer_init(loop, &listener->pause);
    int failure = uv_poll_init(loop, &listener->poll, listener->socket);
    if (!failure)
        failure = uv_poll_start(&listener->poll, UV_READABLE, accept_one);
    return !failure || rp_fail(error, RP_FAILED, "cannot watch a listening socket: %s", uv_strerror(failure));
}

void rp_listener_stop(struct rp_listener *listener)
{
    uv_close((uv_handle_t *)&listener->poll, NULL);
    uv_close((uv_handle_t *)&listener->pause, NULL);
}
