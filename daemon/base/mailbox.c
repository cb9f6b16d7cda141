#include "daemon/base/mailbox.h"

#include "common/util.h"

static void deliver_all(struct rp_mailbox *mailbox)
{
    if (!mailbox->pending)
        return;
    mailbox->pending = false;
    mailbox->delivered = true;

    /* Only those that are here now, so that a steady flow of messages cannot starve the loop's sockets. */
    struct rp_link messages;
    pthread_mutex_lock(&mailbox->lock);
    rp_list_append(&mailbox->messages, &messages);
    rp_list_remove(&mailbox->messages);
    pthread_mutex_unlock(&mailbox->lock);

    while (!rp_list_empty(&messages)) {
        struct rp_message *message = RP_CONTAINER(rp_list_pop(&messages), struct rp_message, link);
        message->deliver(message);
    }
}

static void on_async(uv_async_t *async)
{
    deliver_all(RP_CONTAINER(async, struct rp_mailbox, async));
}

int rp_mailbox_init(struct rp_mailbox *mailbox, uv_loop_t *loop)
{
    *mailbox = (struct rp_mailbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    rp_list_init(&mailbox->messages);
    return uv_async_init(loop, &mailbox->async, on_async);
}

void rp_mailbox_close(struct rp_mailbox *mailbox)
{
    uv_close((uv_handle_t *)&mailbox->async, NULL);
}

void rp_post(struct rp_message *message)
{
    struct rp_mailbox *mailbox = message->mailbox;
    pthread_mutex_lock(&mailbox->lock);
    rp_list_append(&mailbox->messages, &message->link);
    pthread_mutex_unlock(&mailbox->lock);
    /* The poster sets `pending` and then reads `watched`, and the loop does the reverse. So at least one of
     * them notices the message. */
    mailbox->pending = true;
    if (!mailbox->watched)
        uv_async_send(&mailbox->async);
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
