#include "daemon/engine/job/placement.h"

#include <inttypes.h>

#include "common/text.h"
#include "kernels/chain/planner/recording.h"

static const struct rp_plan *whole_plan(const struct rp_job *job)
{
    return job->parts[0]->plan;
}

/* A store is freed once it has emitted its items, so at most two are held at once. */
static uint64_t peak_bytes(const struct rp_device *device, const struct rp_plan *plan)
{
    uint64_t peak = 0;
    for (uint64_t earlier = 0, bytes; plan && plan->gathers; plan = plan->rest, earlier = bytes) {
        bytes = rp_min(device->ops->store_bytes(device, plan), INT64_MAX);
        peak = rp_max(peak, earlier + bytes);
    }
    return peak;
}

/* By default a quarter of the device's room is left for other jobs. */
static uint64_t room_on(const struct rp_job *job, unsigned number)
{
    const struct rp_engine *engine = job->client->engine;
    struct rp_device *device = engine->devices->each[number];
    uint64_t room = UINT64_MAX;
    for (const struct rp_plan *plan = whole_plan(job); plan && plan->gathers; plan = plan->rest)
        room = rp_min(room, device->ops->store_room(device, plan));
    return engine->limits.volumes ? rp_min(engine->limits.volumes, room) : room - room / 4;
}

/* Whether the result for a slab is just those items of the whole result. */
static bool may_run_in_slabs(const struct rp_plan *plan)
{
    const struct rp_plan *rest = plan->rest;
    return plan->gathers->gather.has_slabs && !rest->gathers && !rest->total && !rest->row_order_matters &&
           !rp_plan_reads_row_number(rest);
}

static bool slab_fits(const struct rp_job *job, struct rp_plan_request request, uint64_t slices,
                      const struct rp_device *device, uint64_t room)
{
    pthread_rwlock_t *presets_lock = &job->client->engine->presets_lock;
    struct rp_error ignored;
    request.slab.count = slices;
    pthread_rwlock_rdlock(presets_lock);
    struct rp_plan *plan = rp_plan_make(&request, &ignored);
    pthread_rwlock_unlock(presets_lock);
    if (!plan)
        return false;
    const bool fits = peak_bytes(device, plan) <= room;
    rp_plan_free(plan);
    return fits;
}

/* For a device on which they do not all fit. */
static uint64_t slices_that_fit(const struct rp_job *job, const struct rp_plan_request *planned,
                                unsigned number)
{
    const struct rp_device *device = job->client->engine->devices->each[number];
    const uint64_t room = room_on(job, number);
    uint64_t fitting = 0;
    for (uint64_t too_many = rp_form_items(&whole_plan(job)->gathers->out); too_many - fitting > 1;) {
        const uint64_t slices = fitting + (too_many - fitting) / 2;
        *(slab_fits(job, *planned, slices, device, room) ? &fitting : &too_many) = slices;
    }
    return fitting;
}

static rp_device_set with_room(const struct rp_job *job, rp_device_set devices)
{
    for (unsigned number = 0; devices >> number; number++)
        if (rp_set_has(devices, number) &&
            peak_bytes(job->client->engine->devices->each[number], whole_plan(job)) > room_on(job, number))
            devices &= ~rp_only_device(number);
    return devices;
}

static bool claim(struct rp_job *job, unsigned number, struct rp_error *error)
{
    struct rp_engine *engine = job->client->engine;
    const uint64_t bytes = peak_bytes(engine->devices->each[number], whole_plan(job)),
                   room = room_on(job, number);
    _Atomic uint64_t *used = &engine->counters.volume_bytes[number];
    for (uint64_t before = *used; before + bytes <= room;) {
        if (atomic_compare_exchange_weak(used, &before, before + bytes)) {
            job->gathering.device = number;
            job->gathering.claimed_bytes = bytes;
            return true;
        }
    }
    return rp_fail(error, RP_BUSY,
                   "no room now for a volume of %s beside other jobs'; limits.volumes allows %s",
                   rp_bytes_text(bytes).text, rp_bytes_text(room).text);
}

/* The least used first, so that slabs which arrive together spread over the devices. */
static bool claim_on_any(struct rp_job *job, rp_device_set devices, struct rp_error *error)
{
    const _Atomic uint64_t *used = job->client->engine->counters.volume_bytes;
    while (devices) {
        unsigned least = (unsigned)__builtin_ctz(devices);
        for (unsigned number = least; devices >> number; number++)
            if (rp_set_has(devices, number) && used[number] < used[least])
                least = number;
        job->gathering.device = least;
        if (job->explain || claim(job, least, error))
            return true;
        devices &= ~rp_only_device(least);
    }
    job->gathering.awaits_room = true;
    job->client->engine->last_volume_refused_ns = rp_now_ns();
    return false;
}

static void explain_refusal(const struct rp_job *job, unsigned number, struct rp_error *error)
{
    const struct rp_device *device = job->client->engine->devices->each[number];
    rp_error_set(error, RP_LIMIT, "the volume takes %s, but limits.volumes allows %s on %s; ",
                 rp_bytes_text(peak_bytes(device, whole_plan(job))).text,
                 rp_bytes_text(room_on(job, number)).text, device->name);
    if (job->fitting_slices)
        rp_append(error->message, sizeof error->message, "make it in slabs, as with slices=0:%" PRIu64,
                  job->fitting_slices);
    else
        rp_append(error->message, sizeof error->message, "%smake it coarser, with the voxel= of fbp or fdk",
                  may_run_in_slabs(whole_plan(job)) ? "" : "the chain needs all of it at once, so ");
}

/* A GPU makes a volume in many slabs sooner than the CPU does in one. So the CPU gets only what no GPU can
 * do. */
bool rp_place_stores(struct rp_job *job, const struct rp_plan_request *planned, rp_device_set allowed,
                     struct rp_error *error)
{
    const struct rp_devices *devices = job->client->engine->devices;
    rp_device_set gpus = 0;
    for (unsigned number = 0; number < devices->count; number++)
        gpus |= devices->each[number]->ops->upload ? rp_only_device(number) & allowed : 0;

    const rp_device_set choices[] = {gpus, allowed & ~gpus};
    for (size_t choice = 0; choice < RP_COUNT(choices); choice++) {
        const rp_device_set roomy = with_room(job, choices[choice]);
        if (roomy)
            return claim_on_any(job, roomy, error);
        for (unsigned number = 0; choices[choice] >> number && may_run_in_slabs(whole_plan(job)); number++) {
            if (rp_set_has(choices[choice], number) &&
                (job->fitting_slices = slices_that_fit(job, planned, number))) {
                job->gathering.device = number;
                job->slab_devices = (unsigned)__builtin_popcount(choices[choice]);
                if (!job->explain)
                    explain_refusal(job, number, &job->error);
                return true;
            }
        }
    }
    explain_refusal(job, (unsigned)__builtin_ctz(gpus ? gpus : allowed), error);
    return false;
}

void rp_give_up_place(struct rp_job *job)
{
    job->client->engine->counters.volume_bytes[job->gathering.device] -= job->gathering.claimed_bytes;
}
