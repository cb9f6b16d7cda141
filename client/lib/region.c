#include "client/lib/region.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/lib/boundary.h"
#include "client/lib/connection.h"
#include "client/lib/resident.h"

static struct rp_region *region_of(struct rp_link *link)
{
    return RP_CONTAINER(link, struct rp_region, link);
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

static void destroy(struct rp_region *region)
{
    if (region->base && !region->on_gpu)
        munmap(region->base, region->size);
    if (region->descriptor >= 0)
        close(region->descriptor);
    rp_list_remove(&region->link);
    free(region);
}

bool rp_region_move(struct rp_region *region, struct rp_error *error)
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

/* Other threads have no business in a buffer that is all the job's. */
static bool check_movable(const struct rp_region *region, size_t result_size, struct rp_error *error)
{
    if (result_size < region->size)
        return rp_fail(error, RP_UNAVAILABLE,
                       "it holds more than the result, and so cannot be moved out of reach");
    return region->forks == forks ||
           rp_fail(error, RP_UNAVAILABLE,
                   "a forked process may share it, and so it cannot be moved out of reach");
}

bool rp_region_reclaim(struct rp_region *region, size_t result_size, struct rp_error *error)
{
    if (region->on_gpu)
        return rp_fail(error, RP_UNAVAILABLE, "it is on a GPU, and cannot be moved out of reach");
    /* A daemon closes a socket only once its jobs have ended, or as it dies. */
    if (region->exchange.connection->was_closed_by_daemon)
        return true;
    region->is_exposed = !check_movable(region, result_size, error) || !rp_region_move(region, error);
    return !region->is_exposed;
}

/* ---- Telling the daemon ---- */

static void send_request(struct rp_exchange *exchange)
{
    struct rp_region *region = RP_CONTAINER(exchange, struct rp_region, exchange);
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
        if (rp_exchange_open(exchange, &request, NULL) && rp_connection_is_local(exchange->connection))
            exchange->connection->outbox.passed = region->descriptor;
    } else {
        request.kind_case = ROWPIPE__REQUEST__KIND_UNSHARE;
        request.unshare = &name;
        rp_exchange_open(exchange, &request, NULL);
    }
}

void rp_region_withdraw(struct rp_region *region)
{
    region->state = RP_REGION_UNKNOWN;
    rp_exchange_start(&region->exchange);
}

/* Of a region that the caller has freed, and whose exchange is idle. */
static void retire(struct rp_region *region)
{
    if (region->state != RP_REGION_SHARED) {
        destroy(region);
        return;
    }
    if (region->descriptor >= 0)
        close(region->descriptor);
    region->descriptor = -1;
    rp_region_withdraw(region);
}

void rp_region_discard(struct rp_region *region)
{
    region->base = NULL;
    if (region->exchange.phase == RP_IDLE)
        retire(region);
}

static void concluded(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    (void)status;
    struct rp_region *region = RP_CONTAINER(exchange, struct rp_region, exchange);
    struct rp_outbox *outbox = &exchange->connection->outbox;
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

static void offer(struct rp_region *region)
{
    region->state = RP_REGION_OFFERED;
    rp_exchange_start(&region->exchange);
}

bool rp_region_is_settled(struct rp_region *region)
{
    if (region->state == RP_REGION_UNKNOWN) {
        if (region->exchange.phase != RP_IDLE || !rp_resident_make_room(region->exchange.connection))
            return false;
        region->exchange.retries = RP_RETRIES; /* the job does the retrying */
        offer(region);
    }
    return region->state != RP_REGION_OFFERED;
}

bool rp_region_check_shared(struct rp_region *region, struct rp_error *error)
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

void rp_regions_forget_daemon(rowpipe_connection *connection)
{
    RP_LIST_EACH (link, &connection->regions) {
        struct rp_region *region = region_of(link);
        if (region->exchange.phase == RP_IDLE)
            region->state = RP_REGION_UNKNOWN;
    }
}

/* ---- The caller's side ---- */

struct rp_region *rp_region_find(rowpipe_connection *connection, const void *address)
{
    RP_LIST_EACH (link, &connection->regions) {
        struct rp_region *region = region_of(link);
        if (region->base && !region->on_gpu && (uintptr_t)address - (uintptr_t)region->base < region->size)
            return region;
    }
    return NULL;
}

struct rp_region *rp_region_add(rowpipe_connection *connection, const struct rp_region *region,
                                struct rp_error *error)
{
    struct rp_region *added = malloc(sizeof *added);
    if (!added) {
        rp_out_of_memory(error);
        return NULL;
    }
    *added = *region;
    added->number = ++connection->last_region;
    rp_exchange_init(&added->exchange, &sharing, connection);
    rp_list_append(&connection->regions, &added->link);
    return added;
}

struct rp_region *rp_region_create(rowpipe_connection *connection, size_t size, struct rp_error *error)
{
    uint8_t *base;
    int descriptor = -1;
    const unsigned earlier_forks = forks;
    if (rp_connection_is_local(connection) ? !map_shared(size, &base, &descriptor, error)
                                           : !map_private(size, &base, error))
        return NULL;
    struct rp_region *region = rp_region_add(
        connection,
        &(struct rp_region){.descriptor = descriptor, .base = base, .size = size, .forks = earlier_forks},
        error);
    if (!region) {
        munmap(base, size);
        if (descriptor >= 0)
            close(descriptor);
    }
    return region;
}

void *rowpipe_alloc(rowpipe_connection *connection, size_t size, rowpipe_error *error)
{
    struct rp_error failure;
    struct rp_region *region = rp_region_create(connection, rp_max(size, 1), &failure);
    if (!region)
        return rp_export_error(&failure, error);
    if (region->descriptor < 0)
        return region->base;

    rp_resident_make_room(connection);
    offer(region);
    rp_connection_advance(connection);
    rp_connection_wait(&region->exchange);
    if (region->exchange.error.code == RP_OK || !rp_connection_is_local(connection))
        return region->base;
    rp_export_error(&region->exchange.error, error);
    destroy(region);
    return NULL;
}

void rp_region_free(struct rp_region *region)
{
    munmap(region->base, region->size);
    rp_region_discard(region);
}

static void let_go(rowpipe_connection *connection, void *buffer, bool unmap)
{
    struct rp_region *region = buffer ? rp_region_find(connection, buffer) : NULL;
    if (!region || region->base != buffer)
        return;
    if (unmap)
        rp_region_free(region);
    else
        rp_region_discard(region);
    rp_connection_advance(connection);
}

void rowpipe_free(rowpipe_connection *connection, void *buffer)
{
    let_go(connection, buffer, true);
}

void rowpipe_unshare(rowpipe_connection *connection, void *buffer)
{
    let_go(connection, buffer, false);
}

void rp_regions_destroy(rowpipe_connection *connection)
{
    RP_LIST_EACH (link, &connection->regions)
        destroy(region_of(link));
}
