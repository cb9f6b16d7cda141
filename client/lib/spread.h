/* A job that is spread over several sockets, since one thread fills only one.
 *
 * It first asks its own connection for the plan. Its rows are then cut into equal ranges (range.h), which the
 * crew's stripes take as they become free (crew.h, stripe.h), and run as parts. The caller's thread does what
 * must be done in order, which is a stream's callbacks and the adding of totals, and ends the job. */
#pragma once

#include "client/lib/range.h"

struct rp_spread {
    rowpipe_job *job;
    uint64_t range_rows, range_count;
    struct rp_range *ranges; /* a ring in a stream, and otherwise all of them */
    uint64_t ring_size;
    uint64_t chunk_bytes; /* of the daemon that made the plan */
    bool is_ordered;      /* the caller's thread has work to do for each range */

    /* The caller's thread's own. */
    struct rp_link link;
    uint64_t filled, retired;
    double *sums;
    uint64_t began_ns;

    /* Under the crew's lock, as are the ranges' links, failures and is_done. */
    struct rp_link turn; /* in the crew's queue while a range waits */
    struct rp_link waiting;
    uint64_t running, done, retries;
    bool is_stopped; /* by `error` */
    struct rp_error error;
    bool spent;
    uint64_t ended_ns, slowest_part_ns;
    rowpipe_timings timings;
    char *devices;
};

/* Whether it is large enough, as far as is known. If so, it asks for the plan first. */
bool rp_may_spread(const rowpipe_job *job);

/* Of a job that has its plan. False if it had better keep to its own socket. */
bool rp_spread_begin(rowpipe_job *job);

/* It ends with this error once its parts have, unless all are done already. */
void rp_spread_stop(rowpipe_job *job, const struct rp_error *error);

/* The same, under the crew's lock and from any thread. */
void rp_spread_fail(struct rp_spread *spread, const struct rp_error *error);

/* Does the caller's thread's share, and ends the jobs that are over. */
void rp_spreads_tend(rowpipe_connection *connection);

/* NULL is harmless. */
void rp_spread_destroy(struct rp_spread *spread);
