#include "kernels/cpu/tile/tile.h"

/* One orbit is a chain of dependent products, so several columns are followed at once. */
#define ORBITS ((size_t)3)
#define STEPS_BETWEEN_LOOKS 8
#define STEPS_BETWEEN_CHECKPOINTS 4096
#define STEP_NS 4.0
/* A lane's integer holds this many steps, and single precision any likely multiple of it. */
#define STEPS_IN_A_COUNT (UINT64_C(1) << 24)

struct orbit {
    cvec z;
    mask inside, count;
};

INLINE void advance(struct orbit *orbit, struct factor c)
{
    const cvec z = orbit->z;
    orbit->inside &= squared(z.re) + squared(z.im) <= 4;
    orbit->count += orbit->inside & 1;
    orbit->z = (cvec){(squared(z.re) + c.re) - squared(z.im), (z.re + z.re) * z.im + c.im};
}

/* False once all have left. */
INLINE bool follow(struct orbit orbits[ORBITS], struct factor c, uint64_t steps)
{
    for (uint64_t taken = 0; taken < steps;) {
        const uint64_t first = taken, end = rp_min(steps, taken + STEPS_BETWEEN_CHECKPOINTS);
        bool is_inside = true;
        while (is_inside && taken < end) {
            mask inside = {0};
            UNROLL
            for (size_t each = 0; each < ORBITS; each++) {
                advance(&orbits[each], c);
                inside |= orbits[each].inside;
            }
            is_inside = ++taken % STEPS_BETWEEN_LOOKS || any(inside);
        }
        rp_checkpoint(STEP_NS * (double)(taken - first));
        if (!is_inside)
            return false;
    }
    return true;
}

static void escape(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const struct factor c = {(real)step->operand.re, (real)step->operand.im};
    const size_t last = step->in.length - 1;
    const vec *x = tile->data;
    for (size_t first = 0; first <= last; first += ORBITS) {
        struct orbit orbits[ORBITS];
        vec counts[ORBITS] = {0};
        UNROLL
        for (size_t each = 0; each < ORBITS; each++) {
            const size_t j = rp_min(first + each, last);
            orbits[each] = (struct orbit){step->in.is_complex ? ((const cvec *)x)[j] : (cvec){x[j], splat(0)},
                                          ~(mask){0}};
        }
        for (uint64_t left = step->escape.limit; left > 0;) {
            const uint64_t steps = rp_min(left, STEPS_IN_A_COUNT);
            left = follow(orbits, c, steps) ? left - steps : 0;
            UNROLL
            for (size_t each = 0; each < ORBITS; each++) {
                counts[each] += CONVERT(orbits[each].count, real);
                orbits[each].count = (mask){0};
            }
        }
        for (size_t each = 0; each < ORBITS && first + each <= last; each++)
            tile->data[first + each] = counts[each];
    }
}

const struct rp_cpu_kernel KERNEL(escape) = {.run = escape};
