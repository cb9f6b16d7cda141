#include "daemon/http/linger.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/http/request.h"
#include "daemon/net/descriptors.h"

struct lingerer {
    struct rp_letter letter;
    struct rp_lingering *all;
    struct rp_link link;
    int socket;
    uv_poll_t poll;
    uv_timer_t timer;
    uint64_t until_ms; /* by the loop's clock */
};

static void timer_closed(uv_handle_t *handle)
{
    free(RP_CONTAINER(handle, struct lingerer, timer));
}

static void poll_closed(uv_handle_t *handle)
{
    uv_close((uv_handle_t *)&RP_CONTAINER(handle, struct lingerer, poll)->timer, timer_closed);
}

static void hang_up(uv_timer_t *timer)
{
    struct lingerer *lingerer = RP_CONTAINER(timer, struct lingerer, timer);
    rp_list_remove(&lingerer->link);
    uv_timer_stop(timer);
    uv_close((uv_handle_t *)&lingerer->poll, poll_closed);
    close(lingerer->socket);
}

static void discard(uv_poll_t *poll, int status, int events)
{
    struct lingerer *lingerer = RP_CONTAINER(poll, struct lingerer, poll);
    char waste[64 * RP_KIB];
    const ssize_t got = read(lingerer->socket, waste, sizeof waste);
    const uint64_t now_ms = uv_now(poll->loop);
    if (status < 0 || !got || (got < 0 && errno != EAGAIN) || now_ms >= lingerer->until_ms)
        hang_up(&lingerer->timer);
    else
        uv_timer_start(&lingerer->timer, hang_up,
                       rp_min(lingerer->until_ms - now_ms, RP_HTTP_IDLE_S * UINT64_C(1000)), 0);
}

static void begin(struct rp_letter *letter)
{
    struct lingerer *lingerer = RP_CONTAINER(letter, struct lingerer, letter);
    uv_loop_t *loop = letter->mailbox->bell.loop;
    if (uv_poll_init(loop, &lingerer->poll, lingerer->socket) != 0) {
        close(lingerer->socket);
        free(lingerer);
        return;
    }
    lingerer->until_ms = uv_now(loop) + lingerer->all->most_ms;
    rp_list_append(&lingerer->all->sockets, &lingerer->link);
    uv_timer_init(loop, &lingerer->timer);
    uv_poll_start(&lingerer->poll, UV_READABLE, discard);
    discard(&lingerer->poll, 0, 0);
}

void rp_linger(struct rp_lingering *lingering, int socket)
{
    struct lingerer *lingerer = malloc(sizeof *lingerer);
    const int copy = lingerer ? rp_descriptor_copy(socket, RP_FOR_LINGERING) : -1;
    if (copy < 0) {
        free(lingerer);
        return;
    }
    *lingerer =
        (struct lingerer){{.mailbox = lingering->mailbox, .deliver = begin}, lingering, .socket = copy};
    rp_post(&lingerer->letter);
}

void rp_lingering_close(struct rp_lingering *lingering)
{
    RP_LIST_EACH (link, &lingering->sockets)
        hang_up(&RP_CONTAINER(link, struct lingerer, link)->timer);
}
