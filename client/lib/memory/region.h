/* The buffers of rowpipe_alloc: on a Unix socket each is a sealed memfd, which the daemon maps too. And the
 * caller's allocations on a GPU, which gpu_region.h finds. */
#pragma once

#include "client/lib/transport/channel.h"
#include "common/allocation.h"

enum rp_region_state {
    RP_REGION_UNKNOWN, /* to this daemon */
    RP_REGION_OFFERED,
    RP_REGION_SHARED,
    RP_REGION_REFUSED, /* and no job has been told yet */
};

/* The regions of one channel. */
struct rp_client_regions {
    struct rp_client_channel *channel;
    struct rp_link list; /* those on a GPU are in order of last use */
    uint64_t last_number;
    struct rp_driver *driver; /* NULL until a job asks for a GPU's memory */
};

struct rp_client_region {
    struct rp_client_regions *owner;
    struct rp_exchange exchange; /* shares it, and in the end unshares it */
    struct rp_link link;
    enum rp_region_state state;
    uint64_t number;
    int descriptor; /* -1 for ordinary memory */
    uint8_t *base;  /* NULL once the caller has freed it */
    size_t size;
    struct rp_error refusal;
    unsigned forks;  /* that the process had made before this buffer */
    bool is_exposed; /* to a lost daemon, which may write to it at any time */

    bool on_gpu; /* then the memory is the caller's, and the library must not touch it */
    struct rp_allocation allocation;
    uint64_t buffer_id;
    size_t users; /* arrays of jobs not yet waited for */
};

/* A buffer that no daemon knows yet. The second unmaps it, and discards it. */
struct rp_client_region *rp_region_create(struct rp_client_regions *regions, size_t size,
                                          struct rp_error *error);
void rp_region_free(struct rp_client_region *region);

/* Numbers a copy of `region`, and adds it to the list. */
struct rp_client_region *rp_region_add(struct rp_client_regions *regions,
                                       const struct rp_client_region *region, struct rp_error *error);

/* Starts to share a new buffer with the daemon. Its exchange tells the outcome. */
void rp_region_share(struct rp_client_region *region);

/* Frees a region at once, and tells no daemon. */
void rp_region_destroy(struct rp_client_region *region);

/* No job will use it again. It goes as soon as the daemon has been told. */
void rp_region_discard(struct rp_client_region *region);

/* The buffer that holds this address, or NULL. */
struct rp_client_region *rp_region_find(struct rp_client_regions *regions, const void *address);

/* Offers the region to a daemon that does not know it. True once that has answered. */
bool rp_region_is_settled(struct rp_client_region *region);

/* Fails with the daemon's refusal, if it was one. The next job then offers the region again. */
bool rp_region_check_shared(struct rp_client_region *region, struct rp_error *error);

/* Moves the buffer's contents to fresh pages at the same address, which no daemon can reach. Nothing else may
 * be writing to it, and no other process sharing it. */
bool rp_region_move(struct rp_client_region *region, struct rp_error *error);

/* For a buffer that was to take a result of this size when the connection was lost. Makes sure that the
 * daemon cannot write to it, or fails if that could lose another's writes. */
bool rp_region_reclaim(struct rp_client_region *region, size_t result_size, struct rp_error *error);

void rp_regions_init(struct rp_client_regions *regions, struct rp_client_channel *channel);
void rp_regions_forget_daemon(struct rp_client_regions *regions);
void rp_regions_destroy(struct rp_client_regions *regions);
