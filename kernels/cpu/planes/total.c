/* Adds up a run: each lane by itself in double, and at the end the lanes in order. */
#include "kernels/cpu/planes/planes.h"
#include "kernels/cpu/tile/sum.h"
#include "kernels/cpu/tile/wide.h"

/* One value's sums. Doubles have digits to spare for singles; for doubles they are compensated. */
struct lane_sums {
    wide sums[WIDES_PER_COLUMN];
#if RP_DOUBLE_PRECISION
    vec lost;
#endif
};

INLINE void add_to(struct lane_sums *tally, vec x)
{
#if RP_DOUBLE_PRECISION
    struct sum sum = {x, tally->sums[0], tally->lost};
    end_block(&sum);
    *tally = (struct lane_sums){{sum.total}, sum.lost};
#else
    UNROLL
    for (size_t i = 0; i < WIDES_PER_COLUMN; i++)
        tally->sums[i] += load_wide(&x, i);
#endif
}

static uint64_t total_carried(const struct rp_step *step, uint64_t rows)
{
    return rp_form_values(&step->in) * (sizeof(struct lane_sums) / sizeof(vec));
}

static void store_total(const struct lane_sums *tallies, const struct rp_form *form,
                        const struct rp_view *view)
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
    struct lane_sums *tallies = (struct lane_sums *)tile->carried;
    vec *x = tile->data;
    for (size_t lane = tile->rows; lane < LANES; lane++)
        for (size_t j = 0; j < values; j++)
            lanes_of(&x[j])[lane] = 0;
    for (size_t j = 0; j < values; j++)
        add_to(&tallies[j], x[j]);
    if (tile->first + RP_LANES >= tile->wanted.end)
        store_total(tallies, &stage->step->in, &tile->chunk->result);
}

/* Here the lanes are neighbouring values, and a few vectors of them go through all the planes. */
static void total_of_planes(const struct rp_plane_part *part)
{
    enum { VECTORS = 64 };
    const size_t pitch = rp_form_values(&part->stage->step->in), start = part->index * PART_VALUES;
    for (size_t first = start, end = start + values_in_part(part); first < end; first += VECTORS * LANES) {
        const size_t values = rp_min(VECTORS * LANES, end - first);
        struct lane_sums tallies[VECTORS] = {0};
        for (size_t plane = 0; plane <= part->planes_after; plane++)
            for (size_t j = 0; j < values; j += LANES)
                add_to(&tallies[j / LANES],
                       load_some((const real *)part->in + plane * pitch + first + j, values - j));
        for (size_t j = 0; j < values; j += LANES)
            memcpy((double *)part->out + first + j, tallies[j / LANES].sums,
                   rp_min(LANES, values - j) * sizeof(double));
    }
}

const struct rp_cpu_kernel KERNEL(total) = {
    .run = total, .carried = total_carried, .parts = parts_by_values, .run_part = total_of_planes};
