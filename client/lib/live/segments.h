/* The memory between a live input's producer and its consumer: a ring of segments, which the stream of bytes
 * fills in turn. Each begins with a copy of the end of the one before, so that a batch finds its halo, or its
 * unfinished windows, right beside it.
 *
 *     stream        |<------ stride ------>|<------ stride ------>|
 *     segment 0  |..|======================|====|
 *     segment 1                         |==|======================|====|
 *                                       lead                                                        */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/error.h"

struct rp_segments {
    /* Set these before rp_segments_init. All but the count are in bytes. */
    uint8_t *memory;
    uint64_t count, pitch;
    uint64_t lead, stride, capacity;

    int wakeup; /* an eventfd, for the consumer to poll */
    pthread_mutex_t lock;
    pthread_cond_t has_room;
    uint64_t received, wake_at; /* bytes of the stream */
    uint64_t filling, released; /* segments, counted from the stream's first */
    bool has_ended;
};

/* Destroy them even after a failure. */
bool rp_segments_init(struct rp_segments *segments, struct rp_error *error);
void rp_segments_destroy(struct rp_segments *segments);

/* Where a byte of the stream lies in a segment that holds it. */
static inline uint8_t *rp_segments_at(const struct rp_segments *segments, uint64_t number, uint64_t position)
{
    return segments->memory + number % segments->count * segments->pitch +
           (segments->lead + position - number * segments->stride);
}

/* ---- For the producer ---- */

/* NULL if the stream has ended, or there is no room in time. */
void *rp_segments_reserve(struct rp_segments *segments, size_t *room, int timeout_ms);
void rp_segments_commit(struct rp_segments *segments, size_t size);
void rp_segments_end(struct rp_segments *segments);

/* For its other threads: the place of a byte that has yet to come, once there is one. NULL if the stream has
 * ended. What they write there counts only when the producer has reserved and committed it. */
void *rp_segments_reserve_ahead(struct rp_segments *segments, uint64_t position, size_t *room);

/* ---- For the consumer ---- */

struct rp_arrivals {
    uint64_t bytes;
    bool has_ended;
};

/* What has come. If that is less than `wanted`, the wakeup is signalled once it is not, or at the end. */
struct rp_arrivals rp_segments_await(struct rp_segments *segments, uint64_t wanted);

/* After the end, the last results may belong to segments that the producer never began. False while this one
 * must wait for an earlier one's release. */
bool rp_segments_begin(struct rp_segments *segments, uint64_t number);

/* Gives the producer those before this one. */
void rp_segments_release(struct rp_segments *segments, uint64_t number);
