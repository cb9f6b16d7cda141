#include "daemon/engine/client/client.h"

void rp_client_init(struct rp_client *client, struct rp_engine *engine, struct rp_mailbox *mailbox,
                    const struct rp_frontend *frontend)
{
    *client = (struct rp_client){
        .engine = engine, .mailbox = mailbox, .frontend = frontend, .next_deadline_ns = UINT64_MAX};
    rp_list_init(&client->jobs);
    rp_list_init(&client->regions);
    rp_list_init(&client->kept);
    rp_list_init(&client->arena_share.waiting);
    rp_list_init(&client->overflow_share.waiting);
    rp_queue_init(&client->queue);
}

bool rp_client_owes_input(const struct rp_client *client)
{
    return client->jobs_wanting_input && !client->chunk_count;
}

bool rp_client_idle(const struct rp_client *client)
{
    return !client->job_count && !client->regions_preparing;
}
