#include "daemon/engine/client/region.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/text.h"
#include "daemon/base/log.h"

static struct rp_region *numbered(struct rp_client *client, uint64_t number)
{
    RP_LIST_EACH (link, &client->regions) {
        struct rp_region *region = RP_CONTAINER(link, struct rp_region, link);
        if (region->number == number)
            return region;
    }
    return NULL;
}

struct rp_region *rp_region_find(struct rp_client *client, uint64_t number, struct rp_error *error)
{
    struct rp_region *region = numbered(client, number);
    if (region && !region->sharer)
        return region;
    rp_error_set(error, RP_INVALID, "region %" PRIu64 " %s", number,
                 region ? "is not ready: wait for the status of its share"
                        : "is not shared on this connection");
    return NULL;
}

/* Touching a mapping raises SIGBUS if its file has shrunk, or uses huge pages that have run out. The seal is
 * checked before the size, which could otherwise change in between. */
static bool map(struct rp_region *region, int descriptor, struct rp_error *error)
{
    const int seals = fcntl(descriptor, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK))
        return rp_fail(error, RP_INVALID, "a region must be a memfd sealed with F_SEAL_SHRINK");
    struct statfs system;
    if (fstatfs(descriptor, &system) != 0 || system.f_type != TMPFS_MAGIC)
        return rp_fail(error, RP_INVALID, "a region must not be made with MFD_HUGETLB");
    struct stat file;
    if (fstat(descriptor, &file) != 0 || file.st_size == 0)
        return rp_fail(error, RP_INVALID, "a region must not be empty");

    region->size = (uint64_t)file.st_size;
    region->file = file.st_ino;
    region->data = mmap(NULL, region->size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return region->data != MAP_FAILED || rp_fail(error, errno == ENOMEM ? RP_LIMIT : RP_INVALID,
                                                 "cannot map a region of %s to read and write: %s",
                                                 rp_bytes_text(region->size).text, strerror(errno));
}

static void pin(uv_work_t *work)
{
    struct rp_region *region = RP_CONTAINER(work, struct rp_region, work);
    struct rp_engine *engine = region->engine;
    if (!rp_pinning_device(engine->devices))
        return;
    if (atomic_fetch_add(&engine->counters.pinned_region_bytes, region->size) + region->size <=
        engine->limits.pinned)
        region->pinned =
            rp_engine_pin(engine, region->data, rp_round_up(region->size, (uint64_t)getpagesize()));
    else
        rp_log(RP_WARNING, "a region of %s would pass limits.pinned, so its copies will be staged",
               rp_bytes_text(region->size).text);
    if (!region->pinned)
        engine->counters.pinned_region_bytes -= region->size;
}

/* Only a device knows whether the memory is its own, so each is tried. If all refuse, the error gives each
 * one's reason. */
static void attach(uv_work_t *work)
{
    struct rp_region *region = RP_CONTAINER(work, struct rp_region, work);
    const struct rp_devices *devices = region->engine->devices;
    region->error.code = RP_OK;
    region->met_detaching = region->engine->regions_detaching > 0;
    for (unsigned number = 0; number < devices->count; number++) {
        struct rp_device *device = devices->each[number];
        struct rp_error error;
        if (!device->ops->attach)
            continue;
        if ((region->data = device->ops->attach(device, &region->allocation, &region->size, &error))) {
            region->device = device;
            region->device_number = number;
            return;
        }
        if (region->error.code == RP_OK || error.code == RP_FAILED)
            region->error = error;
        else if (!strstr(region->error.message, error.message))
            rp_append(region->error.message, sizeof region->error.message, "; %s", error.message);
    }
    rp_engine_check_devices(region->engine, &region->error);
}

static void after_preparing(uv_work_t *work, int status)
{
    struct rp_region *region = RP_CONTAINER(work, struct rp_region, work);
    /* An allocation that reuses a freed one's address cannot be opened until the old one is closed, so try
     * again. */
    if (!region->data && region->met_detaching && region->error.code == RP_INVALID) {
        uv_queue_work(work->loop, work, attach, after_preparing);
        return;
    }
    struct rp_client *client = region->sharer;
    region->sharer = NULL;
    client->regions_preparing--;
    client->frontend->done(client, region->request_id, region->data ? NULL : &region->error);
    if (region->data) {
        region->engine->counters.region_bytes += region->size;
    } else {
        rp_list_remove(&region->link);
        client->region_count--;
        free(region);
    }
    client->frontend->wake(client);
}

static struct rp_region *make(struct rp_client *client, uint64_t request_id, uint64_t number,
                              struct rp_error *error)
{
    struct rp_engine *engine = client->engine;
    struct rp_region *region = NULL;
    if (numbered(client, number))
        rp_error_set(error, RP_INVALID, "region %" PRIu64 " is already shared", number);
    else if (client->region_count >= engine->limits.regions)
        rp_error_set(error, RP_LIMIT,
                     "this connection has all the regions that it may; limits.regions is %" PRIu64,
                     engine->limits.regions);
    else if (!(region = malloc(sizeof *region)))
        (void)rp_out_of_memory(error);
    else
        *region = (struct rp_region){
            .number = number, .holders = 1, .engine = engine, .sharer = client, .request_id = request_id};
    return region;
}

static void prepare(struct rp_region *region, uv_work_cb slow_part)
{
    struct rp_client *client = region->sharer;
    rp_list_append(&client->regions, &region->link);
    client->region_count++;
    client->regions_preparing++;
    uv_queue_work(client->mailbox->async.loop, &region->work, slow_part, after_preparing);
}

bool rp_region_share(struct rp_client *client, uint64_t request_id, uint64_t number, int descriptor,
                     struct rp_error *error)
{
    struct rp_region *region = make(client, request_id, number, error);
    if (!region || !map(region, descriptor, error)) {
        free(region);
        return false;
    }
    prepare(region, pin);
    return true;
}

static bool any_attaches(const struct rp_devices *devices)
{
    for (unsigned number = 0; number < devices->count; number++)
        if (devices->each[number]->ops->attach)
            return true;
    return false;
}

bool rp_region_attach(struct rp_client *client, uint64_t request_id, uint64_t number,
                      const struct rp_allocation *allocation, struct rp_error *error)
{
    struct rp_device_names names;
    if (!any_attaches(client->engine->devices))
        return rp_fail(error, RP_INVALID,
                       "this daemon runs on %s, which cannot reach a GPU's memory; start one with --device "
                       "cuda, or copy the array to the host",
                       rp_name_devices(client->engine->devices, 0, &names));
    struct rp_region *region = make(client, request_id, number, error);
    if (!region)
        return false;
    region->allocation = *allocation;
    prepare(region, attach);
    return true;
}

void rp_region_unshare(struct rp_client *client, struct rp_region *region)
{
    rp_list_remove(&region->link);
    client->region_count--;
    rp_region_drop(region);
}

void rp_region_hold(struct rp_region *region)
{
    if (region)
        region->holders++;
}

static void unmap(uv_work_t *work)
{
    struct rp_region *region = RP_CONTAINER(work, struct rp_region, work);
    struct rp_engine *engine = region->engine;
    if (region->pinned) {
        rp_engine_unpin(engine, region->data);
        engine->counters.pinned_region_bytes -= region->size;
    }
    if (region->device) {
        region->device->ops->detach(region->device, region->data);
        engine->regions_detaching--;
    } else {
        munmap(region->data, region->size);
    }
    engine->counters.region_bytes -= region->size;
}

static void after_unmap(uv_work_t *work, int status)
{
    free(RP_CONTAINER(work, struct rp_region, work));
}

void rp_region_drop(struct rp_region *region)
{
    if (!region || --region->holders)
        return;
    if (region->device)
        region->engine->regions_detaching++;
    uv_queue_work(region->work.loop, &region->work, unmap, after_unmap);
}
