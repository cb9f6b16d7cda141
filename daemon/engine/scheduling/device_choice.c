#include "daemon/engine/scheduling/device_choice.h"

#include <math.h>

/* A device takes another chunk while its queued work is at most this many times its latency. A longer queue
 * would divide the job by estimates, rather than by which device turns out to be free. */
#define QUEUED_LATENCIES 2

/* What the chunk would cost on one device, and when it would end there, counted from now. */
struct estimate {
    unsigned device;
    bool open; /* it could take the chunk now */
    double cost_ns, end_ns;
};

/* The work that the lane has left. A lane that is overdue is expected to need as long again. */
static double queued_ns(const struct rp_lane *lane, uint64_t now_ns)
{
    return lane->count ? fabs(lane->expected_ns - (double)(now_ns - lane->moved_ns)) : 0;
}

static struct estimate estimate_for(const struct rp_submission *submission, unsigned device,
                                    const struct rp_lane *lane, uint64_t now_ns)
{
    const struct rp_cost_model *model = &submission->route->cost_models[device];
    const double cost = rp_rate_ns(&model->busy, submission->chunk.count);
    const double latency = rp_rate_ns(&model->alone, submission->chunk.count);
    const double queued = queued_ns(lane, now_ns);
    /* The queued work may be other plans' heavy chunks, which would keep this plan out for ever. So a plan
     * may always have two chunks on a device, and a job's only chunk may always join. */
    const bool wants_more =
        queued <= QUEUED_LATENCIES * fmax(latency, cost) || model->running < 2 || submission->ahead == 1;
    return (struct estimate){device, rp_lane_has_room(lane) && wants_more, cost,
                             lane->count ? fmax(latency, queued + cost) : latency};
}

/* How many such chunks the other devices would finish before this one ended. */
static double done_sooner(const struct estimate *estimates, unsigned count, const struct estimate *estimate)
{
    double chunks = 0;
    for (const struct estimate *other = estimates; other < estimates + count; other++)
        if (other->end_ns < estimate->end_ns)
            chunks += ceil((estimate->end_ns - other->end_ns) / other->cost_ns);
    return chunks;
}

static rp_device_set able_devices(const struct rp_lanes *lanes, const struct rp_route *route)
{
    rp_device_set able = 0;
    for (unsigned device = 0; device < lanes->device_count; device++)
        if (route->programs[device])
            able |= rp_only_device(device);
    return able & route->allowed;
}

bool rp_choose_device(struct rp_lanes *lanes, struct rp_submission *submission, uint64_t demand,
                      uint64_t now_ns)
{
    const rp_device_set able = able_devices(lanes, submission->route);
    struct estimate estimates[RP_MAX_DEVICES];
    const struct estimate *best = NULL;
    unsigned count = 0;
    for (unsigned device = 0; device < lanes->device_count; device++) {
        if (!rp_set_has(able, device))
            continue;
        const struct rp_lane *lane = rp_lane_for(lanes, device, submission->tier);
        const bool has_room = rp_lane_has_room(lane);
        submission->device = device;
        if (able == rp_only_device(device))
            return has_room;

        const struct rp_cost_model *model = &submission->route->cost_models[device];
        if ((submission->measured.trial =
                 has_room && rp_cost_needs_trial(model, submission->chunk.count, submission->early)))
            return true;
        if (!rp_cost_known(model))
            continue;
        struct estimate *estimate = &estimates[count++];
        *estimate = estimate_for(submission, device, lane, now_ns);
        if (estimate->open && (!best || estimate->end_ns < best->end_ns))
            best = estimate;
    }
    if (!best || done_sooner(estimates, count, best) >= (double)demand)
        return false;
    submission->device = best->device;
    return true;
}
