/* The CPU device: decides how each chunk is run, and hands it to the pool. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/device/gathering.h"
#include "kernels/cpu/device/passes.h"
#include "kernels/cpu/device/pool.h"

/* The default of engine.chunk. A chunk may hold four times as much at its widest step. */
#define USUAL_CHUNK_BYTES (4 * RP_MIB)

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

static uint64_t cpu_store_bytes(const struct rp_device *device, const struct rp_plan *plan)
{
    const struct rp_isa *isa = RP_CONTAINER(device, const struct cpu, base)->isa;
    return isa->variants[plan->is_double]->gathering(plan->gathers)->store_bytes(plan->gathers);
}

static uint64_t program_bytes(struct cpu *cpu, const struct rp_plan *plan, uint64_t most_rows)
{
    const uint64_t row_bytes =
        rp_max(plan->load.length * rp_type_size(plan->load.type), plan->widest_bytes / 4);
    const uint64_t rows = rp_min(rp_divide_up(USUAL_CHUNK_BYTES, row_bytes), most_rows);
    return rp_cpu_passes_bytes(plan, rows, cpu->isa, cpu->threads, &cpu->budget);
}

static uint64_t cpu_store_room(struct rp_device *device, const struct rp_plan *plan)
{
    struct cpu *cpu = cpu_of(device);
    const uint64_t needed = program_bytes(cpu, plan, plan->gathers->gather.batch_planes) +
                            program_bytes(cpu, plan->rest, rp_form_items(&plan->result));
    return cpu->budget.limit - rp_min(needed, cpu->budget.limit);
}

static struct rp_store *cpu_open_store(struct rp_device *device, const struct rp_program *program,
                                       const void *setup, struct rp_error *error)
{
    return rp_cpu_store_open(rp_cpu_last_pass(program), setup, &cpu_of(device)->budget, error);
}

static bool cpu_read_sample(struct rp_device *device, const struct rp_store *store, void *to,
                            struct rp_error *error)
{
    memcpy(to, rp_cpu_store_of(store)->memory.data, store->step->gather.sample_bytes);
    return true;
}

static void cpu_close_store(struct rp_device *device, struct rp_store *store)
{
    rp_cpu_store_close(store, &cpu_of(device)->budget);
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
    .store_bytes = cpu_store_bytes,
    .store_room = cpu_store_room,
    .open_store = cpu_open_store,
    .close_store = cpu_close_store,
    .read_sample = cpu_read_sample,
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
        (void)rp_out_of_memory(error);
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
