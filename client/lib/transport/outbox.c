#include "client/lib/transport/outbox.h"

#include <stdlib.h>
#include <string.h>

#include "common/util.h"

/* Below this, the kernel's cost for each vector outweighs a copy. */
#define SHORTEST_RUN 512

/* Payload is copied this much at a time, so that the kernel finds it still in cache. */
#define BOUNCE_BYTES (128 * RP_KIB)

#define MAX_VECTORS 512

bool rp_outbox_init(struct rp_client_outbox *outbox, struct rp_error *error)
{
    /* Room for a turn's longest message and the short heads round it. Most of it is never touched. */
    *outbox = (struct rp_client_outbox){.buffer = malloc(RP_OUTBOX_MAX_MESSAGE + RP_KIB), .passed = -1};
    return outbox->buffer || rp_out_of_memory(error);
}

void rp_outbox_destroy(struct rp_client_outbox *outbox)
{
    free(outbox->buffer);
}

void rp_outbox_clear(struct rp_client_outbox *outbox)
{
    *outbox = (struct rp_client_outbox){.buffer = outbox->buffer, .passed = -1};
}

void rp_outbox_add(struct rp_client_outbox *outbox, const Rowpipe__Request *request,
                   const struct rp_cursor *parts, size_t count)
{
    uint64_t payload_bytes = 0;
    outbox->part = outbox->part_count = 0;
    for (size_t i = 0; i < count; i++) {
        payload_bytes += parts[i].left;
        if (parts[i].left)
            outbox->parts[outbox->part_count++] = parts[i];
    }
    outbox->end += rp_frame_pack_head(&request->base, payload_bytes, outbox->buffer + outbox->end);
}

void rp_outbox_abandon_payload(struct rp_client_outbox *outbox)
{
    while (outbox->part < outbox->part_count)
        outbox->filler += outbox->parts[outbox->part++].left;
}

/* Tops up the buffer with what cannot be sent from where it lies. */
static void bounce(struct rp_client_outbox *outbox, struct rp_cursor *part)
{
    const size_t room = BOUNCE_BYTES - rp_min(outbox->end, BOUNCE_BYTES);
    size_t size = 0;
    if (outbox->filler) {
        size = rp_min(room, outbox->filler);
        memset(outbox->buffer + outbox->end, 0, size);
        outbox->filler -= size;
    } else if (part->left) {
        size = rp_min(room, rp_cursor_scattered(part, SHORTEST_RUN));
        rp_cursor_gather(part, outbox->buffer + outbox->end, size);
    }
    outbox->end += size;
}

static void move_on(struct rp_client_outbox *outbox, struct rp_cursor *part, size_t sent)
{
    const size_t buffered = outbox->end - outbox->begin;
    outbox->passed = -1;
    outbox->opening = false;
    if (sent < buffered) {
        outbox->begin += sent;
    } else {
        outbox->begin = outbox->end = 0;
        rp_cursor_skip(part, sent - buffered);
    }
}

ssize_t rp_outbox_send(struct rp_client_outbox *outbox, struct rp_socket *socket, struct rp_error *error)
{
    struct rp_cursor nothing = {0};
    struct rp_cursor *part = outbox->part < outbox->part_count ? &outbox->parts[outbox->part] : &nothing;
    bounce(outbox, part);
    struct iovec vectors[MAX_VECTORS];
    vectors[0] = (struct iovec){outbox->buffer + outbox->begin, outbox->end - outbox->begin};
    const size_t count = 1 + rp_cursor_vectors(part, SHORTEST_RUN, vectors + 1, MAX_VECTORS - 1);

    const ssize_t sent = rp_socket_send(socket, vectors, count, outbox->passed, error);
    if (sent > 0)
        move_on(outbox, part, (size_t)sent);
    outbox->part += part != &nothing && !part->left;
    return sent;
}
