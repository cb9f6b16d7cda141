/* Stands in for libcuda.so.1, so that the library's handling of GPU memory is tested with no GPU.
 *
 * An allocation is a memfd, whose handle is its path; faulty_device.c opens that. As on a GPU, the process
 * cannot touch it at its address, and the address of a freed one goes to the next. One thread at a time. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/allocation.h"

#pragma GCC visibility push(default)
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define MOST 64
#define SPACING (UINT64_C(1) << 26)

static struct allocation {
    uint64_t id, size; /* 0 while it is free */
    int file, managed;
} allocations[MOST];
static uint64_t origin, last_id;

static struct allocation *find(uint64_t address)
{
    const uint64_t index = (address - origin) / SPACING;
    return index < MOST && (address - origin) % SPACING < allocations[index].size ? &allocations[index]
                                                                                  : NULL;
}

int cuInit(unsigned flags)
{
    if (!origin)
        origin = (uintptr_t)mmap(NULL, MOST * SPACING, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return 0;
}

int cuMemAllocManaged(uint64_t *address, size_t size, unsigned managed)
{
    for (size_t i = 0; i < MOST && size <= SPACING; i++) {
        if (allocations[i].id)
            continue;
        allocations[i] = (struct allocation){++last_id, size, memfd_create("gpu", MFD_CLOEXEC), (int)managed};
        *address = origin + i * SPACING;
        return ftruncate(allocations[i].file, (off_t)size);
    }
    return 1;
}

int cuMemAlloc_v2(uint64_t *address, size_t size)
{
    return cuMemAllocManaged(address, size, 0);
}

int cuMemFree_v2(uint64_t address)
{
    struct allocation *allocation = find(address);
    close(allocation->file);
    *allocation = (struct allocation){0};
    return 0;
}

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t size)
{
    return pwrite(find(to)->file, from, size, (off_t)((to - origin) % SPACING)) != (ssize_t)size;
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t size)
{
    return pread(find(from)->file, to, size, (off_t)((from - origin) % SPACING)) != (ssize_t)size;
}

int cuPointerGetAttributes(unsigned count, const int *names, void **values, uint64_t address)
{
    enum { MEMORY_TYPE = 2, BUFFER_ID = 7, IS_MANAGED = 8, IS_IPC_CAPABLE = 10, DEVICE_MEMORY = 2 };
    const struct allocation *allocation = find(address);
    for (unsigned i = 0; i < count && allocation; i++) {
        if (names[i] == BUFFER_ID)
            *(uint64_t *)values[i] = allocation->id;
        else if (names[i] == MEMORY_TYPE)
            *(int *)values[i] = DEVICE_MEMORY;
        else if (names[i] == IS_MANAGED || names[i] == IS_IPC_CAPABLE)
            *(int *)values[i] = allocation->managed == (names[i] == IS_MANAGED);
    }
    return 0;
}

int cuMemGetAddressRange_v2(uint64_t *base, size_t *size, uint64_t address)
{
    *base = address - (address - origin) % SPACING;
    *size = find(address)->size;
    return 0;
}

int cuIpcGetMemHandle(struct rp_ipc_handle *handle, uint64_t base)
{
    *handle = (struct rp_ipc_handle){0};
    snprintf((char *)handle->bytes, sizeof handle->bytes, "/proc/%d/fd/%d", getpid(), find(base)->file);
    return 0;
}

int cuDeviceGetUuid_v2(uint8_t *uuid, int gpu)
{
    memset(uuid, 0, 16);
    return 0;
}

int cuGetErrorString(int failure, const char **text)
{
    return 1;
}

/* There are no contexts and no streams, and so nothing for these to do. */
static int succeed(void)
{
    return 0;
}

#define SUCCEEDS __attribute__((alias("succeed")))
int cuDevicePrimaryCtxRetain(void) SUCCEEDS;
int cuCtxPushCurrent_v2(void) SUCCEEDS;
int cuCtxPopCurrent_v2(void) SUCCEEDS;
int cuStreamSynchronize(void) SUCCEEDS;
