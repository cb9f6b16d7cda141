#pragma once

#include "kernels/cuda/tile/step.cuh"

/* The whole turns between two samples. As in NumPy, a step of pi has none, and one that is not finite spoils
 * the rest of the row. */
template <class Real> __device__ double turns_between(Real before, Real after)
{
    const double step = double(after) - before;
    return fabs(step) <= Real(PI) ? 0 : rint(step * (1 / TAU)) + 0 * step;
}

/* Counts whole turns, which is exact, where adding up corrections would drift. A thread takes a run of
 * neighbouring columns, so the team adds up only once for each run. An odd length spreads runs over
 * the banks. */
RECURRENCE(RP_KERNEL_UNWRAP)
{
    constexpr int LONGEST_RUN = 33;
    const Row<Real> in = row.template in<Real>(step);
    const int end = row.ends_row(step) ? in.length : row.end;
    const int threads = row.team.size(), run = min(((end - row.begin - 1) / threads + 1) | 1, LONGEST_RUN);
    double carry = 0;
    for (int piece = 0; piece < row.earlier_pieces.length; piece++)
        carry += row.earlier_pieces[piece].parts[0][0];
    double last = carry;
    for (int start = row.begin; start < end; start += run * threads) {
        const int begin = start + row.team.lane * run;
        /* Calls visit(j, turns) for the run's columns, with the turns that each adds. */
        const auto each_of_run = [&](auto visit) {
#pragma unroll(IS_COMPILED ? LONGEST_RUN : 1)
            for (int i = 0; i < run; i++) {
                const int j = min(begin + i, in.length - 1);
                const double turns = turns_between(in[max(j - 1, 0)], in[j]);
                visit(begin + i, j && begin + i < end ? turns : 0);
            }
        };
        double own = 0;
        each_of_run([&](int, double turns) { own += turns; });
        double whole = row.team.previous(row.team.running_sum(own, carry), last);
        each_of_run([&](int j, double turns) {
            whole += turns;
            if (j < end && !row.survey)
                row.template out<Real>()[j] = Real(fma(-TAU, whole, double(in[j])));
        });
    }
    if (row.survey && row.team.lane == 0)
        row.survey->parts[0][0] = carry;
}
