/* The arithmetic of `burst` that is done once a row, which both devices share. They find a row's columns so:
 *
 *     1. Take off the mean, and transform. The strongest bin is the carrier, and those near it are the band.
 *     2. Transform the band back. That gives the envelope, whose highest sample is the centre.
 *     3. Gate the row around the centre, rotate the centre to column 0, and transform again.
 *     4. Fit a line to the band's phases, each weighted by its bin's power.
 *
 * All three transforms are forward ones of the row's length, so one set of tables serves them. */
#pragma once

#include <math.h>

#include "common/span.h"
#include "kernels/chain/plan.h"

#define RP_BURST_GATE_CYCLES 4.5 /* of the carrier, from the centre to where the usual gate falls to 1/e */

/* Bins from the first to the last, both included. */
struct rp_burst_band {
    int first, last;
};

/* A sixth of the carrier on each side, and at least two bins. */
RP_ANY_PROCESSOR static inline struct rp_burst_band rp_burst_band_around(int carrier, int length)
{
    const int reach = carrier < 12 ? 2 : carrier / 6;
    const struct rp_burst_band band = {carrier < reach ? 0 : carrier - reach,
                                       carrier + reach < length / 2 ? carrier + reach : length / 2};
    return band;
}

/* What a device finds of one row, in samples, bins and turns. */
struct rp_burst_fit {
    int centre;
    double bin, phase; /* the line's point at the band's mean bin */
    double slope, rms;
    double height; /* the size of the bins' sum, once the line is taken off their phases */
};

/* `gap` is in radians. `start` and `step` are the row's coordinates. */
RP_ANY_PROCESSOR static inline void rp_burst_columns(struct rp_burst_fit fit, double length, double gap,
                                                     double start, double step, double *columns)
{
    const double tau = 6.283185307179586, frequency = fit.bin / length;
    const double delay = fit.centre - fit.slope * length;
    const double past_gap = fit.phase - fit.slope * fit.bin - gap * (1 / tau);
    const double phase = tau * (past_gap - ceil(past_gap - 0.5)) + gap;
    columns[RP_BURST_POSITION] = start + (delay - phase / (tau * frequency)) * step;
    columns[RP_BURST_DELAY] = start + delay * step;
    columns[RP_BURST_PHASE] = phase;
    columns[RP_BURST_FREQ] = frequency / fabs(step);
    columns[RP_BURST_AMPLITUDE] = 2 * fit.height / length;
    columns[RP_BURST_RMS] = tau * fit.rms;
}
