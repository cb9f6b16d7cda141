#include "client/lib/memory/region.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct rp_client_region *region_of(struct rp_link *link)
{
    return RP_CONTAINER(link, struct rp_client_region, link);
}

/* ---- Memory ---- */

/* A child shares the buffers that were made before its fork, and only a handler can learn of that. */
static atomic_uint forks;

static void count_fork(void)
{
    forks++;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(count_fork, NULL, NULL);
}

static bool fail_mapping(size_t size, struct rp_error *error)
{
    return rp_fail(error, RP_FAILED, "cannot make a buffer of %zu bytes: %s", size, strerror(errno));
}

static bool map_private(size_t size, uint8_t **base, struct rp_error *error)
{
    *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *base != MAP_FAILED || fail_mapping(size, error);
}

/* The seals spare each side the SIGBUS that would follow if the other cut the file short. */
static bool map_shared(size_t size, uint8_t **base, int *descriptor, struct rp_error *error)
{
    *descriptor = memfd_create("rowpipe", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*descriptor < 0)
        return fail_mapping(size, error);
    if (ftruncate(*descriptor, (off_t)size) == 0 &&
        fcntl(*descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
        *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *descriptor, 0);
        if (*base != MAP_FAILED)
            return true;
    }
    fail_mapping(size, error);
    close(*descriptor);
    return false;
}

void rp_region_destroy(struct rp_client_region *region)
{
    if (region->base && !region->on_gpu)
        munmap(region->base, region->size);
    if (region->descriptor >= 0)
        close(region->descriptor);
    rp_list_remove(&region->link);
    free(region);
}

bool rp_region_move(struct rp_client_region *region, struct rp_error *error)
{
    uint8_t *fresh;
    int descriptor;
    if (!map_shared(region->size, &fresh, &descriptor, error))
        return false;
    memcpy(fresh, region->base, region->size);
    if (mremap(fresh, region->size, region->size, MREMAP_MAYMOVE | MREMAP_FIXED, region->base) ==
        MAP_FAILED) {
        fail_mapping(region->size, error);
        munmap(fresh, region->size);
        close(descriptor);
        return false;
    }
    close(region->descriptor);
    region->descriptor = descriptor;
    region->state = RP_REGION_UNKNOWN;
    return true;
}

/* If the result fills the buffer, no other thread can be using it. */
static bool check_movable(const struct rp_client_region *region, size_t result_size, struct rp_error *error)
{
    if (result_size < region->size)
        return rp_fail(error, RP_UNAVAILABLE,
                       "it holds more than the result, and so cannot be moved out of reach");
    return region->forks == forks ||
           rp_fail(error, RP_UNAVAILABLE,
                   "a forked process may share it, and so it cannot be moved out of reach");
}

bool rp_region_reclaim(struct rp_client_region *region, size_t result_size, struct rp_error *error)
{
    if (region->on_gpu)
        return rp_fail(error, RP_UNAVAILABLE, "it is on a GPU, and cannot be moved out of reach");
    /* A daemon closes a socket only once its jobs have ended, or as it dies. */
    if (region->owner->channel->was_closed_by_daemon)
        return true;
    region->is_exposed = !check_movable(region, result_size, error) || !rp_region_move(region, error);
    return !region->is_exposed;
}

/* ---- Telling the daemon ---- */

static void send_request(struct rp_exchange *exchange)
{
    struct rp_client_region *region = RP_CONTAINER(exchange, struct rp_client_region, exchange);
    Rowpipe__Allocation allocation = ROWPIPE__ALLOCATION__INIT;
    allocation.handle =
        (ProtobufCBinaryData){sizeof region->allocation.handle, region->allocation.handle.bytes};
    allocation.gpu = (ProtobufCBinaryData){sizeof region->allocation.gpu, region->allocation.gpu};
    Rowpipe__Region name = ROWPIPE__REGION__INIT;
    name.number = region->number;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    if (region->state == RP_REGION_OFFERED) {
        request.kind_case = ROWPIPE__REQUEST__KIND_SHARE;
        request.share = &name;
        name.allocation = region->on_gpu ? &allocation : NULL;
        if (rp_exchange_open(exchange, &request, NULL) && rp_channel_is_local(region->owner->channel))
            region->owner->channel->outbox.passed = region->descriptor;
    } else {
        request.kind_case = ROWPIPE__REQUEST__KIND_UNSHARE;
        request.unshare = &name;
        rp_exchange_open(exchange, &request, NULL);
    }
}

/* Unshares a shared region, which the next job that uses it will offer again. */
static void withdraw(struct rp_client_region *region)
{
    region->state = RP_REGION_UNKNOWN;
    rp_exchange_start(&region->exchange);
}

/* For a region that the caller has freed, and whose exchange is idle. */
static void retire(struct rp_client_region *region)
{
    if (region->state != RP_REGION_SHARED) {
        rp_region_destroy(region);
        return;
    }
    if (region->descriptor >= 0)
        close(region->descriptor);
    region->descriptor = -1;
    withdraw(region);
}

void rp_region_discard(struct rp_client_region *region)
{
    region->base = NULL;
    if (region->exchange.phase == RP_IDLE)
        retire(region);
}

static void concluded(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    (void)status;
    struct rp_client_region *region = RP_CONTAINER(exchange, struct rp_client_region, exchange);
    struct rp_client_outbox *outbox = &region->owner->channel->outbox;
    if (outbox->passed == region->descriptor)
        outbox->passed = -1; /* answered before it was sent, and about to be closed perhaps */

    if (region->state == RP_REGION_OFFERED && exchange->error.code == RP_OK) {
        region->state = RP_REGION_SHARED;
    } else if (region->state == RP_REGION_OFFERED) {
        if (region->base)
            rp_exchange_retry(exchange);
        if (exchange->phase != RP_IDLE)
            return;
        region->state = RP_REGION_REFUSED;
        region->refusal = exchange->error;
    }
    if (!region->base)
        retire(region);
}

static const struct rp_exchange_type sharing = {.send = send_request, .concluded = concluded};

static void offer(struct rp_client_region *region)
{
    region->state = RP_REGION_OFFERED;
    rp_exchange_start(&region->exchange);
}

/* If the daemon would take no more regions, unshares the GPU allocation that has been unused the longest.
 * False if that must wait until a job's request has left.
 *
 * A job that has been sent loses nothing, since the daemon keeps the memory until it ends, and a job far back
 * in the queue can share the region again. Only the next in line cannot do without. */
static bool make_room(struct rp_client_regions *regions)
{
    struct rp_exchanges *exchanges = &regions->channel->exchanges;
    struct rp_client_region *oldest = NULL;
    unsigned taken = 0;
    RP_LIST_EACH (link, &regions->list) {
        struct rp_client_region *region = region_of(link);
        taken += region->state == RP_REGION_OFFERED || region->state == RP_REGION_SHARED;
        if (!oldest && region->on_gpu && region->state == RP_REGION_SHARED &&
            !rp_exchanges_need_region_next(exchanges, region->number))
            oldest = region;
    }
    if (taken < regions->channel->max_regions || !oldest)
        return true;
    if (rp_exchanges_have_unsent_job(exchanges))
        return false;
    withdraw(oldest);
    return true;
}

void rp_region_share(struct rp_client_region *region)
{
    make_room(region->owner);
    offer(region);
}

bool rp_region_is_settled(struct rp_client_region *region)
{
    if (region->state == RP_REGION_UNKNOWN) {
        if (region->exchange.phase != RP_IDLE || !make_room(region->owner))
            return false;
        region->exchange.retries = RP_RETRIES; /* the job does the retrying */
        offer(region);
    }
    return region->state != RP_REGION_OFFERED;
}

bool rp_region_check_shared(struct rp_client_region *region, struct rp_error *error)
{
    if (region->state == RP_REGION_SHARED)
        return true;
    if (region->state == RP_REGION_REFUSED)
        region->state = RP_REGION_UNKNOWN;
    *error = region->refusal;
    rp_error_prefix(error, region->on_gpu ? "cannot share an array on a GPU: "
                                          : "cannot share the job's buffer again: ");
    return false;
}

void rp_regions_forget_daemon(struct rp_client_regions *regions)
{
    RP_LIST_EACH (link, &regions->list) {
        struct rp_client_region *region = region_of(link);
        if (region->exchange.phase == RP_IDLE)
            region->state = RP_REGION_UNKNOWN;
    }
}

/* ---- The list ---- */

struct rp_client_region *rp_region_find(struct rp_client_regions *regions, const void *address)
{
    RP_LIST_EACH (link, &regions->list) {
        struct rp_client_region *region = region_of(link);
        if (region->base && !region->on_gpu && (uintptr_t)address - (uintptr_t)region->base < region->size)
            return region;
    }
    return NULL;
}

struct rp_client_region *rp_region_add(struct rp_client_regions *regions,
                                       const struct rp_client_region *region, struct rp_error *error)
{
    struct rp_client_region *added = malloc(sizeof *added);
    if (!added) {
        rp_out_of_memory(error);
        return NULL;
    }
    *added = *region;
    added->owner = regions;
    added->number = ++regions->last_number;
    rp_exchange_init(&added->exchange, &sharing, &regions->channel->exchanges);
    rp_list_append(&regions->list, &added->link);
    return added;
}

struct rp_client_region *rp_region_create(struct rp_client_regions *regions, size_t size,
                                          struct rp_error *error)
{
    uint8_t *base;
    int descriptor = -1;
    const unsigned earlier_forks = forks;
    if (rp_channel_is_local(regions->channel) ? !map_shared(size, &base, &descriptor, error)
                                              : !map_private(size, &base, error))
        return NULL;
    struct rp_client_region *region =
        rp_region_add(regions,
                      &(struct rp_client_region){
                          .descriptor = descriptor, .base = base, .size = size, .forks = earlier_forks},
                      error);
    if (!region) {
        munmap(base, size);
        if (descriptor >= 0)
            close(descriptor);
    }
    return region;
}

void rp_region_free(struct rp_client_region *region)
{
    munmap(region->base, region->size);
    rp_region_discard(region);
}

void rp_regions_init(struct rp_client_regions *regions, struct rp_client_channel *channel)
{
    *regions = (struct rp_client_regions){.channel = channel};
    rp_list_init(&regions->list);
}

void rp_regions_destroy(struct rp_client_regions *regions)
{
    RP_LIST_EACH (link, &regions->list)
        rp_region_destroy(region_of(link));
    free(regions->driver);
}
