#include "daemon/engine/choice.h"

#include <math.h>

/* A device is kept fed for this many times as long as it takes to answer. Whatever it took beyond that would
 * be shared out by an estimate, rather than by who turns out to be free. */
#define FED_ANSWERS 2

/* What one device would make of the chunk. Times count from now. */
struct bid {
    unsigned device;
    bool open; /* it could take the chunk now */
    double cost_ns, end_ns;
};

/* One that is overdue is expected to be as late again. */
static double backlog_ns(const struct rp_lane *lane, uint64_t now_ns)
{
    return lane->count ? fabs(lane->expected_ns - (double)(now_ns - lane->moved_ns)) : 0;
}

static struct bid make_bid(const struct rp_ticket *ticket, unsigned device, const struct rp_lane *lane,
                           uint64_t now_ns)
{
    const struct rp_pace *pace = &ticket->route->paces[device];
    const double cost = rp_rate_ns(&pace->busy, ticket->chunk.count);
    const double answer = rp_rate_ns(&pace->alone, ticket->chunk.count);
    const double backlog = backlog_ns(lane, now_ns);
    /* The backlog may be of heavier plans, which would never let it fall. So a plan may always have two
     * chunks there, and a lone chunk, which commits no more than itself, may always join. */
    const bool hungry =
        backlog <= FED_ANSWERS * fmax(answer, cost) || pace->running < 2 || ticket->ahead == 1;
    return (struct bid){device, lane->count < lane->depth && hungry, cost,
                        lane->count ? fmax(answer, backlog + cost) : answer};
}

/* How many such chunks the other devices would finish before this bid's end. */
static double done_sooner(const struct bid *bids, unsigned count, const struct bid *bid)
{
    double chunks = 0;
    for (const struct bid *other = bids; other < bids + count; other++)
        if (other->end_ns < bid->end_ns)
            chunks += ceil((bid->end_ns - other->end_ns) / other->cost_ns);
    return chunks;
}

static rp_device_set able_devices(const struct rp_scheduler *scheduler, const struct rp_route *route)
{
    rp_device_set able = 0;
    for (unsigned device = 0; device < scheduler->devices->count; device++)
        if (route->programs[device])
            able |= rp_only_device(device);
    return able & route->allowed;
}

bool rp_choose_device(struct rp_scheduler *scheduler, struct rp_ticket *ticket, uint64_t demand,
                      uint64_t now_ns)
{
    const rp_device_set able = able_devices(scheduler, ticket->route);
    struct bid bids[RP_MAX_DEVICES];
    const struct bid *best = NULL;
    unsigned count = 0;
    for (unsigned device = 0; device < scheduler->devices->count; device++) {
        if (!rp_set_has(able, device))
            continue;
        const struct rp_lane *lane = rp_lane_for(scheduler, device, ticket->small);
        const bool has_room = lane->count < lane->depth;
        ticket->device = device;
        if (able == rp_only_device(device))
            return has_room;

        const struct rp_pace *pace = &ticket->route->paces[device];
        if ((ticket->lap.trial = has_room && rp_pace_wants_trial(pace, ticket->chunk.count, ticket->early)))
            return true;
        if (!rp_pace_known(pace))
            continue;
        struct bid *bid = &bids[count++];
        *bid = make_bid(ticket, device, lane, now_ns);
        if (bid->open && (!best || bid->end_ns < best->end_ns))
            best = bid;
    }
    if (!best || done_sooner(bids, count, best) >= (double)demand)
        return false;
    ticket->device = best->device;
    return true;
}
