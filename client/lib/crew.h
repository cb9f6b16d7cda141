/* A connection's workers: one thread for each stripe, with a connection of its own. They are started for the
 * first job that spreads, dial when there is a range to take, and last until rowpipe_close.
 *
 * What takes a rowpipe_connection here is for the caller's thread, and does nothing if that has no crew. */
#pragma once

#include <sys/types.h>

#include "client/lib/stripe.h"

struct rp_crew {
    pid_t process; /* that its threads are in */
    struct rp_stripe stand_in;
    struct rp_link spreads; /* the caller's thread's own */
    int watcher;            /* an epoll of the stand-in's bell and socket, for rowpipe_connection_interest */

    pthread_mutex_t lock;
    struct rp_link queue; /* of the spreads that have a range waiting */
    unsigned worker_count, down_count;
    bool is_dismissed;
    struct rp_stripe workers[];
};

/* NULL if there is none. In the child of a fork, it lets go of the parent's, and fails the jobs that were
 * spread. */
struct rp_crew *rp_crew_of(rowpipe_connection *connection);

/* The same, but it starts one. NULL if the system cannot. */
struct rp_crew *rp_crew_hire(rowpipe_connection *connection);
void rp_crew_dismiss(rowpipe_connection *connection);

/* What the caller's thread must wait for beside its socket: an eventfd or -1, or both in one descriptor. */
int rp_crew_bell(rowpipe_connection *connection);
rowpipe_interest rp_crew_widen(const rowpipe_connection *connection, rowpipe_interest interest);

/* Before its socket closes. */
void rp_crew_unwatch(const rowpipe_connection *connection);

/* Each worker closes its socket when it is next idle, which frees the kept operands that it has sent. */
void rp_crew_hang_up(rowpipe_connection *connection);

/* These two need the lock. The first queues the spread if a range of it waits, and wakes the hungry. */
void rp_crew_enqueue(struct rp_crew *crew, struct rp_spread *spread);
void rp_crew_wake_all(struct rp_crew *crew);
