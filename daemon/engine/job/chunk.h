/* One chunk of a job, from its claim on the pool to the end of its run on the device. */
#pragma once

#include "daemon/engine/job/halo.h"

/* In order. A chunk skips the stages that it does not need. */
enum rp_chunk_stage {
    RP_OVER_SHARE, /* its client already has its full share of the pool */
    RP_CLAIMING,   /* it waits for the pool */
    RP_FILLING,    /* the front end is writing its input */
    RP_HELD,       /* its job is not ready, or an earlier chunk is not */
    RP_SCHEDULED,
    RP_DECLINED, /* its device had no room, and it waits for another to be ready */
    RP_FINISHED,
};

struct rp_job_chunk {
    struct rp_client *client;
    struct rp_job *job; /* invalid once the chunk is the front end's, since the job may have ended */
    uint64_t job_id;
    uint64_t peer_since_ns; /* since when the front end has been filling it, or sending its result */
    uint64_t moved_bytes;   /* since then */
    struct rp_link link, share_link;
    enum rp_chunk_stage stage;
    uint64_t first_row, rows;
    struct rp_halo halo; /* as far as the array has it */

    /* The slot holds its sources, then its result, except those that lie in a region. If all do, it has no
     * slot. In a job with a ring, offsets count from the ring's start, except that of a total's sums. */
    struct rp_slot slot;
    bool has_slot, collected;
    uint64_t offsets[RP_MAX_SOURCES];
    uint64_t result_offset, result_bytes;

    struct rp_message message;
    struct rp_submission submission;
    uint64_t scheduled_ns;
    struct rp_chunk_operand operands[];
};

static inline uint64_t rp_chunk_rows_read(const struct rp_job_chunk *chunk)
{
    return chunk->halo.before + chunk->rows + chunk->halo.after;
}

/* Makes a chunk of the job's next rows, and claims its slot. A chunk of no rows carries the total of an empty
 * job.
 *
 * If the rows lie in the job's ring, `ring_offsets` has one offset for each source that has no place, and
 * then the result's. Otherwise it is NULL.
 *
 * `on_message` gets the chunk's message whenever the pool or a device ends a wait, and must call
 * rp_chunk_resume. */
struct rp_job_chunk *rp_chunk_cut(struct rp_job *job, uint64_t rows, const uint64_t *ring_offsets,
                                  void (*on_message)(struct rp_message *message), struct rp_error *error);

/* Makes and submits a chunk that folds so many of the next units of the job's batch. It has no rows and no
 * slot. */
bool rp_chunk_cut_fold(struct rp_job *job, uint64_t units, void (*on_message)(struct rp_message *message),
                       struct rp_error *error);

/* Counts bytes of its slot that the peer has sent or read. True if they start its wait afresh. */
bool rp_chunk_note_moved(struct rp_job_chunk *chunk, uint64_t bytes);

/* Moves the chunk to the stage after its wait, which may be RP_FINISHED. */
void rp_chunk_resume(struct rp_job_chunk *chunk);

/* Call it when the chunk's sources are complete. It is submitted once its job is ready and the chunks before
 * it have been submitted. */
void rp_chunk_release(struct rp_job_chunk *chunk);

/* For one that was declined. It is sent as it was, since its halo may since have been overwritten. */
void rp_chunk_resubmit(struct rp_job_chunk *chunk);

/* Finishes the chunk without a result. If another thread has it, it finishes when that thread's message
 * comes, which a device sends early. */
void rp_chunk_abandon(struct rp_job_chunk *chunk);

/* For a finished chunk that is in no job's list. */
void rp_chunk_free(struct rp_job_chunk *chunk);
