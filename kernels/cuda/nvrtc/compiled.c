#include "kernels/cuda/nvrtc/compiled.h"

#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/util.h"
#include "kernels/cuda/base/check.h"
#include "kernels/cuda/base/thread.h"

/* A few milliseconds of the interpreter's. A job that has had so many will likely have more. */
#define WORTH_COMPILING (UINT64_C(1) << 28)

/* Unloading a kernel would wait for every stream, so none is. Later layouts are interpreted. */
#define MOST_KERNELS 4096

struct kernel {
    uint64_t hash;
    struct rp_cuda_layout layout; /* its words are a copy */
    CUmodule module;
    CUfunction function; /* NULL unless it was compiled and loaded */
};

struct rp_cuda_compiled {
    struct rp_cuda_options options;
    int architecture, shared_bytes;

    /* The runtime has its own way to load machine code only from CUDA 12.8. */
    __typeof__(cuModuleLoadData) *load;
    __typeof__(cuModuleGetFunction) *get_function;
    __typeof__(cuFuncGetAttribute) *get_attribute;
    __typeof__(cuFuncSetAttribute) *set_attribute;
    __typeof__(cuLaunchKernel) *launch;
    __typeof__(cuModuleUnload) *unload;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool closing;
    int stop;                /* an eventfd, which ends a compilation that has begun */
    struct rp_error failure; /* the last; RP_OK if there has been none */
    unsigned asked, done;    /* they are compiled in order */
    struct kernel kernels[MOST_KERNELS];
};

static bool check(CUresult status, const char *action, struct rp_error *error)
{
    return status == CUDA_SUCCESS ||
           rp_fail(error, RP_FAILED, "the GPU failed to %s a compiled kernel: error %d", action, (int)status);
}

static bool build(const struct rp_cuda_compiled *compiled, struct kernel *kernel, CUfunction *function,
                  struct rp_error *error)
{
    size_t bytes;
    void *code = rp_cuda_compile(compiled->stop, kernel->layout, compiled->architecture, &bytes, error);
    const bool loaded = code && rp_cuda_enter(compiled->options.index, error) &&
                        check(compiled->load(&kernel->module, code), "load", error);
    free(code);
    int static_bytes; /* which count against the same limit */
    return loaded &&
           check(compiled->get_function(function, kernel->module, RP_CUDA_COMPILED_KERNEL), "find", error) &&
           check(compiled->get_attribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, *function),
                 "load", error) &&
           check(compiled->set_attribute(*function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                         compiled->shared_bytes - static_bytes),
                 "load", error);
}

static void *serve(void *argument)
{
    struct rp_cuda_compiled *compiled = argument;
    pthread_mutex_lock(&compiled->lock);
    while (!compiled->closing) {
        if (compiled->done == compiled->asked) {
            pthread_cond_wait(&compiled->changed, &compiled->lock);
            continue;
        }
        struct kernel *kernel = &compiled->kernels[compiled->done];
        pthread_mutex_unlock(&compiled->lock);
        const uint64_t began = rp_now_ns();
        CUfunction function;
        struct rp_error error;
        const bool built = build(compiled, kernel, &function, &error);
        const uint64_t took = rp_now_ns() - began;

        pthread_mutex_lock(&compiled->lock);
        if (built)
            kernel->function = function;
        else
            compiled->failure = error;
        compiled->done++;
        pthread_cond_broadcast(&compiled->changed);
        if (compiled->options.on_compiled && !compiled->closing)
            compiled->options.on_compiled(took, built ? NULL : &error);
    }
    pthread_mutex_unlock(&compiled->lock);
    return NULL;
}

/* FNV-1a */
static uint64_t hash_of(struct rp_cuda_layout layout)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < layout.count; i++)
        hash = (hash ^ (unsigned)layout.words[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* The layout's number, which is `asked` if there is no room for it. The lock is held. */
static unsigned find_or_ask(struct rp_cuda_compiled *compiled, struct rp_cuda_layout layout, uint64_t hash)
{
    const size_t bytes = layout.count * sizeof *layout.words;
    for (unsigned number = compiled->asked; number-- > 0;) {
        const struct kernel *kernel = &compiled->kernels[number];
        if (kernel->hash == hash && kernel->layout.count == layout.count &&
            !strcmp(kernel->layout.source, layout.source) &&
            !memcmp(kernel->layout.words, layout.words, bytes))
            return number;
    }
    int *copy = compiled->asked < MOST_KERNELS ? malloc(bytes) : NULL;
    if (!copy)
        return compiled->asked;
    layout.words = memcpy(copy, layout.words, bytes);
    compiled->kernels[compiled->asked] = (struct kernel){hash, layout};
    pthread_cond_broadcast(&compiled->changed);
    return compiled->asked++;
}

bool rp_cuda_compiled_find(struct rp_cuda_compiled *compiled, struct rp_cuda_layout layout, uint64_t samples,
                           void **kernel, struct rp_error *error)
{
    const enum rp_compile when = compiled->options.compile;
    *kernel = NULL;
    if (when == RP_COMPILE_NEVER || (when == RP_COMPILE_BUSY && samples < WORTH_COMPILING))
        return true;
    const uint64_t hash = hash_of(layout);
    pthread_mutex_lock(&compiled->lock);
    const unsigned number = find_or_ask(compiled, layout, hash);
    const bool waits = when == RP_COMPILE_FIRST && number < compiled->asked;
    while (waits && compiled->done <= number)
        pthread_cond_wait(&compiled->changed, &compiled->lock);
    if (number < compiled->done)
        *kernel = compiled->kernels[number].function;
    if (waits && !*kernel)
        *error = compiled->failure;
    pthread_mutex_unlock(&compiled->lock);
    return *kernel || !waits;
}

bool rp_cuda_compiled_launch(const struct rp_cuda_compiled *compiled, void *kernel, unsigned blocks,
                             unsigned threads, unsigned shared_bytes, cudaStream_t stream, void *argument,
                             struct rp_error *error)
{
    return check(compiled->launch(kernel, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, &argument, NULL),
                 "launch", error);
}

static bool find_driver(struct rp_cuda_compiled *compiled, struct rp_error *error)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD); /* the runtime has loaded it */
    return (driver && (compiled->load = dlsym(driver, "cuModuleLoadData")) &&
            (compiled->get_function = dlsym(driver, "cuModuleGetFunction")) &&
            (compiled->get_attribute = dlsym(driver, "cuFuncGetAttribute")) &&
            (compiled->set_attribute = dlsym(driver, "cuFuncSetAttribute")) &&
            (compiled->launch = dlsym(driver, "cuLaunchKernel")) &&
            (compiled->unload = dlsym(driver, "cuModuleUnload"))) ||
           rp_fail(error, RP_FAILED, "cannot find the GPU's driver: %s", dlerror());
}

struct rp_cuda_compiled *rp_cuda_compiled_open(const struct rp_cuda_options *options, int architecture,
                                               int shared_bytes, struct rp_error *error)
{
    struct rp_cuda_compiled *compiled = calloc(1, sizeof *compiled);
    if (!compiled) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    compiled->options = *options;
    compiled->architecture = architecture;
    compiled->shared_bytes = shared_bytes;
    pthread_mutex_init(&compiled->lock, NULL);
    pthread_cond_init(&compiled->changed, NULL);
    compiled->stop = eventfd(0, EFD_CLOEXEC);
    if ((compiled->stop >= 0 || rp_system_failure(error)) && find_driver(compiled, error) &&
        rp_cuda_start_thread(&compiled->thread, serve, compiled, error))
        return compiled;
    close(compiled->stop);
    free(compiled);
    return NULL;
}

void rp_cuda_compiled_close(struct rp_cuda_compiled *compiled)
{
    pthread_mutex_lock(&compiled->lock);
    compiled->closing = true;
    pthread_cond_broadcast(&compiled->changed);
    pthread_mutex_unlock(&compiled->lock);
    eventfd_write(compiled->stop, 1);
    pthread_join(compiled->thread, NULL);
    close(compiled->stop);
    for (struct kernel *kernel = compiled->kernels; kernel < compiled->kernels + compiled->asked; kernel++) {
        if (kernel->module)
            compiled->unload(kernel->module);
        free((void *)kernel->layout.words);
    }
    pthread_cond_destroy(&compiled->changed);
    pthread_mutex_destroy(&compiled->lock);
    free(compiled);
}
