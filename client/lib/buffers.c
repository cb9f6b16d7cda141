/* The public calls for memory that is shared with the daemon. */
#include "client/lib/connection.h"
#include "client/lib/memory/gpu_region.h"
#include "client/lib/transport/convert.h"

void *rowpipe_alloc(rowpipe_connection *connection, size_t size, rowpipe_error *error)
{
    struct rp_session *session = &connection->session;
    struct rp_error failure;
    struct rp_client_region *region = rp_region_create(&session->regions, rp_max(size, 1), &failure);
    if (!region)
        return rp_export_error(&failure, error);
    if (region->descriptor < 0)
        return region->base;

    rp_region_share(region);
    rp_connection_advance(connection);
    rp_connection_wait(connection, &region->exchange);
    if (region->exchange.error.code == RP_OK || !rp_channel_is_local(&session->channel))
        return region->base;
    rp_export_error(&region->exchange.error, error);
    rp_region_destroy(region);
    return NULL;
}

static void release(rowpipe_connection *connection, void *buffer, bool unmap)
{
    struct rp_client_region *region = buffer ? rp_region_find(&connection->session.regions, buffer) : NULL;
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
    release(connection, buffer, true);
}

void rowpipe_unshare(rowpipe_connection *connection, void *buffer)
{
    release(connection, buffer, false);
}

void rowpipe_release_gpu_memory(rowpipe_connection *connection)
{
    rp_gpu_regions_release_idle(&connection->session.regions);
    rp_connection_advance(connection);
}
