#include "kernels/cuda/device/attach.h"

#include <dlfcn.h>
#include <string.h>

_Static_assert(sizeof(cudaIpcMemHandle_t) == sizeof(struct rp_ipc_handle), "the wire carries CUDA's handle");

/* The bytes from `data` to its allocation's end, or 0. The runtime cannot tell, so this asks the driver,
 * which the runtime has loaded. */
static uint64_t extent_of(const void *data)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!driver)
        return 0;
    int (*get_range)(uint64_t * base, size_t * size, uint64_t address) =
        dlsym(driver, "cuMemGetAddressRange_v2");
    uint64_t base;
    size_t size;
    const bool known = get_range && get_range(&base, &size, (uintptr_t)data) == 0;
    dlclose(driver);
    return known ? base + size - (uintptr_t)data : 0;
}

static bool fail_elsewhere(const struct rp_cuda_device *device, struct rp_error *error)
{
    return rp_fail(
        error, RP_INVALID,
        "the memory is on another GPU than this daemon's, %s; move the array there, or start a daemon "
        "on its GPU",
        device->base.name);
}

static bool open_handle(const struct rp_ipc_handle *given, void **data, struct rp_error *error)
{
    cudaIpcMemHandle_t handle;
    memcpy(&handle, given, sizeof handle);
    const cudaError_t status = cudaIpcOpenMemHandle(data, handle, cudaIpcMemLazyEnablePeerAccess);
    if (rp_cuda_check(status, "open the client's memory", error))
        return true;
    if (status == cudaErrorAlreadyMapped)
        return rp_fail(error, RP_INVALID,
                       "the memory has taken the place of a freed allocation that another connection still "
                       "shares; release that connection's GPU memory, or close it");
    return rp_fail(error, RP_INVALID,
                   "cannot open the client's GPU memory (%s); it must still be allocated, and a daemon in "
                   "another container needs the client's IPC and PID namespaces",
                   cudaGetErrorString(status));
}

/* Where it lies and how large it is are both the driver's word, not the client's. */
static bool measure(const struct rp_cuda_device *device, const void *data, uint64_t *size,
                    struct rp_error *error)
{
    struct cudaPointerAttributes attributes;
    if (!rp_cuda_check(cudaPointerGetAttributes(&attributes, data), "find the client's memory", error))
        return false;
    if (attributes.device != (int)device->options.index)
        return fail_elsewhere(device, error);
    *size = extent_of(data);
    return *size ||
           rp_fail(error, RP_FAILED, "the GPU's driver does not tell the size of the client's memory");
}

void *rp_cuda_attach(const struct rp_cuda_device *device, const struct rp_allocation *allocation,
                     uint64_t *size, struct rp_error *error)
{
    void *data;
    if (memcmp(allocation->gpu, &device->uuid, sizeof allocation->gpu) != 0) {
        fail_elsewhere(device, error);
        return NULL;
    }
    if (!open_handle(&allocation->handle, &data, error))
        return NULL;
    if (measure(device, data, size, error))
        return data;
    rp_cuda_detach(data);
    return NULL;
}

void rp_cuda_detach(void *data)
{
    if (cudaIpcCloseMemHandle(data) != cudaSuccess)
        cudaGetLastError();
}
