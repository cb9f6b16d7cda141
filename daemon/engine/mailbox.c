#include "daemon/engine/mailbox.h"

#include "common/util.h"

static void deliver_all(struct rp_mailbox *mailbox)
{
    if (!mailbox->flag)
        return;
    mailbox->flag = false;
    mailbox->delivered = true;

    /* Only those that are here now, so that a steady flow of letters cannot starve the loop's sockets. */
    struct rp_link letters;
    pthread_mutex_lock(&mailbox->lock);
    rp_list_append(&mailbox->letters, &letters);
    rp_list_remove(&mailbox->letters);
    pthread_mutex_unlock(&mailbox->lock);

    while (!rp_list_empty(&letters)) {
        struct rp_letter *letter = RP_CONTAINER(rp_list_pop(&letters), struct rp_letter, link);
        letter->deliver(letter);
    }
}

static void rung(uv_async_t *bell)
{
    deliver_all(RP_CONTAINER(bell, struct rp_mailbox, bell));
}

int rp_mailbox_init(struct rp_mailbox *mailbox, uv_loop_t *loop)
{
    *mailbox = (struct rp_mailbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    rp_list_init(&mailbox->letters);
    return uv_async_init(loop, &mailbox->bell, rung);
}

void rp_mailbox_close(struct rp_mailbox *mailbox)
{
    uv_close((uv_handle_t *)&mailbox->bell, NULL);
}

void rp_post(struct rp_letter *letter)
{
    struct rp_mailbox *mailbox = letter->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    rp_list_append(&mailbox->letters, &letter->link);
    pthread_mutex_unlock(&mailbox->lock);
    /* Each side writes its own and then reads the other's, so at least one of them sees to the letter. */
    mailbox->flag = true;
    if (!mailbox->watched)
        uv_async_send(&mailbox->bell);
}

void rp_mailbox_watch(struct rp_mailbox *mailbox)
{
    if (!mailbox->watched)
        mailbox->watched = true;
    deliver_all(mailbox);
}

void rp_mailbox_unwatch(struct rp_mailbox *mailbox)
{
    mailbox->watched = false;
    deliver_all(mailbox);
}
