#include "daemon/net/timeouts.h"

#define NEVER UINT64_MAX

static const struct rp_limits *limits_of(const struct rp_timeouts *timeouts)
{
    return &timeouts->peer->client.engine->limits;
}

static uint64_t hello_due(const struct rp_timeouts *timeouts)
{
    return timeouts->peer->authenticated ? NEVER
                                         : timeouts->opened_ns + limits_of(timeouts)->hello_ms * RP_NS_PER_MS;
}

static uint64_t progress_due(const struct rp_timeouts *timeouts)
{
    return timeouts->stalled_ns ? timeouts->stalled_ns + limits_of(timeouts)->stall_ms * RP_NS_PER_MS : NEVER;
}

/* A pause does no harm until the volume that it holds is in another job's way. eviction.c takes back its
 * slots. */
static bool may_stay_paused(const struct rp_timeouts *timeouts)
{
    const struct rp_peer *peer = timeouts->peer;
    return peer->may_pause && peer->client.engine->last_volume_refused_ns < timeouts->stalled_ns;
}

void rp_timeouts_init(struct rp_timeouts *timeouts, const struct rp_peer *peer, uv_loop_t *loop)
{
    *timeouts = (struct rp_timeouts){.peer = peer, .opened_ns = rp_now_ns()};
    uv_timer_init(loop, &timeouts->timer);
}

void rp_timeouts_note_progress(struct rp_timeouts *timeouts, bool peer_owes, bool moved, uint64_t now_ns)
{
    if (!peer_owes || moved || !timeouts->stalled_ns)
        timeouts->stalled_ns = peer_owes ? now_ns : 0;
}

/* A timer that fires too early does no harm, so a busy connection seldom has to reset it. */
void rp_timeouts_arm(struct rp_timeouts *timeouts, uint64_t other_due_ns, uint64_t now_ns,
                     uv_timer_cb on_timer)
{
    const uint64_t due = rp_min(rp_min(hello_due(timeouts), progress_due(timeouts)), other_due_ns);
    if (due == NEVER || (timeouts->armed_for_ns && timeouts->armed_for_ns <= due))
        return;
    timeouts->armed_for_ns = due;
    uv_timer_start(&timeouts->timer, on_timer, (due > now_ns ? due - now_ns : 0) / RP_NS_PER_MS + 1, 0);
}

bool rp_timeouts_check(struct rp_timeouts *timeouts, uint64_t now_ns, struct rp_error *error)
{
    timeouts->armed_for_ns = 0;
    if (now_ns >= hello_due(timeouts))
        return rp_fail(error, RP_UNAVAILABLE, "no hello came in time; limits.hello is %g s",
                       (double)limits_of(timeouts)->hello_ms / 1e3);
    if (now_ns >= progress_due(timeouts) && may_stay_paused(timeouts))
        timeouts->stalled_ns = now_ns;
    else if (now_ns >= progress_due(timeouts))
        return rp_fail(error, RP_UNAVAILABLE,
                       "the client neither sent nor read what was due; limits.stall is %g s",
                       (double)limits_of(timeouts)->stall_ms / 1e3);
    return true;
}
