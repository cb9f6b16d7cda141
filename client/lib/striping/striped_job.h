/* The progress of a job that runs as ranges on several stripes. */
#pragma once

#include "client/lib/striping/partition.h"
#include "client/lib/striping/range.h"

struct rp_striped_job {
    rowpipe_job *job;
    uint64_t range_rows, range_count;
    struct rp_range *ranges; /* a ring in a stream, and otherwise all of them */
    uint64_t ring_size;
    uint64_t chunk_bytes; /* of the daemon that made the plan */
    bool is_ordered;      /* the caller's thread has work to do for each range */

    /* Used only by the caller's thread. */
    struct rp_link link;
    uint64_t filled, retired;
    double *sums;
    rowpipe_job *rest; /* runs the steps after the total, once all ranges are retired */
    uint64_t began_ns;

    /* Under the pool's lock, as are the ranges' links, failures and is_done. */
    struct rp_link turn; /* in the pool's queue while a range waits */
    struct rp_link waiting;
    uint64_t running, done, retries;
    bool is_stopped; /* by `error` */
    struct rp_error error;
    bool spent;
    uint64_t ended_ns, slowest_part_ns;
    rowpipe_timings timings;
    char *devices;
};

/* NULL if memory is short. */
struct rp_striped_job *rp_striped_job_create(rowpipe_job *job, struct rp_partition partition);
/* Of one of its parts, or of its rest, which has just ended. */
void rp_striped_job_add_timings(struct rp_striped_job *striped, const rowpipe_timings *timings);
void rp_striped_job_destroy(struct rp_striped_job *striped);
