/* Starts a thread of the CUDA device. */
#pragma once

#include <pthread.h>
#include <string.h>

#include "common/error.h"

static inline bool rp_cuda_start_thread(pthread_t *thread, void *(*run)(void *), void *argument,
                                        struct rp_error *error)
{
    const int failure = pthread_create(thread, NULL, run, argument);
    if (failure)
        return rp_fail(error, RP_FAILED, "cannot start a thread for the GPU: %s", strerror(failure));
    pthread_setname_np(*thread, "rowpipe-cuda");
    return true;
}
