/* What a channel is in the middle of sending: one turn's heads, then a payload from where it lies. */
#pragma once

#include "client/lib/transport/cursor.h"
#include "client/lib/transport/socket.h"
#include "common/array.h"
#include "proto/frame.h"

/* A data frame's: the input, and each operand. */
#define RP_OUTBOX_MAX_PARTS (1 + RP_MAX_OPERANDS)

struct rp_client_outbox {
    uint8_t *buffer; /* heads, and payload whose runs are too short to send in place */
    size_t begin, end;
    int passed;   /* a descriptor that goes with the first byte, or -1 */
    bool opening; /* it begins with an exchange's first request, and no byte has left */
    struct rp_cursor parts[RP_OUTBOX_MAX_PARTS]; /* of the payload; none is empty */
    size_t part, part_count;
    uint64_t filler; /* zeros due in place of an abandoned payload */
};

/* The longest message that it takes, whatever the daemon would. */
#define RP_OUTBOX_MAX_MESSAGE (1u << 20)

bool rp_outbox_init(struct rp_client_outbox *outbox, struct rp_error *error);
void rp_outbox_destroy(struct rp_client_outbox *outbox);
void rp_outbox_clear(struct rp_client_outbox *outbox);

static inline bool rp_outbox_is_empty(const struct rp_client_outbox *outbox)
{
    return outbox->begin == outbox->end && outbox->part == outbox->part_count && !outbox->filler;
}

/* Adds a frame. A turn begins with an empty outbox, and only its last frame may have a payload. */
void rp_outbox_add(struct rp_client_outbox *outbox, const Rowpipe__Request *request,
                   const struct rp_cursor *parts, size_t count);

/* Lets go of the payload's memory, once the daemon has ended its job. The frame must still be completed, and
 * will be discarded, so the rest goes as zeros. */
void rp_outbox_abandon_payload(struct rp_client_outbox *outbox);

/* Writes once. Returns as rp_socket_send does. */
ssize_t rp_outbox_send(struct rp_client_outbox *outbox, struct rp_socket *socket, struct rp_error *error);
