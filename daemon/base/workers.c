#include "daemon/base/workers.h"

#include <string.h>

static void *work(void *argument)
{
    struct rp_workers *workers = argument;
    pthread_setname_np(pthread_self(), "rowpipe-prepare");
    pthread_mutex_lock(&workers->lock);
    while (!workers->closing || !rp_list_empty(&workers->queue)) {
        if (rp_list_empty(&workers->queue)) {
            pthread_cond_wait(&workers->changed, &workers->lock);
            continue;
        }
        struct rp_task *task = RP_CONTAINER(rp_list_pop(&workers->queue), struct rp_task, link);
        pthread_mutex_unlock(&workers->lock);
        task->run(task);
        pthread_mutex_lock(&workers->lock);
        workers->unfinished--;
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

/* Returns an errno. */
static int add_thread(struct rp_workers *workers)
{
    const int failure = pthread_create(&workers->threads[workers->count], NULL, work, workers);
    workers->count += !failure;
    return failure;
}

/* One thread is started now, so that tasks still run if no more can be created. */
bool rp_workers_init(struct rp_workers *workers, struct rp_error *error)
{
    *workers = (struct rp_workers){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    rp_list_init(&workers->queue);
    const int failure = add_thread(workers);
    return !failure || rp_fail(error, RP_FAILED, "cannot start a thread: %s", strerror(failure));
}

void rp_workers_destroy(struct rp_workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->closing = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (unsigned each = 0; each < workers->count; each++)
        pthread_join(workers->threads[each], NULL);
}

void rp_workers_submit(struct rp_workers *workers, struct rp_task *task)
{
    pthread_mutex_lock(&workers->lock);
    rp_list_append(&workers->queue, &task->link);
    if (++workers->unfinished > workers->count && workers->count < RP_MAX_WORKERS)
        add_thread(workers);
    pthread_cond_signal(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
}
