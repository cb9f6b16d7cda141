#include "client/lib/resident.h"

#include "client/lib/connection.h"
#include "client/lib/driver.h"

static struct rp_region *region_of(struct rp_link *link)
{
    return RP_CONTAINER(link, struct rp_region, link);
}

static bool uses(const rowpipe_job *job, const struct rp_region *region)
{
    for (size_t i = 0; i < job->operand_count; i++)
        if (job->operands[i].port.region == region)
            return true;
    return job->input.region == region || job->output.region == region;
}

/* The daemon may let go of the region of a job that it has been sent, since it keeps the memory until that
 * ends; and a job that is far back in the queue can share it again. The next in line cannot do without. */
static bool is_needed_next(rowpipe_connection *connection, const struct rp_region *region)
{
    RP_LIST_EACH (link, &connection->jobs) {
        const rowpipe_job *job = RP_CONTAINER(link, rowpipe_job, link);
        if (connection->exchanges.held.next == &job->exchange.link)
            return uses(job, region);
    }
    return false;
}

static bool has_unsent_job(rowpipe_connection *connection)
{
    RP_LIST_EACH (link, &connection->jobs) {
        const struct rp_exchange *exchange = &RP_CONTAINER(link, rowpipe_job, link)->exchange;
        if (exchange->phase == RP_ACTIVE && !exchange->opened)
            return true;
    }
    return false;
}

bool rp_resident_make_room(rowpipe_connection *connection)
{
    struct rp_region *oldest = NULL;
    unsigned taken = 0;
    RP_LIST_EACH (link, &connection->regions) {
        struct rp_region *region = region_of(link);
        taken += region->state == RP_REGION_OFFERED || region->state == RP_REGION_SHARED;
        if (!oldest && region->on_gpu && region->state == RP_REGION_SHARED &&
            !is_needed_next(connection, region))
            oldest = region;
    }
    if (taken < connection->max_regions || !oldest)
        return true;
    if (has_unsent_job(connection))
        return false;
    rp_region_withdraw(oldest);
    return true;
}

static bool is_idle_allocation(const struct rp_region *region)
{
    return region->on_gpu && region->base && !region->users;
}

/* An allocation that the caller has freed goes on taking the GPU's memory while the daemon has it open. */
static void sweep(rowpipe_connection *connection)
{
    RP_LIST_EACH (link, &connection->regions) {
        struct rp_region *region = region_of(link);
        struct rp_whereabouts where;
        struct rp_error ignored;
        if (is_idle_allocation(region) &&
            (region->state != RP_REGION_SHARED ||
             !rp_driver_locate(connection->driver, region->base, &where, &ignored) ||
             where.buffer_id != region->buffer_id))
            rp_region_discard(region);
    }
}

static struct rp_region *find(rowpipe_connection *connection, uint64_t buffer_id)
{
    RP_LIST_EACH (link, &connection->regions) {
        struct rp_region *region = region_of(link);
        if (region->on_gpu && region->base && region->buffer_id == buffer_id)
            return region;
    }
    return NULL;
}

static struct rp_region *add(rowpipe_connection *connection, const void *address,
                             const struct rp_whereabouts *where, struct rp_error *error)
{
    struct rp_region made = {.descriptor = -1, .on_gpu = true, .buffer_id = where->buffer_id};
    if (!rp_connection_is_local(connection)) {
        rp_error_set(
            error, RP_INVALID,
            "only a daemon on a Unix socket can reach that, and this one is at %s; connect to a local "
            "one, or copy the array to the host",
            connection->socket.endpoint->address.text);
        return NULL;
    }
    if (!rp_driver_export(connection->driver, address, where, &made.allocation, &made.base, &made.size,
                          error))
        return NULL;
    sweep(connection);
    return rp_region_add(connection, &made, error);
}

/* The daemon's streams serve all clients, so none of them may wait on the caller's, which could stall for
 * good. The wait is here instead, once for each job. */
static bool follow_stream(rowpipe_job *job, const struct rp_whereabouts *where, struct rp_error *error)
{
    if (!job->follows_stream)
        job->follows_stream =
            rp_driver_wait(job->exchange.connection->driver, where->context, job->options.gpu_stream, error);
    return job->follows_stream;
}

static bool attach(rowpipe_job *job, struct rp_port *port, const struct rp_whereabouts *where,
                   struct rp_error *error)
{
    rowpipe_connection *connection = job->exchange.connection;
    struct rp_region *region = find(connection, where->buffer_id);
    if (!region && !(region = add(connection, port->data, where, error)))
        return false;
    port->region = region;
    region->users++;
    /* The list is in order of last use. */
    rp_list_remove(&region->link);
    rp_list_append(&connection->regions, &region->link);
    return follow_stream(job, where, error);
}

bool rp_resident_attach(rowpipe_job *job, struct rp_port *port, const char *name, struct rp_error *error)
{
    rowpipe_connection *connection = job->exchange.connection;
    struct rp_whereabouts where;
    if ((!connection->driver && !(connection->driver = rp_driver_open(error))) ||
        !rp_driver_locate(connection->driver, port->data, &where, error))
        return false;
    if (!where.on_gpu || attach(job, port, &where, error))
        return true;
    rp_error_prefix(error, "the %s is on a GPU: ", name);
    return false;
}

void rowpipe_release_gpu_memory(rowpipe_connection *connection)
{
    RP_LIST_EACH (link, &connection->regions)
        if (is_idle_allocation(region_of(link)))
            rp_region_discard(region_of(link));
    rp_connection_advance(connection);
}
