#include "client/lib/live/filling.h"

#include "client/lib/job/read_ahead.h"
#include "client/lib/transport/convert.h"
#include "common/util.h"

/* A quarter of the usual segment, so that eight threads leave most of the ring to the batches in flight. */
#define PART_BYTES (512 * RP_KIB)

/* A thread that is ahead of a slower one goes on to another part. */
#define PARTS_PER_THREAD 2

struct filling {
    struct rp_segments *segments;
    uint64_t start, size, part_bytes; /* the first is a position in the stream */
    rowpipe_live_reader read;
    void *context;
};

static uint64_t part_end(const struct filling *filling, uint64_t part)
{
    return rp_min((part + 1) * filling->part_bytes, filling->size);
}

/* Fails as RP_OK if the stream has ended. */
static bool read_part(const void *context, uint64_t part, struct rp_error *error)
{
    const struct filling *filling = context;
    const uint64_t end = part_end(filling, part);
    error->code = RP_OK;
    size_t room;
    for (uint64_t offset = part * filling->part_bytes; offset < end; offset += room) {
        void *place = rp_segments_reserve_ahead(filling->segments, filling->start + offset, &room);
        if (!place)
            return false;
        rowpipe_error failure = {0};
        if (!filling->read(filling->context, offset, place, rp_min(room, end - offset), &failure)) {
            rp_import_error(&failure, "read", error);
            return false;
        }
    }
    return true;
}

/* Returns how many bytes are in, which is fewer than `end` only if the stream has ended. */
static uint64_t commit_until(const struct filling *filling, uint64_t end)
{
    struct rp_segments *segments = filling->segments;
    const uint64_t position = filling->start + end;
    for (size_t room; segments->received < position && rp_segments_reserve(segments, &room, -1);)
        rp_segments_commit(segments, position - segments->received);
    return segments->received - filling->start;
}

uint64_t rp_fill_segments(struct rp_segments *segments, uint64_t size, rowpipe_live_reader read,
                          void *context, size_t threads, struct rp_error *error)
{
    /* A part lies in two segments at most. So the oldest never waits for room that only it could free. */
    const uint64_t part_bytes = rp_min(PART_BYTES, segments->stride), parts = rp_divide_up(size, part_bytes);
    const struct filling filling = {segments, segments->received, size, part_bytes, read, context};
    threads = parts > 1 ? rp_min(rp_min(threads, parts), RP_MOST_READ_THREADS) : 0;
    const unsigned slots = (unsigned)rp_max(PARTS_PER_THREAD * threads, 1);
    struct rp_read_ahead *ahead =
        rp_read_ahead_start(&(struct rp_read_ahead_options){read_part, &filling, parts, slots, threads});
    if (!ahead)
        (void)rp_out_of_memory(error);

    uint64_t taken = 0;
    for (uint64_t part = 0; ahead && part < parts && rp_read_ahead_take(ahead, error); part++) {
        taken = commit_until(&filling, part_end(&filling, part));
        rp_read_ahead_release(ahead);
    }
    if (taken < size) /* which also wakes the threads that wait for room */
        rp_segments_end(segments);
    rp_read_ahead_stop(ahead);
    return taken;
}
