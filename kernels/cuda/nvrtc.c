#include "kernels/cuda/nvrtc.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* As in nvrtc.h, which a Toolkit may lack. Each returns 0 for success. */
struct nvrtc {
    int (*version)(int *major, int *minor);
    int (*create)(void **program, const char *source, const char *name, int count, const char *const *headers,
                  const char *const *names);
    int (*compile)(void *program, int count, const char *const *options);
    int (*log_size)(void *program, size_t *size);
    int (*log)(void *program, char *log);
    int (*code_size)(void *program, size_t *size);
    int (*code)(void *program, char *code);
    int (*destroy)(void **program);
};

/* The library stays loaded, so only the first call is slow. */
static bool load(struct nvrtc *call, struct rp_error *error)
{
    const int major = CUDART_VERSION / 1000, minor = CUDART_VERSION % 1000 / 10;
    char name[32];
    snprintf(name, sizeof name, major == 11 ? "libnvrtc.so.%d.2" : "libnvrtc.so.%d", major);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library || !(call->version = dlsym(library, "nvrtcVersion")) ||
        !(call->create = dlsym(library, "nvrtcCreateProgram")) ||
        !(call->compile = dlsym(library, "nvrtcCompileProgram")) ||
        !(call->log_size = dlsym(library, "nvrtcGetProgramLogSize")) ||
        !(call->log = dlsym(library, "nvrtcGetProgramLog")) ||
        !(call->code_size = dlsym(library, "nvrtcGetCUBINSize")) ||
        !(call->code = dlsym(library, "nvrtcGetCUBIN")) ||
        !(call->destroy = dlsym(library, "nvrtcDestroyProgram")))
        return rp_fail(error, RP_FAILED, "cannot load NVRTC: %s", dlerror());

    /* Another release's sine or logarithm might round otherwise than the interpreter's. */
    int its_major = 0, its_minor = 0;
    call->version(&its_major, &its_minor);
    return (its_major == major && its_minor == minor) ||
           rp_fail(error, RP_FAILED, "NVRTC is %d.%d, and this build needs its own %d.%d", its_major,
                   its_minor, major, minor);
}

static char *source_for(const int *layout, size_t count)
{
    char *source = NULL;
    size_t size;
    FILE *text = open_memstream(&source, &size);
    if (!text)
        return NULL;
    fputs("#define RP_LAYOUT {", text);
    for (size_t i = 0; i < count; i++)
        fprintf(text, "%d,", layout[i]);
    fputs("}\n#include \"kernels/cuda/freestanding.cuh\"\n#include \"kernels/cuda/tile_kernel.cuh\"\n", text);
    if (fclose(text) == 0)
        return source;
    free(source);
    return NULL;
}

static void *fetch(void *program, int (*get_size)(void *, size_t *), int (*get)(void *, char *),
                   size_t *bytes)
{
    char *data = get_size(program, bytes) == 0 ? malloc(*bytes) : NULL;
    if (data && get(program, data) == 0)
        return data;
    free(data);
    return NULL;
}

void *rp_cuda_compile(const int *layout, size_t count, int architecture, size_t *bytes,
                      struct rp_error *error)
{
    struct nvrtc call;
    if (!load(&call, error))
        return NULL;
    char *source = source_for(layout, count);
    void *program;
    const bool created = source && call.create(&program, source, "tile.cu", rp_cuda_source_count,
                                               rp_cuda_sources, rp_cuda_source_names) == 0;
    free(source);
    if (!created) {
        (void)rp_out_of_memory(error);
        return NULL;
    }

    char target[32];
    snprintf(target, sizeof target, "-arch=sm_%d", architecture);
    const char *const options[] = {target, "-std=c++17", "-default-device", "-fmad=false", "-w"};
    void *code = call.compile(program, sizeof options / sizeof *options, options) == 0
                     ? fetch(program, call.code_size, call.code, bytes)
                     : NULL;
    if (!code) {
        char *log = fetch(program, call.log_size, call.log, bytes);
        rp_error_set(error, RP_FAILED, "NVRTC failed: %s", log ? log : "out of memory");
        free(log);
    }
    call.destroy(&program);
    return code;
}
