#include "daemon/net/outbox.h"

#include <stdlib.h>

#define MAX_VECTORS 64

struct frame {
    struct rp_link link;
    uint64_t id;
    Rowpipe__Reply__KindCase kind;
    bool retractable;           /* a payload or a status */
    struct rp_job_chunk *chunk; /* NULL if the payload is nothing, or zeros */
    uint64_t payload_bytes;
    size_t head_bytes;
    uint8_t head[];
};

void rp_outbox_init(struct rp_outbox *outbox)
{
    *outbox = (struct rp_outbox){0};
    rp_list_init(&outbox->frames);
    rp_list_init(&outbox->orphans);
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
    *frame = (struct frame){
        .id = reply->id,
        .kind = reply->kind_case,
        .retractable = chunk || reply->kind_case == ROWPIPE__REPLY__KIND_STATUS,
        .chunk = chunk,
        .payload_bytes = chunk ? chunk->result_bytes : 0,
        .head_bytes = head_bytes,
    };
    rp_frame_pack_head(&reply->base, frame->payload_bytes, frame->head);
    rp_list_append(&outbox->frames, &frame->link);
    outbox->heap_bytes += sizeof *frame + head_bytes;
}

static void drop(struct rp_outbox *outbox, struct rp_link *link)
{
    struct frame *frame = RP_CONTAINER(link, struct frame, link);
    outbox->heap_bytes -= sizeof *frame + frame->head_bytes;
    if (frame->chunk)
        rp_chunk_free(frame->chunk);
    free(frame);
}

struct write_batch {
    struct iovec vectors[MAX_VECTORS];
    size_t count;
    uint64_t skip, bytes;
};

static void add_vector(struct write_batch *batch, uint8_t *data, uint64_t size)
{
    const uint64_t skipped = rp_min(batch->skip, size);
    batch->skip -= skipped;
    batch->bytes += size - skipped;
    if (size > skipped)
        batch->vectors[batch->count++] = (struct iovec){data + skipped, size - skipped};
}

/* Adds at most 64 KiB of zeros at a time, which is more than one TLS record. */
static void add_zeros(struct write_batch *batch, uint64_t size)
{
    static const uint8_t zeros[64 * RP_KIB];
    size = rp_min(size - batch->skip, sizeof zeros);
    batch->skip = 0;
    add_vector(batch, (uint8_t *)zeros, size);
}

static void gather(struct rp_outbox *outbox, struct write_batch *batch)
{
    batch->count = batch->bytes = 0;
    batch->skip = outbox->sent;
    RP_LIST_EACH (link, &outbox->frames) {
        struct frame *frame = RP_CONTAINER(link, struct frame, link);
        if (batch->count + 2 > MAX_VECTORS)
            return;
        add_vector(batch, frame->head, frame->head_bytes);
        if (frame->chunk) {
            add_vector(batch, frame->chunk->slot.data + frame->chunk->result_offset, frame->payload_bytes);
        } else if (frame->payload_bytes) {
            add_zeros(batch, frame->payload_bytes);
            return;
        }
    }
}

/* While the peer keeps reading one large result, those behind it are not stalled either. */
static void note_moved(struct rp_outbox *outbox, uint64_t bytes)
{
    struct rp_job_chunk *first = RP_CONTAINER(outbox->frames.next, struct frame, link)->chunk;
    if (!first || !rp_chunk_note_moved(first, bytes))
        return;
    RP_LIST_EACH (link, &outbox->frames) {
        struct rp_job_chunk *chunk = RP_CONTAINER(link, struct frame, link)->chunk;
        if (chunk && chunk->slot.overflows)
            chunk->peer_since_ns = first->peer_since_ns;
    }
}

static void consume(struct rp_outbox *outbox, uint64_t bytes)
{
    note_moved(outbox, bytes);
    outbox->sent += bytes;
    while (!rp_outbox_empty(outbox)) {
        const struct frame *frame = RP_CONTAINER(outbox->frames.next, struct frame, link);
        const uint64_t size = frame->head_bytes + frame->payload_bytes;
        if (outbox->sent < size)
            return;
        outbox->sent -= size;
        drop(outbox, rp_list_pop(&outbox->frames));
    }
}

ssize_t rp_outbox_flush(struct rp_outbox *outbox, struct rp_channel *channel)
{
    ssize_t total = 0;
    while (!outbox->broken && !rp_outbox_empty(outbox)) {
        struct write_batch batch;
        gather(outbox, &batch);
        const ssize_t written = rp_channel_write(channel, batch.vectors, batch.count);
        if (written < 0)
            return -1;
        consume(outbox, (uint64_t)written);
        total += written;
        if ((uint64_t)written < batch.bytes)
            break;
    }
    return outbox->broken ? -1 : total;
}

bool rp_outbox_has_only_acceptance(const struct rp_outbox *outbox)
{
    const struct rp_link *first = outbox->frames.next;
    return !rp_outbox_empty(outbox) && first == outbox->frames.previous && !outbox->sent && !outbox->broken &&
           RP_CONTAINER(first, const struct frame, link)->kind == ROWPIPE__REPLY__KIND_ACCEPTANCE;
}

const struct rp_job_chunk *rp_outbox_oldest_slot(const struct rp_outbox *outbox, const struct rp_zone *zone)
{
    for (const struct rp_link *link = outbox->frames.next; link != &outbox->frames; link = link->next) {
        const struct frame *frame = RP_CONTAINER(link, const struct frame, link);
        if (frame->chunk && frame->chunk->slot.zone == zone)
            return frame->chunk;
    }
    return NULL;
}

void rp_outbox_retract(struct rp_outbox *outbox, uint64_t id)
{
    RP_LIST_EACH (link, &outbox->frames) {
        struct frame *frame = RP_CONTAINER(link, struct frame, link);
        if (frame->id != id || !frame->retractable)
            continue;
        if (link != outbox->frames.next) {
            rp_list_remove(link);
            drop(outbox, link);
        } else if (frame->chunk) {
            rp_chunk_free(frame->chunk);
            frame->chunk = NULL;
        }
    }
}

void rp_outbox_clear(struct rp_outbox *outbox)
{
    while (!rp_outbox_empty(outbox))
        drop(outbox, rp_list_pop(&outbox->frames));
    while (!rp_list_empty(&outbox->orphans))
        rp_chunk_free(RP_CONTAINER(rp_list_pop(&outbox->orphans), struct rp_job_chunk, link));
    outbox->sent = 0;
}
