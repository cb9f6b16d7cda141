/* Adds up a run: each lane by itself in double, and at the end the lanes in order. */
#include "kernels/cpu/across.h"
#include "kernels/cpu/sum.h"
#include "kernels/cpu/wide.h"

/* One value's sums. Doubles have digits to spare for singles; for doubles they are compensated. */
struct tally {
    wide sums[WIDES_PER_COLUMN];
#if RP_DOUBLE_PRECISION
    vec lost;
#endif
};

INLINE void add_to(struct tally *tally, vec x)
{
#if RP_DOUBLE_PRECISION
    struct sum sum = {x, tally->sums[0], tally->lost};
    end_block(&sum);
    *tally = (struct tally){{sum.total}, sum.lost};
#else
    UNROLL
    for (size_t i = 0; i < WIDES_PER_COLUMN; i++)
        tally->sums[i] += load_wide(&x, i);
#endif
}

uint64_t rp_total_carried(const struct rp_step *step)
{
    return rp_form_values(&step->in) * (sizeof(struct tally) / sizeof(vec));
}

static void store_total(const struct tally *tallies, const struct rp_form *form, const struct rp_view *view)
{
    const struct rp_row_place place = rp_span_locate(&view->span, 0);
    const size_t parts = parts_of(form);
    for (size_t value = 0; value < form->length * parts; value++) {
        double sum = 0;
        for (size_t lane = 0; lane < LANES; lane++)
            sum += ((const double *)&tallies[value])[lane];
        ((double *)view->data)[(place.offset + value / parts * place.stride) * parts + value % parts] = sum;
    }
}

static void total(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t values = rp_form_values(&stage->step->in);
    struct tally *tallies = (struct tally *)tile->carried;
    vec *x = tile->data;
    for (size_t lane = tile->rows; lane < LANES; lane++)
        for (size_t j = 0; j < values; j++)
            lanes_of(&x[j])[lane] = 0;
    for (size_t j = 0; j < values; j++)
        add_to(&tallies[j], x[j]);
    if (tile->first + RP_LANES >= tile->wanted.end)
        store_total(tallies, &stage->step->in, &tile->chunk->result);
}

const struct rp_operation OPERATION(total) = {.run = total};
