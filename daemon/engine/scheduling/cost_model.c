#include "daemon/engine/scheduling/cost_model.h"

#include <math.h>

#include "common/util.h"

/* The weight that the past keeps at each measurement: of a chunk that ran alone, which happens about once in
 * a job, and of any other. Overlapping chunks end in bursts, so their cost is accurate only over a whole job,
 * and must decay slowly. */
#define DECAY_ALONE 0.75
#define DECAY_OVERLAPPED 0.99

/* A measurement is capped at this many times the estimate, so that one stalled thread does not exclude a
 * device. */
#define MAX_OUTLIER 4

/* A trial waits until other devices have worked for this many times its expected length. The interval doubles
 * after each trial that changes nothing. */
#define MIN_TRIAL_INTERVAL 4
#define MAX_DOUBLINGS 6

/* A device whose threads have slept may take up to this many times as long over a short chunk. */
#define MAX_WAKE_SLOWDOWN 8

double rp_rate_ns(const struct rp_rate *rate, uint64_t rows)
{
    return rate->rows > 0 ? rate->ns / rate->rows * (double)rows : 0;
}

bool rp_cost_needs_trial(const struct rp_cost_model *model, uint64_t rows, bool early)
{
    const double interval = MIN_TRIAL_INTERVAL << rp_min(model->trials, MAX_DOUBLINGS);
    const bool due = model->repeat_trial || model->idle_ns >= interval * rp_rate_ns(&model->alone, rows);
    return !model->running && (!rp_cost_known(model) || (early && due));
}

static void add(struct rp_rate *rate, double ns, uint64_t rows, double decay)
{
    *rate = (struct rp_rate){rate->ns * decay + fmax(ns, 1), rate->rows * decay + (double)rows};
}

/* A trial replaces the estimate that it was to check. */
static void update_rates(struct rp_cost_model *model, const struct rp_measurement *measured)
{
    const bool afresh = measured->trial || !rp_cost_known(model);
    const double usual =
        fmax(rp_rate_ns(&model->alone, measured->rows), rp_rate_ns(&model->busy, measured->rows));
    const double most = afresh ? INFINITY : MAX_OUTLIER * usual;
    const double decay = afresh ? 0 : measured->alone ? DECAY_ALONE : DECAY_OVERLAPPED;
    add(&model->busy, fmin(measured->own_ns, most), measured->rows, decay);
    if (measured->alone || afresh)
        add(&model->alone, fmin(measured->alone ? measured->ns : measured->own_ns, most), measured->rows,
            decay);
}

void rp_cost_update(struct rp_cost_model *cost_models, unsigned count, unsigned device,
                    const struct rp_measurement *measured)
{
    struct rp_cost_model *model = &cost_models[device];
    bool competitive = true;
    for (struct rp_cost_model *other = cost_models; other < cost_models + count; other++) {
        other->idle_ns += other->running ? 0 : measured->own_ns;
        if (other != model && rp_cost_known(other))
            competitive &= measured->own_ns <= MAX_WAKE_SLOWDOWN * rp_rate_ns(&other->alone, measured->rows);
    }
    model->trials = measured->trial ? model->trials + (rp_cost_known(model) && !model->repeat_trial) : 0;
    model->repeat_trial = measured->trial && competitive && !model->repeat_trial;
    model->idle_ns = 0;
    update_rates(model, measured);
}
