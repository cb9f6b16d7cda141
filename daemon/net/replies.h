/* Puts what the engine knows into the wire's messages. */
#pragma once

#include "daemon/net/outbox.h"

void rp_reply_welcome(struct rp_outbox *outbox, uint64_t id, const struct rp_engine *engine,
                      unsigned version);
void rp_reply_acceptance(struct rp_outbox *outbox, const struct rp_job *job, unsigned version);
void rp_reply_result(struct rp_outbox *outbox, const struct rp_job *job, struct rp_job_chunk *chunk);
void rp_reply_progress(struct rp_outbox *outbox, const struct rp_job *job);
void rp_reply_job_status(struct rp_outbox *outbox, const struct rp_job *job);

/* With no error, the status is OK. */
void rp_reply_status(struct rp_outbox *outbox, uint64_t id, const struct rp_error *error);
void rp_reply_awaits_room(struct rp_outbox *outbox, uint64_t id, const struct rp_error *error);

void rp_reply_report(struct rp_outbox *outbox, uint64_t id, struct rp_engine *engine);
void rp_reply_catalogue(struct rp_outbox *outbox, uint64_t id, struct rp_engine *engine);
