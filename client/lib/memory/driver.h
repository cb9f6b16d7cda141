/* NVIDIA's driver, as far as a client needs it. It is opened for the first job that asks for a GPU's memory,
 * so the library builds and runs where there is no CUDA. */
#pragma once

#include "common/allocation.h"
#include "common/error.h"

struct rp_driver;

/* What the driver knows of an address. */
struct rp_pointer_info {
    bool on_gpu;
    bool managed, pooled, exportable;
    uint64_t buffer_id; /* of its allocation; never used twice, though addresses are */
    void *context;
    int gpu;
};

/* free() closes it. The driver itself stays loaded, since it cannot be unloaded safely. */
struct rp_driver *rp_driver_open(struct rp_error *error);

bool rp_driver_locate(const struct rp_driver *driver, const void *address, struct rp_pointer_info *where,
                      struct rp_error *error);

/* Names the whole allocation that holds the address, or says why no other process can open it. */
bool rp_driver_export(const struct rp_driver *driver, const void *address,
                      const struct rp_pointer_info *where, struct rp_allocation *allocation, uint8_t **base,
                      size_t *size, struct rp_error *error);

/* Waits for all that has been queued on a stream of this context. */
bool rp_driver_wait(const struct rp_driver *driver, void *context, void *stream, struct rp_error *error);
