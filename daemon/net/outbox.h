/* The frames that wait to be written to one socket. A result leaves straight from its slot. */
#pragma once

#include <sys/types.h>

#include "daemon/engine/chunk.h"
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
ssize_t rp_outbox_flush(struct rp_outbox *outbox, int socket);

void rp_outbox_clear(struct rp_outbox *outbox);

static inline bool rp_outbox_empty(const struct rp_outbox *outbox)
{
    return rp_list_empty(&outbox->frames);
}
