/* Shared memory. A region belongs to one client, and stays mapped until its last job has ended. */
#pragma once

#include <sys/types.h>

#include "daemon/engine/client.h"

struct rp_region {
    uint64_t number;
    uint8_t *data;
    uint64_t size;
    ino_t file; /* tells when two regions are the same memory */
    bool pinned;

    struct rp_link link;
    unsigned holders;
    struct rp_engine *engine;
    uv_work_t work;
    /* While it is being pinned: who waits, and for which request. */
    struct rp_client *sharer;
    uint64_t request_id;
};

/* Maps the memfd, which stays the caller's to close. On success the front's `done` follows, later. */
bool rp_region_share(struct rp_client *client, uint64_t request_id, uint64_t number, int descriptor,
                     struct rp_error *error);

/* Finds a region that is ready for jobs. */
struct rp_region *rp_region_find(struct rp_client *client, uint64_t number, struct rp_error *error);

void rp_region_unshare(struct rp_client *client, struct rp_region *region);

/* NULL is harmless. */
void rp_region_hold(struct rp_region *region);
void rp_region_drop(struct rp_region *region);
