#include "kernels/cuda/program.h"

#include <stdlib.h>

/* Of the parts of a workspace: what cudaMalloc gives, and so what NVIDIA's libraries expect. */
#define ALIGNMENT 256

static bool upload_table(struct rp_cuda_device *device, const void *values, uint64_t bytes,
                         struct rp_cuda_buffer *table, struct rp_error *error)
{
    return rp_cuda_allocate(&device->memory, bytes, RP_CUDA_KEPT, device->tables, table, error) &&
           rp_cuda_check(cudaMemcpyAsync(table->data, values, bytes, cudaMemcpyHostToDevice, device->tables),
                         "upload a table", error) &&
           rp_cuda_check(cudaStreamSynchronize(device->tables), "upload a table", error);
}

static bool prepare_window(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                           struct rp_cuda_step *ready, struct rp_error *error)
{
    const bool is_double = program->base.plan->is_double;
    const uint64_t length = ready->step->in.length;
    const uint64_t padded = program->is_fused ? program->fusion.rfft->transform.n : length;
    const uint64_t bytes = padded * (is_double ? sizeof(double) : sizeof(float));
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
    const bool ok = upload_table(device, values, bytes, &ready->table, error);
    free(values);
    return ok;
}

static bool prepare_rfft(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                         struct rp_cuda_step *ready, struct rp_error *error)
{
    const uint64_t points = rp_cuda_rfft_points(ready->step->transform.n);
    if (program->is_fused || points == 1)
        return true;
    ready->transform =
        rp_cuda_transform_acquire(&device->transforms, points, program->base.plan->is_double, error);
    return ready->transform != NULL;
}

static const struct operation {
    rp_cuda_step_function *run;
    bool (*prepare)(struct rp_cuda_device *device, const struct rp_cuda_program *program,
                    struct rp_cuda_step *ready, struct rp_error *error);
} operations[RP_KERNEL_END] = {
    [RP_KERNEL_SLICE] = {.run = rp_cuda_slice},
    [RP_KERNEL_DC] = {.run = rp_cuda_center},
    [RP_KERNEL_DETREND] = {.run = rp_cuda_center},
    [RP_KERNEL_WINDOW] = {.run = rp_cuda_window, .prepare = prepare_window},
    [RP_KERNEL_RFFT] = {.run = rp_cuda_rfft, .prepare = prepare_rfft},
    [RP_KERNEL_PHASE] = {.run = rp_cuda_phase},
    [RP_KERNEL_ABS] = {.run = rp_cuda_abs},
    [RP_KERNEL_POWER] = {.run = rp_cuda_power},
    [RP_KERNEL_UNWRAP] = {.run = rp_cuda_unwrap},
    [RP_KERNEL_LINFIT] = {.run = rp_cuda_linfit},
    [RP_KERNEL_PHASEFIT] = {.run = rp_cuda_phasefit},
    [RP_KERNEL_PICK] = {.run = rp_cuda_pick},
};

static bool prepare_steps(struct rp_cuda_device *device, struct rp_cuda_program *program,
                          struct rp_error *error)
{
    const struct rp_plan *plan = program->base.plan;
    if (rp_max(plan->load.length, plan->widest_bytes / sizeof(float)) > RP_CUDA_LONGEST_ROW)
        return rp_fail(error, RP_LIMIT, "a row on the GPU may have at most 2^30 samples and 4 GiB");

    for (size_t i = 0; i < plan->step_count; i++) {
        struct rp_cuda_step *ready = &program->steps[i];
        ready->step = &plan->steps[i];
        const struct operation *operation = &operations[ready->step->kernel];
        if (operation->prepare && !operation->prepare(device, program, ready, error))
            return false;
        program->base.bytes += ready->table.bytes + (ready->transform ? ready->transform->table_bytes : 0);
    }
    return true;
}

struct rp_cuda_program *rp_cuda_program_make(struct rp_cuda_device *device, const struct rp_plan *plan,
                                             struct rp_error *error)
{
    const size_t bytes = sizeof(struct rp_cuda_program) + plan->step_count * sizeof(struct rp_cuda_step);
    struct rp_cuda_program *program = calloc(1, bytes);
    if (!program) {
        rp_out_of_memory(error);
        return NULL;
    }
    program->base = (struct rp_program){.plan = plan, .bytes = bytes};
    program->is_fused = device->options.fused && rp_fusion_of(plan, &program->fusion);
    if (!prepare_steps(device, program, error)) {
        rp_cuda_program_free(device, program);
        return NULL;
    }
    return program;
}

void rp_cuda_program_free(struct rp_cuda_device *device, struct rp_cuda_program *program)
{
    for (size_t i = 0; i < program->base.plan->step_count; i++) {
        rp_cuda_free(&device->memory, device->tables, &program->steps[i].table);
        if (program->steps[i].transform)
            rp_cuda_transform_release(&device->transforms, program->steps[i].transform);
    }
    free(program);
}

/* A workspace is two buffers of `rows` bytes, then `work` bytes. */
struct needs {
    uint64_t rows, work;
};

static struct needs needs_of(const struct rp_chunk *chunk)
{
    const struct rp_cuda_program *program = rp_cuda_program_of(chunk);
    const struct rp_plan *plan = program->base.plan;
    const uint64_t count = chunk->input.span.count;

    uint64_t row_bytes = rp_max(plan->load.length * rp_type_size(plan->load.type),
                                plan->result.length * rp_type_size(plan->result_type));
    if (!program->is_fused)
        row_bytes = rp_max(row_bytes, plan->widest_bytes);

    struct needs needs = {.rows = count * row_bytes};
    for (size_t i = 0; i < plan->step_count; i++) {
        const struct rp_cuda_transform *transform = program->steps[i].transform;
        if (transform) {
            needs.rows = rp_max(needs.rows, rp_cuda_transform_bytes(transform, count));
            needs.work = rp_max(needs.work, transform->work_bytes);
        }
    }
    needs.rows = rp_round_up(needs.rows, ALIGNMENT);
    return needs;
}

uint64_t rp_cuda_workspace_bytes(const struct rp_chunk *chunk)
{
    const struct needs needs = needs_of(chunk);
    return 2 * needs.rows + needs.work;
}

struct rp_cuda_rows rp_cuda_rows_of(const struct rp_chunk *chunk, void *workspace, cudaStream_t stream)
{
    const struct needs needs = needs_of(chunk);
    struct rp_cuda_rows rows = {
        .data = workspace,
        .spare = (char *)workspace + needs.rows,
        .work = (char *)workspace + 2 * needs.rows,
        .count = chunk->input.span.count,
        .is_double = chunk->program->plan->is_double,
        .input = chunk->input.span,
        .result = chunk->result.span,
        .stream = stream,
    };
    rows.input.packed = rows.result.packed = true;
    return rows;
}

bool rp_cuda_compute(const struct rp_cuda_program *program, struct rp_cuda_rows *rows, struct rp_error *error)
{
    const struct rp_plan *plan = program->base.plan;
    if (program->is_fused) {
        const struct rp_step *window = program->fusion.window;
        const float *table = window ? program->steps[window - plan->steps].table.data : NULL;
        return rp_cuda_fused(plan, &program->fusion, table, rows, error);
    }

    if (!rp_cuda_load(plan, rows, error))
        return false;
    for (size_t i = 0; i < plan->step_count; i++) {
        const enum rp_kernel kernel = plan->steps[i].kernel;
        if (kernel != RP_KERNEL_NONE && !operations[kernel].run(&program->steps[i], rows, error))
            return false;
    }
    return rp_cuda_store(plan, rows, error);
}
