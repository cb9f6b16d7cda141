/* One connection as the engine sees it: its jobs, regions and kept operands, its queue in the scheduler and
 * its share of the pool. A client, with all that it holds, belongs to the thread of its mailbox. */
#pragma once

#include "daemon/engine/core/engine.h"

struct rp_client;
struct rp_job;
struct rp_job_chunk;

/* The callbacks of a front end, which is the wire or HTTP. All but `wake` are called from deep inside the
 * engine, and must not call back into it. */
struct rp_frontend {
    void (*accepted)(struct rp_client *client, const struct rp_job *job);
    /* In row order. If it has result_bytes, the chunk is now the front end's, until rp_chunk_free. */
    void (*result)(struct rp_client *client, const struct rp_job *job, struct rp_job_chunk *chunk);
    /* The job is about to be freed. */
    void (*ended)(struct rp_client *client, const struct rp_job *job);
    /* A region or a kept operand is ready for jobs, or else `failure` tells why not. */
    void (*done)(struct rp_client *client, uint64_t id, const struct rp_error *failure);
    /* Something has changed, so the front end should do whatever it now can. The engine calls it last, so it
     * may call back into the engine. */
    void (*wake)(struct rp_client *client);
    /* Optional. The job that was being filled has failed. Once this returns, nothing may write to its
     * slot. */
    void (*intake_closed)(struct rp_client *client);
    /* Optional. Copies a chunk's result out of its slot, before `result`. It may run on a worker thread. */
    void (*copy_result)(struct rp_client *client, const struct rp_job_chunk *chunk);
    /* Optional. A job that gathers has got further. */
    void (*progressed)(struct rp_client *client, const struct rp_job *job);
};

struct rp_place {
    bool given; /* if not, the array passes through the front end */
    uint64_t region, offset, size;
};

/* The payload that is arriving: a job's rows, a job's operand, or an operand to keep. See intake.h. */
struct rp_intake {
    struct rp_job *job;
    struct rp_job_chunk *chunk;
    size_t source; /* the part of the chunk that is being filled */
    struct rp_operand *kept;
    uint64_t request_id;
};

/* A client's part of the pool's arena, or of its overflow. */
struct rp_share {
    uint64_t claimed_bytes; /* held or waited for */
    struct rp_link waiting; /* chunks that wait for the client's own slots to come back */
};

struct rp_client {
    struct rp_engine *engine;
    struct rp_mailbox *mailbox;
    const struct rp_frontend *frontend;

    struct rp_link jobs, regions, kept;
    uint64_t job_count, region_count, kept_count, regions_preparing;
    uint64_t jobs_wanting_input, chunk_count;
    uint64_t next_deadline_ns; /* no job's is earlier; UINT64_MAX for none */
    struct rp_queue queue;

    struct rp_share arena_share, overflow_share; /* apart, so that its large rows do not hold up its others */
    struct rp_intake intake;
};

void rp_client_init(struct rp_client *client, struct rp_engine *engine, struct rp_mailbox *mailbox,
                    const struct rp_frontend *frontend);

/* Some job needs a frame, and the client is not waiting on a chunk's result before it sends that. */
bool rp_client_owes_input(const struct rp_client *client);

/* No job is open, and no other thread is preparing a region for it. */
bool rp_client_idle(const struct rp_client *client);
