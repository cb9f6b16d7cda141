#include "daemon/net/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#define MOST_VECTORS 64

struct frame {
    struct rp_link link;
    struct rp_job_chunk *chunk;
    size_t head_bytes;
    uint8_t head[];
};

void rp_outbox_init(struct rp_outbox *outbox)
{
    *outbox = (struct rp_outbox){0};
    rp_list_init(&outbox->frames);
    rp_list_init(&outbox->orphans);
}

static uint64_t payload_bytes(const struct frame *frame)
{
    return frame->chunk ? frame->chunk->result_bytes : 0;
}

void rp_outbox_add(struct rp_outbox *outbox, const Rowpipe__Reply *reply, struct rp_job_chunk *chunk)
{
    const size_t head_bytes = rp_frame_head_size(&reply->base);
    struct frame *frame = malloc(sizeof *frame + head_bytes);
    if (!frame) {
        outbox->broken = true;
        if (chunk)
            rp_list_append(&outbox->orphans, &chunk->link);
        return;
    }
    *frame = (struct frame){.chunk = chunk, .head_bytes = head_bytes};
    rp_frame_pack_head(&reply->base, payload_bytes(frame), frame->head);
    rp_list_append(&outbox->frames, &frame->link);
    outbox->heap_bytes += sizeof *frame + head_bytes;
}

static void drop_first(struct rp_outbox *outbox)
{
    struct frame *frame = RP_CONTAINER(rp_list_pop(&outbox->frames), struct frame, link);
    outbox->heap_bytes -= sizeof *frame + frame->head_bytes;
    if (frame->chunk)
        rp_chunk_free(frame->chunk);
    free(frame);
}

struct batch {
    struct iovec vectors[MOST_VECTORS];
    size_t count;
    uint64_t skip, bytes;
};

static void add_vector(struct batch *batch, uint8_t *data, uint64_t size)
{
    const uint64_t skipped = rp_min(batch->skip, size);
    batch->skip -= skipped;
    batch->bytes += size - skipped;
    if (size > skipped)
        batch->vectors[batch->count++] = (struct iovec){data + skipped, size - skipped};
}

static void gather(struct rp_outbox *outbox, struct batch *batch)
{
    batch->count = batch->bytes = 0;
    batch->skip = outbox->sent;
    RP_LIST_EACH (link, &outbox->frames) {
        struct frame *frame = RP_CONTAINER(link, struct frame, link);
        if (batch->count + 2 > MOST_VECTORS)
            return;
        add_vector(batch, frame->head, frame->head_bytes);
        if (frame->chunk)
            add_vector(batch, frame->chunk->slot.data + frame->chunk->result_offset, payload_bytes(frame));
    }
}

static void consume(struct rp_outbox *outbox, uint64_t bytes)
{
    outbox->sent += bytes;
    while (!rp_outbox_empty(outbox)) {
        const struct frame *frame = RP_CONTAINER(outbox->frames.next, struct frame, link);
        const uint64_t size = frame->head_bytes + payload_bytes(frame);
        if (outbox->sent < size)
            return;
        outbox->sent -= size;
        drop_first(outbox);
    }
}

ssize_t rp_outbox_flush(struct rp_outbox *outbox, int socket)
{
    ssize_t total = 0;
    while (!outbox->broken && !rp_outbox_empty(outbox)) {
        struct batch batch;
        gather(outbox, &batch);
        const struct msghdr message = {.msg_iov = batch.vectors, .msg_iovlen = batch.count};
        const ssize_t written = sendmsg(socket, &message, MSG_NOSIGNAL);
        if (written < 0)
            return errno == EAGAIN ? total : -1;
        consume(outbox, (uint64_t)written);
        total += written;
        if ((uint64_t)written < batch.bytes)
            break;
    }
    return outbox->broken ? -1 : total;
}

void rp_outbox_clear(struct rp_outbox *outbox)
{
    while (!rp_outbox_empty(outbox))
        drop_first(outbox);
    while (!rp_list_empty(&outbox->orphans))
        rp_chunk_free(RP_CONTAINER(rp_list_pop(&outbox->orphans), struct rp_job_chunk, link));
    outbox->sent = 0;
}
