#include "daemon/base/line_writer.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/list.h"
#include "common/thread.h"

#define LONGEST_STALL_S 1
#define LONGEST_FLUSH_NS (5000 * RP_NS_PER_MS)

struct queued_lines {
    struct rp_link link;
    size_t size;
    char lines[];
};

struct rp_line_writer {
    int descriptor;
    size_t most_bytes;
    pthread_mutex_t lock;
    pthread_cond_t queued, written;
    struct rp_link entries;
    size_t bytes; /* of those, and of the one being written */
    _Atomic uint64_t dropped;
};

bool rp_has_reader(int descriptor)
{
    struct stat file;
    return fstat(descriptor, &file) == 0 && !S_ISREG(file.st_mode);
}

static bool write_all(int descriptor, const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        const ssize_t written = write(descriptor, data + at, size - at);
        if (written >= 0)
            at += (size_t)written;
        else if (errno == EAGAIN) /* whoever shares the descriptor has made it non-blocking */
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static void *run(void *context)
{
    struct rp_line_writer *writer = context;
    pthread_setname_np(pthread_self(), "rowpipe-lines");
    pthread_mutex_lock(&writer->lock);
    for (;;) {
        while (rp_list_empty(&writer->entries))
            pthread_cond_wait(&writer->queued, &writer->lock);
        struct queued_lines *entry = RP_CONTAINER(rp_list_pop(&writer->entries), struct queued_lines, link);
        pthread_mutex_unlock(&writer->lock);
        writer->dropped += !write_all(writer->descriptor, entry->lines, entry->size);
        pthread_mutex_lock(&writer->lock);
        writer->bytes -= entry->size;
        free(entry);
        pthread_cond_broadcast(&writer->written);
    }
    return NULL;
}

struct rp_line_writer *rp_line_writer_start(int descriptor, size_t most_queued_bytes)
{
    struct rp_line_writer *writer = malloc(sizeof *writer);
    if (!writer)
        return NULL;
    *writer = (struct rp_line_writer){descriptor, most_queued_bytes, PTHREAD_MUTEX_INITIALIZER,
                                      PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};
    rp_list_init(&writer->entries);

    pthread_t thread;
    if (rp_thread_start(&thread, run, writer) != 0) {
        free(writer);
        return NULL;
    }
    pthread_detach(thread);
    return writer;
}

bool rp_line_writer_put(struct rp_line_writer *writer, const char *lines, size_t size)
{
    pthread_mutex_lock(&writer->lock);
    struct queued_lines *entry =
        writer->bytes + size <= writer->most_bytes ? malloc(sizeof *entry + size) : NULL;
    const bool queued = entry != NULL;
    if (queued) {
        entry->size = size;
        memcpy(entry->lines, lines, size);
        rp_list_append(&writer->entries, &entry->link);
        writer->bytes += size;
        pthread_cond_signal(&writer->queued);
    } else {
        writer->dropped++;
    }
    pthread_mutex_unlock(&writer->lock);
    return queued;
}

uint64_t rp_line_writer_dropped(struct rp_line_writer *writer)
{
    return writer->dropped;
}

bool rp_line_writer_flush(struct rp_line_writer *writer)
{
    const uint64_t until_ns = rp_now_ns() + LONGEST_FLUSH_NS;
    pthread_mutex_lock(&writer->lock);
    for (bool stalled = false; writer->bytes && !stalled && rp_now_ns() < until_ns;) {
        struct timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += LONGEST_STALL_S;
        stalled = pthread_cond_clockwait(&writer->written, &writer->lock, CLOCK_MONOTONIC, &deadline) != 0;
    }
    const bool flushed = !writer->bytes;
    pthread_mutex_unlock(&writer->lock);
    return flushed;
}
