#include "kernels/cuda/device/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/device/attach.h"
#include "kernels/cuda/device/batch.h"
#include "kernels/cuda/device/prepare.h"
#include "kernels/cuda/device/store.h"
#include "kernels/cuda/device/stream.h"
#include "kernels/cuda/nvrtc/compiled.h"

/* A stream's workspace, in chunks. Rows grow fourfold on their way, double again in a transform of odd
 * length, and are held twice; then comes cuFFT's work area. */
#define WORKSPACE_CHUNKS 24

/* The same in long chunks, whose rows grow only twofold. */
#define LONG_CHUNKS 6

/* About the threads that a large GPU holds at once. It is fixed, so that chunks are alike on every card. */
#define FEWEST_SAMPLES (1 << 18)

/* The least that the budget is by default. A larger GPU's default adds only room for loans and tables, so an
 * idle daemon takes the same on every card. */
#define LEAST_DEFAULT_MEMORY (2 * RP_GIB)

/* Freed memory that stays with the daemon, so that the next job's operands need not wait for the driver. */
#define SPARE_BYTES (64 * RP_MIB)

/* Or this share of the budget, if that is more. Large planes borrow a workspace for every chunk, and the
 * driver takes longer to map one than the chunk takes to run. */
#define SPARE_SHARE 16

static struct rp_cuda_device *device_of(struct rp_device *base)
{
    return RP_CONTAINER(base, struct rp_cuda_device, base);
}

static struct rp_program *prepare(struct rp_device *base, const struct rp_plan *plan, uint64_t chunk_rows,
                                  struct rp_error *error)
{
    struct rp_cuda_device *device = device_of(base);
    if (!rp_cuda_enter(device->options.index, error))
        return NULL;
    struct rp_cuda_program *program = rp_cuda_program_make(device, plan, chunk_rows, error);
    return program ? &program->base : NULL;
}

/* The fused kernel's only table is a window. */
static bool prepares_at_once(const struct rp_device *base, const struct rp_plan *plan)
{
    struct rp_fusion fusion;
    return RP_CONTAINER(base, const struct rp_cuda_device, base)->options.fused &&
           rp_fusion_of(plan, &fusion) && !fusion.window;
}

static void release(struct rp_device *base, struct rp_program *program)
{
    rp_cuda_enter_regardless(device_of(base));
    rp_cuda_program_free(device_of(base), RP_CONTAINER(program, struct rp_cuda_program, base));
}

static uint64_t store_bytes(const struct rp_device *base, const struct rp_plan *plan)
{
    (void)base;
    return rp_cuda_store_bytes(plan);
}

static uint64_t store_room(struct rp_device *base, const struct rp_plan *plan)
{
    return rp_cuda_store_room(device_of(base), plan);
}

static struct rp_store *open_store(struct rp_device *base, const struct rp_program *program,
                                   const void *setup, struct rp_error *error)
{
    struct rp_cuda_device *device = device_of(base);
    if (!rp_cuda_enter(device->options.index, error))
        return NULL;
    struct rp_cuda_store *store = rp_cuda_store_open(device, program->plan, setup, error);
    return store ? &store->base : NULL;
}

static void close_store(struct rp_device *base, struct rp_store *store)
{
    rp_cuda_enter_regardless(device_of(base));
    rp_cuda_store_close(device_of(base), RP_CONTAINER(store, struct rp_cuda_store, base));
}

static bool read_sample(struct rp_device *base, const struct rp_store *store, void *to,
                        struct rp_error *error)
{
    return rp_cuda_enter(device_of(base)->options.index, error) &&
           rp_cuda_store_read_sample(device_of(base), RP_CONTAINER(store, const struct rp_cuda_store, base),
                                     to, error);
}

static bool pin(struct rp_device *base, void *data, size_t size, struct rp_error *error)
{
    return rp_cuda_enter(device_of(base)->options.index, error) &&
           rp_cuda_check(cudaHostRegister(data, size, cudaHostRegisterPortable | cudaHostRegisterMapped),
                         "pin memory", error);
}

static void unpin(struct rp_device *base, void *data)
{
    rp_cuda_enter_regardless(device_of(base));
    if (cudaHostUnregister(data) != cudaSuccess)
        cudaGetLastError();
}

static void *upload(struct rp_device *base, const void *values, uint64_t bytes, struct rp_error *error)
{
    struct rp_cuda_device *device = device_of(base);
    struct rp_cuda_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        rp_out_of_memory(error);
        return NULL;
    }
    if (rp_cuda_enter(device->options.index, error) &&
        rp_cuda_allocate_copy(&device->memory, values, bytes, device->tables, buffer, error))
        return buffer;
    free(buffer);
    return NULL;
}

static void discard(struct rp_device *base, void *uploaded)
{
    struct rp_cuda_device *device = device_of(base);
    rp_cuda_enter_regardless(device);
    rp_cuda_free(&device->memory, device->tables, uploaded);
    free(uploaded);
}

static void *attach(struct rp_device *base, const struct rp_allocation *allocation, uint64_t *size,
                    struct rp_error *error)
{
    const struct rp_cuda_device *device = device_of(base);
    return rp_cuda_enter(device->options.index, error) ? rp_cuda_attach(device, allocation, size, error)
                                                       : NULL;
}

static void detach(struct rp_device *base, void *data)
{
    rp_cuda_enter_regardless(device_of(base));
    rp_cuda_detach(data);
}

static bool copy(struct rp_device *base, void *to, const void *from, uint64_t bytes, struct rp_error *error)
{
    const struct rp_cuda_device *device = device_of(base);
    return rp_cuda_enter(device->options.index, error) &&
           rp_cuda_check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, device->tables), "copy values",
                         error) &&
           rp_cuda_check(cudaStreamSynchronize(device->tables), "copy values", error);
}

static bool runs_directly(const struct rp_device *base, const struct rp_plan *plan, bool in_rows)
{
    return rp_cuda_runs_directly(RP_CONTAINER(base, const struct rp_cuda_device, base), plan, in_rows);
}

/* The stream with the fewest chunks. Among equals the first, whose thread is the least soundly asleep. */
static struct rp_cuda_stream *claim_stream(struct rp_cuda_device *device, enum rp_tier tier)
{
    struct rp_cuda_stream **streams = rp_cuda_streams_of(device, tier);
    pthread_mutex_lock(&device->choosing);
    struct rp_cuda_stream *best = streams[0];
    unsigned least = RP_CUDA_SMALL_SLOTS;
    for (unsigned i = 0; i < device->options.streams; i++) {
        const unsigned load = rp_cuda_stream_load(streams[i]);
        if (load < least) {
            best = streams[i];
            least = load;
        }
    }
    rp_cuda_stream_claim(best);
    pthread_mutex_unlock(&device->choosing);
    return best;
}

static void submit(struct rp_device *base, struct rp_chunk *chunk)
{
    struct rp_cuda_device *device = device_of(base);
    if (rp_cuda_may_batch(chunk))
        rp_cuda_batcher_submit(device->batcher, chunk);
    else
        rp_cuda_stream_submit(claim_stream(device, chunk->tier), chunk);
}

/* A sticky error comes back from every later call, even one that asks for no work. */
static bool is_broken(struct rp_device *base)
{
    const struct rp_cuda_device *device = device_of(base);
    cudaError_t status = cudaSetDevice((int)device->options.index);
    if (status == cudaSuccess)
        status = cudaStreamQuery(device->tables);
    cudaGetLastError();
    return status != cudaSuccess && status != cudaErrorNotReady;
}

static void close_device(struct rp_device *base)
{
    struct rp_cuda_device *device = device_of(base);
    rp_cuda_enter_regardless(device);
    if (device->batcher)
        rp_cuda_batcher_close(device->batcher);
    for (unsigned i = 0; i < device->stream_count; i++)
        rp_cuda_stream_close(device->streams[i]);
    if (device->gpu.compiled)
        rp_cuda_compiled_close(device->gpu.compiled);
    rp_cuda_transforms_destroy(&device->transforms);
    if (device->blas)
        rp_cuda_blas_free(device->blas);
    rp_cuda_free(&device->memory, device->tables, &device->first_table);
    if (device->tables)
        cudaStreamDestroy(device->tables);
    rp_cuda_memory_destroy(&device->memory);
    pthread_mutex_destroy(&device->choosing);
    free(device);
}

static const struct rp_device_ops ops = {
    .prepare = prepare,
    .prepares_at_once = prepares_at_once,
    .release = release,
    .store_bytes = store_bytes,
    .store_room = store_room,
    .open_store = open_store,
    .close_store = close_store,
    .read_sample = read_sample,
    .pin = pin,
    .unpin = unpin,
    .upload = upload,
    .discard = discard,
    .attach = attach,
    .detach = detach,
    .copy = copy,
    .runs_directly = runs_directly,
    .submit = submit,
    .is_broken = is_broken,
    .close = close_device,
};

static bool find_gpu(unsigned index, struct rp_error *error)
{
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    int driver = 0; /* and so it stays where there is none */
    cudaDriverGetVersion(&driver);
    if (status == cudaErrorInsufficientDriver && driver)
        return rp_fail(
            error, RP_FAILED,
            "no usable GPU: NVIDIA's driver is for CUDA %d.%d, and this build needs CUDA %d; update "
            "the driver, or build with an older Toolkit",
            driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    if (status != cudaSuccess)
        return rp_fail(error, RP_FAILED, "no usable GPU: %s", cudaGetErrorString(status));
    if (index >= (unsigned)count)
        return rp_fail(error, RP_FAILED, "no GPU cuda:%u: this machine has %d", index, count);
    return true;
}

/* Virtual GPUs have none. The variable lets any other GPU test their way. */
static bool has_memory_pools(unsigned index)
{
    const char *wish = getenv("ROWPIPE_CUDA_POOLS");
    int supported = 0;
    if (cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, (int)index) != cudaSuccess)
        cudaGetLastError();
    return supported && !(wish && !strcmp(wish, "no"));
}

static bool retain(const struct rp_cuda_device *device, uint64_t workspace_bytes, struct rp_error *error)
{
    if (!device->memory.pooled)
        return true;
    const struct rp_cuda_options *options = &device->options;
    cudaMemPool_t pool;
    const uint64_t limit = device->memory.budget.limit;
    uint64_t bytes = rp_min(workspace_bytes + rp_max(SPARE_BYTES, limit / SPARE_SHARE), limit);
    return rp_cuda_check(cudaDeviceGetDefaultMemPool(&pool, (int)options->index), "start", error) &&
           rp_cuda_check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &bytes), "start",
                         error);
}

/* The pool's first small buffer takes as long as several small jobs. It is kept, or the pool might give its
 * pages back. */
static bool warm_tables(struct rp_cuda_device *device, struct rp_error *error)
{
    static const float window[RP_FUSED_LONGEST];
    return rp_cuda_allocate_copy(&device->memory, window, sizeof window, device->tables, &device->first_table,
                                 error);
}

/* This is where a build for other cards fails. */
static bool warm_kernels(struct rp_cuda_device *device, const struct cudaDeviceProp *properties,
                         struct rp_error *error)
{
    if (rp_cuda_fused_warm(device->tables, error) &&
        rp_cuda_tiles_start(&device->options, properties, &device->gpu, error))
        return true;
    rp_error_prefix(error, "%.80s has architecture %d%d, and this build has -Dgpu_architectures=%s: ",
                    properties->name, properties->major, properties->minor, RP_GPU_ARCHITECTURES);
    return false;
}

static bool open_streams(struct rp_cuda_device *device, enum rp_tier tier, uint64_t workspace_bytes,
                         struct rp_error *error)
{
    struct rp_cuda_stream **streams = rp_cuda_streams_of(device, tier);
    for (unsigned i = 0; i < device->options.streams; i++) {
        streams[i] = rp_cuda_stream_open(device, device->stream_count, tier, workspace_bytes, error);
        if (!streams[i])
            return false;
        device->stream_count++;
    }
    return true;
}

static bool start(struct rp_cuda_device *device, bool is_default_memory, struct rp_error *error)
{
    const struct rp_cuda_options *options = &device->options;
    struct cudaDeviceProp properties;
    /* A thread that waits for a chunk polls, since an interrupt takes longer than a small chunk does. */
    if (!rp_cuda_enter(options->index, error) ||
        !rp_cuda_check(cudaSetDeviceFlags(cudaDeviceScheduleYield), "start", error) ||
        !rp_cuda_check(cudaGetDeviceProperties(&properties, (int)options->index), "describe itself", error) ||
        !rp_cuda_check(cudaStreamCreateWithFlags(&device->tables, cudaStreamNonBlocking), "create a stream",
                       error) ||
        !warm_kernels(device, &properties, error))
        return false;
    snprintf(device->base.name, sizeof device->base.name, "cuda:%u (%.80s%s)", options->index,
             properties.name, device->memory.pooled ? "" : ", no memory pools");
    device->uuid = properties.uuid;

    const unsigned count = RP_CUDA_STREAM_GROUPS * options->streams;
    device->blas = rp_cuda_blas_make(&device->memory, count, device->tables);
    if (!device->blas)
        return rp_out_of_memory(error);

    /* At least half of the budget is left for tables, operands and long rows. */
    const uint64_t workspace_bytes =
        rp_min(WORKSPACE_CHUNKS * options->chunk_bytes, options->memory / 2 / count);
    if (is_default_memory)
        device->memory.budget.limit = rp_max(options->memory, properties.totalGlobalMem / 2);
    device->workspace_bytes = workspace_bytes;
    device->base.long_chunk_bytes = workspace_bytes / LONG_CHUNKS;
    if (!open_streams(device, RP_TIER_LIGHT, workspace_bytes, error) ||
        !open_streams(device, RP_TIER_SMALL, workspace_bytes, error) ||
        !open_streams(device, RP_TIER_HEAVIEST, workspace_bytes, error))
        return false;
    device->batcher = rp_cuda_batcher_open(device, error);
    return device->batcher && retain(device, count * workspace_bytes, error) && warm_tables(device, error);
}

struct rp_device *rp_cuda_open(const struct rp_cuda_options *options, struct rp_error *error)
{
    if (!find_gpu(options->index, error))
        return NULL;
    struct rp_cuda_device *device =
        calloc(1, sizeof *device + RP_CUDA_STREAM_GROUPS * sizeof(void *) * options->streams);
    if (!device) {
        rp_out_of_memory(error);
        return NULL;
    }
    device->base.ops = &ops;
    device->base.depths[RP_TIER_LIGHT] = options->streams * RP_CUDA_SLOTS;
    device->base.depths[RP_TIER_SMALL] = options->streams * RP_CUDA_SMALL_SLOTS;
    device->base.depths[RP_TIER_HEAVIEST] = options->streams; /* a thread is busy launching all through one */
    device->base.fewest_samples = FEWEST_SAMPLES;
    device->options = *options;
    device->options.memory = options->memory ? options->memory : LEAST_DEFAULT_MEMORY;
    pthread_mutex_init(&device->choosing, NULL);
    rp_cuda_memory_init(&device->memory, device->options.memory, has_memory_pools(options->index));
    /* The heaviest chunks are rare, so their streams share the light ones' plans. */
    rp_cuda_transforms_init(&device->transforms, &device->memory, options->chunk_bytes, 2 * options->streams);

    if (!start(device, !options->memory, error)) {
        close_device(&device->base);
        return NULL;
    }
    return &device->base;
}
