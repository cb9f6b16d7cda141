/* One input's way through `rowpipe run`: from its file, through the chain, into files, a summary or both. */
#pragma once

#include "client/cli/daemon.h"
#include "client/cli/operands.h"
#include "client/cli/outputs.h"
#include "client/cli/progress.h"
#include "client/cli/run/destinations.h"
#include "client/cli/run/summary.h"
#include "client/cli/run/values.h"

/* What the jobs of one command share. The first to get so far opens the operands and finds the daemon. */
struct run {
    const struct arguments *arguments;
    const char *chain;
    size_t input_count;
    struct destinations destinations;
    struct operands operands;
    struct daemon daemon;
    struct progress progress;
    bool hopeless; /* the last failure would befall any other input too */
};

struct job {
    /* Set these, and leave the rest zero. */
    struct run *run;
    const char *path;
    char *const *output_paths; /* one for each -o */

    struct reader *reader;
    rowpipe_array input; /* as the daemon sees it, which may not be in the file's order */
    unsigned axis;
    struct outputs outputs;
    struct summary *summary; /* without -o, or with --json */
    struct values values;
    rowpipe_result *plan, *result;
    bool repeatable;         /* every file can start again from row 0 */
    struct rp_error failure; /* of a callback */
    uint64_t connect_ns, read_ns, write_ns, total_ns;
};

/* Close the job even if this fails. */
bool job_compute(struct job *job, struct rp_error *error);
void job_close(struct job *job);
