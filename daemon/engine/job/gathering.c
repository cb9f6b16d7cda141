#include "daemon/engine/job/gathering.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/chain/gather.h"
#include "kernels/chain/planner/operation.h"
#include "kernels/chain/planner/split.h"

/* Enough to leave a GPU no gap between them. */
#define FOLDS_IN_FLIGHT 4

/* ---- Stores ---- */

static struct rp_device *device_of(const struct rp_job *job)
{
    return job->client->engine->devices->each[job->gathering.device];
}

static bool is_needed(const struct rp_job *job, size_t part, bool is_ending)
{
    return !is_ending && (part == job->part || part + 1 == job->part) && job->parts[part]->plan->gathers;
}

bool rp_stores_are_due(const struct rp_job *job, bool is_ending)
{
    for (size_t part = 0; part < job->part_count; part++)
        if (is_needed(job, part, is_ending) != (job->gathering.stores[part] != NULL))
            return true;
    return false;
}

/* They stay NULL if the use is of no shared array. */
static bool fetch_values(const struct rp_job *job, const struct rp_use *use, double **values,
                         struct rp_error *error)
{
    for (size_t i = 0; use->source == RP_SHARED && i < job->operand_count; i++)
        if (job->operands[i].index == use->index)
            return (*values = rp_operand_doubles(job->operands[i].shared, error));
    return true;
}

static bool set_up(const struct rp_job *job, void **setup, struct rp_error *error)
{
    const struct rp_plan *plan = rp_job_plan(job);
    const struct rp_step *step = plan->gathers;
    if (!step->operation->set_up)
        return true;
    if (!(*setup = calloc(1, rp_max(step->gather.setup_bytes, 1))))
        return rp_out_of_memory(error);
    double *operand = NULL, *weights = NULL;
    bool is_made = fetch_values(job, &step->operand, &operand, error) &&
                   fetch_values(job, &step->weights, &weights, error);
    if (is_made && !(is_made = step->operation->set_up(step, operand, weights, *setup, error)))
        rp_written_blame(&plan->text->steps[plan->earlier_steps + plan->step_count - 1], error);
    free(operand);
    free(weights);
    return is_made;
}

static struct rp_store *open_store(const struct rp_job *job, struct rp_error *error)
{
    struct rp_device *device = device_of(job);
    const struct rp_program *program = job->cached->programs[job->gathering.device];
    struct rp_store *store = NULL;
    void *setup = NULL;
    if (set_up(job, &setup, error) && !(store = device->ops->open_store(device, program, setup, error)) &&
        error->code == RP_BUSY) {
        rp_cache_make_room(&job->client->engine->cache, job->gathering.device);
        store = device->ops->open_store(device, program, setup, error);
    }
    if (!store)
        free(setup);
    return store;
}

static void close_store(struct rp_device *device, struct rp_store *store)
{
    void *setup = (void *)store->setup;
    device->ops->close_store(device, store);
    free(setup);
}

/* A note changes no result, so a job does not fail for want of one. */
static void review(uv_work_t *work)
{
    struct rp_job *job = RP_CONTAINER(work, struct rp_job, gathering.review);
    const struct rp_store *store = job->gathering.reviewed;
    const struct rp_step *step = store->step;
    struct rp_device *device = device_of(job);
    struct rp_notes **notes = &job->gathering.notes;
    if (!*notes && !(*notes = calloc(1, sizeof **notes)))
        return;
    struct rp_error ignored;
    void *sample = malloc(step->gather.sample_bytes);
    if (sample && device->ops->read_sample(device, store, sample, &ignored))
        step->operation->review(store->setup, sample, *notes);
    free(sample);
}

void rp_review_start(struct rp_job *job, uv_after_work_cb done)
{
    const struct rp_store *store = job->gathering.stores[job->part];
    if (!store->step->operation->review)
        return;
    job->gathering.reviewed = store;
    uv_queue_work(job->client->mailbox->async.loop, &job->gathering.review, review, done);
}

/* The job's thread may be reading `stores`, so this leaves them alone. */
static void update(uv_work_t *work)
{
    struct rp_job *job = RP_CONTAINER(work, struct rp_job, gathering.work);
    struct rp_gathering *gathering = &job->gathering;
    for (size_t part = 0; part < job->part_count; part++)
        if (gathering->stores[part] && !is_needed(job, part, gathering->is_ending))
            close_store(device_of(job), gathering->stores[part]);
    gathering->opened = gathering->stores[job->part];
    if (is_needed(job, job->part, gathering->is_ending) && !gathering->opened)
        gathering->opened = open_store(job, &gathering->error);
}

void rp_stores_update(struct rp_job *job, bool is_ending, uv_after_work_cb done)
{
    job->gathering.is_ending = is_ending;
    uv_queue_work(job->client->mailbox->async.loop, &job->gathering.work, update, done);
}

const struct rp_error *rp_stores_updated(struct rp_job *job)
{
    struct rp_gathering *gathering = &job->gathering;
    gathering->stores[job->part] = gathering->opened;
    for (size_t part = 0; part < job->part_count; part++)
        if (!is_needed(job, part, gathering->is_ending))
            gathering->stores[part] = NULL;
    return is_needed(job, job->part, gathering->is_ending) && !gathering->opened ? &gathering->error : NULL;
}

/* ---- Batches ---- */

static const struct rp_gather *gather_of(const struct rp_job *job)
{
    return &rp_job_plan(job)->gathers->gather;
}

bool rp_may_add_up_to(const struct rp_job *job, uint64_t end_row)
{
    return !rp_job_plan(job)->gathers ||
           (job->gathering.stores[job->part] &&
            (end_row - 1) / gather_of(job)->batch_planes < job->gathering.batch + RP_OPEN_BATCHES);
}

bool rp_has_folded_all(const struct rp_job *job)
{
    return job->gathering.batch == rp_batch_count(gather_of(job));
}

static bool has_whole_batch(const struct rp_job *job)
{
    const struct rp_gather *gather = gather_of(job);
    return !rp_has_folded_all(job) &&
           job->gathering.added >= rp_min((job->gathering.batch + 1) * gather->batch_planes, gather->planes);
}

uint64_t rp_next_fold_units(const struct rp_job *job)
{
    const struct rp_gather *gather = gather_of(job);
    if (job->gathering.fold_count == FOLDS_IN_FLIGHT || !has_whole_batch(job))
        return 0;
    const uint64_t left = gather->fold_units - job->gathering.next_unit;
    return (uint64_t)fmin(fmax(RP_HEAVY_NS / gather->fold_cost, 1), (double)left);
}

bool rp_retire_batches(struct rp_job *job)
{
    struct rp_gathering *gathering = &job->gathering;
    const uint64_t before = gathering->batch;
    while (has_whole_batch(job) && gathering->next_unit == gather_of(job)->fold_units &&
           !gathering->fold_count) {
        gathering->batch++;
        gathering->next_unit = 0;
    }
    return gathering->batch != before;
}

double rp_job_cost(const struct rp_job *job)
{
    double cost = 0;
    for (const struct rp_plan *plan = job->parts[0]->plan; plan; plan = plan->rest) {
        const struct rp_gather *gather = plan->gathers ? &plan->gathers->gather : NULL;
        cost += plan->row_cost * (double)(gather ? gather->planes : rp_form_items(&plan->input));
        if (gather)
            cost += gather->fold_cost * (double)gather->fold_units * (double)rp_batch_count(gather);
    }
    return cost;
}
