/* Estimates how long a device takes over one plan's chunks of about one size, from those that it has
 * finished. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Exponentially decaying sums, whose ratio is the time for a row. */
struct rp_rate {
    double ns, rows;
};

/* All zero until the device's first trial. A trial is a chunk given to a device to measure it, whatever the
 * estimate says. */
struct rp_cost_model {
    struct rp_rate busy;  /* the device's time for a chunk, when other chunks overlap it */
    struct rp_rate alone; /* its latency: the time for a chunk when it is otherwise idle */
    double idle_ns;       /* the work that has gone to other devices while this one had none */
    unsigned trials;      /* consecutive ones, with no chunk given on merit in between */
    bool repeat_trial;    /* its last trial was competitive, so it gets another while its threads are awake */
    unsigned running;     /* chunks on the device now */
};

/* The times of one finished chunk. */
struct rp_measurement {
    uint64_t rows;
    double ns;     /* on the device */
    double own_ns; /* the part of that since the device last finished another chunk */
    bool alone;    /* it found the device idle */
    bool trial;
};

static inline bool rp_cost_known(const struct rp_cost_model *model)
{
    return model->busy.rows > 0;
}

/* 0 if nothing is known. */
double rp_rate_ns(const struct rp_rate *rate, uint64_t rows);

/* True if the device has never been measured, or has been idle so long that a wrong estimate may be the
 * reason. In the second case the chunk must be `early` in its job, where a slow one does least harm. */
bool rp_cost_needs_trial(const struct rp_cost_model *model, uint64_t rows, bool early);

/* `cost_models` has one model for each of `count` devices. The chunk ran on `device`. */
void rp_cost_update(struct rp_cost_model *cost_models, unsigned count, unsigned device,
                    const struct rp_measurement *measured);
