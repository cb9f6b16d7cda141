#pragma once

#include <pthread.h>
#include <signal.h>

/* As pthread_create, for a thread that blocks every signal, and so leaves them to the program's own. */
static inline int rp_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    const int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return failure;
}
