/* filter. It works in double whatever the precision, since a narrow filter gathers the rounding of thousands
 * of samples. A complex row is two real ones, interleaved. */
#include "kernels/cpu/rows/filter.h"

#include "kernels/cpu/tile/wide.h"

#define FILTERED_COLUMNS ((size_t)128)
/* A state that has died away is cleared before it turns subnormal, which would be slow. */
#define NEGLIGIBLE_STATE 1e-290
#define MOST_STATES (2 * RP_MOST_SECTIONS)
/* A shorter row is not worth the tables for filtering it in pieces. */
#define SHORTEST_IN_PIECES 4096

/* What each of the cascade's states does to a piece of FILTERED_COLUMNS zeros. */
struct piece_tables {
    double transition[MOST_STATES * MOST_STATES];
    double responses[FILTERED_COLUMNS][MOST_STATES];
};

struct wide_state {
    wide band, low;
};

struct cascade {
    const struct rp_stage *stage;
    const struct rp_filter *filter;
    const struct rp_variant *widest;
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

static void run_block(const struct rp_filter *filter, struct wide_state *states, wide *values, size_t columns)
{
    const size_t count = filter->count;
    for (size_t k = 0; k + 2 <= count; k += 2)
        run_sections(filter->sections + k, states + k, 2, values, columns);
    if (count % 2)
        run_sections(filter->sections + count - 1, states + count - 1, 1, values, columns);
    rp_checkpoint(2.0 * (double)(columns * count));
}

#if RP_LANES > 1
/* Turns the state that each lane's piece leaves from rest into the state before it, and moves `carry` past
 * all. */
static void join_pieces(const double *transition, size_t size, wide *states, double *carry)
{
    for (size_t lane = 0; lane < WIDE_LANES; lane++) {
        double next[MOST_STATES];
        for (size_t i = 0; i < size; i++) {
            next[i] = states[i][lane];
            states[i][lane] = carry[i];
            for (size_t j = 0; j < size; j++)
                next[i] += transition[i * size + j] * carry[j];
        }
        for (size_t i = 0; i < size; i++)
            carry[i] = fabs(next[i]) < NEGLIGIBLE_STATE ? 0 : next[i];
    }
}

/* A filter is linear. So each piece is filtered from rest, and then gains the response to the state before
 * it. */
size_t rp_filter_in_pieces(const struct rp_stage *stage, void *states, void *first, ptrdiff_t pitch,
                           size_t length)
{
    const struct piece_tables *tables = stage->tables;
    const size_t size = 2 * (size_t)stage->step->filter.count, round = WIDE_LANES * FILTERED_COLUMNS;
    const ptrdiff_t piece_pitch = pitch * (ptrdiff_t)FILTERED_COLUMNS;
    for (size_t done = 0; done + round <= length; done += round) {
        real *x = (real *)first + (ptrdiff_t)done * pitch;
        wide values[FILTERED_COLUMNS];
        union {
            struct wide_state sections[RP_MOST_SECTIONS];
            wide each[MOST_STATES];
        } own;
        memset(&own, 0, size * sizeof(wide));
        for (ptrdiff_t j = 0; j < (ptrdiff_t)FILTERED_COLUMNS; j++) {
            narrow column = {0};
            UNROLL
            for (ptrdiff_t lane = 0; lane < (ptrdiff_t)WIDE_LANES; lane++)
                column[lane] = x[lane * piece_pitch + j * pitch];
            values[j] = load_wide((const vec *)&column, 0);
        }
        run_block(&stage->step->filter, own.sections, values, FILTERED_COLUMNS);
        join_pieces(tables->transition, size, own.each, states);
        for (ptrdiff_t j = 0; j < (ptrdiff_t)FILTERED_COLUMNS; j++) {
            wide sum = values[j];
            for (size_t i = 0; i < size; i += 2)
                sum += tables->responses[j][i] * own.each[i] + tables->responses[j][i + 1] * own.each[i + 1];
            const narrow column = RESIZE(sum, narrow);
            UNROLL
            for (ptrdiff_t lane = 0; lane < (ptrdiff_t)WIDE_LANES; lane++)
                x[lane * piece_pitch + j * pitch] = column[lane];
        }
    }
    return length / round * round;
}
#endif

/* Filters columns in place. They lie `pitch` vectors apart, which is below 0 on the way back. */
static void run_cascade(struct cascade *cascade, vec *first, ptrdiff_t pitch, size_t length)
{
    size_t done = 0;
    if (LANES == 1 && cascade->stage->tables)
        done = cascade->widest->filter_in_pieces(cascade->stage, cascade->states, first, pitch, length);
    for (; done < length; done += FILTERED_COLUMNS) {
        const size_t columns = rp_min(FILTERED_COLUMNS, length - done);
        vec *block = first + (ptrdiff_t)done * pitch;
        for (size_t half = 0; half < WIDES_PER_COLUMN; half++) {
            wide values[FILTERED_COLUMNS];
            UNROLL_BY_FOUR
            for (size_t j = 0; j < columns; j++)
                values[j] = load_wide(block + (ptrdiff_t)j * pitch, half);
            run_block(cascade->filter, cascade->states[half], values, columns);
            UNROLL_BY_FOUR
            for (size_t j = 0; j < columns; j++)
                store_wide(block + (ptrdiff_t)j * pitch, half, values[j]);
        }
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
    const struct rp_filter *filter = &stage->step->filter;
    program->room = rp_max(program->room, 2 * (size_t)filter->padding);
    if (stage->step->in.length < SHORTEST_IN_PIECES || !program->widest->filter_in_pieces)
        return;
    struct piece_tables *tables = rp_cpu_program_keep(program, sizeof *tables);
    if (!tables)
        return;
    rp_sections_transition(filter->sections, filter->count, FILTERED_COLUMNS, tables->transition);
    for (size_t i = 0; i < 2 * (size_t)filter->count; i++) {
        struct rp_section_state states[RP_MOST_SECTIONS] = {0};
        states[i / 2] = (struct rp_section_state){i % 2 == 0, i % 2 == 1};
        for (size_t j = 0; j < FILTERED_COLUMNS; j++)
            for (size_t k = 0; k < filter->count; k++)
                RP_SECTION_ADVANCE(double, RP_MULTIPLY_ADD, filter->sections[k], states[k],
                                   tables->responses[j][i]);
    }
    stage->tables = tables;
}

static void run_filter(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const ptrdiff_t parts = (ptrdiff_t)parts_of(&step->in);
    struct cascade cascade;
    cascade.stage = stage;
    cascade.filter = &step->filter;
    cascade.widest = rp_cpu_program_of(tile->chunk)->widest;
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
