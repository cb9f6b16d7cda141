/* Receives payloads from the front end. A client has one intake, so at most one of its slots is partly
 * filled.
 *
 * Announce a payload. If the intake is then open, repeat until it closes: ask where the next part goes, fill
 * that, and call rp_intake_filled. It closes early if its job fails; discard the rest of the payload. */
#pragma once

#include "daemon/engine/job/job.h"

/* A payload that does not suit the job fails it. */
void rp_intake_rows(struct rp_job *job, uint64_t first_row, uint64_t rows, uint64_t bytes);
void rp_intake_operand(struct rp_job *job, const char *name, uint64_t bytes);

/* In place of rp_intake_rows, for a job with a ring. These rows have come already, so the intake stays
 * closed. */
struct rp_ring_frame {
    uint64_t first_row, rows;
    const uint64_t *offsets;
    size_t offset_count;
    uint64_t payload_bytes; /* which must be 0 */
};

void rp_intake_ring_frame(struct rp_job *job, const struct rp_ring_frame *frame);

/* On success the front end's `done` follows, once the payload is whole. */
bool rp_intake_keep(struct rp_client *client, uint64_t request_id, const struct rp_operand_request *request,
                    uint64_t bytes, struct rp_error *error);

static inline bool rp_intake_open(const struct rp_client *client)
{
    return client->intake.job || client->intake.kept;
}

/* NULL while it waits for a slot. */
void *rp_intake_part(const struct rp_client *client, uint64_t *bytes);
void rp_intake_filled(struct rp_client *client);
