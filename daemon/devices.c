#include "daemon/devices.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "common/util.h"
#include "daemon/base/log.h"

/* Beside a GPU, the CPU device leaves these to the I/O thread that feeds both, and to its client. */
#define RESERVED_CORES 2

/* The module lies beside the program. It stays loaded, since the CUDA runtime has threads of its own. */
static rp_cuda_open_function *load_cuda(struct rp_error *error)
{
    char program[PATH_MAX], module[PATH_MAX + sizeof RP_CUDA_MODULE];
    size_t size = sizeof program;
    const int failure = uv_exepath(program, &size);
    if (failure) {
        rp_error_set(error, RP_FAILED, "cannot find the daemon's own folder: %s", uv_strerror(failure));
        return NULL;
    }
    snprintf(module, sizeof module, "%.*s%s", (int)(basename(program) - program), program, RP_CUDA_MODULE);

    if (access(module, F_OK) < 0) {
        rp_error_set(error, RP_FAILED,
                     "cannot load the CUDA device: there is no %s beside rowpiped; build with a CUDA Toolkit "
                     "and -Dcuda=enabled",
                     RP_CUDA_MODULE);
        return NULL;
    }
    void *library = dlopen(module, RTLD_NOW | RTLD_LOCAL);
    rp_cuda_open_function *entry = library ? dlsym(library, RP_CUDA_ENTRY) : NULL;
    if (!entry)
        rp_error_set(error, RP_FAILED, "cannot load the CUDA device: %s", dlerror());
    return entry;
}

static void log_compilation(uint64_t took_ns, const struct rp_error *error)
{
    if (error)
        rp_log(RP_WARNING, "a busy chain stays on the GPU's interpreter, which is slower: %s",
               error->message);
    else
        rp_log(RP_INFO, "compiled a GPU kernel for a busy chain in %.2f s", (double)took_ns / 1e9);
}

static struct rp_device *open_cuda(const struct rp_config *config, uint64_t index, struct rp_error *error)
{
    const struct rp_cuda_options options = {
        .index = (unsigned)index,
        .streams = (unsigned)config->cuda_streams,
        .chunk_bytes = rp_config_chunk_bytes(config),
        .memory = config->cuda_memory,
        .shared_memory = config->cuda_shared_memory,
        .fused = config->cuda_fused,
        .compile = config->cuda_compile,
        .on_compiled = log_compilation,
    };
    rp_cuda_open_function *entry = load_cuda(error);
    return entry ? entry(&options, error) : NULL;
}

/* Asks NVIDIA's driver, since our module may be what is missing. A driver that fails to start counts as a
 * GPU. */
static bool has_gpu(void)
{
    enum { STUB_LIBRARY = 34, NO_DEVICE = 100 };
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    int (*start)(unsigned flags) = driver ? dlsym(driver, "cuInit") : NULL;
    const int status = start ? start(0) : NO_DEVICE;
    return status != NO_DEVICE && status != STUB_LIBRARY;
}

/* On a machine with no GPU this is only logged. A user who has one expects it to be used, so every job then
 * gets a note. */
static void report_fallback(const char *reason, struct rp_notes *notes)
{
    const bool unused = has_gpu();
    rp_log(unused ? RP_WARNING : RP_INFO, "using the CPU, for want of a GPU: %s", reason);
    if (unused)
        rp_note(notes, "the daemon computes on the CPU, since it cannot use its GPU: %s", reason);
}

/* A GPU has a thread polling for each stream, and its bus stands idle whenever one is kept from its core. */
static unsigned default_threads(const struct rp_config *config)
{
    uint64_t gpus = 0;
    for (unsigned number = 0; number < config->devices.count; number++)
        gpus += config->devices.each[number].kind == RP_DEVICE_CUDA;
    const uint64_t cores = rp_core_count(), spared = gpus ? gpus * config->cuda_streams + RESERVED_CORES : 0;
    return (unsigned)rp_max((cores - rp_min(spared, cores)) / rp_max(config->devices.count - gpus, 1), 1);
}

/* Room for a few transforms of the longest row in the pool's arena, and for one in its overflow. */
static uint64_t default_memory(const struct rp_config *config)
{
    return rp_max(rp_max(8 * config->pool, 2 * rp_config_overflow_bytes(config)), 2 * RP_GIB);
}

static struct rp_device *open_one(const struct rp_config *config, const struct rp_device_choice *choice,
                                  struct rp_notes *notes, struct rp_error *error)
{
    if (choice->kind != RP_DEVICE_CPU) {
        struct rp_device *gpu = open_cuda(config, choice->index, error);
        if (gpu || choice->kind == RP_DEVICE_CUDA)
            return gpu;
        report_fallback(error->message, notes);
    }
    const struct rp_cpu_options options = {
        .threads = config->cpu_threads ? (unsigned)config->cpu_threads : default_threads(config),
        .isa = config->cpu_isa,
        .memory = config->cpu_memory ? config->cpu_memory : default_memory(config),
    };
    return rp_cpu_open(&options, error);
}

bool rp_devices_open(struct rp_devices *devices, const struct rp_config *config, struct rp_error *error)
{
    for (*devices = (struct rp_devices){0}; devices->count < config->devices.count; devices->count++) {
        const struct rp_device_choice *choice = &config->devices.each[devices->count];
        if (!(devices->each[devices->count] = open_one(config, choice, &devices->notes, error)))
            return false;
    }
    return true;
}

void rp_devices_close(struct rp_devices *devices)
{
    while (devices->count) {
        struct rp_device *device = devices->each[--devices->count];
        device->ops->close(device);
    }
}
