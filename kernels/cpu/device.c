/* The CPU device: decides how each chunk is run, and hands it to the pool. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cpu/passes.h"
#include "kernels/cpu/pool.h"

struct cpu {
    struct rp_device base;
    const struct rp_isa *isa;
    unsigned threads;
    struct rp_budget budget;
    struct rp_cpu_pool *pool;
};

static struct cpu *cpu_of(struct rp_device *device)
{
    return RP_CONTAINER(device, struct cpu, base);
}

static struct rp_cpu_work work_of(const struct cpu *cpu, struct rp_chunk *chunk)
{
    chunk->error.code = RP_OK;
    chunk->error.message[0] = '\0';
    return chunk->program->plan->pass_count ? rp_cpu_first_round(chunk)
                                            : rp_cpu_work_on_rows(cpu->isa, chunk);
}

static void cpu_submit(struct rp_device *device, struct rp_chunk *chunk)
{
    const struct rp_cpu_work work = work_of(cpu_of(device), chunk);
    rp_cpu_pool_submit(cpu_of(device)->pool, &work);
}

static bool cpu_run_at_once(struct rp_device *device, struct rp_chunk *chunk)
{
    const struct rp_cpu_work work = work_of(cpu_of(device), chunk);
    return work.mode == RP_BY_ROWS && rp_cpu_work_is_brief(&work) &&
           rp_cpu_pool_run(cpu_of(device)->pool, &work);
}

static struct rp_program *cpu_prepare(struct rp_device *device, const struct rp_plan *plan,
                                      uint64_t chunk_rows, struct rp_error *error)
{
    struct cpu *cpu = cpu_of(device);
    if (plan->pass_count)
        return rp_cpu_passes_prepare(plan, chunk_rows, cpu->isa, cpu->threads, &cpu->budget, error);
    struct rp_cpu_program *program = rp_cpu_program_measure(plan, cpu->isa->variants[plan->is_double], error);
    if (!program)
        return NULL;
    /* Only with one lane does a chunk take more scratch than a thread keeps. */
    const uint64_t scratch =
        rp_cpu_scratch_bytes(program, rp_isa_scalar()->variants[plan->is_double], chunk_rows);
    if (rp_cpu_program_fill(program, rp_cpu_scratch_loan(scratch), &cpu->budget, error))
        return &program->base;
    rp_cpu_program_free(program, &cpu->budget);
    return NULL;
}

static void cpu_release(struct rp_device *device, struct rp_program *program)
{
    if (program->plan->pass_count)
        rp_cpu_passes_release(program, &cpu_of(device)->budget);
    else
        rp_cpu_program_free(RP_CONTAINER(program, struct rp_cpu_program, base), &cpu_of(device)->budget);
}

static void cpu_close(struct rp_device *device)
{
    struct cpu *cpu = cpu_of(device);
    rp_cpu_pool_close(cpu->pool);
    rp_budget_destroy(&cpu->budget);
    free(cpu);
}

static const struct rp_device_ops cpu_ops = {
    .prepare = cpu_prepare,
    .release = cpu_release,
    .submit = cpu_submit,
    .run_at_once = cpu_run_at_once,
    .close = cpu_close,
};

struct rp_device *rp_cpu_open(const struct rp_cpu_options *options, struct rp_error *error)
{
    const struct rp_isa *isa = rp_isa_find(options->isa, error);
    if (!isa)
        return NULL;
    struct cpu *cpu = malloc(sizeof *cpu);
    if (!cpu) {
        rp_error_set(error, RP_FAILED, "out of memory");
        return NULL;
    }
    const unsigned threads = options->threads ? options->threads : rp_core_count();
    *cpu = (struct cpu){.base = {.ops = &cpu_ops, .fewest_rows = isa->variants[false]->lanes},
                        .isa = isa,
                        .threads = threads};
    /* A chunk of long rows is work for one thread alone, and the next should already be waiting. */
    for (enum rp_tier tier = RP_TIER_LIGHT; tier < RP_TIER_COUNT; tier++)
        cpu->base.depths[tier] = threads + 2;
    snprintf(cpu->base.name, sizeof cpu->base.name, "cpu (%u thread%s, %s)", threads, threads == 1 ? "" : "s",
             isa->name);
    rp_budget_init(&cpu->budget, "cpu.memory", options->memory ? options->memory : UINT64_MAX);
    cpu->pool = rp_cpu_pool_open(&cpu->base, threads, &cpu->budget, error);
    if (!cpu->pool) {
        free(cpu);
        return NULL;
    }
    return &cpu->base;
}
