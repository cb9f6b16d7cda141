#include "kernels/cuda/base/transform.h"

#include <stdlib.h>

/* A batch of this size takes a few microseconds, so that a chunk of one row loses little by running
 * it all. */
#define MOST_BATCH_BYTES (4 * RP_MIB)

#define LONG_ROW_BYTES RP_MIB

/* Transforms that no program uses are kept up to this number, these bytes, and this fraction of
 * the budget. */
#define MOST_IDLE 64
#define MOST_IDLE_BYTES (256 * RP_MIB)
#define IDLE_SHARE 8

/* Planning shares the driver with the chunks that are running, so few threads plan at once. */
#define MOST_PLANNERS 4

/* cuFFT takes a length with a larger prime factor through Bluestein's convolution. */
#define LARGEST_RADIX 127

/* An allowance for what even the shortest plan keeps. */
#define LEAST_TABLE_BYTES (64 * RP_KIB)

static bool check(cufftResult result, const char *action, struct rp_error *error)
{
    if (result == CUFFT_SUCCESS)
        return true;
    cudaGetLastError();
    if (result == CUFFT_ALLOC_FAILED)
        return rp_fail(error, RP_FAILED, "cuFFT failed to %s: out of memory", action);
    return rp_fail(error, RP_FAILED, "cuFFT failed to %s: error %d", action, (int)result);
}

static uint64_t point_bytes(bool is_double)
{
    return is_double ? sizeof(cufftDoubleComplex) : sizeof(cufftComplex);
}

static uint64_t row_bytes(const struct rp_cuda_transform *transform)
{
    return transform->length * point_bytes(transform->is_double);
}

static unsigned lanes_for(const struct rp_cuda_transforms *cache, uint64_t length, bool is_double)
{
    return length * point_bytes(is_double) <= LONG_ROW_BYTES ? cache->tracks : 1;
}

static bool is_smooth(uint64_t length)
{
    for (uint64_t radix = 2; radix <= LARGEST_RADIX; radix++)
        while (length % radix == 0)
            length /= radix;
    return length == 1;
}

/* cuFFT does not say what its tables take. This allows a twiddle for each point, or for Bluestein's
 * convolution a chirp and its padded spectrum. */
uint64_t rp_cuda_transform_table_bytes(const struct rp_cuda_transforms *cache, uint64_t length,
                                       bool is_double)
{
    uint64_t padded = 1;
    while (padded < 2 * length - 1)
        padded *= 2;
    const uint64_t points = is_smooth(length) ? length : length + padded;
    return lanes_for(cache, length, is_double) * rp_max(points * point_bytes(is_double), LEAST_TABLE_BYTES);
}

static bool add_lane(struct rp_cuda_transform *transform, struct rp_error *error)
{
    struct rp_cuda_lane *lane = &transform->lanes[transform->lane_count];
    *lane = (struct rp_cuda_lane){.lock = PTHREAD_MUTEX_INITIALIZER};
    if (!check(cufftCreate(&lane->handle), "start", error))
        return false;
    transform->lane_count++;

    long long length = (long long)transform->length;
    size_t work_bytes;
    if (!check(cufftSetAutoAllocation(lane->handle, false), "plan", error) ||
        !check(cufftMakePlanMany64(lane->handle, 1, &length, NULL, 1, length, NULL, 1, length,
                                   transform->is_double ? CUFFT_Z2Z : CUFFT_C2C, (long long)transform->batch,
                                   &work_bytes),
               "plan", error))
        return false;
    transform->work_bytes = rp_max(transform->work_bytes, work_bytes);
    return rp_cuda_check(cudaEventCreateWithFlags(&lane->last_run, cudaEventDisableTiming), "create an event",
                         error);
}

static void destroy(struct rp_cuda_transforms *cache, struct rp_cuda_transform *transform)
{
    for (struct rp_cuda_lane *lane = transform->lanes; lane < transform->lanes + transform->lane_count;
         lane++) {
        cufftDestroy(lane->handle);
        if (lane->last_run)
            cudaEventDestroy(lane->last_run);
        pthread_mutex_destroy(&lane->lock);
    }
    rp_budget_give(&cache->memory->budget, transform->table_bytes, RP_KEPT);
    free(transform);
}

static bool add_lanes(struct rp_cuda_transforms *cache, struct rp_cuda_transform *transform,
                      struct rp_error *error)
{
    const unsigned lanes = lanes_for(cache, transform->length, transform->is_double);
    bool ok = true;
    while (sem_wait(&cache->planners) != 0) {
    }
    while (ok && transform->lane_count < lanes)
        ok = add_lane(transform, error);
    sem_post(&cache->planners);
    return ok;
}

static struct rp_cuda_transform *make(struct rp_cuda_transforms *cache, uint64_t length, bool is_double,
                                      struct rp_error *error)
{
    struct rp_cuda_transform *transform =
        malloc(sizeof *transform + cache->tracks * sizeof *transform->lanes);
    if (!transform) {
        rp_out_of_memory(error);
        return NULL;
    }
    *transform = (struct rp_cuda_transform){.length = length, .is_double = is_double, .users = 1};
    transform->batch = rp_max(cache->batch_bytes / row_bytes(transform), 1);
    const uint64_t table_bytes = rp_cuda_transform_table_bytes(cache, length, is_double);
    if (rp_cuda_reserve(cache->memory, table_bytes, RP_KEPT, error)) {
        transform->table_bytes = table_bytes;
        if (add_lanes(cache, transform, error))
            return transform;
    }
    destroy(cache, transform);
    return NULL;
}

static void destroy_each(struct rp_cuda_transforms *cache, struct rp_link *list)
{
    while (!rp_list_empty(list))
        destroy(cache, RP_CONTAINER(rp_list_pop(list), struct rp_cuda_transform, link));
}

/* Destroys the idle transforms that pass these bytes, sparing the latest. False if none did. */
static bool trim(struct rp_cuda_transforms *cache, uint64_t most_bytes)
{
    struct rp_link surplus;
    rp_list_init(&surplus);
    uint64_t idle = 0, idle_bytes = 0;

    pthread_mutex_lock(&cache->lock);
    for (struct rp_link *link = cache->all.previous, *earlier; link != &cache->all; link = earlier) {
        const struct rp_cuda_transform *transform = RP_CONTAINER(link, struct rp_cuda_transform, link);
        earlier = link->previous;
        if (transform->users)
            continue;
        if (idle < MOST_IDLE && idle_bytes + transform->table_bytes <= most_bytes) {
            idle++;
            idle_bytes += transform->table_bytes;
        } else {
            rp_list_remove(link);
            rp_list_append(&surplus, link);
        }
    }
    pthread_mutex_unlock(&cache->lock);

    const bool found = !rp_list_empty(&surplus);
    destroy_each(cache, &surplus);
    return found;
}

static bool destroy_idle(void *cache)
{
    return trim(cache, 0);
}

void rp_cuda_transforms_init(struct rp_cuda_transforms *cache, struct rp_cuda_memory *memory,
                             uint64_t chunk_bytes, unsigned tracks)
{
    cache->memory = memory;
    cache->tracks = tracks;
    cache->batch_bytes = rp_min(chunk_bytes, MOST_BATCH_BYTES);
    sem_init(&cache->planners, 0, MOST_PLANNERS);
    pthread_mutex_init(&cache->lock, NULL);
    rp_list_init(&cache->all);
    memory->reclaim = destroy_idle;
    memory->cache = cache;
}

void rp_cuda_transforms_destroy(struct rp_cuda_transforms *cache)
{
    destroy_each(cache, &cache->all);
    pthread_mutex_destroy(&cache->lock);
    sem_destroy(&cache->planners);
}

static struct rp_cuda_transform *find(struct rp_cuda_transforms *cache, uint64_t length, bool is_double)
{
    RP_LIST_EACH (link, &cache->all) {
        struct rp_cuda_transform *transform = RP_CONTAINER(link, struct rp_cuda_transform, link);
        if (transform->length == length && transform->is_double == is_double)
            return transform;
    }
    return NULL;
}

struct rp_cuda_transform *rp_cuda_transform_acquire(struct rp_cuda_transforms *cache, uint64_t length,
                                                    bool is_double, struct rp_error *error)
{
    pthread_mutex_lock(&cache->lock);
    struct rp_cuda_transform *transform = find(cache, length, is_double);
    if (transform)
        transform->users++;
    pthread_mutex_unlock(&cache->lock);
    if (transform)
        return transform;

    /* Without the lock, so that other lengths need not wait. Two threads may make twins, which
     * is harmless. */
    transform = make(cache, length, is_double, error);
    if (transform) {
        pthread_mutex_lock(&cache->lock);
        rp_list_append(&cache->all, &transform->link);
        pthread_mutex_unlock(&cache->lock);
    }
    return transform;
}

void rp_cuda_transform_release(struct rp_cuda_transforms *cache, struct rp_cuda_transform *transform)
{
    pthread_mutex_lock(&cache->lock);
    transform->users--;
    rp_list_remove(&transform->link);
    rp_list_append(&cache->all, &transform->link);
    pthread_mutex_unlock(&cache->lock);
    trim(cache, rp_min(cache->memory->budget.limit / IDLE_SHARE, MOST_IDLE_BYTES));
}

uint64_t rp_cuda_transform_bytes(const struct rp_cuda_transform *transform, uint64_t rows)
{
    return rp_round_up(rows, transform->batch) * row_bytes(transform);
}

static bool run_batch(cufftHandle handle, bool is_double, void *data, struct rp_error *error)
{
    return check(is_double ? cufftExecZ2Z(handle, data, data, CUFFT_FORWARD)
                           : cufftExecC2C(handle, data, data, CUFFT_FORWARD),
                 "run", error);
}

bool rp_cuda_transform_run(struct rp_cuda_transform *transform, void *data, uint64_t rows, void *work,
                           unsigned track, cudaStream_t stream, struct rp_error *error)
{
    struct rp_cuda_lane *lane = &transform->lanes[track % transform->lane_count];
    pthread_mutex_lock(&lane->lock);
    bool ok = rp_cuda_check(cudaStreamWaitEvent(stream, lane->last_run, 0), "order a transform", error) &&
              check(cufftSetStream(lane->handle, stream), "take a stream", error) &&
              check(cufftSetWorkArea(lane->handle, work), "take a work area", error);
    for (uint64_t row = 0; ok && row < rows; row += transform->batch)
        ok = run_batch(lane->handle, transform->is_double, (char *)data + row * row_bytes(transform), error);
    ok = ok && rp_cuda_check(cudaEventRecord(lane->last_run, stream), "order a transform", error);
    pthread_mutex_unlock(&lane->lock);
    return ok;
}
