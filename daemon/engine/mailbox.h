/* How any thread hands work to an event loop. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <uv.h>

#include "common/list.h"

struct rp_mailbox {
    uv_async_t bell;
    pthread_mutex_t lock;
    struct rp_link letters;
    _Atomic bool flag;    /* raised after each letter */
    _Atomic bool watched; /* its thread is looking at the flag, so the bell need not ring */
    bool delivered;       /* set by each delivery, for its thread to clear */
};

/* It lives inside whatever it is about, so posting cannot fail. */
struct rp_letter {
    struct rp_link link; /* its holder's to use until it is posted */
    struct rp_mailbox *mailbox;
    void (*deliver)(struct rp_letter *letter); /* runs on the mailbox's loop */
};

/* Returns libuv's status. */
int rp_mailbox_init(struct rp_mailbox *mailbox, uv_loop_t *loop);

/* On its loop, once no letter is due. A thread may still be returning from rp_post, so keep the mailbox and
 * its loop until every such thread has been joined. */
void rp_mailbox_close(struct rp_mailbox *mailbox);

void rp_post(struct rp_letter *letter);

/* For a thread that spins, between turns of its loop. Both deliver what has come. From the first until the
 * second, a letter costs no system call, and would not wake the loop. */
void rp_mailbox_watch(struct rp_mailbox *mailbox);
void rp_mailbox_unwatch(struct rp_mailbox *mailbox);
