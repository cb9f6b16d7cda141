#include "client/lib/live/copiers.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/spin.h"
#include "common/thread.h"

/* With the producer, they take about half the cores, as a file's readers do. */
#define MOST_HELPERS 7

/* One thread takes 3 us over a part, so no thread waits long for another's last. */
#define PART_BYTES (16 * RP_KIB)

/* A large copy repays waking the helpers. A smaller one is shared only if it follows closely on another, as
 * the helpers then stay awake from one to the next. */
#define LARGE_COPY_BYTES RP_MIB
#define SMALLEST_SHARED_BYTES (128 * RP_KIB)

struct rp_copiers {
    /* The copy in progress, which stays as it is while any part is uncopied. */
    uint8_t *to;
    const uint8_t *from;
    size_t size, parts;
    atomic_size_t unclaimed, uncopied;

    uint64_t last_copy_ns; /* when it ended */
    bool may_spin;
    unsigned most_helpers;
    pid_t process;

    pthread_mutex_t lock; /* for changing all that follows */
    pthread_cond_t has_wakeups;
    pthread_t helpers[MOST_HELPERS];
    unsigned started, wakeups;
    atomic_uint awake; /* or about to be */
    atomic_bool is_stopping;
};

static void copy_unclaimed(struct rp_copiers *copiers)
{
    size_t copied = 0;
    for (size_t left = copiers->unclaimed; left;) {
        if (!atomic_compare_exchange_weak(&copiers->unclaimed, &left, left - 1))
            continue;
        const size_t offset = (copiers->parts - left) * PART_BYTES;
        memcpy(copiers->to + offset, copiers->from + offset, rp_min(PART_BYTES, copiers->size - offset));
        copied++;
        left--;
    }
    copiers->uncopied -= copied;
}

static void *help(void *argument);

/* Wakes or starts helpers until so many are awake, or the system allows no more. */
static void wake_helpers(struct rp_copiers *copiers, unsigned wanted)
{
    if (copiers->awake >= wanted)
        return;
    pthread_mutex_lock(&copiers->lock);
    for (; copiers->awake < wanted && !copiers->is_stopping; copiers->awake++) {
        if (copiers->awake < copiers->started) {
            copiers->wakeups++;
            pthread_cond_signal(&copiers->has_wakeups);
        } else if (rp_thread_start(&copiers->helpers[copiers->started], help, copiers) == 0) {
            copiers->started++;
        } else {
            break;
        }
    }
    pthread_mutex_unlock(&copiers->lock);
}

static void sleep_until_woken(struct rp_copiers *copiers)
{
    pthread_mutex_lock(&copiers->lock);
    copiers->awake--;
    while (!copiers->wakeups && !copiers->is_stopping)
        pthread_cond_wait(&copiers->has_wakeups, &copiers->lock);
    copiers->wakeups -= !copiers->is_stopping;
    pthread_mutex_unlock(&copiers->lock);
}

/* The producer wakes only one helper, which then wakes the others. */
static void *help(void *argument)
{
    struct rp_copiers *copiers = argument;
    pthread_setname_np(pthread_self(), "rowpipe-copy");
    struct rp_spinner spinner = {.allowed = copiers->may_spin};
    rp_spin_from(&spinner, rp_now_ns());
    while (!copiers->is_stopping) {
        if (copiers->unclaimed) {
            wake_helpers(copiers, copiers->most_helpers);
            copy_unclaimed(copiers);
        } else if (rp_spin(&spinner)) {
            continue;
        } else {
            sleep_until_woken(copiers);
        }
        rp_spin_from(&spinner, rp_now_ns());
    }
    return NULL;
}

static void copy_together(struct rp_copiers *copiers, void *to, const void *from, size_t size)
{
    copiers->to = to;
    copiers->from = from;
    copiers->size = size;
    copiers->uncopied = copiers->parts = rp_divide_up(size, PART_BYTES);
    copiers->unclaimed = copiers->parts;
    wake_helpers(copiers, 1);
    copy_unclaimed(copiers);
    while (copiers->uncopied)
        sched_yield();
}

void rp_copiers_copy(struct rp_copiers *copiers, void *to, const void *from, size_t size)
{
    if (size < SMALLEST_SHARED_BYTES || !copiers->most_helpers) {
        memcpy(to, from, size);
        return;
    }
    if (size >= LARGE_COPY_BYTES || (copiers->may_spin && rp_now_ns() - copiers->last_copy_ns < RP_SPIN_NS))
        copy_together(copiers, to, from, size);
    else
        memcpy(to, from, size);
    copiers->last_copy_ns = rp_now_ns();
}

struct rp_copiers *rp_copiers_create(void)
{
    struct rp_copiers *copiers = malloc(sizeof *copiers);
    struct rp_spinner spinner;
    rp_spinner_init(&spinner);
    if (copiers)
        *copiers = (struct rp_copiers){
            .may_spin = spinner.allowed,
            .most_helpers = (unsigned)rp_min(rp_core_count() / 2, MOST_HELPERS),
            .process = getpid(),
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .has_wakeups = PTHREAD_COND_INITIALIZER,
        };
    return copiers;
}

void rp_copiers_destroy(struct rp_copiers *copiers)
{
    if (copiers && copiers->process == getpid()) { /* a fork does not copy the threads */
        pthread_mutex_lock(&copiers->lock);
        copiers->is_stopping = true;
        pthread_mutex_unlock(&copiers->lock);
        pthread_cond_broadcast(&copiers->has_wakeups);
        for (unsigned i = 0; i < copiers->started; i++)
            pthread_join(copiers->helpers[i], NULL);
    }
    free(copiers);
}
