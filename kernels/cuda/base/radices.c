#include "kernels/cuda/base/radices.h"

#include <math.h>

#include "common/util.h"
#include "kernels/cuda/base/codes.h"

enum { LARGEST_TEAM = 512 };

/* A thread takes about 16 points in single precision, and this lets it have a few more. */
#define MOST_BYTES_EACH 160

/* Fewer threads would read less than a sector of memory at a time. */
#define LEAST_TEAM 8

unsigned rp_cuda_team_size(uint64_t row_bytes)
{
    unsigned size = 1;
    while (size < LARGEST_TEAM && size * (size < LEAST_TEAM ? 16 : MOST_BYTES_EACH) < row_bytes)
        size *= 2;
    return size;
}

struct search {
    uint64_t points, team;
    bool is_double;
    struct rp_cuda_radices trial, best;
    double best_cost;
};

/* About the instructions that a thread runs. Those that have no butterfly in the last round wait for
 * the rest. */
static double pass_cost(const struct search *search, unsigned radix)
{
    unsigned odd_part = radix;
    while (odd_part % 2 == 0)
        odd_part /= 2;
    const double per_point = 10 + 3 * log2((double)radix / odd_part) + (odd_part > 1 ? odd_part + 2 : 0);
    return 30 + (double)rp_divide_up(search->points / radix, search->team) * (20 + radix * per_point);
}

/* Tries every way to write what is left as radices that fall. */
static void try_radices(struct search *search, uint64_t left, unsigned largest, double cost)
{
    if (cost >= search->best_cost)
        return;
    if (left == 1) {
        search->best = search->trial;
        search->best_cost = cost;
        return;
    }
    for (unsigned radix = largest; radix >= 2 && search->trial.count < RP_CUDA_MOST_PASSES; radix--) {
        if (left % radix || !RP_CUDA_HAS_RADIX(radix, search->is_double))
            continue;
        search->trial.each[search->trial.count++] = (uint8_t)radix;
        try_radices(search, left / radix, radix, cost + pass_cost(search, radix));
        search->trial.count--;
    }
}

struct rp_cuda_radices rp_cuda_radices_of(uint64_t points, bool is_double)
{
    if (points == 1)
        return (struct rp_cuda_radices){1, {1}};
    const uint64_t bytes = points * 2 * (is_double ? sizeof(double) : sizeof(float));
    struct search search = {points, rp_cuda_team_size(bytes), is_double, .best_cost = INFINITY};
    try_radices(&search, points, RP_CUDA_LARGEST_RADIX, 0);
    return search.best;
}

uint64_t rp_cuda_padded_points(const struct rp_cuda_radices *radices, uint64_t points)
{
    return points + (rp_cuda_has_gaps(radices) ? points / radices->each[0] : 0);
}

void rp_cuda_fill_roots(uint64_t n, uint64_t multiple, uint64_t count, double *table)
{
    for (uint64_t k = 0; k < count; k++) {
        /* Whole quarters of a turn are taken off first, so that they are exact. */
        const uint64_t quarters = 4 * (k * multiple % n);
        const double angle = M_PI_2 * (double)(quarters % n) / (double)n;
        const double cycle[] = {cos(angle), -sin(angle), -cos(angle), sin(angle)};
        table[2 * k] = cycle[quarters / n];
        table[2 * k + 1] = cycle[(quarters / n + 1) % 4];
    }
}

uint64_t rp_cuda_fill_twiddles(const struct rp_cuda_radices *radices, unsigned passes, double *table)
{
    uint64_t used = 0, span = 1;
    for (unsigned pass = 0; pass < passes; span *= radices->each[pass++]) {
        for (unsigned power = 1; pass && power < radices->each[pass]; power *= 2, used += span)
            if (table)
                rp_cuda_fill_roots(span * radices->each[pass], power, span, table + 2 * used);
    }
    return used;
}
