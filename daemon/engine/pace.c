#include "daemon/engine/pace.h"

#include <math.h>

#include "common/util.h"

/* What is kept of the past at each lap. Laps alone are rarer: about one to a job. */
#define BUSY_MEMORY 0.9375
#define ALONE_MEMORY 0.75

/* A lap counts as at most this many times the estimate, so that one stalled thread benches no device. */
#define MOST_SURPRISE 4

/* A trial waits until others have done as much work as it should take, and twice as much after each that
 * changes nothing, up to 2 to this power. So trials come to cost a 256th of the time. */
#define MOST_DOUBLINGS 8

double rp_rate_ns(const struct rp_rate *rate, uint64_t rows)
{
    return rate->rows > 0 ? rate->ns / rate->rows * (double)rows : 0;
}

bool rp_pace_wants_trial(const struct rp_pace *pace, uint64_t rows)
{
    const double patience = (double)(1U << rp_min(pace->trials, MOST_DOUBLINGS));
    return !pace->on_trial && pace->passed_ns >= patience * rp_rate_ns(&pace->alone, rows);
}

static void add(struct rp_rate *rate, double ns, uint64_t rows, double memory)
{
    if (rate->rows > 0 && memory > 0)
        ns = fmin(ns, MOST_SURPRISE * rp_rate_ns(rate, rows));
    *rate = (struct rp_rate){rate->ns * memory + fmax(ns, 1), rate->rows * memory + (double)rows};
}

/* A trial replaces the estimate that it was to check. */
void rp_pace_learn(struct rp_pace *pace, const struct rp_lap *lap)
{
    const bool afresh = lap->trial || !rp_pace_known(pace);
    add(&pace->busy, lap->share_ns, lap->rows, afresh ? 0 : BUSY_MEMORY);
    if (lap->alone || afresh)
        add(&pace->alone, lap->alone ? lap->ns : lap->share_ns, lap->rows, afresh ? 0 : ALONE_MEMORY);
    pace->trials = lap->trial ? pace->trials + 1 : 0;
    pace->passed_ns = 0;
}
