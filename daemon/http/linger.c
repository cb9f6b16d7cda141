#include "daemon/http/linger.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/http/connections.h"
#include "daemon/net/descriptors.h"

struct lingering_socket {
    struct rp_message message;
    struct rp_lingering *all;
    struct rp_link link;
    int socket;
    uv_poll_t poll;
    uv_timer_t timer;
    uint64_t until_ms; /* by the loop's clock */
};

static void timer_closed(uv_handle_t *handle)
{
    free(RP_CONTAINER(handle, struct lingering_socket, timer));
}

static void poll_closed(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&RP_CONTAINER(handle, struct lingering_socket, poll)->timer, timer_closed);
}

static void hang_up(uv_timer_t *timer)
{
    struct lingering_socket *lingering_socket = RP_CONTAINER(timer, struct lingering_socket, timer);
    rp_list_remove(&lingering_socket->link);
    uv_timer_stop(timer);
    uv_close((uv_handle_t *)&lingering_socket->poll, poll_closed);
    close(lingering_socket->socket);
}

static void discard(uv_poll_t *poll, int status, int events)
{
    struct lingering_socket *lingering_socket = RP_CONTAINER(poll, struct lingering_socket, poll);
    char waste[64 * RP_KIB];
    const ssize_t got = read(lingering_socket->socket, waste, sizeof waste);
    const uint64_t now_ms = uv_now(poll->loop);
    if (status < 0 || !got || (got < 0 && errno != EAGAIN) || now_ms >= lingering_socket->until_ms)
        hang_up(&lingering_socket->timer);
    else
        uv_timer_start(&lingering_socket->timer, hang_up,
                       rp_min(lingering_socket->until_ms - now_ms, RP_HTTP_IDLE_S * UINT64_C(1000)), 0);
}

static void begin(struct rp_message *message)
{
    struct lingering_socket *lingering_socket = RP_CONTAINER(message, struct lingering_socket, message);
    uv_loop_t *loop = message->mailbox->async.loop;
    if (uv_poll_init(loop, &lingering_socket->poll, lingering_socket->socket) != 0) {
        close(lingering_socket->socket);
        free(lingering_socket);
        return;
    }
    lingering_socket->until_ms = uv_now(loop) + lingering_socket->all->most_ms;
    rp_list_append(&lingering_socket->all->sockets, &lingering_socket->link);
    uv_timer_init(loop, &lingering_socket->timer);
    uv_poll_start(&lingering_socket->poll, UV_READABLE, discard);
    discard(&lingering_socket->poll, 0, 0);
}

void rp_linger(struct rp_lingering *lingering, int socket)
{
    struct lingering_socket *lingering_socket = malloc(sizeof *lingering_socket);
    const int copy = lingering_socket ? rp_descriptor_copy(socket, RP_FOR_LINGERING) : -1;
    if (copy < 0) {
        free(lingering_socket);
        return;
    }
    *lingering_socket = (struct lingering_socket){
        {.mailbox = lingering->mailbox, .deliver = begin}, lingering, .socket = copy};
    rp_post(&lingering_socket->message);
}

void rp_lingering_close(struct rp_lingering *lingering)
{
    RP_LIST_EACH (link, &lingering->sockets)
        hang_up(&RP_CONTAINER(link, struct lingering_socket, link)->timer);
}
