/* What the devices share of unwrap2. Everything is counted in turns.
 *
 * Where no sample is masked and the wrapped differences round every cell add up to 0, every path gives the
 * same answer. Such a plane is integrated down its first column and then along its rows.
 *
 * Any other gets the surface whose differences fit the wrapped ones best (Ghiglia and Romero, 1994), and each
 * sample takes the whole turns that bring it nearest to that. With no mask, the surface solves Poisson's
 * equation. With one, the differences that touch a masked sample are left out, and conjugate gradients find
 * it, with Poisson's equation as their preconditioner. */
#pragma once

#include <float.h>
#include <math.h>

#include "common/span.h"
#include "kernels/chain/pass.h"

/* An aperture takes about ten. A mask that is scattered over a third of the plane may take them all. */
#define RP_UNWRAP2_MOST_ITERATIONS 100

/* They end when the residual, times its preconditioned self, is down to this. The second term stays above
 * what rounding leaves, past which they would diverge. */
static inline double rp_unwrap2_tolerance(const struct rp_form *plane, bool is_double)
{
    const double epsilon = is_double ? DBL_EPSILON : FLT_EPSILON;
    return 2.5e-7 + 10 * epsilon * epsilon * (double)rp_form_samples(plane);
}

/* Poisson's equation is solved by a cosine transform along these lines, and a recurrence from line to line.
 * They are the rows, unless those are so long that the transform's rounding would grow to whole turns. */
static inline struct rp_lines rp_poisson_lines(const struct rp_form *plane)
{
    const uint64_t height = plane->height, width = plane->length, longest_row = 8192;
    const struct rp_lines rows = {height, width, width, 1, height * width};
    const struct rp_lines columns = {width, height, 1, width, height * width};
    return width > longest_row && width > height ? columns : rows;
}

/* Makhoul's cosine transform is the Fourier transform of a line's even samples and then its odd ones,
 * backwards. This is the sample that comes at `place`. */
RP_ANY_PROCESSOR static inline unsigned rp_cosine_sample(unsigned place, unsigned length)
{
    return 2 * place < length ? 2 * place : 2 * (length - place) - 1;
}

/* The inverse is run as a forward transform, which leaves sample j here. */
RP_ANY_PROCESSOR static inline unsigned rp_inverse_cosine_place(unsigned j, unsigned length)
{
    return j % 2 ? j / 2 + 1 : j ? length - j / 2 : 0;
}

/* In one bin, the equation is (pole + 1 / pole) x[i] - x[i - 1] - x[i + 1] = b[i], with the lines mirrored at
 * both ends. It factors into two recurrences, which need double as the pole nears 1:
 *
 *     y[i] = b[i] + pole y[i - 1]
 *     x[i] = pole (y[i] + x[i + 1])
 *
 * They start from
 *
 *     y[-1] = near sum(pole^i b[i]) + far sum(pole^i b[count - 1 - i])
 *     x[count] = last y[count - 1] */
struct rp_poisson_bin {
    double pole, near, far, last;
};

RP_ANY_PROCESSOR static inline struct rp_poisson_bin rp_poisson_bin_of(uint64_t k, struct rp_lines lines)
{
    struct rp_poisson_bin bin = {1, 0, 0, 0}; /* bin 0 is free by a constant */
    if (k) {
        const double decay = 2 * asinh(sin(M_PI / 2 * (double)k / (double)lines.length));
        bin.pole = exp(-decay);
        bin.near = -1 / expm1(-2 * decay * (double)lines.count);
        bin.far = bin.near * exp(-decay * (double)lines.count);
        bin.last = 1 / expm1(decay);
    }
    return bin;
}
