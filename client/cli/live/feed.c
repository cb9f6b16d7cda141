#include "client/cli/live/feed.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/store.h"
#include "common/util.h"

/* The most that anyone may ask for by default. The usual 64 KiB would cost two wake-ups for each. */
#define PIPE_BYTES RP_MIB

/* It has no other use here, and by default no effect. */
#define WAKE_SIGNAL SIGURG

static unsigned sample_size(const struct live_feed *feed)
{
    return rp_type_size(type_of(&feed->reader->array));
}

/* From a pipe, those that have come, so that no item waits for the next. */
static uint64_t items_to_read(const struct live_feed *feed, uint64_t item_bytes, size_t room)
{
    const struct source *source = &feed->reader->source;
    int waiting;
    if (source->is_pipe && !source->gunzip && ioctl(source->file.descriptor, FIONREAD, &waiting) == 0)
        room = rp_min(room, rp_max((uint64_t)waiting, item_bytes));
    return rp_min(room / item_bytes, feed->layout.length - feed->bytes / item_bytes);
}

/* Channels that lie one after another are interleaved on the way. */
static bool read_items(struct live_feed *feed, void *place, size_t room, size_t *got)
{
    const struct rp_layout *layout = &feed->layout;
    const uint64_t run_bytes = layout->inner * sample_size(feed), item_bytes = layout->outer * run_bytes;
    const uint64_t first = feed->bytes / item_bytes, count = items_to_read(feed, item_bytes, room);
    *got = count * item_bytes;
    if (!count)
        return true;
    if (layout->outer == 1)
        return feed->reader->read(feed->reader, first * layout->inner, count * layout->inner, place,
                                  &feed->failure);
    void *scratch = realloc(feed->scratch, *got);
    if (!scratch)
        return rp_out_of_memory(&feed->failure);
    feed->scratch = scratch;
    if (!feed->reader->read(feed->reader, first * layout->inner, count * layout->inner, scratch,
                            &feed->failure))
        return false;
    transpose_matrix(place, scratch, layout->outer, count, run_bytes);
    return true;
}

static bool read_at(void *context, uint64_t offset, void *place, size_t size, rowpipe_error *error)
{
    struct live_feed *feed = context;
    const struct source *source = &feed->reader->source;
    const uint64_t began = rp_now_ns(), first = source->start + source->position;
    struct rp_error failure;
    const bool done = file_read_at(&source->file, first + offset, place, size, &failure);
    feed->read_ns += (rp_now_ns() - began) / feed->read_threads;
    return done || pass_failure(&failure, error);
}

/* What a plain file held when it was opened can be read on several threads. It may have grown since. */
static bool read_known_bytes(struct live_feed *feed)
{
    struct reader *reader = feed->reader;
    struct source *source = &reader->source;
    if (!feed->read_threads || !reader->read_some || !reader->follows_source || !source->seekable)
        return true;
    const uint64_t known = source->size - source->position;
    rowpipe_error cause;
    feed->bytes = rowpipe_live_put_from(feed->live, known, read_at, feed, feed->read_threads, &cause);
    return cause.code != ROWPIPE_OK ? fail_as(&feed->failure, &cause)
                                    : source_skip(source, feed->bytes, &feed->failure);
}

static void read_in_order(struct live_feed *feed)
{
    size_t room, got = 1;
    for (void *place; got && (place = rowpipe_live_reserve(feed->live, &room, -1));) {
        const uint64_t began = rp_now_ns();
        const bool done = feed->reader->read_some
                              ? feed->reader->read_some(feed->reader, place, room, &got, &feed->failure)
                              : read_items(feed, place, room, &got);
        feed->read_ns += rp_now_ns() - began;
        if (!done && feed->is_stopping) /* the input was cut off on purpose */
            feed->failure = (struct rp_error){0};
        if (!done)
            break;
        rowpipe_live_commit(feed->live, got);
        feed->counter->done = feed->bytes += got;
    }
}

static void *read_all(void *context)
{
    struct live_feed *feed = context;
    if (read_known_bytes(feed))
        read_in_order(feed);
    rowpipe_live_end(feed->live);
    return NULL;
}

static void wake(int signal)
{
}

/* The thread's signals are left to the main thread, but for the one that wakes it. */
static bool start_thread(struct live_feed *feed, struct rp_error *error)
{
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = wake, .sa_flags = SA_RESTART}, NULL);
    const sigset_t signals = hold_signals();
    sigset_t waking;
    sigemptyset(&waking);
    sigaddset(&waking, WAKE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &waking, NULL);
    const int failure = pthread_create(&feed->thread, NULL, read_all, feed);
    release_signals(&signals);
    feed->is_running = !failure;
    return !failure || rp_fail(error, RP_FAILED, "cannot start a thread: %s", strerror(failure));
}

/* Puts an empty file in the pipe's place. The signal restarts a read that is waiting, which then finds the
 * end. */
static void end_pipe(struct live_feed *feed)
{
    const int empty = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup3(empty, feed->reader->source.file.descriptor, O_CLOEXEC);
    close(empty);
    pthread_kill(feed->thread, WAKE_SIGNAL);
}

bool live_feed_start(struct live_feed *feed, struct rp_error *error)
{
    struct reader *reader = feed->reader;
    const uint64_t run = feed->layout.length * feed->layout.inner;
    const struct pieces pieces = {.layout = {1, feed->layout.outer, run}, .rows = RP_MIB, .uneven = true};
    if (!reader->read_some && !reader->prepare(reader, &pieces, error))
        return false;
    counter_start(feed->counter, "running", reader->read_some ? 0 : rowpipe_array_bytes(&reader->array));
    if (reader->source.is_pipe)
        fcntl(reader->source.file.descriptor, F_SETPIPE_SZ, (int)PIPE_BYTES);
    return start_thread(feed, error);
}

void live_feed_stop(struct live_feed *feed)
{
    if (!feed->is_running)
        return;
    rowpipe_live_end(feed->live);
    feed->is_stopping = true;
    if (feed->reader->source.is_pipe)
        end_pipe(feed);
    pthread_join(feed->thread, NULL);
    feed->is_running = false;
    free(feed->scratch);
}
