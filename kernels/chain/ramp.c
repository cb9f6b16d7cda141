#include "kernels/chain/ramp.h"

#include <stdlib.h>

uint64_t rp_ramp_length(const struct rp_scan *scan)
{
    uint64_t length = 4;
    while (length < rp_ramp_least_length(scan))
        length *= 2;
    return length;
}

/* f is in cycles a sample. */
static double window_at(enum rp_ramp_window window, double f)
{
    switch (window) {
    case RP_RAMP_SHEPP_LOGAN:
        return f == 0 ? 1 : sin(M_PI * f) / (M_PI * f);
    case RP_RAMP_COSINE:
        return cos(M_PI * f);
    case RP_RAMP_HAMMING:
        return 0.54 + 0.46 * cos(2 * M_PI * f);
    case RP_RAMP_HANN:
        return 0.5 + 0.5 * cos(2 * M_PI * f);
    default:
        return 1;
    }
}

/* |f| itself would leave an offset, so this is the transform of the Ram-Lak kernel as far as it reaches: 1/4
 * at 0, and -1 / (pi k)^2 at odd k. It is summed in double, as its lowest bins all but cancel. Each bin's
 * cosines follow from a recurrence, so the loop over the bins has no chain of dependencies. */
bool rp_ramp_response(const struct rp_scan *scan, uint64_t length, double *response, struct rp_error *error)
{
    const uint64_t half = length / 2, bins = length / 4 + 1;
    struct {
        double twice_cos, now, before, sum;
    } *each = malloc(bins * sizeof *each);
    if (!each)
        return rp_out_of_memory(error);
    for (uint64_t m = 0; m < bins; m++) {
        const double angle = 2 * M_PI * (double)m / (double)length;
        each[m].twice_cos = 2 * cos(2 * angle);
        each[m].now = each[m].before = cos(angle);
        each[m].sum = 0;
    }
    for (uint64_t k = 1; k < half; k += 2) {
        const double both_taps = 2 / (M_PI * M_PI * (double)(k * k));
        for (uint64_t m = 0; m < bins; m++) {
            const double now = each[m].now;
            each[m].sum += both_taps * now;
            each[m].now = each[m].twice_cos * now - each[m].before;
            each[m].before = now;
        }
    }
    for (uint64_t m = 0; m <= half; m++) {
        const double ramp = m < bins ? 0.25 - each[m].sum : 0.25 + each[half - m].sum;
        response[m] = ramp * window_at(scan->window, (double)m / (double)length) / scan->across;
    }
    free(each);
    return true;
}
