#include "daemon/engine/job/sizing.h"

#include <math.h>

#include "common/text.h"
#include "daemon/engine/client/region.h"

/* A narrow type is widened on the device. A chunk may grow there to this many times its bytes, which lets u8
 * fill a chunk in single precision. */
#define MAX_WIDENING 4

/* For rows that are already on the GPU: the most input in a chunk that needs no workspace, and the most
 * estimated cost of any. Either takes a GPU about half a millisecond, against 20 us to start a chunk. */
#define DIRECT_CHUNK_BYTES (256 * RP_MIB)
#define RESIDENT_CHUNK_NS RP_HEAVY_NS

/* A job with fewer chunks has them halved. Otherwise a slower device could not finish even one before the job
 * ended. */
#define FEW_CHUNKS 8

/* Whole tiles on the CPU and whole blocks on the GPU, and aligned runs in frame-major data. */
#define ROW_MULTIPLE 128

#define CACHE_LINE_BYTES 64

/* Bytes for one row. They are doubles because a refused row's may pass 64 bits. */
struct row_size {
    double read, widest, result;
    double halo; /* in rows */
};

static struct row_size row_of(const struct rp_plan *plan)
{
    struct row_size row = {
        .read = (double)plan->load.length * rp_type_size(plan->load.type),
        .widest = (double)plan->widest_bytes,
        .result = plan->gathers
                      ? 0
                      : (double)rp_form_samples(&plan->result) * rp_type_size(rp_chunk_result_type(plan)),
        .halo = (double)(plan->halo.before + plan->halo.after),
    };
    for (const struct rp_plan_operand *operand = plan->operands;
         operand < plan->operands + plan->operand_count; operand++)
        row.read += (double)operand->streamed_length * rp_type_size(operand->type);
    return row;
}

static double quarter_of_pool(const struct rp_engine *engine)
{
    return (double)engine->pool.size / 4;
}

bool rp_check_row_fits(const struct rp_engine *engine, const struct rp_plan *plan, struct rp_error *error)
{
    const struct row_size row = row_of(plan);
    const double bytes = (1 + row.halo) * fmax(row.read, row.widest) + row.result;
    const uint64_t most = engine->pool.overflow.size;
    return bytes <= (double)most ||
           rp_fail(error, RP_LIMIT,
                   "one row or plane at its widest step, with its halo, operands and result, takes %s; "
                   "engine.overflow allows %s",
                   rp_bytes_text((uint64_t)fmin(bytes, 0x1p63)).text, rp_bytes_text(most).text);
}

bool rp_job_overflows(const struct rp_job *job)
{
    const struct rp_plan *plan = rp_job_plan(job);
    const uint64_t halo = plan->halo.before + plan->halo.after;
    uint64_t bytes = rp_max(plan->total ? job->carry_bytes : 0,
                            job->result.region || plan->gathers ? 0 : job->result.row_bytes);
    if (job->in_place)
        bytes += halo * job->sources[0].row_bytes;
    for (size_t source = 0; source < rp_job_sources_read(job) && !job->ring.region; source++)
        bytes += job->sources[source].region ? 0 : (1 + halo) * job->sources[source].row_bytes;
    return (double)bytes > quarter_of_pool(job->client->engine);
}

static uint64_t rounded(uint64_t rows)
{
    return rows >= 4 * ROW_MULTIPLE ? rows - rows % ROW_MULTIPLE : rows;
}

uint64_t rp_planes_in_cache_line(uint64_t inner, enum rp_type type)
{
    return rp_min(inner, CACHE_LINE_BYTES / rp_type_size(type));
}

uint64_t rp_chunk_rows(const struct rp_engine *engine, const struct rp_cached_plan *part)
{
    const struct rp_plan *plan = part->plan;
    if (plan->input.totalled)
        return 1;
    const struct row_size row = row_of(plan);
    const double held = fmax(fmax(row.read, plan->total ? 0 : row.result), row.widest / MAX_WIDENING);
    /* A heavy chain gets fewer rows, so that other jobs have their turn sooner. They are a multiple of those
     * that fill a device. */
    const double fewest = (double)rp_fewest_rows(engine->devices, plan);
    const double affordable =
        fewest * fmax(floor((double)engine->chunk_bytes / rp_row_cost_as_bytes(plan) / fewest), 1);
    const double usual = fmin((double)engine->chunk_bytes / held, affordable) - row.halo;
    /* A chunk is made larger, if the pool allows, where it would be mostly halo, or would use only a part of
     * each cache line that it reads. */
    const double neighbours =
        plan->earlier_steps ? 1 : fmin((double)part->interleaved_planes, RP_HEAVY_NS / plan->row_cost);
    const double grown = fmin(fmax(row.halo, neighbours),
                              quarter_of_pool(engine) / (fmax(row.read, row.widest) + row.result) - row.halo);
    /* A chunk of more than a batch could never be added. */
    const uint64_t most = plan->gathers ? plan->gathers->gather.batch_planes
                          : plan->emits ? rp_form_items(&plan->input)
                                        : UINT64_MAX;
    return rp_min(rounded((uint64_t)fmax(fmax(usual, grown), 1)), most);
}

uint64_t rp_chunk_window(const struct rp_engine *engine)
{
    uint64_t depth = 0;
    for (unsigned number = 0; number < engine->devices->count; number++)
        depth += engine->devices->each[number]->depths[RP_TIER_LIGHT];
    return 2 * depth + 2;
}

static uint64_t rows_in(uint64_t bytes, double row_bytes)
{
    return rounded((uint64_t)fmax((double)bytes / row_bytes, 1));
}

/* The device whose memory holds both the job's input and its result, or NULL. */
static const struct rp_device *home_of(const struct rp_job *job)
{
    const struct rp_device *device = rp_region_device(job->result.region);
    return !job->framed && !rp_job_gathers(job) && device == rp_region_device(job->sources[0].region) ? device
                                                                                                      : NULL;
}

/* No bus limits such a job, so its chunks are as long as their room and their cost allow. */
static uint64_t resident_rows(const struct rp_device *device, const struct rp_plan *plan, bool in_rows)
{
    const struct row_size row = row_of(plan);
    const double fitting = device->ops->runs_directly && device->ops->runs_directly(device, plan, in_rows)
                               ? (double)DIRECT_CHUNK_BYTES / row.read
                               : (double)device->long_chunk_bytes / fmax(row.read, row.widest / 2);
    return rounded((uint64_t)fmax(fmin(fitting, RESIDENT_CHUNK_NS / plan->row_cost) - row.halo, 1));
}

/* True when the job takes about as long as its upload: it needs no slot, sends little back, and has no step
 * that is heavy or that minds where chunks end. */
static bool is_bound_by_upload(const struct rp_job *job)
{
    const struct rp_plan *plan = rp_job_plan(job);
    const struct row_size row = row_of(plan);
    return !job->framed && job->sources[0].region && job->sources[0].region->pinned && job->result.region &&
           job->result.region->pinned && row.result <= row.read / 4 && !row.halo && !plan->total &&
           !rp_job_gathers(job) && rp_row_cost_as_bytes(plan) <= row.read;
}

static bool is_too_coarse_to_share(const struct rp_job *job)
{
    const struct rp_halo halo = rp_job_plan(job)->halo;
    return !job->framed && !halo.before && !halo.after && job->chunk_rows >= ROW_MULTIPLE &&
           (job->end_row - job->first_row) / job->chunk_rows < FEW_CHUNKS;
}

void rp_size_chunks(struct rp_job *job, rp_device_set allowed, uint64_t most_rows)
{
    const struct rp_engine *engine = job->client->engine;
    const struct rp_device *device = engine->devices->each[0];
    const struct rp_plan *plan = rp_job_plan(job);
    const struct row_size row = row_of(plan);
    job->chunk_rows = job->tail_rows = rp_chunk_rows(engine, job->cached);

    if (home_of(job)) {
        job->chunk_rows = job->tail_rows =
            rp_max(job->chunk_rows, resident_rows(home_of(job), plan, job->inner == 1));
    } else if (engine->devices->count == 1 && device->long_chunk_bytes && !most_rows &&
               is_bound_by_upload(job)) {
        const double held = device->ops->runs_directly(device, plan, false) ? 0 : row.widest / 2;
        job->chunk_rows = rp_max(job->chunk_rows, rows_in(device->long_chunk_bytes, fmax(row.read, held)));
        job->tail_rows = rp_min(job->tail_rows, rows_in(engine->chunk_bytes / 2, row.read));
    }
    if (most_rows)
        job->chunk_rows = job->tail_rows = rp_min(job->chunk_rows, most_rows);
    if (__builtin_popcount(allowed) > 1 && is_too_coarse_to_share(job))
        job->chunk_rows = job->tail_rows = rounded(job->chunk_rows / 2);
}

/* Large chunks leave fewer gaps on the bus, but no upload overlaps the last chunk's compute, so that one
 * should be small. Each chunk therefore takes two thirds of the rows that are left, and is computed while the
 * rest are uploaded. */
uint64_t rp_next_chunk_rows(const struct rp_job *job)
{
    const uint64_t left = job->end_row - job->next_row;
    const uint64_t share = left / 3 > job->tail_rows ? rounded(left - left / 3) : left;
    return rp_min(share, job->chunk_rows);
}
