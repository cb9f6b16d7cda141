/* Starts a connection's jobs, and takes over those whose plans turn out to need a sequence. */
#pragma once

#include "client/lib/sequence/sequence.h"
#include "client/lib/striping/striping.h"

struct rp_sequencer {
    struct rp_splitter splitter; /* for the jobs to call */
    struct rp_starter starter;
    struct rp_session *session;
    struct rp_striping *striping;
    struct rp_link sequences;
};

void rp_sequencer_init(struct rp_sequencer *sequencer, struct rp_session *session,
                       struct rp_striping *striping);

/* Only after the session's jobs, which may read a sequence's memory. */
void rp_sequencer_destroy(struct rp_sequencer *sequencer);

/* The job sends nothing until the session is advanced. */
rowpipe_job *rp_sequencer_start(struct rp_sequencer *sequencer, const struct rp_job_arguments *arguments,
                                struct rp_kept_set *kept, struct rp_error *error);

/* True if it has started, cancelled or ended a job, so that the session must be advanced again. */
bool rp_sequencer_advance(struct rp_sequencer *sequencer);

/* When it must next be advanced, or UINT64_MAX. */
uint64_t rp_sequencer_due_ns(const struct rp_sequencer *sequencer);
