/* How any thread hands work to an event loop. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <uv.h>

#include "common/list.h"

struct rp_mailbox {
    uv_async_t async;
    pthread_mutex_t lock;
    struct rp_link messages;
    _Atomic bool pending; /* set after each message is posted */
    _Atomic bool watched; /* its thread is polling `pending`, so it need not be woken */
    bool delivered;       /* set by each delivery, for its thread to clear */
};

/* It is embedded in the object that it concerns, so posting allocates nothing and cannot fail. */
struct rp_message {
    struct rp_link link; /* free for its owner to use until it is posted */
    struct rp_mailbox *mailbox;
    void (*deliver)(struct rp_message *message); /* runs on the mailbox's loop */
};

/* Returns libuv's status. */
int rp_mailbox_init(struct rp_mailbox *mailbox, uv_loop_t *loop);

/* On its loop, once no message is due. A thread may still be returning from rp_post, so keep the mailbox and
 * its loop until every such thread has been joined. */
void rp_mailbox_close(struct rp_mailbox *mailbox);

void rp_post(struct rp_message *message);

/* For a thread that spins, between turns of its loop. Both deliver what has come. From the first until the
 * second, a message costs no system call, and would not wake the loop. */
void rp_mailbox_watch(struct rp_mailbox *mailbox);
void rp_mailbox_unwatch(struct rp_mailbox *mailbox);
