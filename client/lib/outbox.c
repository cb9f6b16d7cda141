#include "client/lib/outbox.h"

#include <stdlib.h>
#include <string.h>

#include "common/util.h"

/* Below this, the kernel's cost for each vector outweighs a copy. */
#define SHORTEST_RUN 512

/* Payload is copied this much at a time, so that the kernel finds it still in cache. */
#define BOUNCE_BYTES (128 * RP_KIB)

#define MAX_VECTORS 512

bool rp_outbox_init(struct rp_outbox *outbox, struct rp_error *error)
{
    /* Room for a turn's longest message and the short heads round it. Most of it is never touched. */
    *outbox = (struct rp_outbox){.buffer = malloc(RP_OUTBOX_MAX_MESSAGE + RP_KIB), .passed = -1};
    return outbox->buffer || rp_out_of_memory(error);
}

void rp_outbox_destroy(struct rp_outbox *outbox)
{
    free(outbox->buffer);
}

void rp_outbox_clear(struct rp_outbox *outbox)
{
    *outbox = (struct rp_outbox){.buffer = outbox->buffer, .passed = -1};
}

void rp_outbox_add(struct rp_outbox *outbox, const Rowpipe__Request *request, const struct rp_walk *payload)
{
    rp_frame_pack_head(&request->base, payload ? payload->left : 0, outbox->buffer + outbox->end);
    outbox->end += rp_frame_head_size(&request->base);
    if (payload)
        outbox->payload = *payload;
}

void rp_outbox_abandon_payload(struct rp_outbox *outbox)
{
    outbox->filler += outbox->payload.left;
    outbox->payload.left = 0;
}

/* Tops up the buffer with what cannot be sent from where it lies. */
static void bounce(struct rp_outbox *outbox)
{
    const size_t room = BOUNCE_BYTES - rp_min(outbox->end, BOUNCE_BYTES);
    size_t size = 0;
    if (outbox->filler) {
        size = rp_min(room, outbox->filler);
        memset(outbox->buffer + outbox->end, 0, size);
        outbox->filler -= size;
    } else if (outbox->payload.left) {
        size = rp_min(room, rp_walk_scattered(&outbox->payload, SHORTEST_RUN));
        rp_walk_gather(&outbox->payload, outbox->buffer + outbox->end, size);
    }
    outbox->end += size;
}

ssize_t rp_outbox_send(struct rp_outbox *outbox, struct rp_socket *socket, struct rp_error *error)
{
    bounce(outbox);
    const size_t buffered = outbox->end - outbox->begin;
    struct iovec vectors[MAX_VECTORS];
    vectors[0] = (struct iovec){outbox->buffer + outbox->begin, buffered};
    const size_t count = 1 + rp_walk_vectors(&outbox->payload, SHORTEST_RUN, vectors + 1, MAX_VECTORS - 1);

    const ssize_t sent = rp_socket_send(socket, vectors, count, outbox->passed, error);
    if (sent <= 0)
        return sent;
    outbox->passed = -1;
    if ((size_t)sent < buffered) {
        outbox->begin += (size_t)sent;
    } else {
        outbox->begin = outbox->end = 0;
        rp_walk_skip(&outbox->payload, (size_t)sent - buffered);
    }
    return sent;
}
