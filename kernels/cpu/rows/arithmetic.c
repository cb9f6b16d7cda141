/* add, sub, mul, div and mulconj. */
#include "kernels/cpu/tile/operand.h"

/* An operation on two real numbers, on a complex and a real one, and on two complex ones. */
typedef vec of_reals(vec a, vec b);
typedef cvec of_mixed(cvec a, vec b);
typedef cvec of_complex(cvec a, cvec b);

INLINE void combine(const struct rp_step *step, struct rp_tile *tile, of_reals *reals, of_mixed *mixed,
                    of_complex *both)
{
    const struct rp_columns operand = rp_operand_columns(tile, &step->operand, tile->spare);
    const size_t length = step->in.length;
    vec *x = tile->data;
    cvec *z = (cvec *)x;
    if (step->operand.is_complex) {
        make_complex(x, &step->in, length);
        for (size_t j = 0; j < length; j++)
            z[j] = both(z[j], complex_at(operand, j));
    } else if (step->in.is_complex) {
        for (size_t j = 0; j < length; j++)
            z[j] = mixed(z[j], real_at(operand, j));
    } else {
        UNROLL_BY_FOUR
        for (size_t j = 0; j < length; j++)
            x[j] = reals(x[j], real_at(operand, j));
    }
}

INLINE vec real_sum(vec a, vec b)
{
    return a + b;
}

INLINE cvec mixed_sum(cvec a, vec b)
{
    return (cvec){a.re + b, a.im};
}

static void add(const struct rp_stage *stage, struct rp_tile *tile)
{
    combine(stage->step, tile, real_sum, mixed_sum, plus);
}

INLINE vec real_difference(vec a, vec b)
{
    return a - b;
}

INLINE cvec mixed_difference(cvec a, vec b)
{
    return (cvec){a.re - b, a.im};
}

static void subtract(const struct rp_stage *stage, struct rp_tile *tile)
{
    combine(stage->step, tile, real_difference, mixed_difference, minus);
}

INLINE vec real_product(vec a, vec b)
{
    return a * b;
}

static void multiply(const struct rp_stage *stage, struct rp_tile *tile)
{
    combine(stage->step, tile, real_product, scaled, product);
}

INLINE cvec conjugate_product(cvec a, cvec b)
{
    return product(a, conjugate(b));
}

static void multiply_by_conjugate(const struct rp_stage *stage, struct rp_tile *tile)
{
    combine(stage->step, tile, real_product, scaled, conjugate_product);
}

INLINE vec real_quotient(vec a, vec b)
{
    return a / b;
}

INLINE cvec mixed_quotient(cvec a, vec b)
{
    const vec divisor = b + 0; /* a complex zero has no sign */
    return (cvec){a.re / divisor, a.im / divisor};
}

/* Smith's method: dividing through by the divisor's larger part forms no square that could overflow. */
INLINE cvec quotient(cvec a, cvec b)
{
    const mask steep = absolute(b.im) > absolute(b.re);
    const vec large = choose(steep, b.im, b.re), small = choose(steep, b.re, b.im);
    const cvec turned = {choose(steep, a.im, a.re), choose(steep, a.re, a.im)};
    const vec ratio = choose(small == 0, splat(0), small / large), cross = turned.im - turned.re * ratio;
    return mixed_quotient((cvec){turned.re + turned.im * ratio, choose(steep, -cross, cross)},
                          large + small * ratio);
}

static void divide(const struct rp_stage *stage, struct rp_tile *tile)
{
    combine(stage->step, tile, real_quotient, mixed_quotient, quotient);
}

const struct rp_cpu_kernel KERNEL(add) = {.run = add};
const struct rp_cpu_kernel KERNEL(sub) = {.run = subtract};
const struct rp_cpu_kernel KERNEL(mul) = {.run = multiply};
const struct rp_cpu_kernel KERNEL(div) = {.run = divide};
const struct rp_cpu_kernel KERNEL(mulconj) = {.run = multiply_by_conjugate};
