#include "kernels/cuda/device/tables.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/tile/recurrence.h"

#include "kernels/chain/fits/fit.h"
#include "kernels/chain/rows/welch.h"

/* A tile's transforms have at most this many points, and longer ones work out the roots that they need. */
#define MOST_TABLED_POINTS 32768

/* Each of these returns its table's length in real values, and fills it unless it is NULL. */

static uint64_t fill_window(const struct rp_cuda_program *program, const struct rp_step *step, double *table)
{
    for (uint64_t j = 0; table && j < step->in.length; j++)
        table[j] = rp_window_at(&step->window, step->in.length, j);
    return program->is_fused ? program->fusion.rfft->transform.n : step->in.length;
}

/* The window, times the root of the density's scale. */
static uint64_t fill_welch(const struct rp_step *step, double *table)
{
    const double root = table ? sqrt(rp_welch_scale(step)) : 0;
    for (uint64_t j = 0; table && j < step->transform.n; j++)
        table[j] = root * rp_window_at(&step->welch.window, step->transform.n, j);
    return step->transform.n;
}

static uint64_t fill_taps(const struct rp_step *step, double *table)
{
    if (table)
        memcpy(table, step->stencil.taps, step->stencil.count * sizeof *table);
    return step->stencil.count;
}

/* The twiddles, and then the roots that split or join a real row's bins. */
static uint64_t fill_transform(const struct rp_cuda_step *ready, double *table)
{
    const uint64_t n = ready->step->transform.n, points = rp_cuda_points(ready->step);
    const uint64_t twiddles = rp_cuda_fill_twiddles(&ready->radices, ready->radices.count, table);
    const uint64_t roots = points < n && points <= MOST_TABLED_POINTS ? points : 0;
    if (table)
        rp_cuda_fill_roots(n, 1, roots, table + 2 * twiddles);
    return 2 * (twiddles + roots);
}

/* The twiddles if it has a transform, and then the taps that the chain lists. */
static uint64_t fill_convolve(const struct rp_cuda_step *ready, double *table)
{
    const struct rp_convolution *convolution = &ready->step->convolution;
    const uint64_t first = ready->step->transform.n ? fill_transform(ready, table) : 0;
    const uint64_t listed = convolution->taps ? convolution->count : 0;
    if (table && listed)
        memcpy(table + first, convolution->taps, listed * sizeof *table);
    return first + listed;
}

static uint64_t fill_smooth(struct rp_smoothing smoothing, double *table)
{
    for (unsigned j = 0; table && j < smoothing.size; j++)
        rp_smoothing_column(smoothing, j, table + j, smoothing.size);
    return rp_smoothing_table_length(smoothing);
}

static bool transforms(const struct rp_cuda_program *program, const struct rp_step *step)
{
    return !program->is_fused && rp_cuda_is_transform(step);
}

static uint64_t fill_values(const struct rp_cuda_program *program, const struct rp_cuda_step *ready,
                            double *table)
{
    const struct rp_cuda_gathering *gathering =
        ready->step == program->base.plan->gathers ? rp_cuda_gathering_of(ready->step) : NULL;
    if (gathering && gathering->fill_table)
        return gathering->fill_table(ready->step, table);
    if (ready->step->kernel == RP_KERNEL_WINDOW)
        return fill_window(program, ready->step, table);
    if (ready->step->kernel == RP_KERNEL_WELCH)
        return fill_welch(ready->step, table);
    if (ready->step->kernel == RP_KERNEL_STENCIL)
        return fill_taps(ready->step, table);
    if (ready->step->kernel == RP_KERNEL_CONVOLVE)
        return fill_convolve(ready, table);
    if (ready->step->kernel == RP_KERNEL_SMOOTH)
        return fill_smooth(ready->step->smoothing, table);
    return transforms(program, ready->step) ? fill_transform(ready, table) : 0;
}

static uint64_t value_bytes(const struct rp_cuda_program *program, uint64_t count)
{
    return count * rp_cuda_real_bytes(program->base.plan->is_double);
}

static bool needs_cufft(const struct rp_cuda_program *program, const struct rp_cuda_step *ready)
{
    return ready->step->kernel == RP_KERNEL_WELCH || ready->step->kernel == RP_KERNEL_UNWRAP2 ||
           (transforms(program, ready->step) && !ready->radices.count);
}

static bool repeats_cufft(const struct rp_cuda_program *program, const struct rp_cuda_step *ready)
{
    for (const struct rp_cuda_step *earlier = program->steps; earlier < ready; earlier++)
        if (needs_cufft(program, earlier) && rp_cuda_points(earlier->step) == rp_cuda_points(ready->step))
            return true;
    return false;
}

uint64_t rp_cuda_table_bytes(const struct rp_cuda_device *device, const struct rp_cuda_program *program)
{
    const struct rp_plan *plan = program->base.plan;
    uint64_t bytes = 0;
    for (const struct rp_cuda_step *ready = program->steps; ready < program->steps + program->step_count;
         ready++) {
        bytes += value_bytes(program, fill_values(program, ready, NULL));
        if (ready->step->kernel == RP_KERNEL_FILTER)
            bytes += sizeof(struct rp_cuda_filter);
        if (needs_cufft(program, ready) && !repeats_cufft(program, ready))
            bytes += rp_cuda_transform_table_bytes(&device->transforms, rp_cuda_points(ready->step),
                                                   plan->is_double);
    }
    return bytes;
}

static bool upload(struct rp_cuda_device *device, struct rp_cuda_step *ready, const void *table,
                   uint64_t bytes, struct rp_error *error)
{
    return rp_cuda_allocate_copy(&device->memory, table, bytes, device->tables, &ready->table, error);
}

static void narrow_in_place(double *values, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        const float narrow = (float)values[i];
        memcpy((char *)values + i * sizeof narrow, &narrow, sizeof narrow);
    }
}

/* The host's copy counts too while it lasts, since nothing else bounds it. */
static bool upload_values(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                          struct rp_cuda_step *ready, struct rp_error *error)
{
    const uint64_t count = fill_values(program, ready, NULL);
    if (!count)
        return true;
    if (!rp_cuda_reserve(&device->memory, count * sizeof(double), RP_KEPT, error))
        return false;
    double *values = calloc(count, sizeof *values);
    if (values) {
        fill_values(program, ready, values);
        narrow_in_place(values, program->base.plan->is_double ? 0 : count);
    }
    const bool done =
        values ? upload(device, ready, values, value_bytes(program, count), error) : rp_out_of_memory(error);
    free(values);
    rp_budget_give(&device->memory.budget, count * sizeof(double), RP_KEPT);
    return done;
}

static bool make_step(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                      struct rp_cuda_step *ready, struct rp_error *error)
{
    const struct rp_step *step = ready->step;
    const bool is_double = program->base.plan->is_double;
    if (step->kernel == RP_KERNEL_MAP)
        return upload(device, ready, step->map,
                      offsetof(struct rp_map, formula.instructions) +
                          step->map->formula.count * sizeof(struct rp_instruction),
                      error);
    if (step->kernel == RP_KERNEL_FIT)
        return upload(device, ready, step->fit->program.instructions,
                      (uint64_t)step->fit->program.count * sizeof(struct rp_fit_instruction), error);
    if (step->kernel == RP_KERNEL_PICK && !program->is_fused)
        return upload(device, ready, step->pick.columns, step->out.length, error);
    if (step->kernel == RP_KERNEL_FILTER) {
        struct rp_cuda_filter table = {0};
        rp_cuda_fill_filter(step, &table);
        return upload(device, ready, &table, sizeof table, error);
    }
    if (step->kernel == RP_KERNEL_MATMUL) {
        ready->blas = device->blas;
        return rp_cuda_matmul_warm(ready, program->chunk_rows, is_double, error);
    }
    if (needs_cufft(program, ready) && !(ready->transform = rp_cuda_transform_acquire(
                                             &device->transforms, rp_cuda_points(step), is_double, error)))
        return false;
    return upload_values(device, program, ready, error);
}

bool rp_cuda_tables_make(struct rp_cuda_device *device, struct rp_cuda_program *program,
                         struct rp_error *error)
{
    for (size_t i = 0; i < program->step_count; i++)
        if (!make_step(device, program, &program->steps[i], error))
            return false;
    return true;
}

void rp_cuda_tables_free(struct rp_cuda_device *device, struct rp_cuda_program *program)
{
    for (size_t i = 0; i < program->step_count; i++) {
        rp_cuda_free(&device->memory, device->tables, &program->steps[i].table);
        if (program->steps[i].transform)
            rp_cuda_transform_release(&device->transforms, program->steps[i].transform);
    }
}
