#include "client/lib/job/session_events.h"

#include "client/lib/job/deadline.h"

int rp_session_await(struct rp_session *session, int wakeup, uint64_t deadline_ns)
{
    return rp_channel_await(&session->channel, wakeup, rp_min(deadline_ns, session->next_deadline_ns));
}

void rp_session_handle(struct rp_session *session, int events)
{
    struct rp_client_channel *channel = &session->channel;
    struct rp_error error;
    rp_channel_receive(channel, events);
    if (!rp_deadlines_enforce(session, &error))
        rp_channel_lose(channel, &error);
    rp_channel_advance(channel);
    rp_channel_check_timeout(channel);
}
