#include "kernels/cuda/device/batch.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "common/spin.h"
#include "kernels/cuda/base/thread.h"
#include "kernels/cuda/device/compute.h"
#include "kernels/cuda/device/stream.h"
#include "kernels/cuda/device/workspace.h"

/* One launch. A stream has at most one at a time, so chunks gather while all the streams are busy. */
struct batch {
    cudaStream_t stream;
    cudaEvent_t end;
    unsigned track;
    unsigned count; /* 0 while it is free */
    struct rp_chunk *chunks[RP_CUDA_BATCH];
    uint64_t launched_at;
    struct rp_error error;
};

struct rp_cuda_batcher {
    struct rp_cuda_device *device;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t woken;
    bool asleep, closing;
    struct rp_chunk **waiting; /* oldest first */
    atomic_uint waiting_count; /* the thread watches it without the lock */

    unsigned batch_count;
    struct batch batches[]; /* the thread's own, or while it sleeps the lock holder's */
};

/* Takes the oldest waiting chunk, and those that can share its launch. The lock is held. */
static void gather(struct rp_cuda_batcher *batcher, struct batch *batch)
{
    const struct rp_program *program = batcher->waiting[0]->program;
    unsigned left = 0;
    for (unsigned i = 0; i < batcher->waiting_count; i++) {
        struct rp_chunk *chunk = batcher->waiting[i];
        if (chunk->program == program && batch->count < RP_CUDA_BATCH)
            batch->chunks[batch->count++] = chunk;
        else
            batcher->waiting[left++] = chunk;
    }
    batcher->waiting_count = left;
}

/* A failure stays in the batch until it is retired. */
static bool launch(const struct rp_cuda_batcher *batcher, struct batch *batch)
{
    struct rp_error *error = &batch->error;
    error->code = RP_OK;
    batch->launched_at = rp_now_ns();
    if (!rp_cuda_enter(batcher->device->options.index, error))
        return false;

    struct rp_cuda_rows rows[RP_CUDA_BATCH];
    for (unsigned i = 0; i < batch->count; i++)
        if (!rp_cuda_lay_out(batch->chunks[i], NULL, batch->stream, &rows[i], error))
            return false;
    return rp_cuda_compute_fused(rp_cuda_program_of(batch->chunks[0]), rows, batch->count, error) &&
           rp_cuda_check(cudaEventRecord(batch->end, batch->stream), "record an event", error);
}

/* True once the GPU has done with the batch, for better or worse. */
static bool has_ended(struct batch *batch)
{
    if (batch->error.code == RP_OK) {
        const cudaError_t status = cudaEventQuery(batch->end);
        if (status == cudaErrorNotReady)
            return false;
        if (rp_cuda_check(status, "run a chunk", &batch->error))
            return true;
    }
    /* A kernel that was queued before the failure may still touch the views. */
    if (cudaStreamSynchronize(batch->stream) != cudaSuccess)
        cudaGetLastError();
    return true;
}

/* The times are the host's, since a pair of timed events would add a fifth to them. */
static void retire(struct batch *batch)
{
    const uint64_t now = rp_now_ns();
    for (unsigned i = 0; i < batch->count; i++) {
        struct rp_chunk *chunk = batch->chunks[i];
        chunk->error = batch->error;
        chunk->track = batch->track;
        chunk->stamps[RP_STAMP_UPLOAD] = chunk->stamps[RP_STAMP_COMPUTE] = batch->launched_at;
        chunk->stamps[RP_STAMP_DOWNLOAD] = chunk->stamps[RP_STAMP_END] = now;
        chunk->done(chunk);
    }
    batch->count = 0;
}

/* Visits each stream once. Returns false if none had anything to do. */
static bool tend(struct rp_cuda_batcher *batcher)
{
    bool busy = false;
    for (struct batch *batch = batcher->batches; batch < batcher->batches + batcher->batch_count; batch++) {
        busy |= batch->count > 0;
        if (batch->count && has_ended(batch))
            retire(batch);
        if (!batch->count && batcher->waiting_count) {
            pthread_mutex_lock(&batcher->lock);
            gather(batcher, batch);
            pthread_mutex_unlock(&batcher->lock);
            launch(batcher, batch);
            busy = true;
        }
    }
    return busy;
}

/* Returns false when the batcher closes. */
static bool await_work(struct rp_cuda_batcher *batcher)
{
    pthread_mutex_lock(&batcher->lock);
    batcher->asleep = !batcher->waiting_count;
    while (batcher->asleep && !batcher->closing)
        pthread_cond_wait(&batcher->woken, &batcher->lock);
    const bool open = !batcher->closing;
    pthread_mutex_unlock(&batcher->lock);
    return open;
}

static void *serve(void *argument)
{
    struct rp_cuda_batcher *batcher = argument;
    rp_cuda_enter_regardless(batcher->device);

    struct rp_spinner spinner;
    rp_spinner_init(&spinner);
    while (await_work(batcher)) {
        do {
            for (; tend(batcher); sched_yield())
                rp_spin_from(&spinner, rp_now_ns());
        } while (rp_spin(&spinner));
    }
    return NULL;
}

void rp_cuda_batcher_submit(struct rp_cuda_batcher *batcher, struct rp_chunk *chunk)
{
    pthread_mutex_lock(&batcher->lock);
    batcher->waiting[batcher->waiting_count] = chunk;
    batcher->waiting_count++;
    const bool wakes = batcher->asleep;
    if (wakes) { /* the kernel runs while the thread wakes */
        gather(batcher, batcher->batches);
        launch(batcher, batcher->batches);
        batcher->asleep = false;
    }
    pthread_mutex_unlock(&batcher->lock);
    if (wakes)
        pthread_cond_signal(&batcher->woken);
}

static bool add_batch(struct rp_cuda_batcher *batcher, struct rp_error *error)
{
    const struct rp_cuda_device *device = batcher->device;
    struct batch *batch = &batcher->batches[batcher->batch_count];
    batch->stream =
        rp_cuda_stream_handle(rp_cuda_streams_of(batcher->device, RP_TIER_SMALL)[batcher->batch_count]);
    batch->track = device->stream_count + batcher->batch_count;
    if (!rp_cuda_check(cudaEventCreateWithFlags(&batch->end, cudaEventDisableTiming), "create an event",
                       error))
        return false;
    batcher->batch_count++;
    return rp_cuda_check(cudaEventRecord(batch->end, batch->stream), "record an event", error);
}

static bool start(struct rp_cuda_batcher *batcher, struct rp_error *error)
{
    batcher->waiting = calloc(batcher->device->base.depths[RP_TIER_SMALL], sizeof(void *));
    if (!batcher->waiting)
        return rp_out_of_memory(error);
    while (batcher->batch_count < batcher->device->options.streams)
        if (!add_batch(batcher, error))
            return false;
    return rp_cuda_start_thread(&batcher->thread, serve, batcher, error);
}

static void destroy(struct rp_cuda_batcher *batcher)
{
    for (unsigned i = 0; i < batcher->batch_count; i++)
        cudaEventDestroy(batcher->batches[i].end);
    pthread_cond_destroy(&batcher->woken);
    pthread_mutex_destroy(&batcher->lock);
    free(batcher->waiting);
    free(batcher);
}

struct rp_cuda_batcher *rp_cuda_batcher_open(struct rp_cuda_device *device, struct rp_error *error)
{
    struct rp_cuda_batcher *batcher =
        calloc(1, sizeof *batcher + device->options.streams * sizeof *batcher->batches);
    if (!batcher) {
        rp_out_of_memory(error);
        return NULL;
    }
    batcher->device = device;
    /* It is held for far less time than a sleep takes. */
    batcher->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    pthread_cond_init(&batcher->woken, NULL);
    if (start(batcher, error))
        return batcher;
    destroy(batcher);
    return NULL;
}

void rp_cuda_batcher_close(struct rp_cuda_batcher *batcher)
{
    pthread_mutex_lock(&batcher->lock);
    batcher->closing = true;
    pthread_cond_signal(&batcher->woken);
    pthread_mutex_unlock(&batcher->lock);
    pthread_join(batcher->thread, NULL);
    destroy(batcher);
}
