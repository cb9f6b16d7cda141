/* Fills a job's slots from a request's parts, on the job's own thread. */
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
    /* The rows that two neighbouring chunks both read, which pass by only once. */
    uint8_t *overlap;
    uint64_t overlap_bytes;
};

/* Settles whether it streams. */
bool rp_feed_begin(struct rp_feed *feed, const struct rp_job *job, struct rp_error *error);
void rp_feed_destroy(struct rp_feed *feed);

/* Does one thing for the job, which may end it. False if it must wait, for a slot or a piece, or has done. */
bool rp_feed_advance(struct rp_feed *feed, struct rp_job *job);
