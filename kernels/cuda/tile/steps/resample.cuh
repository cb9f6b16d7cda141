#pragma once

#include "kernels/cuda/tile/step.cuh"

__device__ inline float sine_of_half_turns(float x)
{
    return sinpif(x);
}

__device__ inline double sine_of_half_turns(double x)
{
    return sinpi(x);
}

/* But for a constant factor. */
template <class Real> __device__ Real lanczos_weight(Real distance)
{
    if (distance < Real(1e-8))
        return Real(PI * PI / int(RP_LANCZOS));
    return sine_of_half_turns(distance) * sine_of_half_turns(distance / Real(RP_LANCZOS)) / square(distance);
}

template <class Real> __device__ __forceinline__ Real weight_at(int method, Real distance)
{
    if (method == RP_LINEAR)
        return 1 - distance;
    if (method == RP_LANCZOS)
        return call<lanczos_weight<Real>>(distance);
    return distance < 1 ? fma(fma(Real(1.5), distance, Real(-2.5)), square(distance), Real(1))
                        : Real(0.5) * (1 - distance) * square(distance - 2);
}

/* A position finds its column in double, so that a long row's fraction keeps its digits. */
BY_COLUMN(RP_KERNEL_RESAMPLE)
{
    const Operand positions = step.the_operand();
    const int reach = step.interpolation, last = step.length - 1, parts = step.is_complex ? 2 : 1;
    const Real *in = static_cast<const Real *>(row.data);
    row.each_rolled(step.out_length, [&](int j) {
        const double position =
            positions.in_double ? positions.at<double>(row.row, j) : double(positions.at<Real>(row.row, j));
        const double column = (position - step.coordinates.start) / step.coordinates.step;
        const double held = column < 0 ? 0 : column > last ? last : column;
        const int whole = isnan(held) ? 0 : int(held);
        const Real fraction = Real(held - whole);
        Complex<Real> sum = {};
        Real total = 0;
#pragma unroll(IS_COMPILED ? 2 * int(RP_LANCZOS) : 1)
        for (int t = 1 - reach; t <= reach; t++) {
            const Real weight = weight_at(step.interpolation, fabs(fraction - Real(t)));
            const Real *sample = in + min(max(whole + t, 0), last) * parts;
            sum = add_product(sum, {sample[0], sample[parts - 1]}, weight);
            total += weight;
        }
        if (step.interpolation == RP_LANCZOS) /* the others add up to 1 already */
            sum = sum * (1 / total);
        if (step.is_complex)
            row.template out<Complex<Real>>()[j] = sum;
        else
            row.template out<Real>()[j] = sum.re;
    });
}
