#include "daemon/engine/mailbox.h"

#include <sched.h>

#include "common/util.h"

static void deliver_all(uv_async_t *bell)
{
    struct rp_mailbox *mailbox = RP_CONTAINER(bell, struct rp_mailbox, bell);
    struct rp_link letters;

    /* Only those that are here now, so that a steady flow of letters cannot starve the loop's sockets. */
    pthread_mutex_lock(&mailbox->lock);
    rp_list_append(&mailbox->letters, &letters);
    rp_list_remove(&mailbox->letters);
    pthread_mutex_unlock(&mailbox->lock);

    while (!rp_list_empty(&letters)) {
        struct rp_letter *letter = RP_CONTAINER(rp_list_pop(&letters), struct rp_letter, link);
        letter->deliver(letter);
    }
}

int rp_mailbox_init(struct rp_mailbox *mailbox, uv_loop_t *loop)
{
    mailbox->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    rp_list_init(&mailbox->letters);
    uv_idle_init(loop, &mailbox->vigil);
    return uv_async_init(loop, &mailbox->bell, deliver_all);
}

void rp_mailbox_close(struct rp_mailbox *mailbox)
{
    uv_close((uv_handle_t *)&mailbox->bell, NULL);
    uv_close((uv_handle_t *)&mailbox->vigil, NULL);
}

static void keep_vigil(uv_idle_t *vigil)
{
    if (rp_now_ns() < RP_CONTAINER(vigil, struct rp_mailbox, vigil)->awake_until_ns)
        sched_yield();
    else
        uv_idle_stop(vigil);
}

void rp_mailbox_stay_awake(struct rp_mailbox *mailbox, uint64_t ns)
{
    mailbox->awake_until_ns = rp_now_ns() + ns;
    uv_idle_start(&mailbox->vigil, keep_vigil);
}

void rp_post(struct rp_letter *letter)
{
    struct rp_mailbox *mailbox = letter->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    rp_list_append(&mailbox->letters, &letter->link);
    pthread_mutex_unlock(&mailbox->lock);
    uv_async_send(&mailbox->bell);
}
