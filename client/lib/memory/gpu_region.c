#include "client/lib/memory/gpu_region.h"

static struct rp_client_region *region_of(struct rp_link *link)
{
    return RP_CONTAINER(link, struct rp_client_region, link);
}

static bool is_idle_allocation(const struct rp_client_region *region)
{
    return region->on_gpu && region->base && !region->users;
}

/* An allocation that the caller has freed goes on taking the GPU's memory while the daemon has it open. */
static void discard_stale(struct rp_client_regions *regions)
{
    RP_LIST_EACH (link, &regions->list) {
        struct rp_client_region *region = region_of(link);
        struct rp_pointer_info where;
        struct rp_error ignored;
        if (is_idle_allocation(region) &&
            (region->state != RP_REGION_SHARED ||
             !rp_driver_locate(regions->driver, region->base, &where, &ignored) ||
             where.buffer_id != region->buffer_id))
            rp_region_discard(region);
    }
}

static struct rp_client_region *find(struct rp_client_regions *regions, uint64_t buffer_id)
{
    RP_LIST_EACH (link, &regions->list) {
        struct rp_client_region *region = region_of(link);
        if (region->on_gpu && region->base && region->buffer_id == buffer_id)
            return region;
    }
    return NULL;
}

static struct rp_client_region *add(struct rp_client_regions *regions, const void *address,
                                    const struct rp_pointer_info *where, struct rp_error *error)
{
    struct rp_client_region made = {.descriptor = -1, .on_gpu = true, .buffer_id = where->buffer_id};
    if (!rp_channel_is_local(regions->channel)) {
        rp_error_set(
            error, RP_INVALID,
            "only a daemon on a Unix socket can reach that, and this one is at %s; connect to a local "
            "one, or copy the array to the host",
            regions->channel->socket.endpoint->address.text);
        return NULL;
    }
    if (!rp_driver_export(regions->driver, address, where, &made.allocation, &made.base, &made.size, error))
        return NULL;
    discard_stale(regions);
    return rp_region_add(regions, &made, error);
}

bool rp_gpu_region_locate(struct rp_client_regions *regions, const void *address,
                          struct rp_pointer_info *where, struct rp_error *error)
{
    if (!regions->driver && !(regions->driver = rp_driver_open(error)))
        return false;
    return rp_driver_locate(regions->driver, address, where, error);
}

struct rp_client_region *rp_gpu_region_acquire(struct rp_client_regions *regions, const void *address,
                                               const struct rp_pointer_info *where, struct rp_error *error)
{
    struct rp_client_region *region = find(regions, where->buffer_id);
    if (!region && !(region = add(regions, address, where, error)))
        return NULL;
    region->users++;
    /* The list is in order of last use. */
    rp_list_remove(&region->link);
    rp_list_append(&regions->list, &region->link);
    return region;
}

void rp_gpu_regions_release_idle(struct rp_client_regions *regions)
{
    RP_LIST_EACH (link, &regions->list)
        if (is_idle_allocation(region_of(link)))
            rp_region_discard(region_of(link));
}
