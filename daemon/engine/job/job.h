/* A job's request and its state. admission.c fills that in, and lifecycle.c drives it. */
#pragma once

#include "common/items.h"
#include "daemon/engine/client/operand.h"

/* The array whose total a job's input is. Such a job runs only its plan's rest. */
struct rp_origin {
    bool given;
    enum rp_type type;
    struct rp_shape shape;
    struct rp_axis_choice axis;
};

/* The values are those of Looks in rowpipe.proto. */
enum rp_looks_taken { RP_TAKES_NO_LOOK, RP_LOOKS_AT_OPERANDS, RP_TAKES_ALL_LOOKS };

struct rp_job_request {
    uint64_t id;
    const char *chain;
    enum rp_type type;
    struct rp_shape shape;
    struct rp_axis_choice axis;
    bool fortran;
    enum rp_precision precision;
    bool ranged; /* it covers only these rows */
    uint64_t first_row, row_count;
    struct rp_place input, result;
    struct rp_place ring; /* where its frames' payloads lie, if they do not pass through the front end */
    uint64_t digest;      /* that its plan must have; 0 for any */
    const struct rp_operand_request *operands;
    size_t operand_count; /* at most RP_MAX_OPERANDS */
    uint64_t chunk_rows;  /* 0 for no limit of the client's own */
    bool explain;
    bool may_batch; /* its client can run a recording that is too long for one job */
    bool partial;   /* it stops at its total, which leaves as sums in double */
    struct rp_origin origin;
    enum rp_looks_taken looks;
    struct rp_slab slab;
    bool is_from_old_client; /* which knows no planes, and may add up the results of several jobs */
    uint32_t deadline_ms;    /* 0 for none */
    bool in_flight; /* its front end accepted it before a drain began, so the drain does not refuse it */
};

/* An array that has something for each row: the input, a streamed operand or the result. */
struct rp_job_array {
    uint64_t length, row_bytes;
    struct rp_region *region; /* NULL where the rows lie in slots */
    uint8_t *data;            /* the whole array, in that region */
};

/* A client's memory that holds a job's rows and their results, a few chunks at a time. */
struct rp_ring {
    struct rp_region *region; /* NULL if the job has none */
    uint8_t *data;
    uint64_t size;
};

struct rp_job_operand {
    struct rp_job *job;
    size_t index;              /* among the plan's */
    size_t source;             /* among the job's, if it is streamed; otherwise 0 */
    struct rp_operand *shared; /* or NULL */
    bool frame_due;
    struct rp_operand_wait wait;
};

struct rp_timings {
    uint64_t total_ns, stage_ns[RP_TIMED_END];
    uint64_t chunks;
    rp_device_set devices; /* that ran them */
};

/* Work on a chunk's bytes that would hold up an I/O thread. See rp_job_start_work. */
struct rp_job_work {
    void (*run)(struct rp_job_work *work);    /* on a worker thread; it may set the error */
    void (*finish)(struct rp_job_work *work); /* optional; on the job's thread, unless the job has failed */
    struct rp_job_chunk *chunk;
    struct rp_error error;
    uv_work_t request;
};

/* A plan and its rests. So many allow for two steps that gather, a total, and the steps after that. */
#define RP_MAX_PARTS 4

/* Of a job whose chain has a step that gathers. See placement.h and gathering.h. */
struct rp_gathering {
    unsigned device;
    uint64_t claimed_bytes;
    bool awaits_room;                      /* it is refused only because of other jobs' stores */
    struct rp_store *stores[RP_MAX_PARTS]; /* by the part that adds to each */

    /* Within the part that runs. */
    uint64_t added;            /* all planes before this one */
    uint64_t batch, next_unit; /* the first that is not yet folded, and the first of it that is in no chunk */
    struct rp_link folds;      /* the chunks that fold it */
    uint64_t fold_count;

    double cost, cost_done, cost_reported;

    const struct rp_store *reviewed; /* while a worker thread reads its sample; or NULL */
    uv_work_t review;
    struct rp_notes *notes; /* from all reviews, once the job has ended; or NULL */

    /* While a worker thread opens and closes stores. */
    uv_work_t work;
    bool is_ending;
    struct rp_store *opened;
    struct rp_error error;
};

#define RP_MAX_SOURCES (1 + RP_MAX_OPERANDS)

struct rp_job {
    uint64_t id;
    struct rp_client *client;
    struct rp_link link;
    uint64_t serial; /* among all the daemon's jobs */

    /* Set by admission.c. */
    struct rp_cached_plan *parts[RP_MAX_PARTS];
    size_t part_count;
    uint64_t fitting_slices; /* if its volume is too large, but could be made in slabs of so many */
    unsigned slab_devices;   /* and on so many devices at once */
    struct rp_shape shape;
    struct rp_axes axes;
    bool planes_by_default; /* its chain, and not its request, made its items planes */
    uint64_t inner, array_rows;
    uint64_t first_row, end_row;
    struct rp_job_array sources[RP_MAX_SOURCES], result; /* the input is the first source */
    size_t source_count;
    struct rp_ring ring;
    struct rp_job_operand *operands; /* those in its request, in order, then the kept ones that it uses */
    size_t operand_count, own_operand_count;
    uint64_t chunk_rows; /* the most in a chunk */
    uint64_t tail_rows;  /* about the least that its last chunks shrink to */
    struct rp_route route;
    bool explain, partial, row_order_matters;
    bool framed; /* some source comes in data frames */
    bool in_place;
    uint8_t *carry; /* passed from chunk to chunk: a halo (halo.h) or a running total (total.h) */
    uint64_t carry_bytes;

    /* Past a step that gathers, the job moves on to its next part. The fields about rows, above and below,
     * are then about the items that the step emits, and it has no sources to read. */
    size_t part;
    struct rp_cached_plan *cached; /* that part */
    struct rp_cached_plan *rest;   /* the next, if the job runs that on its total; or NULL */
    struct rp_gathering gathering;

    uint64_t next_row;      /* the first that is in no chunk yet */
    bool wants_input;       /* some frame has yet to arrive */
    bool needs_empty_chunk; /* to carry the total of no rows */
    bool in_rest;           /* its total is complete, and its last chunk now runs the rest */
    struct rp_link chunks;  /* in row order */
    uint64_t chunk_count;
    unsigned awaited; /* messages still due: for its program and operands, which chunks wait for, or for its
                         works */
    struct rp_program_wait prepared;
    rp_device_set excluded; /* those that turned out to have no room for an operand or a chunk */
    unsigned works_running; /* no chunk is retired meanwhile */
    struct rp_job_work collecting;
    bool spent; /* it has begun to overwrite its input */

    struct rp_error error; /* RP_OK until it fails */
    uint64_t opened_ns, deadline_ns;
    struct rp_timings timings;
};

static inline const struct rp_plan *rp_job_plan(const struct rp_job *job)
{
    return job->cached->plan;
}

/* The part of the plan that gives the job's result. */
static inline const struct rp_plan *rp_job_last_plan(const struct rp_job *job)
{
    return job->parts[job->part_count - 1]->plan;
}

static inline bool rp_job_gathers(const struct rp_job *job)
{
    return job->parts[0]->plan->gathers;
}

/* How many of its sources the running part reads. */
static inline size_t rp_job_sources_read(const struct rp_job *job)
{
    return job->part ? 0 : job->source_count;
}

static inline bool rp_job_failed(const struct rp_job *job)
{
    return job->error.code != RP_OK;
}

struct rp_job *rp_job_find(struct rp_client *client, uint64_t id);

/* Makes this part the one that runs. */
void rp_job_enter_part(struct rp_job *job, size_t part);

/* A form as the client sees it: a sinogram's planes of one row are rows. */
struct rp_form rp_job_form(const struct rp_job *job, const struct rp_form *form);

/* The shape of the whole array once its items have this form, and their axes in it. */
struct rp_shape rp_job_shape(const struct rp_job *job, const struct rp_form *form);
struct rp_axes rp_job_axes(const struct rp_job *job, const struct rp_form *form);

/* The distance between the result's items, if they are a volume's slices. Otherwise 0. */
double rp_job_slice_step(const struct rp_job *job);

/* A hash of the whole chain's steps, with presets expanded. A plan and its rest have the same. */
uint64_t rp_plan_digest(const struct rp_plan *plan);

/* The first of its operands whose frame has yet to come, or NULL. */
struct rp_job_operand *rp_job_operand_due(const struct rp_job *job);
