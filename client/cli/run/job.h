/* One input's way through `rowpipe run`: from its file, through the chain, into files, a summary or both. */
#pragma once

#include <pthread.h>

#include "client/cli/command/daemon.h"
#include "client/cli/command/operands.h"
#include "client/cli/command/outputs.h"
#include "client/cli/command/progress.h"
#include "client/cli/run/destinations.h"
#include "client/cli/run/live_job.h"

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
    struct outputs outputs;
    struct summary *summary; /* without -o, or with --json */
    struct values values;
    rowpipe_result *plan, *streamed;
    struct live_job live;
    const rowpipe_result *result; /* the streamed one, or the live job's */
    bool may_run_live;
    rowpipe_inspection *inspection;
    bool scattered;  /* rows are read in any order */
    bool repeatable; /* every file can start again from row 0 */
    bool concurrent; /* every input can be read on several threads */
    struct {
        pthread_mutex_t lock; /* of these and read_ns, while the job runs */
        int threads;
        uint64_t changed_ns;
    } reading;
    uint64_t connect_ns, read_ns, write_ns, total_ns;
};

/* Begin with one of these, and close the job even if it fails. The second stops once it has the plan. */
bool job_compute(struct file_job *job, struct rp_error *error);
bool job_plan(struct file_job *job, struct rp_error *error);

/* After job_compute: fails if a live input stopped short, though what was done has been kept. */
bool job_check_complete(struct file_job *job, struct rp_error *error);

/* After job_plan: the row that --row names, or one with a signal, after every step. */
bool job_inspect(struct file_job *job, struct rp_error *error);

/* As the daemon gets it. */
const char *job_chain(const struct file_job *job);

/* On its files and its plan. */
struct rp_notes job_notes(const struct file_job *job);

void job_close(struct file_job *job);
