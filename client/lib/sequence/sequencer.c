#include "client/lib/sequence/sequencer.h"

#include "client/lib/job/deadline.h"
#include "client/lib/job/feed.h"
#include "client/lib/job/ring.h"
#include "client/lib/sequence/looking.h"
#include "client/lib/sequence/slabs.h"
#include "client/lib/striping/partition.h"

static struct rp_sequence *sequence_at(const struct rp_link *link)
{
    return RP_CONTAINER(link, struct rp_sequence, link);
}

static bool take_job(struct rp_splitter *splitter, rowpipe_job *job)
{
    struct rp_sequencer *sequencer = RP_CONTAINER(splitter, struct rp_sequencer, splitter);
    struct rp_sequence *sequence = rp_job_needs_look(job) ? rp_looking_create() : rp_slabs_create(job);
    if (!sequence)
        return rp_out_of_memory(&job->exchange.error);
    sequence->starter = &sequencer->starter;
    sequence->whole = job;
    sequence->error.code = RP_OK;
    sequence->due_ns = UINT64_MAX;
    sequence->began_ns = rp_now_ns();
    rp_list_append(&sequencer->sequences, &sequence->link);
    job->splitter = splitter;
    job->exchange.phase = RP_DELEGATED;
    if (job->kind == RP_JOB_STREAM && !rp_feed_read_shared(job))
        rp_sequence_fail(sequence, &job->failure);
    return true;
}

/* Its jobs have the same deadline, so only a cancel need be passed on. */
static void stop_job(struct rp_splitter *splitter, rowpipe_job *job, const struct rp_error *error)
{
    RP_LIST_EACH (link, &RP_CONTAINER(splitter, struct rp_sequencer, splitter)->sequences)
        if (sequence_at(link)->whole == job && error->code == RP_CANCELLED)
            rp_sequence_fail(sequence_at(link), error);
}

rowpipe_job *rp_sequencer_start(struct rp_sequencer *sequencer, const struct rp_job_arguments *arguments,
                                struct rp_kept_set *kept, struct rp_error *error)
{
    rowpipe_job *job = rp_job_create(sequencer->session, arguments, kept, error);
    if (!job)
        return NULL;
    job->splitter = &sequencer->striping->splitter;
    job->sequencer = &sequencer->splitter;
    job->plans_first = !arguments->rows &&
                       (rp_ring_may_help(job) || rp_partition_may_help(job, sequencer->striping->stripes));
    rp_deadline_start(job);
    rp_exchange_start(&job->exchange);
    return job;
}

static rowpipe_job *start_job(struct rp_starter *starter, const struct rp_job_arguments *arguments,
                              struct rp_kept_set *kept, struct rp_error *error)
{
    return rp_sequencer_start(RP_CONTAINER(starter, struct rp_sequencer, starter), arguments, kept, error);
}

static void finish(struct rp_sequence *sequence)
{
    rowpipe_job *whole = sequence->whole;
    whole->exchange.error = sequence->error;
    whole->exchange.phase = RP_IDLE;
    whole->result->exported.timings.total_ns = rp_now_ns() - sequence->began_ns;
    rp_list_remove(&sequence->link);
    sequence->type->destroy(sequence);
}

bool rp_sequencer_advance(struct rp_sequencer *sequencer)
{
    bool has_changed = false;
    RP_LIST_EACH (link, &sequencer->sequences) {
        struct rp_sequence *sequence = sequence_at(link);
        has_changed |= sequence->type->advance(sequence);
        if (sequence->is_over)
            finish(sequence);
    }
    return has_changed;
}

uint64_t rp_sequencer_due_ns(const struct rp_sequencer *sequencer)
{
    uint64_t due_ns = UINT64_MAX;
    RP_LIST_EACH (link, &sequencer->sequences)
        due_ns = rp_min(due_ns, sequence_at(link)->due_ns);
    return due_ns;
}

void rp_sequencer_init(struct rp_sequencer *sequencer, struct rp_session *session,
                       struct rp_striping *striping)
{
    *sequencer = (struct rp_sequencer){{take_job, stop_job}, {start_job}, session, striping};
    rp_list_init(&sequencer->sequences);
}

void rp_sequencer_destroy(struct rp_sequencer *sequencer)
{
    RP_LIST_EACH (link, &sequencer->sequences)
        sequence_at(link)->type->destroy(sequence_at(link));
}
