#include "client/lib/job/read_ahead.h"

#include <stdlib.h>

#include "common/thread.h"
#include "common/util.h"

struct slot {
    bool is_read, failed;
    struct rp_error error;
};

struct rp_read_ahead {
    struct rp_read_ahead_options options;
    pthread_t threads[RP_MOST_READ_THREADS];
    unsigned thread_count;

    pthread_mutex_t lock; /* of all that follows */
    pthread_cond_t has_room, next_is_read;
    uint64_t begun, taken, released;
    bool is_stopping;
    struct slot slots[];
};

static struct slot *slot_of(struct rp_read_ahead *ahead, uint64_t piece)
{
    return &ahead->slots[piece % ahead->options.slots];
}

/* Called with the lock, which it lets go while it reads. */
static void read_next(struct rp_read_ahead *ahead)
{
    const uint64_t piece = ahead->begun++;
    struct slot *slot = slot_of(ahead, piece);
    pthread_mutex_unlock(&ahead->lock);
    slot->failed = !ahead->options.read(ahead->options.context, piece, &slot->error);
    pthread_mutex_lock(&ahead->lock);
    slot->is_read = true;
    if (piece == ahead->taken)
        pthread_cond_signal(&ahead->next_is_read);
}

static void *keep_reading(void *argument)
{
    struct rp_read_ahead *ahead = argument;
    pthread_setname_np(pthread_self(), "rowpipe-read");
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->is_stopping && ahead->begun < ahead->options.pieces) {
        if (ahead->begun < ahead->released + ahead->options.slots)
            read_next(ahead);
        else
            pthread_cond_wait(&ahead->has_room, &ahead->lock);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

struct rp_read_ahead *rp_read_ahead_start(const struct rp_read_ahead_options *options)
{
    struct rp_read_ahead *ahead = calloc(1, sizeof *ahead + options->slots * sizeof *ahead->slots);
    if (!ahead)
        return NULL;
    *ahead = (struct rp_read_ahead){
        .options = *options,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_room = PTHREAD_COND_INITIALIZER,
        .next_is_read = PTHREAD_COND_INITIALIZER,
    };
    while (ahead->thread_count < rp_min(options->threads, RP_COUNT(ahead->threads)) &&
           rp_thread_start(&ahead->threads[ahead->thread_count], keep_reading, ahead) == 0)
        ahead->thread_count++;
    return ahead;
}

bool rp_read_ahead_take(struct rp_read_ahead *ahead, struct rp_error *error)
{
    pthread_mutex_lock(&ahead->lock);
    struct slot *slot = slot_of(ahead, ahead->taken);
    if (ahead->begun == ahead->taken)
        read_next(ahead);
    while (!slot->is_read)
        pthread_cond_wait(&ahead->next_is_read, &ahead->lock);
    slot->is_read = false;
    ahead->taken++;
    pthread_mutex_unlock(&ahead->lock);
    if (slot->failed)
        *error = slot->error;
    return !slot->failed;
}

void rp_read_ahead_release(struct rp_read_ahead *ahead)
{
    pthread_mutex_lock(&ahead->lock);
    ahead->released++;
    pthread_mutex_unlock(&ahead->lock);
    pthread_cond_signal(&ahead->has_room);
}

void rp_read_ahead_stop(struct rp_read_ahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->is_stopping = true;
    pthread_mutex_unlock(&ahead->lock);
    pthread_cond_broadcast(&ahead->has_room);
    for (unsigned i = 0; i < ahead->thread_count; i++)
        pthread_join(ahead->threads[i], NULL);
    free(ahead);
}
