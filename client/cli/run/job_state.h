/* What the stages of one input's job share. */
#pragma once

#include <pthread.h>

#include "client/cli/command/daemon.h"
#include "client/cli/command/operands.h"
#include "client/cli/command/outputs.h"
#include "client/cli/command/progress.h"
#include "client/cli/live/job.h"
#include "client/cli/run/destinations.h"

/* What the jobs of one command share. The first to get so far opens the operands and finds the daemon. */
struct run_context {
    const struct arguments *arguments;
    const char *chain;
    size_t input_count;
    struct destinations destinations;
    struct operands operands;
    struct daemon daemon;
    struct progress progress;
    bool failed_for_all; /* the last failure would happen to every other input too */
};

struct file_job {
    /* Set these, and leave the rest zero. */
    struct run_context *run;
    const char *path;          /* NULL where `input` is set instead, which only job_plan takes */
    char *const *output_paths; /* one for each -o */

    struct reader *reader;
    rowpipe_array input; /* as the daemon sees it, which may not be in the file's order */
    struct rp_axes axes;
    struct rp_axis_choice
        axis;                /* what the library is told: as typed, until the plan has settled the default */
    char *chain_with_coords; /* NULL unless --coords found some */
    struct rp_notes coordinate_notes;
    struct rp_error absence; /* has a code if the input's file lacks an operand that was sought there */
    struct outputs outputs;
    struct summary *summary; /* without -o, or with --json */
    struct values values;
    rowpipe_result *plan, *streamed;
    struct live_job live;
    const rowpipe_result *result; /* the streamed one, or the live job's */
    bool may_run_live;
    rowpipe_inspection *inspection;
    bool scattered;        /* rows are read in any order */
    bool rereadable;       /* every input can give its rows again */
    bool may_pause;        /* some input comes straight from a pipe */
    bool concurrent;       /* every input can be read on several threads */
    bool is_looking;       /* the library is taking its first looks */
    uint64_t looked_bytes; /* the part of the progress bar that those have filled */
    struct {
        pthread_mutex_t lock; /* of these and read_ns, while the job runs */
        int threads;
        uint64_t changed_ns;
    } reading;
    uint64_t connect_ns, read_ns, write_ns, total_ns;
};

/* As the daemon gets it. */
static inline const char *job_chain(const struct file_job *job)
{
    return job->chain_with_coords ? job->chain_with_coords : job->run->chain;
}

static inline struct progress_counter *counter_of(const struct file_job *job)
{
    return &job->run->progress.counter;
}

/* Fails the command's other inputs too. */
static inline bool give_up(const struct file_job *job)
{
    job->run->failed_for_all = true;
    return false;
}

static inline rowpipe_job_options options_along(const struct run_context *run, struct rp_axis_choice axis)
{
    rowpipe_job_options options = operands_job_options(&run->operands, run->arguments);
    options.planes = axis.planes;
    options.down_axis = (int)axis.down;
    return options;
}
