#include "client/lib/job/session.h"

static struct rp_session *session_of(struct rp_client_channel *channel)
{
    return RP_CONTAINER(channel, struct rp_session, channel);
}

static bool shares_memory(struct rp_client_channel *channel)
{
    return !rp_list_empty(&session_of(channel)->regions.list);
}

static void forget_daemon(struct rp_client_channel *channel)
{
    rp_regions_forget_daemon(&session_of(channel)->regions);
    rp_kept_operands_forget_daemon(&session_of(channel)->kept);
}

bool rp_session_init(struct rp_session *session, struct rp_error *error)
{
    static const struct rp_channel_callbacks callbacks = {.shares_memory = shares_memory,
                                                          .lost = forget_daemon};
    *session = (struct rp_session){.next_deadline_ns = UINT64_MAX};
    rp_list_init(&session->jobs);
    rp_regions_init(&session->regions, &session->channel);
    rp_kept_operands_init(&session->kept, &session->channel.exchanges);
    return rp_channel_init(&session->channel, &callbacks, error);
}

void rp_session_destroy(struct rp_session *session)
{
    rp_channel_destroy(&session->channel);
    rp_regions_destroy(&session->regions);
    rp_kept_operands_destroy(&session->kept);
}
