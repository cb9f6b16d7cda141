#include "client/cli/io/threads.h"

#include "common/thread.h"
#include "common/util.h"

enum { MOST_THREADS = 64 };

void run_on_threads(size_t count, void *(*work)(void *context), void *context)
{
    pthread_t threads[MOST_THREADS];
    size_t started = 0;
    while (started + 1 < rp_min(count, MOST_THREADS) && !rp_thread_start(&threads[started], work, context))
        started++;
    work(context);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}
