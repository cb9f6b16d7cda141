/* The angle and the magnitude of complex numbers. */
#pragma once

#include "kernels/cpu/base/lookahead.h"
#include "kernels/cpu/tile/vector.h"

/* For t from 0 to 1: t + t^3 P(t^2), interpolated at Chebyshev nodes. P errs by 1e-7 rad, or 1e-15
 * in double. */
INLINE vec arctangent(vec t)
{
#if RP_DOUBLE_PRECISION
    static const real p[] = {
        -0.33333333333065973,  0.1999999997596711,   -0.14285713425116783,   0.11111094211164393,
        -0.09090699871492981,  0.07690539802524647,  -0.06655934464653407,   0.0583385521742249,
        -0.050957230267048466, 0.043112284764975146, -0.03385452927716295,   0.023408854944275033,
        -0.01345268213898099,  0.006029752176633526, -0.0019460543993615191, 0.0003982421626676142,
        -3.85556960443298e-05,
    };
#else
    static const real p[] = {
        -0.33330747F, 0.19950232F, -0.13912794F, 0.096341506F, -0.055657685F, 0.021626052F, -0.0039786287F,
    };
#endif
    /* The even and the odd terms make two chains, each half as long as Horner's. */
    const vec square = t * t, fourth = square * square;
    const size_t last = RP_COUNT(p) - 1;
    vec even = splat(p[last]), odd = splat(p[last - 1]);
    UNROLL
    for (size_t k = last - 2; k > 0; k -= 2) {
        even = even * fourth + p[k];
        odd = odd * fourth + p[k - 1];
    }
    return t + (t * square) * ((even * fourth + p[0]) + odd * square);
}

/* The smaller part's size over the larger's. */
INLINE vec steepness(cvec z)
{
    const vec x = absolute(z.re), y = absolute(z.im);
    const vec low = smaller(x, y), high = larger(y, x); /* in these orders, a NaN survives in one */
    /* Two zeros and two infinities have no quotient. */
    return choose(low == high, choose(high > 0, splat(1), splat(0)), low / high);
}

/* Reflects an angle of the first octant into z's. The sign of a zero is ignored: the angle of -1 - 0i is pi,
 * and that of 0 is 0. */
INLINE vec unfold(vec folded, cvec z)
{
    const vec in_quadrant = choose_if_less(absolute(z.re), absolute(z.im), PI / 2 - folded, folded);
    const vec in_half = choose_if_less(z.re, splat(0), PI - in_quadrant, in_quadrant);
    return choose_if_less(z.im, splat(0), -in_half, in_half);
}

INLINE vec angle(cvec z)
{
    return unfold(arctangent(steepness(z)), z);
}

/* One angle is a long chain of dependent instructions. Cut in three, many columns' chains overlap. Prefetches
 * a vector's bytes from `ahead` for each. */
INLINE void angles(const cvec *z, vec *out, size_t count, const char *ahead)
{
    /* The divider is slow, so it works a few columns ahead of the polynomial. */
    const size_t lead = rp_min(count, 6);
    for (size_t j = 0; j < lead; j++) {
        prefetch(ahead + j * sizeof(vec));
        out[j] = steepness(z[j]);
    }
    for (size_t j = lead; j < count; j++) {
        prefetch(ahead + j * sizeof(vec));
        out[j] = steepness(z[j]);
        out[j - lead] = arctangent(out[j - lead]);
    }
    for (size_t j = count - lead; j < count; j++)
        out[j] = arctangent(out[j]);
    for (size_t j = 0; j < count; j++)
        out[j] = unfold(out[j], z[j]);
}

/* What TAU lacks of 2 pi. */
#define TAU_REST BY_PRECISION(-1.7484555e-7F, 2.4492935982947064e-16)

INLINE vec turns_between(vec before, vec after)
{
    return nearest((after - before) * TURNS_PER_RADIAN);
}

INLINE vec less_turns(vec wrapped, vec turns)
{
    return (wrapped - turns * TAU) - turns * TAU_REST;
}

/* An infinite part makes both of these infinite, even beside a NaN. */
INLINE vec squared_magnitude(cvec z)
{
    const mask infinite = (absolute(z.re) == REAL_INFINITY) | (absolute(z.im) == REAL_INFINITY);
    return choose(infinite, splat(REAL_INFINITY), z.re * z.re + z.im * z.im);
}

/* Scales by a power of two, so that the squares neither overflow nor vanish. */
INLINE vec magnitude(cvec z)
{
    const real far = BY_PRECISION(0x1p40F, 0x1p400), shift = BY_PRECISION(0x1p90F, 0x1p700);
    const vec size = larger(absolute(z.re), absolute(z.im));
    const mask huge = size > far, tiny = size < 1 / far;
    const vec there = choose(huge, splat(1 / shift), choose(tiny, splat(shift), splat(1)));
    const vec back = choose(huge, splat(shift), choose(tiny, splat(1 / shift), splat(1)));
    return square_root(squared_magnitude(scaled(z, there))) * back;
}
