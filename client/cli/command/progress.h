/* A progress bar, where standard error is a terminal. A thread of its own draws it, so it keeps time through
 * a stalled pipe or a library's long call. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>

#include "client/cli/io/progress_counter.h"

/* Zero is a valid start. */
struct progress {
    struct progress_counter counter;
    char prefix[48]; /* "3/10 " */
    bool showing;
    pthread_t thread;
    sem_t stop;
    struct sigaction usual_interrupt;
};

/* Work that ends within a moment draws nothing. Until it is hidden, print nothing and start no process. */
void progress_show(struct progress *progress, const char *activity);

/* Leaves a clean line. Harmless if it is not showing. */
void progress_hide(struct progress *progress);
