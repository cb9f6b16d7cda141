/* filter. It works in double whatever the precision, since a narrow filter gathers the rounding of thousands
 * of samples. A complex row is two real ones, interleaved. */
#include "kernels/cpu/wide.h"

#define FILTERED_COLUMNS ((size_t)128)
/* A state that has died away is cleared before it turns subnormal, which would be slow. */
#define NEGLIGIBLE_STATE 1e-290

struct wide_state {
    wide band, low;
};

struct cascade {
    const struct rp_filter *filter;
    struct wide_state states[WIDES_PER_COLUMN][RP_MOST_SECTIONS];
};

/* To the state that a constant input would leave. */
static void settle(struct cascade *cascade, const vec *column)
{
    for (size_t half = 0; half < WIDES_PER_COLUMN; half++) {
        wide x = load_wide(column, half);
        for (size_t k = 0; k < cascade->filter->count; k++) {
            cascade->states[half][k] = (struct wide_state){.low = x};
            x *= cascade->filter->sections[k].dc_gain;
        }
    }
}

INLINE wide unless_negligible(wide x)
{
#if RP_LANES == 1
    return fabs(x) < NEGLIGIBLE_STATE ? 0 : x;
#else
    const __typeof__(x < 0) negligible = (x < NEGLIGIBLE_STATE) & (x > -NEGLIGIBLE_STATE);
    return (wide)((__typeof__(negligible))x & ~negligible);
#endif
}

/* A section waits on its own last result, so two at once take no longer than one. */
INLINE void run_sections(const struct rp_section *restrict sections, struct wide_state *restrict states,
                         size_t count, wide *restrict values, size_t columns)
{
    struct wide_state first = states[0], last = states[count - 1];
    for (size_t j = 0; j < columns; j++) {
        wide x = values[j];
        if (count == 2)
            RP_SECTION_ADVANCE(wide, RP_MULTIPLY_ADD, sections[0], first, x);
        RP_SECTION_ADVANCE(wide, RP_MULTIPLY_ADD, sections[count - 1], last, x);
        values[j] = x;
    }
    states[0] = (struct wide_state){unless_negligible(first.band), unless_negligible(first.low)};
    states[count - 1] = (struct wide_state){unless_negligible(last.band), unless_negligible(last.low)};
}

/* Filters columns in place. They lie `pitch` vectors apart, which is below 0 on the way back. */
static void run_cascade(struct cascade *cascade, vec *first, ptrdiff_t pitch, size_t length)
{
    const struct rp_section *sections = cascade->filter->sections;
    const size_t count = cascade->filter->count;
    for (size_t done = 0; done < length; done += FILTERED_COLUMNS) {
        const size_t columns = rp_min(FILTERED_COLUMNS, length - done);
        vec *block = first + (ptrdiff_t)done * pitch;
        for (size_t half = 0; half < WIDES_PER_COLUMN; half++) {
            wide values[FILTERED_COLUMNS];
            UNROLL_BY_FOUR
            for (size_t j = 0; j < columns; j++)
                values[j] = load_wide(block + (ptrdiff_t)j * pitch, half);
            for (size_t k = 0; k + 2 <= count; k += 2)
                run_sections(sections + k, cascade->states[half] + k, 2, values, columns);
            if (count % 2)
                run_sections(sections + count - 1, cascade->states[half] + count - 1, 1, values, columns);
            UNROLL_BY_FOUR
            for (size_t j = 0; j < columns; j++)
                store_wide(block + (ptrdiff_t)j * pitch, half, values[j]);
        }
        rp_checkpoint(2.0 * (double)(columns * count));
    }
}

/* The padding lies in `ends`. */
static void there_and_back(struct cascade *cascade, vec *x, ptrdiff_t pitch, size_t length, vec *ends)
{
    const ptrdiff_t padding = cascade->filter->padding;
    vec *last = x + (ptrdiff_t)(length - 1) * pitch, *before = ends, *after = ends + padding;
    for (ptrdiff_t j = 1; j <= padding; j++) {
        before[padding - j] = 2 * *x - x[j * pitch];
        after[j - 1] = 2 * *last - last[-j * pitch];
    }
    settle(cascade, before);
    run_cascade(cascade, before, 1, (size_t)padding);
    run_cascade(cascade, x, pitch, length);
    run_cascade(cascade, after, 1, (size_t)padding);
    settle(cascade, after + padding - 1);
    run_cascade(cascade, after + padding - 1, -1, (size_t)padding);
    run_cascade(cascade, last, -pitch, length);
}

static void prepare_filter(struct rp_cpu_program *program, struct rp_stage *stage)
{
    program->room = rp_max(program->room, 2 * (size_t)stage->step->filter.padding);
}

static void run_filter(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const ptrdiff_t parts = (ptrdiff_t)parts_of(&step->in);
    struct cascade cascade;
    cascade.filter = &step->filter;
    for (vec *x = tile->data; x < tile->data + parts; x++) {
        if (step->filter.padding) {
            there_and_back(&cascade, x, parts, step->in.length, tile->spare);
        } else {
            settle(&cascade, &(vec){0});
            run_cascade(&cascade, x, parts, step->in.length);
        }
    }
}

const struct rp_cpu_kernel KERNEL(filter) = {prepare_filter, run_filter};
