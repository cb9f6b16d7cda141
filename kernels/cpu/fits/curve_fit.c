/* Lays a tile out in double for curve_solver.c, as many lanes at a time as a vector of doubles has. */
#include "kernels/cpu/fits/curve_fit.h"

#include "kernels/cpu/tile/load.h"
#include "kernels/cpu/tile/operand.h"

/* Whether the solver gets a value of this input for each sample, or one for all. */
static bool is_by_sample(const struct rp_step *step, unsigned input)
{
    const struct rp_use *use = &step->fit->inputs[input].use;
    if (input == RP_FIT_X)
        return true;
    return use->source ? use->length > 1 : input == RP_FIT_Y && step->fit->width < step->in.length;
}

/* The spare buffer holds the samples or the result, the inputs, and then the solver's work. An operand passes
 * through that on its way in, as the whole tile's columns. */
static void prepare_curve_fit(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const struct rp_step *step = stage->step;
    uint64_t wides = 1 + rp_max(step->in.length, step->out.length), work = rp_curve_work(step->fit);
    for (unsigned i = 0; i < step->fit->input_count; i++) {
        wides += is_by_sample(step, i) ? step->in.length : 1;
        work = rp_max(work, 2 * step->fit->inputs[i].use.length);
    }
    /* With one lane, a double takes two of the tile's vectors. */
    program->room = rp_max(program->room, (wides + work) * BY_PRECISION(2, 1));
}

static void lay_out_coordinates(const struct rp_fit *fit, unsigned input, size_t count, wide *to)
{
    for (size_t i = 0, at = 0; at < count; i++)
        for (size_t j = 0; j < fit->width && at < count; j++)
            to[at++] = (input == RP_FIT_X   ? fit->x_start + (double)j * fit->x_step
                        : input == RP_FIT_Y ? fit->y_start + (double)i * fit->y_step
                                            : 1) -
                       (wide){0};
}

static void lay_out_input(const struct rp_fit *fit, const struct rp_fit_input *input,
                          const struct rp_tile *tile, size_t part, size_t count, wide *to, wide *scratch)
{
    const struct rp_use *use = &input->use;
    const double *shared = NULL;
    if (!use->in_double)
        rp_operand_columns(tile, use, (vec *)scratch);
    else if (use->source == RP_SHARED)
        shared = rp_shared_doubles(shared_values(tile, use), use->length);
    else
        rp_load_streamed_doubles(tile, use, use->length, scratch);

    for (size_t i = 0, at = 0; at < count; i++) {
        for (size_t j = 0; j < fit->width && at < count; j++) {
            const size_t column = i * input->down_pitch + j * input->across_pitch,
                         from = column * WIDES_PER_COLUMN + part;
            to[at++] = shared           ? shared[column] - (wide){0}
                       : use->in_double ? scratch[from]
                                        : load_wide((const vec *)scratch, from);
        }
    }
}

/* A bit for each of the part's lanes that the run's result depends on. The others hold values of no meaning,
 * which could take every iteration that is allowed. */
static unsigned wanted_lanes(const struct rp_tile *tile, size_t part)
{
    unsigned lanes = 0;
    for (size_t lane = 0; lane < WIDE_LANES; lane++) {
        const int64_t row = tile->first + (int64_t)(part * WIDE_LANES + lane);
        lanes |= (unsigned)(overlaps(tile->wanted, row, 1) && overlaps(tile->held, row, 1)) << lane;
    }
    return lanes;
}

/* Each part reads and writes its own lanes of the tile's data. */
static void fit_curves_of_part(const struct rp_step *step, struct rp_tile *tile, size_t part)
{
    const struct rp_fit *fit = step->fit;
    const size_t length = step->in.length;
    const unsigned inputs = fit->input_count;
    wide *next = (wide *)(tile->spare + ((uintptr_t)tile->spare % sizeof(wide) != 0));
    struct rp_curve_rows rows = {step, wanted_lanes(tile, part), next, .result = next};
    next += rp_max(length, step->out.length);
    for (unsigned i = 0; i < inputs; i++) {
        rows.inputs[i] = (struct rp_wide_series){next, is_by_sample(step, i)};
        next += rows.inputs[i].pitch ? length : 1;
    }
    rows.work = next;

    for (size_t j = 0; j < length; j++)
        rows.samples[j] = load_wide(tile->data, j * WIDES_PER_COLUMN + part);
    for (unsigned i = 0; i < inputs; i++) {
        const size_t count = rows.inputs[i].pitch ? length : 1;
        if (fit->inputs[i].use.source)
            lay_out_input(fit, &fit->inputs[i], tile, part, count, rows.inputs[i].values, rows.work);
        else
            lay_out_coordinates(fit, i, count, rows.inputs[i].values);
    }
    rp_fit_curves(&rows);
    for (size_t j = 0; j < step->out.length; j++)
        store_wide(tile->data, j * WIDES_PER_COLUMN + part, rows.result[j]);
}

static void curve_fit(const struct rp_stage *stage, struct rp_tile *tile)
{
    for (size_t part = 0; part < WIDES_PER_COLUMN; part++)
        if (wanted_lanes(tile, part))
            fit_curves_of_part(stage->step, tile, part);
}

const struct rp_cpu_kernel KERNEL(fit) = {prepare_curve_fit, curve_fit};
