/* The buffers of rowpipe_alloc: on a Unix socket each is a sealed memfd, which the daemon maps too. And the
 * caller's allocations on a GPU, which resident.h finds. */
#pragma once

#include "client/lib/exchange.h"
#include "common/allocation.h"

enum rp_region_state {
    RP_REGION_UNKNOWN, /* to this daemon */
    RP_REGION_OFFERED,
    RP_REGION_SHARED,
    RP_REGION_REFUSED, /* and no job has been told yet */
};

struct rp_region {
    struct rp_exchange exchange; /* shares it, and in the end unshares it */
    struct rp_link link;
    enum rp_region_state state;
    uint64_t number;
    int descriptor; /* -1 for ordinary memory */
    uint8_t *base;  /* NULL once the caller has freed it */
    size_t size;
    struct rp_error refusal;

    bool on_gpu; /* then the memory is the caller's, and the library must not touch it */
    struct rp_allocation allocation;
    uint64_t buffer_id;
    size_t users; /* ports of jobs not yet waited for */
};

/* Numbers a copy of `region`, and adds it to the connection's. */
struct rp_region *rp_region_add(rowpipe_connection *connection, const struct rp_region *region,
                                struct rp_error *error);

/* Unshares a shared region, which the next job that uses it will offer again. */
void rp_region_withdraw(struct rp_region *region);

/* No job will use it again. It goes as soon as the daemon has been told. */
void rp_region_discard(struct rp_region *region);

/* The buffer that holds this address, or NULL. */
struct rp_region *rp_region_find(rowpipe_connection *connection, const void *address);

/* Offers the region to a daemon that does not know it. True once that has answered. */
bool rp_region_is_settled(struct rp_region *region);

/* Fails with the daemon's refusal, if it was one. The next job then offers the region again. */
bool rp_region_check_shared(struct rp_region *region, struct rp_error *error);

/* Puts the buffer beyond the reach of a daemon that was lost in mid-job, and may still be writing: its
 * contents move to fresh pages, at the same address. */
bool rp_region_reclaim(struct rp_region *region, struct rp_error *error);

void rp_regions_forget_daemon(rowpipe_connection *connection);
void rp_regions_destroy(rowpipe_connection *connection);
