/* How any thread hands work to an event loop. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "common/list.h"

struct rp_mailbox {
    uv_async_t bell;
    uv_idle_t vigil;
    uint64_t awake_until_ns;
    pthread_mutex_t lock;
    struct rp_link letters;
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

/* On its loop: has that poll, not sleep, for this long, since waking a thread takes some 10 microseconds. */
void rp_mailbox_stay_awake(struct rp_mailbox *mailbox, uint64_t ns);

void rp_post(struct rp_letter *letter);
