/* The devices that share the engine's work. Each is known by its number, which is its place in the list. */
#pragma once

#include "common/notes.h"
#include "daemon/base/config.h"
#include "kernels/device.h"

struct rp_devices {
    struct rp_device *each[RP_MAX_DEVICES];
    unsigned count;
    struct rp_notes notes; /* for every job: why a GPU is not among them */
};

/* A subset, with one bit for each device's number. */
typedef unsigned rp_device_set;

static inline rp_device_set rp_only_device(unsigned number)
{
    return 1U << number;
}

static inline rp_device_set rp_all_devices(const struct rp_devices *devices)
{
    return rp_only_device(devices->count) - 1;
}

static inline bool rp_set_has(rp_device_set set, unsigned number)
{
    return set & rp_only_device(number);
}

struct rp_device_names {
    char text[RP_MAX_DEVICES * (RP_DEVICE_NAME_BYTES + sizeof " + ")];
};

/* Distinct names are joined by " + ". The empty set stands for all. */
const char *rp_name_devices(const struct rp_devices *devices, rp_device_set set,
                            struct rp_device_names *names);

/* The device that pins host memory on behalf of all. NULL if none needs pinned memory. */
struct rp_device *rp_pinning_device(const struct rp_devices *devices);

/* The rows that it takes to fill each device. A chunk of fewer may take just as long. */
uint64_t rp_fewest_rows(const struct rp_devices *devices, const struct rp_plan *plan);
