#include "kernels/cuda/program.h"

#include <stdlib.h>

static uint64_t window_bytes(const struct rp_cuda_program *program, const struct rp_step *step)
{
    const uint64_t padded = program->is_fused ? program->fusion.rfft->transform.n : step->in.length;
    return padded * (program->base.plan->is_double ? sizeof(double) : sizeof(float));
}

static bool upload_window(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                          struct rp_cuda_step *ready, struct rp_error *error)
{
    const bool is_double = program->base.plan->is_double;
    const uint64_t length = ready->step->in.length, bytes = window_bytes(program, ready->step);
    void *values = calloc(1, bytes);
    if (!values)
        return rp_out_of_memory(error);
    for (uint64_t j = 0; j < length; j++) {
        const double value = rp_window_at(&ready->step->window, length, j);
        if (is_double)
            ((double *)values)[j] = value;
        else
            ((float *)values)[j] = (float)value;
    }
    const bool ok =
        rp_cuda_allocate_copy(&device->memory, values, bytes, device->tables, &ready->table, error);
    free(values);
    return ok;
}

/* The host's copy counts too while it lasts, since nothing else bounds it. */
static bool prepare_window(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                           struct rp_cuda_step *ready, struct rp_error *error)
{
    const uint64_t bytes = window_bytes(program, ready->step);
    if (!rp_cuda_reserve(&device->memory, bytes, RP_KEPT, error))
        return false;
    const bool ok = upload_window(device, program, ready, error);
    rp_budget_give(&device->memory.budget, bytes, RP_KEPT);
    return ok;
}

static bool prepare_fft(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                        struct rp_cuda_step *ready, struct rp_error *error)
{
    const uint64_t points = rp_cuda_points(ready->step);
    if (program->is_fused || points == 1)
        return true;
    ready->transform =
        rp_cuda_transform_acquire(&device->transforms, points, program->base.plan->is_double, error);
    return ready->transform != NULL;
}

static bool prepare_matmul(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                           struct rp_cuda_step *ready, struct rp_error *error)
{
    ready->blas = device->blas;
    return rp_cuda_matmul_warm(ready, program->chunk_rows, program->base.plan->is_double, error);
}

static bool prepare_map(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                        struct rp_cuda_step *ready, struct rp_error *error)
{
    const struct rp_map *map = ready->step->map;
    const uint64_t bytes = offsetof(struct rp_map, instructions) + map->count * sizeof *map->instructions;
    return rp_cuda_allocate_copy(&device->memory, map, bytes, device->tables, &ready->table, error);
}

static const struct operation {
    rp_cuda_step_function *run;
    bool (*prepare)(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                    struct rp_cuda_step *ready, struct rp_error *error);
    rp_cuda_work_function *work;
} operations[RP_KERNEL_END] = {
    [RP_KERNEL_SLICE] = {.run = rp_cuda_slice},
    [RP_KERNEL_DC] = {.run = rp_cuda_center},
    [RP_KERNEL_DETREND] = {.run = rp_cuda_center},
    [RP_KERNEL_WINDOW] = {.run = rp_cuda_window, .prepare = prepare_window},
    [RP_KERNEL_RFFT] = {.run = rp_cuda_rfft, .prepare = prepare_fft},
    [RP_KERNEL_PHASE] = {.run = rp_cuda_phase},
    [RP_KERNEL_ABS] = {.run = rp_cuda_abs},
    [RP_KERNEL_POWER] = {.run = rp_cuda_power},
    [RP_KERNEL_UNWRAP] = {.run = rp_cuda_unwrap},
    [RP_KERNEL_LINFIT] = {.run = rp_cuda_linfit},
    [RP_KERNEL_PHASEFIT] = {.run = rp_cuda_phasefit},
    [RP_KERNEL_PICK] = {.run = rp_cuda_pick},
    [RP_KERNEL_FFT] = {.run = rp_cuda_fft, .prepare = prepare_fft},
    [RP_KERNEL_IFFT] = {.run = rp_cuda_fft, .prepare = prepare_fft},
    [RP_KERNEL_IRFFT] = {.run = rp_cuda_irfft, .prepare = prepare_fft},
    [RP_KERNEL_FFTSHIFT] = {.run = rp_cuda_fftshift},
    [RP_KERNEL_KEEP] = {.run = rp_cuda_keep},
    [RP_KERNEL_REAL] = {.run = rp_cuda_real},
    [RP_KERNEL_CONJ] = {.run = rp_cuda_conj},
    [RP_KERNEL_IMAG] = {.run = rp_cuda_imag},
    [RP_KERNEL_ADD] = {.run = rp_cuda_add},
    [RP_KERNEL_SUB] = {.run = rp_cuda_sub},
    [RP_KERNEL_MUL] = {.run = rp_cuda_mul},
    [RP_KERNEL_DIV] = {.run = rp_cuda_div},
    [RP_KERNEL_MULCONJ] = {.run = rp_cuda_mulconj},
    [RP_KERNEL_SUM] = {.run = rp_cuda_sum},
    [RP_KERNEL_MEAN] = {.run = rp_cuda_sum},
    [RP_KERNEL_STD] = {.run = rp_cuda_std},
    [RP_KERNEL_MIN] = {.run = rp_cuda_extreme},
    [RP_KERNEL_MAX] = {.run = rp_cuda_extreme},
    [RP_KERNEL_PEAK] = {.run = rp_cuda_peak},
    [RP_KERNEL_DOT] = {.run = rp_cuda_dot},
    [RP_KERNEL_MATMUL] = {.run = rp_cuda_matmul, .prepare = prepare_matmul, .work = rp_cuda_matmul_work},
    [RP_KERNEL_LUT] = {.run = rp_cuda_lut},
    [RP_KERNEL_MAP] = {.run = rp_cuda_map, .prepare = prepare_map},
    [RP_KERNEL_ESCAPE] = {.run = rp_cuda_escape, .work = rp_cuda_escape_work},
    [RP_KERNEL_STENCIL] = {.run = rp_cuda_stencil},
    [RP_KERNEL_TOTAL] = {.run = rp_cuda_total},
};

static uint64_t longest_row(const struct rp_plan *plan)
{
    uint64_t longest = rp_max(plan->load.length, plan->widest_bytes / sizeof(float));
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i].kernel == RP_KERNEL_LUT)
            longest = rp_max(longest, plan->steps[i].operand.length);
    return longest;
}

static bool is_transform(const struct rp_step *step)
{
    return operations[step->kernel].prepare == prepare_fft;
}

static bool repeats_transform(const struct rp_plan *plan, const struct rp_step *step)
{
    for (const struct rp_step *earlier = plan->steps; earlier < step; earlier++)
        if (is_transform(earlier) && rp_cuda_points(earlier) == rp_cuda_points(step))
            return true;
    return false;
}

/* Of its windows and transforms, before any is made. */
static uint64_t table_bytes(const struct rp_cuda_device *device, const struct rp_cuda_program *program)
{
    const struct rp_plan *plan = program->base.plan;
    uint64_t bytes = 0;
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->kernel == RP_KERNEL_WINDOW)
            bytes += window_bytes(program, step);
        else if (is_transform(step) && !program->is_fused && !repeats_transform(plan, step))
            bytes +=
                rp_cuda_transform_table_bytes(&device->transforms, rp_cuda_points(step), plan->is_double);
    }
    return bytes;
}

/* No chunk needs less than one row does. The fused kernel may need no workspace at all. */
static uint64_t least_workspace_bytes(const struct rp_cuda_program *program)
{
    const struct rp_cuda_needs needs = rp_cuda_needs_of(program, 1);
    return program->is_fused ? 0 : 2 * needs.rows + needs.work;
}

static bool prepare_steps(struct rp_cuda_device *device, struct rp_cuda_program *program,
                          struct rp_error *error)
{
    const struct rp_plan *plan = program->base.plan;
    if (longest_row(plan) > RP_CUDA_LONGEST_ROW)
        return rp_fail(error, RP_LIMIT,
                       "a row or a table on the GPU may have at most 2^30 samples and 4 GiB");

    for (size_t i = 0; i < plan->step_count; i++)
        program->steps[i].step = &plan->steps[i];
    struct rp_budget *budget = &device->memory.budget;
    const uint64_t tables = table_bytes(device, program);
    if (!rp_budget_could_hold(budget, tables + least_workspace_bytes(program), error))
        return false;

    for (struct rp_cuda_step *ready = program->steps; ready < program->steps + plan->step_count; ready++) {
        const struct operation *operation = &operations[ready->step->kernel];
        if (operation->prepare && !operation->prepare(device, program, ready, error))
            return false;
    }
    program->base.bytes += tables;

    /* Only now are the transforms' work areas known. */
    const uint64_t workspace = least_workspace_bytes(program);
    return rp_budget_could_hold(budget, tables + workspace, error) &&
           rp_cuda_reserve_loan(&device->memory, &program->workspace, workspace, error);
}

bool rp_cuda_is_one_kernel(const struct rp_cuda_device *device, const struct rp_plan *plan)
{
    struct rp_fusion fusion;
    return device->options.fused && rp_fusion_of(plan, &fusion) &&
           !(fusion.spectrum && fusion.spectrum->operand.source == RP_STREAMED);
}

struct rp_cuda_program *rp_cuda_program_make(struct rp_cuda_device *device, const struct rp_plan *plan,
                                             uint64_t chunk_rows, struct rp_error *error)
{
    const size_t bytes = sizeof(struct rp_cuda_program) + plan->step_count * sizeof(struct rp_cuda_step);
    struct rp_cuda_program *program = calloc(1, bytes);
    if (!program) {
        rp_out_of_memory(error);
        return NULL;
    }
    program->base = (struct rp_program){.plan = plan, .bytes = bytes};
    program->chunk_rows = chunk_rows;
    program->is_fused = device->options.fused && rp_fusion_of(plan, &program->fusion);
    program->is_one_kernel = rp_cuda_is_one_kernel(device, plan);
    if (!prepare_steps(device, program, error)) {
        rp_cuda_program_free(device, program);
        return NULL;
    }
    return program;
}

void rp_cuda_program_free(struct rp_cuda_device *device, struct rp_cuda_program *program)
{
    rp_budget_withdraw(&device->memory.budget, &program->workspace);
    for (size_t i = 0; i < program->base.plan->step_count; i++) {
        rp_cuda_free(&device->memory, device->tables, &program->steps[i].table);
        if (program->steps[i].transform)
            rp_cuda_transform_release(&device->transforms, program->steps[i].transform);
    }
    free(program);
}

struct rp_cuda_needs rp_cuda_needs_of(const struct rp_cuda_program *program, uint64_t count)
{
    const struct rp_plan *plan = program->base.plan;
    uint64_t row_bytes = rp_max(plan->load.length * rp_type_size(plan->load.type),
                                plan->result.length * rp_type_size(rp_chunk_result_type(plan)));
    if (!program->is_fused)
        row_bytes = rp_max(row_bytes, plan->widest_bytes);

    struct rp_cuda_needs needs = {.rows = count * row_bytes};
    for (const struct rp_cuda_step *ready = program->steps; ready < program->steps + plan->step_count;
         ready++) {
        rp_cuda_work_function *work = operations[ready->step->kernel].work;
        if (work)
            needs.work = rp_max(needs.work, work(ready, count, plan->is_double));
        if (ready->transform) {
            needs.rows = rp_max(needs.rows, rp_cuda_transform_bytes(ready->transform, count));
            needs.work = rp_max(needs.work, ready->transform->work_bytes);
        }
    }
    needs.rows = rp_round_up(needs.rows, RP_CUDA_ALIGNMENT);
    return needs;
}

bool rp_cuda_compute_fused(const struct rp_cuda_program *program, struct rp_cuda_rows *rows, unsigned count,
                           struct rp_error *error)
{
    const struct rp_plan *plan = program->base.plan;
    const struct rp_step *window = program->fusion.window;
    const float *table = window ? program->steps[window - plan->steps].table.data : NULL;
    return rp_cuda_fused(plan, &program->fusion, table, rows, count, error);
}

bool rp_cuda_compute(const struct rp_cuda_program *program, struct rp_cuda_rows *rows, struct rp_error *error)
{
    const struct rp_plan *plan = program->base.plan;
    if (!rp_cuda_load_operands(plan, rows, error))
        return false;
    if (program->is_fused)
        return rp_cuda_compute_fused(program, rows, 1, error);

    if (!rp_cuda_load(plan, rows, error))
        return false;
    for (size_t i = 0; i < plan->step_count; i++) {
        const enum rp_kernel kernel = plan->steps[i].kernel;
        if (kernel != RP_KERNEL_NONE && !operations[kernel].run(&program->steps[i], rows, error))
            return false;
    }
    return rp_cuda_store(plan, rows, error);
}
