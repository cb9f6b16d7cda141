/* Memory that a client shares: the host's, or a device's. A region belongs to one client, and stays mapped
 * until its last job has ended. */
#pragma once

#include <sys/types.h>

#include "daemon/engine/client/client.h"

struct rp_region {
    uint64_t number;
    uint8_t *data;
    uint64_t size;
    struct rp_device *device; /* whose memory it is, and which alone can reach `data`; NULL for the host's */
    unsigned device_number;
    ino_t file; /* of the host's: tells when two regions are the same memory */
    bool pinned;

    struct rp_link link;
    unsigned holders;
    struct rp_engine *engine;
    uv_work_t work;
    /* While it is being pinned or attached: who waits, and for which request. */
    struct rp_client *sharer;
    uint64_t request_id;
    struct rp_allocation allocation;
    struct rp_error error;
    bool met_detaching; /* another region had yet to be detached when this one was tried */
};

/* The device whose memory it is. NULL for the host's, and for no region. */
static inline struct rp_device *rp_region_device(const struct rp_region *region)
{
    return region ? region->device : NULL;
}

/* Maps the memfd, which stays the caller's to close. On success the front end's `done` follows, later. */
bool rp_region_share(struct rp_client *client, uint64_t request_id, uint64_t number, int descriptor,
                     struct rp_error *error);

/* The same for an allocation on a GPU. Its `done` may yet bring a failure. */
bool rp_region_attach(struct rp_client *client, uint64_t request_id, uint64_t number,
                      const struct rp_allocation *allocation, struct rp_error *error);

/* Finds a region that is ready for jobs. */
struct rp_region *rp_region_find(struct rp_client *client, uint64_t number, struct rp_error *error);

void rp_region_unshare(struct rp_client *client, struct rp_region *region);

/* NULL is harmless. */
void rp_region_hold(struct rp_region *region);
void rp_region_drop(struct rp_region *region);
