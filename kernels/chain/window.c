#include <math.h>

#include "common/util.h"
#include "kernels/chain/plan.h"

double rp_window_at(const struct rp_window *window, uint64_t length, uint64_t j)
{
    if (length == 1)
        return 1;
    /* From 0 at either end to 1 in the middle, which makes the window symmetric to the bit. */
    const double rise = 2 * (double)rp_min(j, length - 1 - j) / (double)(length - 1);
    switch (window->kind) {
    case RP_HANN:
        return 0.5 - 0.5 * cos(M_PI * rise);
    case RP_HAMMING:
        return 0.54 - 0.46 * cos(M_PI * rise);
    case RP_BLACKMAN:
        return 0.42 - 0.5 * cos(M_PI * rise) + 0.08 * cos(2 * M_PI * rise);
    case RP_TUKEY:
        break;
    }
    return rise < window->alpha ? 0.5 - 0.5 * cos(M_PI * rise / window->alpha) : 1;
}
