/* First each part of a plane finds its largest sample. Then one thread searches the part that has the
 * largest. */
#include "kernels/cpu/planes/planes.h"
#include "kernels/cpu/tile/parabola.h"

enum { FIND_TOPS, LOCATE_PEAK };

static uint64_t peak2_parts(const struct rp_step *step, unsigned phase)
{
    return phase == LOCATE_PEAK ? 1 : parts_by_values(step, phase);
}

static uint64_t peak2_work_bytes(const struct rp_step *step)
{
    return peak2_parts(step, FIND_TOPS) * sizeof(real);
}

/* NaN if any is. */
static real top_of(const real *x, size_t count)
{
    vec tops = splat(x[0]);
    mask spoiled = {0};
    size_t j = 0;
    for (; j + LANES <= count; j += LANES) {
        tops = larger(tops, load_unaligned(x + j));
        spoiled |= is_nan(load_unaligned(x + j));
    }
    for (; j < count; j++) {
        tops = larger(tops, splat(x[j]));
        spoiled |= is_nan(splat(x[j]));
    }
    real top = x[0];
    for (size_t lane = 0; lane < LANES; lane++)
        top = LANE(tops, lane) > top ? LANE(tops, lane) : top;
    return any(spoiled) ? NAN : top;
}

static size_t first_equal(const real *x, size_t count, real value)
{
    size_t j = 0;
    while (j + 1 < count && x[j] != value)
        j++;
    return j;
}

static void locate_peak(const struct rp_plane_part *part)
{
    const struct rp_step *step = part->stage->step;
    const struct rp_form *in = &step->in;
    const real *x = part->in;
    real *out = part->out;
    const size_t parts = peak2_parts(step, FIND_TOPS), width = in->length;
    const real top = top_of(part->work, parts);
    if (isnan(top)) {
        out[RP_PEAK2_Y] = out[RP_PEAK2_X] = out[RP_PEAK2_VALUE] = top;
        return;
    }
    size_t at = first_equal(part->work, parts, top) * PART_VALUES;
    at += first_equal(x + at, rp_form_samples(in) - at, top);

    const size_t i = at / width, j = at % width;
    double row = (double)i, column = (double)j;
    real value = top;
    if (step->refines && i > 0 && i + 1 < in->height)
        refine_peak(top - x[at - width], top - x[at + width], &row, &value);
    if (step->refines && j > 0 && j + 1 < width)
        refine_peak(top - x[at - 1], top - x[at + 1], &column, &value);
    out[RP_PEAK2_Y] = (real)(in->down_start + in->down_step * row);
    out[RP_PEAK2_X] = (real)(in->start + in->step * column);
    out[RP_PEAK2_VALUE] = value;
}

static void peak2(const struct rp_plane_part *part)
{
    if (part->phase == LOCATE_PEAK)
        locate_peak(part);
    else
        ((real *)part->work)[part->index] =
            top_of((const real *)part->in + part->index * PART_VALUES, values_in_part(part));
}

const struct rp_cpu_kernel KERNEL(peak2) = {
    .work_bytes = peak2_work_bytes, .parts = peak2_parts, .run_part = peak2};
