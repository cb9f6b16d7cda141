/* Drives many connections from a few threads, one job in flight on each, and checks every result. */
#pragma once

#include "client/cli/load/comparison.h"
#include "client/cli/load/histogram.h"
#include "client/lib/rowpipe.h"
#include "common/error.h"

/* One connection, with the job that it repeats. */
struct caller {
    rowpipe_connection *connection;
    rowpipe_array input;
    rowpipe_job_options options;   /* with the result's memory */
    rowpipe_operand *operands;     /* what the options point to, if the caller has copies of its own */
    uint8_t *expected;             /* what the first run gave */
    struct comparison *comparison; /* NULL where the bits must repeat */
};

struct traffic_plan {
    const char *name; /* in the line of progress */
    const char *chain;
    int axis;
    struct caller *callers;
    size_t caller_count;
    /* It ends at whichever comes first. UINT64_MAX is no limit. */
    uint64_t jobs, duration_ns;
    double rate; /* jobs a second, from all callers; at 0, each job follows the last at once */
};

struct outcome {
    struct histogram latency; /* of the jobs that gave a result, right or wrong */
    uint64_t errors, wrong;
    uint64_t expired;  /* those of the errors that missed their deadline */
    uint64_t missed;   /* jobs that fell due, but were still waiting their turn at the end */
    uint64_t timed_ns; /* without a rate, only the time in which some job was in flight */
    struct rp_error first_error;
};

/* Fills the result's memory with the opposite of every bit expected, so that no stale byte can pass. */
void caller_poison(const struct caller *caller, size_t offset, size_t size);

/* The results must be poisoned, and are left so. Adds to the outcome. A job's failure is counted there; this
 * fails only if the traffic itself cannot run. */
bool traffic_run(const struct traffic_plan *traffic, struct outcome *outcome, struct rp_error *error);
