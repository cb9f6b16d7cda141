/* Fills a job's slots from a request's parts, on the job's own thread unless a slot is very large. */
#pragma once

#include "daemon/engine/job/job.h"
#include "daemon/http/form.h"

struct rp_feed {
    const struct rp_form_parts *parts;
    bool fortran; /* the job's order */
    bool streams; /* the input comes piece by piece; otherwise every part is whole */

    const uint8_t *piece;
    size_t piece_bytes;
    uint64_t filled; /* of the slot at the intake */
    /* The halo rows that two neighbouring chunks both need, saved because the body has them only once. */
    uint8_t *overlap;
    uint64_t overlap_bytes, overlap_room;
    struct rp_engine *engine; /* which gave that room */

    struct rp_job_work gathering; /* fills one source of a slot from its part */
    size_t gathered_source;
    bool is_gathering;
};

/* Decides whether the input can be streamed. */
bool rp_feed_begin(struct rp_feed *feed, const struct rp_job *job, struct rp_error *error);
void rp_feed_destroy(struct rp_feed *feed);

/* Takes one step, which may end the job. False if it must wait for a slot or a piece, or has finished. */
bool rp_feed_advance(struct rp_feed *feed, struct rp_job *job);
