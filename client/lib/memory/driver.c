#include "client/lib/memory/driver.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "common/util.h"

/* From the driver's ABI, so that no CUDA header is needed. */
enum attribute {
    CONTEXT = 1,
    MEMORY_TYPE = 2,
    BUFFER_ID = 7,
    IS_MANAGED = 8,
    DEVICE_ORDINAL = 9,
    IS_IPC_CAPABLE = 10,
    MEMORY_POOL = 17,
};
enum { DEVICE_MEMORY = 2 };

/* Each returns 0, or the number of a failure. */
struct rp_driver {
    int (*start)(unsigned flags);
    int (*describe)(int failure, const char **text);
    int (*get_attributes)(unsigned count, const enum attribute *names, void **values, const void *address);
    int (*get_range)(uint8_t **base, size_t *size, const void *address);
    int (*get_handle)(struct rp_ipc_handle *handle, const void *base);
    int (*get_uuid)(uint8_t *uuid, int gpu);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*wait)(void *stream);
};

/* `action` completes "the GPU's driver failed to ...". */
static bool check(const struct rp_driver *driver, int failure, const char *action, struct rp_error *error)
{
    const char *text;
    return !failure || rp_fail(error, RP_FAILED, "the GPU's driver failed to %s: %s", action,
                               driver->describe(failure, &text) ? "an unknown error" : text);
}

static bool load(struct rp_driver *driver, struct rp_error *error)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library && (driver->start = dlsym(library, "cuInit")) &&
        (driver->describe = dlsym(library, "cuGetErrorString")) &&
        (driver->get_attributes = dlsym(library, "cuPointerGetAttributes")) &&
        (driver->get_range = dlsym(library, "cuMemGetAddressRange_v2")) &&
        (driver->get_handle = dlsym(library, "cuIpcGetMemHandle")) &&
        (driver->get_uuid = dlsym(library, "cuDeviceGetUuid_v2")) &&
        (driver->push_context = dlsym(library, "cuCtxPushCurrent_v2")) &&
        (driver->pop_context = dlsym(library, "cuCtxPopCurrent_v2")) &&
        (driver->wait = dlsym(library, "cuStreamSynchronize")))
        return check(driver, driver->start(0), "start", error);
    return rp_fail(error, RP_INVALID, "arrays on a GPU need NVIDIA's driver: %s", dlerror());
}

struct rp_driver *rp_driver_open(struct rp_error *error)
{
    struct rp_driver *driver = malloc(sizeof *driver);
    if (driver ? load(driver, error) : rp_out_of_memory(error))
        return driver;
    free(driver);
    return NULL;
}

bool rp_driver_locate(const struct rp_driver *driver, const void *address, struct rp_pointer_info *where,
                      struct rp_error *error)
{
    static const enum attribute names[] = {CONTEXT,    BUFFER_ID,      DEVICE_ORDINAL, MEMORY_TYPE,
                                           IS_MANAGED, IS_IPC_CAPABLE, MEMORY_POOL};
    uint64_t type = 0, managed = 0, exportable = 0, pool = 0;
    *where = (struct rp_pointer_info){0};
    void *values[] = {&where->context, &where->buffer_id, &where->gpu, &type, &managed, &exportable, &pool};
    if (!check(driver, driver->get_attributes(RP_COUNT(names), names, values, address), "find an array",
               error))
        return false;
    where->on_gpu = type == DEVICE_MEMORY || managed;
    where->managed = managed;
    where->pooled = pool;
    where->exportable = exportable;
    return true;
}

static bool check_exportable(const struct rp_pointer_info *where, struct rp_error *error)
{
    const char *kind = where->managed  ? "managed memory (cudaMallocManaged)"
                       : where->pooled ? "a stream-ordered pool (cudaMallocAsync)"
                       : !where->exportable
                           ? "memory mapped with cuMemMap, as by JAX or PyTorch's expandable_segments"
                           : NULL;
    return !kind || rp_fail(error, RP_INVALID,
                            "it lies in %s, which CUDA cannot hand to another process; use memory from "
                            "cudaMalloc, as CuPy and PyTorch do by default, or copy it to the host",
                            kind);
}

/* The caller's thread may have another context, or none, and gets back what it had. */
static bool enter(const struct rp_driver *driver, void *context, struct rp_error *error)
{
    return check(driver, driver->push_context(context), "enter the array's context", error);
}

static bool leave(const struct rp_driver *driver, bool outcome)
{
    void *left;
    driver->pop_context(&left);
    return outcome;
}

bool rp_driver_export(const struct rp_driver *driver, const void *address,
                      const struct rp_pointer_info *where, struct rp_allocation *allocation, uint8_t **base,
                      size_t *size, struct rp_error *error)
{
    return check_exportable(where, error) && enter(driver, where->context, error) &&
           leave(driver,
                 check(driver, driver->get_range(base, size, address), "find the allocation", error) &&
                     check(driver, driver->get_handle(&allocation->handle, *base), "export it", error) &&
                     check(driver, driver->get_uuid(allocation->gpu, where->gpu), "name its GPU", error));
}

bool rp_driver_wait(const struct rp_driver *driver, void *context, void *stream, struct rp_error *error)
{
    return enter(driver, context, error) &&
           leave(driver, check(driver, driver->wait(stream), "finish the caller's stream", error));
}
