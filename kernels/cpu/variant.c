/* Runs a chain on tiles. meson builds this file and the operations once for each variant. */
#include "kernels/cpu/load.h"

#define EACH_OPERATION(X)           \
    X(RP_KERNEL_SLICE, slice)       \
    X(RP_KERNEL_DC, dc)             \
    X(RP_KERNEL_DETREND, detrend)   \
    X(RP_KERNEL_WINDOW, window)     \
    X(RP_KERNEL_RFFT, rfft)         \
    X(RP_KERNEL_PHASE, phase)       \
    X(RP_KERNEL_ABS, abs)           \
    X(RP_KERNEL_POWER, power)       \
    X(RP_KERNEL_UNWRAP, unwrap)     \
    X(RP_KERNEL_LINFIT, linfit)     \
    X(RP_KERNEL_PHASEFIT, phasefit) \
    X(RP_KERNEL_PICK, pick)

#define DECLARE(kernel, name) extern const struct rp_operation OPERATION(name);
#define ENTER(kernel, name) [kernel] = &OPERATION(name),

EACH_OPERATION(DECLARE)
static const struct rp_operation *const operations[RP_KERNEL_END] = {EACH_OPERATION(ENTER)};

static bool prepare(struct rp_cpu_program *program, struct rp_error *error)
{
    const struct rp_plan *plan = program->base.plan;
    for (size_t each = 0; each < plan->step_count; each++) {
        struct rp_stage *stage = &program->stages[each];
        stage->step = &plan->steps[each];
        const struct rp_operation *operation = operations[stage->step->kernel];
        if (!operation && stage->step->kernel != RP_KERNEL_NONE)
            return rp_fail(error, RP_FAILED, "the CPU device cannot run `%s`", stage->step->name);
        if (operation && operation->prepare && !operation->prepare(program, stage))
            return rp_out_of_memory(error);
    }
    return true;
}

static void run(const struct rp_chunk *chunk, uint64_t first, uint64_t rows, void *scratch)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const struct rp_plan *plan = program->base.plan;
    vec *buffers = (vec *)((char *)scratch + RP_CPU_STRIP_BYTES);
    struct rp_loader loader = rp_loader_of(chunk, first + rows, scratch);
    for (uint64_t done = 0; done < rows; done += LANES) {
        struct rp_tile tile = {buffers, buffers + program->room, first + done, rp_min(LANES, rows - done)};
        rp_loader_fill(&loader, &tile);
        for (size_t each = 0; each < plan->step_count; each++) {
            const struct rp_operation *operation = operations[plan->steps[each].kernel];
            look_ahead(&loader.ahead);
            if (operation)
                operation->run(&program->stages[each], &tile);
        }
        rp_tile_store(&tile, &plan->result, &chunk->result);
    }
}

const struct rp_variant PER_VARIANT(rp_variant) = {LANES, VECTOR_BYTES, prepare, run};
