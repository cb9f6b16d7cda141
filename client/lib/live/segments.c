#include "client/lib/live/segments.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/util.h"

#define NS_PER_SECOND (1000 * RP_NS_PER_MS)

bool rp_segments_init(struct rp_segments *segments, struct rp_error *error)
{
    pthread_mutex_init(&segments->lock, NULL);
    pthread_cond_init(&segments->has_room, NULL);
    segments->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return segments->wakeup >= 0 || rp_fail(error, RP_FAILED, "cannot make an eventfd: %s", strerror(errno));
}

void rp_segments_destroy(struct rp_segments *segments)
{
    if (segments->wakeup >= 0)
        close(segments->wakeup);
    pthread_cond_destroy(&segments->has_room);
    pthread_mutex_destroy(&segments->lock);
}

static uint64_t end_of(const struct rp_segments *segments, uint64_t number)
{
    return number * segments->stride + segments->capacity - segments->lead;
}

static size_t room_left(const struct rp_segments *segments)
{
    return end_of(segments, segments->filling) - segments->received;
}

static bool begin_next(struct rp_segments *segments)
{
    const uint64_t next = segments->filling + 1;
    if (next >= segments->released + segments->count)
        return false;
    const uint8_t *last = segments->memory + segments->filling % segments->count * segments->pitch;
    memcpy(segments->memory + next % segments->count * segments->pitch, last + segments->stride,
           segments->capacity - segments->stride);
    segments->filling = next;
    if (segments->released >= next) /* the last one was held only for that copy */
        pthread_cond_broadcast(&segments->has_room);
    return true;
}

/* False once the time is up. */
static bool await_room(struct rp_segments *segments, uint64_t deadline_ns)
{
    const struct timespec until = {(time_t)(deadline_ns / NS_PER_SECOND),
                                   (long)(deadline_ns % NS_PER_SECOND)};
    return pthread_cond_clockwait(&segments->has_room, &segments->lock, CLOCK_MONOTONIC, &until) == 0;
}

void *rp_segments_reserve(struct rp_segments *segments, size_t *room, int timeout_ms)
{
    const uint64_t deadline_ns = timeout_ms < 0 ? UINT64_MAX : rp_now_ns() + timeout_ms * RP_NS_PER_MS;
    pthread_mutex_lock(&segments->lock);
    while (!segments->has_ended && !room_left(segments) && !begin_next(segments) &&
           await_room(segments, deadline_ns))
        continue;
    *room = segments->has_ended ? 0 : room_left(segments);
    void *place = *room ? rp_segments_at(segments, segments->filling, segments->received) : NULL;
    pthread_mutex_unlock(&segments->lock);
    return place;
}

void *rp_segments_reserve_ahead(struct rp_segments *segments, uint64_t position, size_t *room)
{
    const uint64_t first_end = end_of(segments, 0);
    const uint64_t number = position < first_end ? 0 : (position - first_end) / segments->stride + 1;
    *room = end_of(segments, number) - position;
    pthread_mutex_lock(&segments->lock);
    /* Even a released segment must last until its end has been copied to the next. */
    while (!segments->has_ended && number >= rp_min(segments->released, segments->filling) + segments->count)
        pthread_cond_wait(&segments->has_room, &segments->lock);
    void *place = segments->has_ended ? NULL : rp_segments_at(segments, number, position);
    pthread_mutex_unlock(&segments->lock);
    return place;
}

void rp_segments_commit(struct rp_segments *segments, size_t size)
{
    pthread_mutex_lock(&segments->lock);
    if (!segments->has_ended)
        segments->received += rp_min(size, room_left(segments));
    const bool wakes = segments->received >= segments->wake_at;
    if (wakes)
        segments->wake_at = UINT64_MAX;
    pthread_mutex_unlock(&segments->lock);
    if (wakes)
        eventfd_write(segments->wakeup, 1);
}

void rp_segments_end(struct rp_segments *segments)
{
    pthread_mutex_lock(&segments->lock);
    segments->has_ended = true;
    pthread_mutex_unlock(&segments->lock);
    pthread_cond_broadcast(&segments->has_room);
    eventfd_write(segments->wakeup, 1);
}

struct rp_arrivals rp_segments_await(struct rp_segments *segments, uint64_t wanted)
{
    pthread_mutex_lock(&segments->lock);
    const struct rp_arrivals arrivals = {segments->received, segments->has_ended};
    segments->wake_at = arrivals.bytes < wanted ? wanted : UINT64_MAX;
    pthread_mutex_unlock(&segments->lock);
    return arrivals;
}

bool rp_segments_begin(struct rp_segments *segments, uint64_t number)
{
    pthread_mutex_lock(&segments->lock);
    const bool has_begun = number <= segments->filling || begin_next(segments);
    pthread_mutex_unlock(&segments->lock);
    return has_begun;
}

void rp_segments_release(struct rp_segments *segments, uint64_t number)
{
    if (number == segments->released) /* which only this thread writes */
        return;
    pthread_mutex_lock(&segments->lock);
    segments->released = number;
    pthread_mutex_unlock(&segments->lock);
    pthread_cond_broadcast(&segments->has_room);
}
