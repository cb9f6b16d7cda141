/* A job's state, which the other files here work on. lifecycle.c makes and ends a job, and arrays.c settles
 * how each of its arrays travels. attempt.c runs it on the wire, where feed.c sends its frames and collect.c
 * takes its result. A large job may be done in parts, each a job of its own on some of the rows. */
#pragma once

#include "client/lib/job/copy.h"
#include "client/lib/job/result.h"
#include "client/lib/job/session.h"
#include "client/lib/transport/cursor.h"

enum rp_job_kind { RP_JOB_IN_MEMORY, RP_JOB_STREAM, RP_JOB_EXPLAIN };

/* How a job reaches the layer that can run it in parts. */
struct rp_splitter {
    /* Takes over a job that has its plan, which is then RP_DELEGATED. False leaves it to its own socket. */
    bool (*take)(struct rp_splitter *splitter, rowpipe_job *job);
    /* Ends such a job with this error once its running parts have ended, unless all parts are done already.
     */
    void (*stop)(struct rp_splitter *splitter, rowpipe_job *job, const struct rp_error *error);
};

/* Memory that grows as needed, and does not keep its contents when it does. */
struct rp_scratch {
    uint8_t *data;
    size_t size;
};

/* One array of a job, and the way that its rows travel. */
struct rp_client_array {
    uint8_t *data;                   /* the whole array; NULL if it goes through a stream's callback */
    uint64_t size;                   /* bytes from there on */
    struct rp_client_region *region; /* that it lies in, where a device can use it */
    struct rp_item item;
    uint64_t length; /* of that item; 0 for an operand whose shape cannot be streamed */
    unsigned sample_bytes;
    bool fortran;               /* how it lies */
    struct rp_row_view held[2]; /* a part's rows that lie outside the array: a saved halo, or a stream's */
    bool scattered; /* its items fit no span of the wire's order, so they are gathered or scattered */

    uint64_t slot_offset;      /* of its rows in each slot of the job's ring */
    struct rp_scratch frame;   /* rows that cannot go straight between the socket and the array */
    struct rp_scratch overlap; /* the rows of the last frame that the next holds too */
};

struct rp_client_operand {
    char name[RP_MAX_NAME + 1];
    enum rp_type type;
    struct rp_shape shape;
    struct rp_client_array array;
    struct rp_scratch whole; /* its data, if a stream's callback gave all of it */
};

/* The array whose total a job's input is. */
struct rp_client_origin {
    enum rp_type type;
    struct rp_shape shape; /* of rank 0 if the job has none */
    struct rp_axis_choice axis;
};

/* All that starts afresh when a job is retried. */
struct rp_attempt {
    uint64_t chunk_rows; /* 0 until it is accepted */
    uint64_t rows_ahead; /* in the frame that did not wait for that */
    bool sent_too_many;  /* the frame sent ahead has more rows than the acceptance allows */
    bool misordered;     /* the rows must go in C order, and do not */
    bool cancel_sent;

    size_t next_operand; /* none before it is due a frame */
    uint64_t rows_sent;  /* like the two that follow, counted from the array's first */
    uint64_t rows_read;  /* ahead of rows_sent by the halo */

    struct rp_read_ahead *read_ahead; /* from its first data frame on, if threads fill the ring */

    uint64_t rows_received;
    bool total_received;
    uint64_t
        items_received; /* of a job that gathers, whose rows_received only tells which the daemon has taken */

    /* The result frame that is arriving. */
    uint64_t rows_arriving;
    struct rp_cursor arriving;
    size_t bounced; /* bytes routed to the result's scratch */
};

struct rowpipe_job {
    struct rp_exchange exchange;
    struct rp_session *session;
    struct rp_link link;

    enum rp_job_kind kind;
    enum rp_type type;
    struct rp_numbering numbering;
    bool has_default_axis;       /* so its items are taken to be rows, until the acceptance tells */
    uint64_t first_row, end_row; /* all rows, unless it is a part */
    rowpipe_job_options options;
    uint64_t slab_first, slab_count; /* the slices that it makes; a count of 0 for all */
    struct rp_client_origin origin;
    rowpipe_stream stream;

    struct rp_client_array input, output;
    struct rp_client_operand *operands;
    size_t operand_count;
    struct rp_kept_set *kept; /* as they were when it was submitted */
    struct rp_scratch piece;  /* from a stream's callback, on its way into a frame with a halo */
    bool in_place;
    bool has_waited_for_stream; /* the caller's work on the GPU has been waited for */

    bool plans_first;             /* it may be split or use the ring, so its attempts only ask for the plan */
    struct rp_splitter *splitter; /* NULL in a part */
    struct rp_splitter *sequencer; /* takes a job that needs others run first; NULL in a part or a rest */
    bool reads_once;               /* its input cannot be read again, or is part of an array */
    bool is_part;
    struct rp_client_region *ring; /* the session's, if its payloads lie there: see ring.h */
    uint64_t slot_bytes;
    unsigned slots, most_sent; /* of the ring's slots, so many may be with the daemon */

    struct rp_attempt attempt;
    struct rp_client_result *result; /* from the first acceptance on */
    bool waits_for_acceptance;
    bool spent; /* its input was overwritten or consumed, so it cannot be retried */
    bool cancelled;
    uint64_t submitted_ns;
    uint64_t deadline_ns; /* 0 for none */
    uint64_t give_up_ns;  /* set once that has passed while the daemon has the job */
    bool failed; /* on this side, with `failure`, which is reported in place of the daemon's status */
    struct rp_error failure;

    char chain[];
};

/* No rows move in its attempt. */
static inline bool rp_job_only_plans(const rowpipe_job *job)
{
    return job->kind == RP_JOB_EXPLAIN || job->plans_first;
}

static inline bool rp_job_needs_look(const rowpipe_job *job)
{
    return job->result && job->result->acceptance->acceptance->look;
}

/* Whether its volume is too large, and it can be made in slabs instead. */
static inline bool rp_job_needs_slabs(const rowpipe_job *job)
{
    return job->result && job->result->acceptance->acceptance->fitting_slices &&
           job->kind != RP_JOB_EXPLAIN && job->sequencer && !job->slab_count && !job->reads_once;
}

static inline bool rp_job_has_rest(const rowpipe_job *job)
{
    return job->result->exported.total_row.rank && !job->is_part;
}

static inline void rp_job_reset_attempt(rowpipe_job *job)
{
    job->attempt = (struct rp_attempt){.rows_sent = job->first_row, .rows_received = job->first_row};
}

/* Whether each of the input's rows has its own result. */
static inline bool rp_job_maps_rows(const rowpipe_job *job)
{
    return !job->result->exported.total && !job->result->exported.gathers;
}

/* NULL if its rows travel in frames. */
static inline struct rp_client_region *rp_array_region(const struct rp_client_array *array)
{
    return array->scattered ? NULL : array->region;
}

static inline bool rp_array_is_on_gpu(const struct rp_client_array *array)
{
    return array->region && array->region->on_gpu;
}

static inline bool rp_operand_is_in_data_frames(const rowpipe_job *job, size_t operand)
{
    return !rp_array_region(&job->operands[operand].array) && job->result->roles[operand].streamed_length;
}

static inline uint64_t rp_bytes_of_rows(const struct rp_client_array *array, uint64_t rows)
{
    return rows * array->length * array->sample_bytes;
}

/* Some of the array's rows: where they lie in its array, and packed at `base`. */
static inline struct rp_row_view rp_array_view(const rowpipe_job *job, const struct rp_client_array *array,
                                               uint64_t first, uint64_t count)
{
    return (struct rp_row_view){
        array->data, {array->length, job->numbering.inner, first, count, false}, array->sample_bytes};
}

static inline struct rp_row_view rp_packed_view(const rowpipe_job *job, const struct rp_client_array *array,
                                                uint8_t *base, uint64_t first, uint64_t count)
{
    return (struct rp_row_view){
        base, {array->length, job->numbering.inner, first, count, true}, array->sample_bytes};
}

static inline struct rp_scattered rp_array_scattered(const rowpipe_job *job,
                                                     const struct rp_client_array *array)
{
    return rp_numbering_scattered(&job->numbering, array->item, array->sample_bytes, array->fortran);
}

/* Both give up on the job, and return false. The first needs `failure` filled. The job still ends by the
 * daemon's status, which frees its memory. */
bool rp_job_abandon(rowpipe_job *job);
bool rp_job_abandon_for_callback(rowpipe_job *job, const char *callback, const rowpipe_error *error);

/* Adds to the error of a job in place, if that has overwritten anything. */
void rp_job_note_spent(rowpipe_job *job);

bool rp_scratch_reserve(struct rp_scratch *scratch, size_t size, struct rp_error *error);

/* Abandons the job if it fails. */
bool rp_job_reserve(rowpipe_job *job, struct rp_scratch *scratch, size_t size);
