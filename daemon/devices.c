#include "daemon/devices.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <uv.h>

#include "daemon/log.h"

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

    void *library = dlopen(module, RTLD_NOW | RTLD_LOCAL);
    rp_cuda_open_function *entry = library ? dlsym(library, RP_CUDA_ENTRY) : NULL;
    if (!entry)
        rp_error_set(error, RP_FAILED, "cannot load the CUDA device: %s", dlerror());
    return entry;
}

static struct rp_device *open_cuda(const struct rp_config *config, struct rp_error *error)
{
    const struct rp_cuda_options options = {
        .index = (unsigned)config->device.index,
        .streams = (unsigned)config->cuda_streams,
        .chunk_bytes = rp_config_chunk_bytes(config),
        .memory = config->cuda_memory,
        .fused = config->cuda_fused,
    };
    rp_cuda_open_function *entry = load_cuda(error);
    return entry ? entry(&options, error) : NULL;
}

struct rp_device *rp_device_open(const struct rp_config *config, struct rp_error *error)
{
    if (config->device.kind != RP_DEVICE_CPU) {
        struct rp_device *gpu = open_cuda(config, error);
        if (gpu || config->device.kind == RP_DEVICE_CUDA)
            return gpu;
        rp_log(RP_INFO, "using the CPU, for want of a GPU: %s", error->message);
    }
    const struct rp_cpu_options options = {.threads = (unsigned)config->cpu_threads, .isa = config->cpu_isa};
    return rp_cpu_open(&options, error);
}
