/* The thread that reads a file or a pipe into a live input. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/cli/array/format.h"

struct live_feed {
    /* Set these, and leave the rest zero. */
    rowpipe_live *live;
    struct reader *reader;
    struct progress_counter *counter;
    struct rp_layout layout; /* of the file, with the live input's items along the middle axis */
    size_t read_threads;     /* for a plain file of bare samples */

    pthread_t thread;
    bool is_running;
    atomic_bool is_stopping;
    void *scratch;
    uint64_t bytes;
    _Atomic uint64_t read_ns; /* of several threads, their mean */
    struct rp_error failure;  /* with no code, unless reading failed */
};

/* The thread ends the live input when it has read all, or fails. */
bool live_feed_start(struct live_feed *feed, struct rp_error *error);

/* Ends the live input where it is. Afterwards the feed's counts and its failure may be read. Harmless to
 * repeat. */
void live_feed_stop(struct live_feed *feed);
