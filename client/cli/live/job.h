/* An input that runs in batches: one of unknown length, a long recording, or a pipe, which may be slow. */
#pragma once

#include "client/cli/command/daemon.h"
#include "client/cli/live/feed.h"
#include "client/cli/live/results.h"

/* Zero is a job that is not open. */
struct live_job {
    const struct daemon *daemon;
    unsigned deadline_ms;
    struct live_feed feed;
    struct live_results results;
    uint64_t item_bytes;
    struct rp_error shortfall; /* with no code, unless the input stopped short and what was done is kept */
};

/* `plan` is that of the reader's array as one job. */
bool live_job_suits(const struct reader *reader, const rowpipe_result *plan, const struct daemon *daemon);

/* The plan must outlive the job. Close it even if this fails. */
bool live_job_open(struct live_job *job, const struct daemon *daemon, const char *chain,
                   struct reader *reader, const rowpipe_result *plan, rowpipe_job_options options,
                   struct rp_error *error);

/* Once the results have somewhere to go. An input of unknown length also ends at Ctrl-C, and its results are
 * complete as far as they go even after a failure, which is then the job's `shortfall`. */
bool live_job_run(struct live_job *job, struct progress_counter *counter, struct rp_error *error);

void live_job_close(struct live_job *job);
