#include "daemon/engine/job/planning.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "daemon/engine/job/sizing.h"
#include "kernels/chain/planner/look.h"
#include "kernels/chain/planner/operation.h"
#include "kernels/chain/planner/recording.h"
#include "kernels/chain/planner/split.h"

struct planning {
    struct rp_job *job;
    const struct rp_job_request *request;
    struct rp_plan_basis *basis;
    struct rp_error *error;
};

/* The job's own operands, then the connection's. */
static bool list_offers(struct planning *planning, struct rp_offer *offers, size_t *count)
{
    const struct rp_job_request *request = planning->request;
    for (*count = 0; *count < request->operand_count; ++*count) {
        const struct rp_offer *offer = &request->operands[*count].offer;
        if (!rp_operand_check(offer, &planning->basis->operand_bytes[*count], planning->error))
            return false;
        for (size_t earlier = 0; earlier < *count; earlier++)
            if (!strcmp(offer->name, offers[earlier].name))
                return rp_fail(planning->error, RP_INVALID, "the job has two operands named \"%s\"",
                               offer->name);
        offers[*count] = *offer;
    }
    RP_LIST_EACH (link, &planning->job->client->kept) {
        const struct rp_operand *kept = RP_CONTAINER(link, struct rp_operand, link);
        offers[(*count)++] = (struct rp_offer){kept->name, kept->type, kept->shape, .kept = true};
    }
    return true;
}

static void set_axes(struct rp_plan_request *wanted, struct rp_axes axes, bool fortran)
{
    wanted->planes = axes.count == 2;
    wanted->axis = axes.across;
    wanted->down_axis = axes.down;
    wanted->length = wanted->shape.extents[axes.across];
    wanted->interleaved_planes =
        wanted->planes
            ? rp_planes_in_cache_line(rp_item_layout(&wanted->shape, axes, fortran).inner, wanted->type)
            : 1;
    wanted->input_transposed = rp_axes_are_transposed(axes, fortran);
    wanted->result_transposed = rp_axes_are_transposed(rp_result_axes(axes, 2, false), fortran);
}

static bool refuse_old_client(struct rp_error *error)
{
    return rp_fail(error, RP_INVALID,
                   "this chain works on planes, and this client is too old for those; upgrade it");
}

static bool check_is_total(const struct rp_job *job, enum rp_type type, struct rp_error *error)
{
    const struct rp_load *load = &rp_job_plan(job)->load;
    return (type == load->type && job->shape.rank == 1 && job->shape.extents[0] == load->length) ||
           rp_fail(error, RP_INVALID,
                   "the total of the job's origin is %s (%" PRIu64 "), but its input is %s %s",
                   rp_type_info(load->type)->name, load->length, rp_type_info(type)->name,
                   rp_shape_text(&job->shape).text);
}

/* Under the presets' lock, so that all parts are of one chain. */
static bool get_parts(struct planning *planning, const struct rp_plan_request *wanted)
{
    struct rp_job *job = planning->job;
    const struct rp_job_request *request = planning->request;
    do {
        if (job->part_count == RP_MAX_PARTS)
            return rp_fail(planning->error, RP_LIMIT,
                           "the chain gathers or totals its items too often; the most is %d times",
                           RP_MAX_PARTS - 1);
        job->parts[job->part_count] = rp_cache_get(&job->client->engine->cache, wanted,
                                                   job->part_count + request->origin.given, planning->error);
        if (!job->parts[job->part_count])
            return false;
        job->part_count++;
    } while (rp_job_last_plan(job)->rest && !request->partial);
    rp_job_enter_part(job, 0);
    return true;
}

static bool check_runs_whole(const struct rp_job *job, const struct rp_job_request *request,
                             struct rp_error *error)
{
    const struct rp_step *step = job->cached->whole->gathers;
    return !step || !(request->ranged || request->partial || request->origin.given) ||
           rp_fail(error, RP_INVALID,
                   "%s needs all the planes in one job, so it takes no range, partial total or origin",
                   step->operation->name);
}

static bool check_fits(const struct planning *planning)
{
    const struct rp_job *job = planning->job;
    const struct rp_engine *engine = job->client->engine;
    struct rp_recording recording;
    if (job->explain && planning->request->may_batch && rp_recording_of(rp_job_plan(job), &recording))
        return true;
    for (size_t part = 0; part < job->part_count; part++)
        if (!rp_check_row_fits(engine, job->parts[part]->plan, planning->error))
            return false;
    return true;
}

/* A chain that needs planes cannot be planned for rows. So that is tried first, and a job on rows whose plan
 * is cached never has its chain read. */
static bool plan_for_axes(struct planning *planning, struct rp_plan_request *wanted,
                          struct rp_axis_choice axis)
{
    const struct rp_job_request *request = planning->request;
    struct rp_job *job = planning->job;
    struct rp_axes axes;
    if (!rp_axes_resolve(&wanted->shape, axis, &axes, planning->error))
        return false;
    set_axes(wanted, axes, request->fortran);
    if (get_parts(planning, wanted))
        return true;
    if (job->part_count || axis.planes || !rp_chain_needs_planes(wanted->chain, wanted->presets))
        return false;
    if (request->is_from_old_client)
        return refuse_old_client(planning->error);
    if (axis.across != -1 || wanted->shape.rank < 2 ||
        (wanted->shape.rank == 2 && rp_chain_takes_sinograms(wanted->chain, wanted->presets)))
        return false;

    axes = rp_last_two_axes(wanted->shape.rank);
    set_axes(wanted, axes, request->fortran);
    if (!request->origin.given) {
        job->axes = axes;
        job->planes_by_default = true;
    }
    return get_parts(planning, wanted);
}

static bool resolve_plan(struct planning *planning)
{
    struct rp_offer *offers = planning->basis->offers;
    struct rp_job *job = planning->job;
    struct rp_engine *engine = job->client->engine;
    /* A rest is planned with the whole chain, as for the array that the total came from. */
    const struct rp_origin *origin = &planning->request->origin;
    struct rp_plan_request *wanted = &planning->basis->request;
    *wanted = (struct rp_plan_request){
        .chain = planning->request->chain,
        .type = origin->given ? origin->type : planning->request->type,
        .precision = planning->request->precision,
        .max_steps = engine->limits.steps,
        .max_taps = engine->limits.taps,
        .max_escape = engine->limits.escape,
        .presets = engine->presets,
        .offers = offers,
        .shape = origin->given ? origin->shape : job->shape,
        .slab = planning->request->slab,
    };
    uint64_t bytes;
    if (!list_offers(planning, offers, &wanted->offer_count) ||
        (origin->given && !rp_shape_bytes(&origin->shape, origin->type, &bytes, planning->error)))
        return false;
    pthread_rwlock_rdlock(&engine->presets_lock);
    const bool planned =
        plan_for_axes(planning, wanted, origin->given ? origin->axis : planning->request->axis);
    pthread_rwlock_unlock(&engine->presets_lock);
    return planned && check_runs_whole(job, planning->request, planning->error) && check_fits(planning) &&
           (!origin->given || check_is_total(job, planning->request->type, planning->error));
}

/* The steps of its rests are looked at too, which lie behind the plan's own. */
static bool check_planes(const struct rp_job *job, const struct rp_job_request *request,
                         struct rp_error *error)
{
    const struct rp_plan *plan = rp_job_plan(job);
    const size_t count = plan->text->count - plan->earlier_steps;
    const bool has_all_axes = job->axes.count == 1 && job->shape.rank == RP_MAX_DIMENSIONS;
    for (size_t i = 0; (request->is_from_old_client || has_all_axes) && i < count; i++) {
        const struct rp_step *step = &plan->steps[i];
        if (request->is_from_old_client && (step->in.height || step->out.height))
            return refuse_old_client(error);
        if (step->out.height && !rp_form_items(&step->out))
            return rp_fail(error, RP_LIMIT,
                           "%s adds an axis, but the array has %d already, which is the most", step->text,
                           RP_MAX_DIMENSIONS);
    }
    return true;
}

/* A job that needs a first look is only explained, and its client comes back with what that finds. */
static bool allow_for_looks(struct rp_job *job, const struct rp_job_request *request, struct rp_error *error)
{
    const struct rp_looks looks = rp_plan_looks(rp_job_plan(job));
    job->explain |= looks.first != NULL;
    if (!looks.first || request->looks == RP_TAKES_ALL_LOOKS ||
        (request->looks == RP_LOOKS_AT_OPERANDS ? !looks.first_at_input : request->explain))
        return true;
    rp_look_refusal(looks.first_at_input ? looks.first_at_input : looks.first, job->axes, error);
    return false;
}

static bool check_digest(const struct rp_job *job, uint64_t digest, struct rp_error *error)
{
    return !digest || digest == rp_plan_digest(rp_job_plan(job)) ||
           rp_fail(error, RP_INVALID,
                   "the chain's steps are not those of the job's digest: a preset has changed");
}

bool rp_job_find_plan(struct rp_job *job, const struct rp_job_request *request, struct rp_plan_basis *basis,
                      struct rp_error *error)
{
    return resolve_plan(&(struct planning){job, request, basis, error}) &&
           allow_for_looks(job, request, error) && check_planes(job, request, error) &&
           check_digest(job, request->digest, error);
}
