#include "kernels/chain/tomography/ramp.h"

/* So many bins are summed side by side, to keep the processor's pipelines full. */
#define BINS_AT_ONCE 16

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

/* The transform of the kernel's odd taps, 1 / (pi k)^2, at some bins. Each bin's cosines follow from a
 * recurrence. */
static void sum_odd_taps(uint64_t length, uint64_t first_bin, double sums[BINS_AT_ONCE])
{
    double twice_cos[BINS_AT_ONCE], now[BINS_AT_ONCE], before[BINS_AT_ONCE];
    for (uint64_t i = 0; i < BINS_AT_ONCE; i++) {
        const double angle = 2 * M_PI * (double)(first_bin + i) / (double)length;
        twice_cos[i] = 2 * cos(2 * angle);
        now[i] = before[i] = cos(angle);
        sums[i] = 0;
    }
    for (uint64_t k = 1; k < length / 2; k += 2) {
        const double both_taps = 2 / (M_PI * M_PI * (double)(k * k));
        for (uint64_t i = 0; i < BINS_AT_ONCE; i++) {
            const double next = twice_cos[i] * now[i] - before[i];
            sums[i] += both_taps * now[i];
            before[i] = now[i];
            now[i] = next;
        }
    }
}

/* |f| itself would leave an offset, so this is the transform of the Ram-Lak kernel as far as it reaches: 1/4
 * at 0, and -1 / (pi k)^2 at odd k. It is summed in double, as its lowest bins all but cancel. */
void rp_ramp_response(const struct rp_scan *scan, uint64_t length, double *response)
{
    const uint64_t half = length / 2;
    double sums[BINS_AT_ONCE];
    for (uint64_t bin = 0; bin <= half / 2; bin++) {
        if (bin % BINS_AT_ONCE == 0)
            sum_odd_taps(length, bin, sums);
        response[bin] = 0.25 - sums[bin % BINS_AT_ONCE];
        response[half - bin] = 0.25 + sums[bin % BINS_AT_ONCE];
    }
    for (uint64_t bin = 0; bin <= half; bin++)
        response[bin] *= window_at(scan->window, (double)bin / (double)length) / scan->across;
}
