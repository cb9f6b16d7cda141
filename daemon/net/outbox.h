/* The frames that wait to be written to one socket. A result leaves straight from its slot. */
#pragma once

#include <sys/types.h>

#include "daemon/engine/job/chunk.h"
#include "daemon/net/channel.h"
#include "proto/frame.h"

struct rp_outbox {
    struct rp_link frames;
    uint64_t sent;       /* bytes of the first frame */
    uint64_t heap_bytes; /* what the frames take outside the pool */
    /* A frame was lost for want of memory, so the connection cannot go on. Its chunk is among the orphans. */
    bool broken;
    struct rp_link orphans;
};

void rp_outbox_init(struct rp_outbox *outbox);

/* The payload is the chunk's result, if there is a chunk. The outbox frees it, though never in this call. */
void rp_outbox_add(struct rp_outbox *outbox, const Rowpipe__Reply *reply, struct rp_job_chunk *chunk);

/* Writes what the socket will take. Returns the bytes written, or -1 if the connection is lost. */
ssize_t rp_outbox_flush(struct rp_outbox *outbox, struct rp_channel *channel);

bool rp_outbox_has_only_acceptance(const struct rp_outbox *outbox);

/* The first chunk whose result is waiting in this zone of the pool, or NULL. */
const struct rp_job_chunk *rp_outbox_oldest_slot(const struct rp_outbox *outbox, const struct rp_zone *zone);

/* Takes back a job's results, which frees their slots, and its status. A result that may have begun to leave
 * is finished with zeros, so the caller must see that a status of failure follows. */
void rp_outbox_retract(struct rp_outbox *outbox, uint64_t id);

void rp_outbox_clear(struct rp_outbox *outbox);

static inline bool rp_outbox_empty(const struct rp_outbox *outbox)
{
    return rp_list_empty(&outbox->frames);
}
