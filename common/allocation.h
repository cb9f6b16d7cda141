/* How one process names an allocation in a GPU's memory to another. */
#pragma once

#include <stdint.h>

/* CUDA's interprocess handle, which the driver takes by value. */
struct rp_ipc_handle {
    uint8_t bytes[64];
};

struct rp_allocation {
    struct rp_ipc_handle handle;
    uint8_t gpu[16]; /* its UUID */
};
