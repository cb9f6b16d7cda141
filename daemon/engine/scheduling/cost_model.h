/* How quickly a device runs one plan's chunks of about one size, as learned from those that it has finished.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Sums in which older chunks count for less and less. */
struct rp_rate {
    double ns, rows;
};

/* All zero until its first trial. */
struct rp_cost_model {
    struct rp_rate busy;  /* what a chunk costs the device, among others that overlap it */
    struct rp_rate alone; /* how long an idle device takes to answer */
    double idle_ns;       /* the work that has gone to other devices while this one had none */
    unsigned trials;      /* in a row, with no chunk won in between */
    bool repeat_trial;    /* its last trial came near, and is to be repeated while it is awake */
    unsigned running;     /* chunks on the device now */
};

/* A finished chunk. */
struct rp_measurement {
    uint64_t rows;
    double ns;     /* on the device */
    double own_ns; /* of that, since the device last finished another */
    bool alone;    /* it found the device idle */
    bool trial;
};

static inline bool rp_cost_known(const struct rp_cost_model *model)
{
    return model->busy.rows > 0;
}

/* 0 if nothing is known. */
double rp_rate_ns(const struct rp_rate *rate, uint64_t rows);

/* True if the device should get a chunk whatever is expected of it: it has had none, or none for so long that
 * the estimate may be what keeps it idle. The latter waits for a chunk that is early in its job. */
bool rp_cost_needs_trial(const struct rp_cost_model *model, uint64_t rows, bool early);

/* The cost_models are those of all the devices, and the lap was on one of them. */
void rp_cost_update(struct rp_cost_model *cost_models, unsigned count, unsigned device,
                    const struct rp_measurement *measured);
