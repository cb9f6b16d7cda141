#include "daemon/engine/pace.h"

#include <math.h>

#include "common/util.h"

/* What is kept of the past at a lap alone, which is about one to a job, and at any other. Chunks that run
 * side by side end in bursts, so their cost is right only over a whole job, and little is forgotten within
 * one. */
#define MEMORY_ALONE 0.75
#define MEMORY_AMONG_OTHERS 0.99

/* A lap counts as at most this many times the usual answer, so that one stalled thread benches no device. */
#define MOST_SURPRISE 4

/* A trial waits until others have done this many times the work that it should take. That doubles after each
 * that changes nothing. */
#define LEAST_PATIENCE 4
#define MOST_DOUBLINGS 6

/* A device whose threads have slept may take up to this many times as long over a short chunk. */
#define MOST_DROWSINESS 8

double rp_rate_ns(const struct rp_rate *rate, uint64_t rows)
{
    return rate->rows > 0 ? rate->ns / rate->rows * (double)rows : 0;
}

bool rp_pace_wants_trial(const struct rp_pace *pace, uint64_t rows, bool early)
{
    const double patience = LEAST_PATIENCE << rp_min(pace->trials, MOST_DOUBLINGS);
    const bool due = pace->waking || pace->passed_ns >= patience * rp_rate_ns(&pace->alone, rows);
    return !pace->running && (!rp_pace_known(pace) || (early && due));
}

static void add(struct rp_rate *rate, double ns, uint64_t rows, double memory)
{
    *rate = (struct rp_rate){rate->ns * memory + fmax(ns, 1), rate->rows * memory + (double)rows};
}

/* A trial replaces the estimate that it was to check. */
static void estimate(struct rp_pace *pace, const struct rp_lap *lap)
{
    const bool afresh = lap->trial || !rp_pace_known(pace);
    const double usual = fmax(rp_rate_ns(&pace->alone, lap->rows), rp_rate_ns(&pace->busy, lap->rows));
    const double most = afresh ? INFINITY : MOST_SURPRISE * usual;
    const double memory = afresh ? 0 : lap->alone ? MEMORY_ALONE : MEMORY_AMONG_OTHERS;
    add(&pace->busy, fmin(lap->own_ns, most), lap->rows, memory);
    if (lap->alone || afresh)
        add(&pace->alone, fmin(lap->alone ? lap->ns : lap->own_ns, most), lap->rows, memory);
}

void rp_pace_learn(struct rp_pace *paces, unsigned count, unsigned device, const struct rp_lap *lap)
{
    struct rp_pace *pace = &paces[device];
    bool near = true;
    for (struct rp_pace *other = paces; other < paces + count; other++) {
        other->passed_ns += other->running ? 0 : lap->own_ns;
        if (other != pace && rp_pace_known(other))
            near &= lap->own_ns <= MOST_DROWSINESS * rp_rate_ns(&other->alone, lap->rows);
    }
    pace->trials = lap->trial ? pace->trials + (rp_pace_known(pace) && !pace->waking) : 0;
    pace->waking = lap->trial && near && !pace->waking;
    pace->passed_ns = 0;
    estimate(pace, lap);
}
