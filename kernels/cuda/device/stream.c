#include "kernels/cuda/device/stream.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "kernels/cuda/base/checkpoint.h"
#include "kernels/cuda/base/thread.h"
#include "kernels/cuda/device/compute.h"
#include "kernels/cuda/device/copy.h"
#include "kernels/cuda/device/workspace.h"

/* One more than can be in use, so that a chunk can be timed from the last event of the one before. */
#define RING (RP_CUDA_SMALL_SLOTS + 1)

struct slot {
    struct rp_chunk *chunk;
    cudaEvent_t events[RP_STAMP_COUNT];
    struct rp_cuda_buffer loan; /* a workspace for a chunk that the stream's cannot hold */
    struct rp_cuda_rows rows;
    bool begun; /* its upload is queued, or has failed */
    uint64_t launched_at;
    bool follows; /* it was queued behind another chunk */
};

struct rp_cuda_stream {
    struct rp_cuda_device *device;
    unsigned track;
    cudaStream_t handle;
    struct rp_cuda_buffer workspace; /* the slots share it, since their chunks run in order */
    atomic_uint load;
    struct rp_cuda_checkpoints checkpoints;
    unsigned *flag; /* kernels write it themselves, since a copy could queue behind downloads */

    pthread_t thread;
    uint64_t last_end; /* the last stamp of the last chunk, or 0 if it failed; the thread's own */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool closing;
    uint64_t retired, launched, submitted; /* counts of chunks, each at most the next */
    struct slot slots[RING];
};

static struct slot *slot_at(struct rp_cuda_stream *stream, uint64_t number)
{
    return &stream->slots[number % RING];
}

static bool fits(const struct rp_cuda_stream *stream, const struct rp_chunk *chunk)
{
    return rp_cuda_workspace_bytes(chunk) <= stream->workspace.bytes;
}

/* True when launching the chunk waits for neither staging nor memory. */
static bool is_prompt(const struct rp_cuda_stream *stream, const struct rp_chunk *chunk)
{
    return rp_cuda_is_pinned(chunk) && fits(stream, chunk);
}

static bool mark(struct rp_cuda_stream *stream, struct slot *slot, enum rp_stamp stamp)
{
    return rp_cuda_check(cudaEventRecord(slot->events[stamp], stream->handle), "record an event",
                         &slot->chunk->error);
}

/* Queues a chunk's upload. A failure stays in the chunk until it is retired. */
static bool begin(struct rp_cuda_stream *stream, struct slot *slot)
{
    struct rp_chunk *chunk = slot->chunk;
    struct rp_error *error = &chunk->error;
    slot->begun = true;
    if (!rp_cuda_enter(stream->device->options.index, error))
        return false;
    if (!fits(stream, chunk) && !rp_cuda_allocate(&stream->device->memory, rp_cuda_workspace_bytes(chunk),
                                                  RP_LENT, stream->handle, &slot->loan, error))
        return false;

    void *workspace = slot->loan.data ? slot->loan.data : stream->workspace.data;
    slot->launched_at = rp_now_ns();
    return rp_cuda_lay_out(chunk, workspace, stream->handle, &slot->rows, error) &&
           mark(stream, slot, RP_STAMP_UPLOAD) &&
           (!rp_cuda_uploads(chunk) ||
            (rp_cuda_upload_chunk(chunk, &slot->rows, error) && mark(stream, slot, RP_STAMP_COMPUTE)));
}

static bool download(struct rp_cuda_stream *stream, struct slot *slot)
{
    struct rp_chunk *chunk = slot->chunk;
    return mark(stream, slot, RP_STAMP_DOWNLOAD) &&
           rp_cuda_download(&chunk->result, rp_chunk_result_type(chunk->program->plan), slot->rows.data,
                            rp_cuda_is_small(chunk), stream->handle, &chunk->error);
}

/* Queues all of a chunk's work that is not yet queued. */
static bool launch(struct rp_cuda_stream *stream, struct slot *slot)
{
    struct rp_chunk *chunk = slot->chunk;
    struct rp_error *error = &chunk->error;
    if (!slot->begun)
        begin(stream, slot);
    slot->rows.flag = stream->flag;
    if (chunk->tier == RP_TIER_HEAVIEST) {
        stream->checkpoints.chunk = chunk;
        slot->rows.checkpoints = &stream->checkpoints;
    }
    return error->code == RP_OK &&
           (chunk->folds ? rp_cuda_fold : rp_cuda_compute)(rp_cuda_program_of(chunk), &slot->rows, error) &&
           (!rp_cuda_downloads(chunk) || download(stream, slot)) && mark(stream, slot, RP_STAMP_END);
}

static bool add_elapsed(uint64_t *time, cudaEvent_t from, cudaEvent_t to, struct rp_error *error)
{
    float ms;
    if (!rp_cuda_check(cudaEventElapsedTime(&ms, from, to), "time a chunk", error))
        return false;
    *time += (uint64_t)(1e6 * ms);
    return true;
}

/* A copy that is not made has no event of its own. */
static cudaEvent_t event_at(const struct slot *slot, int stamp)
{
    if (stamp == RP_STAMP_COMPUTE && !rp_cuda_uploads(slot->chunk))
        stamp = RP_STAMP_UPLOAD;
    if (stamp == RP_STAMP_DOWNLOAD && !rp_cuda_downloads(slot->chunk))
        stamp = RP_STAMP_END;
    return slot->events[stamp];
}

/* Events give only intervals, in a float. So each chunk is placed afresh: after the one that it followed, but
 * no earlier than its launch and no later than now. That leaves the two clocks no room to drift apart. */
static bool stamp(struct rp_cuda_stream *stream, const struct slot *slot, const struct slot *previous)
{
    struct rp_chunk *chunk = slot->chunk;
    uint64_t start = 0, offsets[RP_STAMP_COUNT] = {0};
    if (slot->follows && stream->last_end) {
        start = stream->last_end;
        if (!add_elapsed(&start, previous->events[RP_STAMP_END], event_at(slot, RP_STAMP_UPLOAD),
                         &chunk->error))
            return false;
    }
    for (int i = 1; i < RP_STAMP_COUNT; i++) {
        offsets[i] = offsets[i - 1];
        if (!add_elapsed(&offsets[i], event_at(slot, i - 1), event_at(slot, i), &chunk->error))
            return false;
    }
    start = rp_min(rp_max(start, slot->launched_at), rp_now_ns() - offsets[RP_STAMP_END]);
    for (int i = 0; i < RP_STAMP_COUNT; i++)
        chunk->stamps[i] = start + offsets[i];
    return true;
}

/* Returns when the GPU has done with the slot's chunk, for better or worse. */
static void await(struct rp_cuda_stream *stream, struct slot *slot, const struct slot *previous)
{
    struct rp_chunk *chunk = slot->chunk;
    if (chunk->error.code == RP_OK &&
        rp_cuda_check(cudaEventSynchronize(slot->events[RP_STAMP_END]), "run a chunk", &chunk->error) &&
        stamp(stream, slot, previous)) {
        stream->last_end = chunk->stamps[RP_STAMP_END];
    } else {
        /* Copies that were queued before the failure may still touch the views. */
        if (cudaStreamSynchronize(stream->handle) != cudaSuccess)
            cudaGetLastError();
        const uint64_t now = rp_now_ns();
        for (int i = 0; i < RP_STAMP_COUNT; i++)
            chunk->stamps[i] = now;
        stream->last_end = 0;
    }
    rp_cuda_free(&stream->device->memory, stream->handle, &slot->loan);
}

/* This and retire_oldest are called with the lock held, and drop it while they work. */
static void launch_next(struct rp_cuda_stream *stream)
{
    struct slot *slot = slot_at(stream, stream->launched);
    if (!slot->begun)
        slot->follows = stream->retired < stream->launched;
    pthread_mutex_unlock(&stream->lock);
    launch(stream, slot);
    pthread_mutex_lock(&stream->lock);
    stream->launched++;
}

static void retire_oldest(struct rp_cuda_stream *stream)
{
    struct slot *slot = slot_at(stream, stream->retired);
    const struct slot *previous = slot_at(stream, stream->retired + RING - 1);
    struct rp_chunk *chunk = slot->chunk;
    pthread_mutex_unlock(&stream->lock);
    await(stream, slot, previous);

    pthread_mutex_lock(&stream->lock);
    stream->retired++;
    pthread_mutex_unlock(&stream->lock);
    atomic_fetch_sub(&stream->load, 1);
    chunk->done(chunk);
    rp_cuda_enter_regardless(stream->device); /* that may have submitted a chunk to another GPU */
    pthread_mutex_lock(&stream->lock);
}

static bool has_room(const struct rp_cuda_stream *stream)
{
    return stream->launched - stream->retired < RP_CUDA_SLOTS;
}

/* A launch that may have to wait is put off until it would keep no other chunk waiting. */
static bool may_launch_next(struct rp_cuda_stream *stream)
{
    return stream->launched < stream->submitted && has_room(stream) &&
           (stream->launched == stream->retired ||
            is_prompt(stream, slot_at(stream, stream->launched)->chunk));
}

static void *serve(void *argument)
{
    struct rp_cuda_stream *stream = argument;
    rp_cuda_enter_regardless(stream->device);

    pthread_mutex_lock(&stream->lock);
    while (!stream->closing) {
        if (may_launch_next(stream))
            launch_next(stream);
        else if (stream->retired < stream->launched)
            retire_oldest(stream);
        else
            pthread_cond_wait(&stream->changed, &stream->lock);
    }
    pthread_mutex_unlock(&stream->lock);
    return NULL;
}

cudaStream_t rp_cuda_stream_handle(const struct rp_cuda_stream *stream)
{
    return stream->handle;
}

unsigned rp_cuda_stream_load(const struct rp_cuda_stream *stream)
{
    return atomic_load(&stream->load);
}

void rp_cuda_stream_claim(struct rp_cuda_stream *stream)
{
    atomic_fetch_add(&stream->load, 1);
}

void rp_cuda_stream_submit(struct rp_cuda_stream *stream, struct rp_chunk *chunk)
{
    chunk->error.code = RP_OK;
    chunk->track = stream->track;

    pthread_mutex_lock(&stream->lock);
    struct slot *slot = slot_at(stream, stream->submitted);
    slot->chunk = chunk;
    slot->begun = false;
    /* The upload runs while the thread wakes. So does a single kernel, which is always quick to launch. */
    if (stream->launched == stream->submitted && has_room(stream) && is_prompt(stream, chunk)) {
        slot->follows = stream->retired < stream->launched;
        begin(stream, slot);
        if (rp_cuda_program_of(chunk)->is_one_pass) {
            launch(stream, slot);
            stream->launched++;
        }
    }
    stream->submitted++;
    pthread_cond_signal(&stream->changed);
    pthread_mutex_unlock(&stream->lock);
}

static bool create_events(struct rp_cuda_stream *stream, struct rp_error *error)
{
    for (struct slot *slot = stream->slots; slot < stream->slots + RING; slot++)
        for (int i = 0; i < RP_STAMP_COUNT; i++)
            if (!rp_cuda_check(cudaEventCreate(&slot->events[i]), "create an event", error) ||
                !rp_cuda_check(cudaEventRecord(slot->events[i], stream->handle), "record an event", error))
                return false;
    return true;
}

static bool create_flag(struct rp_cuda_stream *stream, struct rp_error *error)
{
    if (!rp_cuda_check(cudaHostAlloc((void **)&stream->flag, sizeof *stream->flag, cudaHostAllocMapped),
                       "pin memory", error))
        return false;
    *stream->flag = 0;
    return true;
}

/* The driver sets up a stream's copies when they are first used. */
static bool warm(struct rp_cuda_stream *stream, struct rp_error *error)
{
    uint8_t samples[4] = {0};
    const struct rp_view view = {.data = samples, .span = {.length = 2, .inner = 2, .count = 1}};
    return rp_cuda_upload(&view, RP_U8, stream->workspace.data, false, stream->handle, error) &&
           rp_cuda_download(&view, RP_U8, stream->workspace.data, false, stream->handle, error) &&
           rp_cuda_check(cudaStreamSynchronize(stream->handle), "warm up", error);
}

static void destroy(struct rp_cuda_stream *stream)
{
    rp_cuda_free(&stream->device->memory, stream->handle, &stream->workspace);
    for (struct slot *slot = stream->slots; slot < stream->slots + RING; slot++)
        for (int i = 0; i < RP_STAMP_COUNT && slot->events[i]; i++)
            cudaEventDestroy(slot->events[i]);
    rp_cuda_checkpoints_destroy(&stream->checkpoints);
    if (stream->flag)
        cudaFreeHost(stream->flag);
    if (stream->handle)
        cudaStreamDestroy(stream->handle);
    pthread_cond_destroy(&stream->changed);
    pthread_mutex_destroy(&stream->lock);
    free(stream);
}

/* Lower numbers go first, and 0 is the last. */
static int priority_of(enum rp_tier tier)
{
    return tier == RP_TIER_HEAVIEST ? 0 : tier == RP_TIER_SMALL ? -2 : -1;
}

struct rp_cuda_stream *rp_cuda_stream_open(struct rp_cuda_device *device, unsigned track, enum rp_tier tier,
                                           uint64_t workspace_bytes, struct rp_error *error)
{
    struct rp_cuda_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        rp_out_of_memory(error);
        return NULL;
    }
    stream->device = device;
    stream->track = track;
    pthread_mutex_init(&stream->lock, NULL);
    pthread_cond_init(&stream->changed, NULL);

    if (rp_cuda_check(cudaStreamCreateWithPriority(&stream->handle, cudaStreamNonBlocking, priority_of(tier)),
                      "create a stream", error) &&
        rp_cuda_allocate(&device->memory, workspace_bytes, RP_FIXED, stream->handle, &stream->workspace,
                         error) &&
        (tier != RP_TIER_HEAVIEST || rp_cuda_checkpoints_init(&stream->checkpoints, &device->base, error)) &&
        create_events(stream, error) && create_flag(stream, error) && warm(stream, error) &&
        rp_cuda_start_thread(&stream->thread, serve, stream, error))
        return stream;
    destroy(stream);
    return NULL;
}

void rp_cuda_stream_close(struct rp_cuda_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    stream->closing = true;
    pthread_cond_signal(&stream->changed);
    pthread_mutex_unlock(&stream->lock);
    pthread_join(stream->thread, NULL);
    destroy(stream);
}
