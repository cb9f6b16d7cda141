/* The CPU device: decides how each chunk is run, and hands it to the pool. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/pool.h"

/* Tiles of this many bytes take about as long as waking a thread for them. */
#define GRAIN_BYTES (64 * RP_KIB)
/* Frame-major tiles are copied many at a time, to read whole cache lines of each frame. */
#define FRAME_GRAIN_BYTES (128 * RP_KIB)
/* From this many values on, a tile has left the cache and its empty lanes cost time. */
#define LONG_ROW 16384
/* A grain computes its halo again, so it is at least this many times as long. */
#define GRAIN_HALOS 8
/* A grain's total costs a few tiles' time to clear and to store. */
#define TOTAL_TILES 64
/* A grain that costs this much needs no more tiles, whatever their bytes. */
#define GRAIN_NS 1e6
/* A chunk within both of these runs on the caller's thread: the bytes of its tiles, and its estimated time.
 */
#define BRIEF_BYTES (48 * RP_KIB)
#define BRIEF_NS 30e3
/* The width of the vectors that a plan's cost assumes. */
#define COST_VECTOR_BYTES 32

struct cpu {
    struct rp_device base;
    const struct rp_isa *isa;
    struct rp_budget budget;
    struct rp_cpu_pool *pool;
};

static struct cpu *cpu_of(struct rp_device *device)
{
    return RP_CONTAINER(device, struct cpu, base);
}

static uint64_t tile_bytes(const struct rp_cpu_program *program, const struct rp_variant *variant)
{
    return program->room * variant->vector_bytes;
}

static uint64_t scratch_bytes(const struct rp_cpu_program *program, const struct rp_variant *variant,
                              uint64_t rows)
{
    const uint64_t carried = variant->carried_bytes(program->base.plan, rows);
    return rp_round_up(RP_CPU_STRIP_BYTES + 2 * tile_bytes(program, variant) + carried, RP_CPU_ALIGNMENT);
}

/* On long rows, vectors of 32 bytes are nearly as quick as wider ones, and narrower ones are not. */
static bool is_better_filled(const struct rp_variant *narrow, const struct rp_variant *wide, uint64_t rows)
{
    if (narrow->vector_bytes < 32)
        return rows <= narrow->lanes;
    return 4 * rp_round_up(rows, narrow->lanes) <= 3 * rp_round_up(rows, wide->lanes);
}

/* Variants round differently, so the choice must not depend on what else is running. */
static const struct rp_variant *choose_variant(const struct cpu *cpu, const struct rp_chunk *chunk)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const bool is_double = program->base.plan->is_double;
    const struct rp_variant *chosen = cpu->isa->variants[is_double];
    for (const struct rp_isa *isa = cpu->isa; (isa = rp_isa_narrower(isa));) {
        const struct rp_variant *narrower = isa->variants[is_double];
        if ((program->room >= LONG_ROW && is_better_filled(narrower, chosen, chunk->count)) ||
            scratch_bytes(program, chosen, chunk->count) > RP_CPU_SCRATCH_BYTES)
            chosen = narrower;
    }
    return chosen;
}

static double tile_ns(const struct rp_plan *plan, const struct rp_variant *variant)
{
    return plan->row_cost * variant->lanes * COST_VECTOR_BYTES / variant->vector_bytes;
}

/* One thread takes all the rows where one grain's result would overwrite another's halo. Otherwise a power of
 * two, so that in frame-major data threads meet at the edges of cache lines. */
static uint64_t grain_rows(const struct rp_chunk *chunk, const struct rp_variant *variant)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const struct rp_plan *plan = program->base.plan;
    const uint64_t halo = plan->halo.before + plan->halo.after;
    if (halo && rp_chunk_is_in_place(chunk))
        return chunk->count;
    const uint64_t bytes = chunk->input.span.inner > 1 ? FRAME_GRAIN_BYTES : GRAIN_BYTES;
    const uint64_t fewest_tiles = plan->total ? TOTAL_TILES : 1;
    uint64_t tiles = 1;
    while ((tiles < fewest_tiles || tiles * tile_bytes(program, variant) < bytes) &&
           (double)tiles * tile_ns(plan, variant) < GRAIN_NS)
        tiles *= 2;
    while (tiles * variant->lanes < GRAIN_HALOS * halo)
        tiles *= 2;
    return tiles * variant->lanes;
}

static struct rp_cpu_work work_of(const struct cpu *cpu, struct rp_chunk *chunk)
{
    const struct rp_variant *variant = choose_variant(cpu, chunk);
    chunk->error.code = RP_OK;
    chunk->error.message[0] = '\0';
    return (struct rp_cpu_work){chunk, variant, grain_rows(chunk, variant),
                                scratch_bytes(rp_cpu_program_of(chunk), variant, chunk->count)};
}

static void cpu_submit(struct rp_device *device, struct rp_chunk *chunk)
{
    const struct rp_cpu_work work = work_of(cpu_of(device), chunk);
    rp_cpu_pool_submit(cpu_of(device)->pool, &work);
}

static bool is_brief(const struct rp_cpu_work *work)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(work->chunk);
    const uint64_t rows = work->chunk->count;
    if (rows > work->grain_rows)
        return false;
    const struct rp_plan *plan = program->base.plan;
    const struct rp_variant *variant = work->variant;
    const uint64_t tiles = rp_divide_up(rows + plan->halo.before + plan->halo.after, variant->lanes);
    return tiles * tile_bytes(program, variant) <= BRIEF_BYTES &&
           (double)tiles * tile_ns(plan, variant) <= BRIEF_NS;
}

static bool cpu_run_at_once(struct rp_device *device, struct rp_chunk *chunk)
{
    const struct rp_cpu_work work = work_of(cpu_of(device), chunk);
    return is_brief(&work) && rp_cpu_pool_run(cpu_of(device)->pool, &work);
}

static struct rp_program *cpu_prepare(struct rp_device *device, const struct rp_plan *plan,
                                      uint64_t chunk_rows, struct rp_error *error)
{
    struct cpu *cpu = cpu_of(device);
    struct rp_cpu_program *program = rp_cpu_program_measure(plan, cpu->isa->variants[plan->is_double], error);
    if (!program)
        return NULL;
    /* Only with one lane does a chunk take more scratch than a thread keeps. */
    const uint64_t scratch = scratch_bytes(program, rp_isa_scalar()->variants[plan->is_double], chunk_rows);
    if (rp_cpu_program_fill(program, rp_cpu_scratch_loan(scratch), &cpu->budget, error))
        return &program->base;
    rp_cpu_program_free(program, &cpu->budget);
    return NULL;
}

static void cpu_release(struct rp_device *device, struct rp_program *program)
{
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
    *cpu = (struct cpu){.base = {.ops = &cpu_ops, .fewest_rows = isa->variants[false]->lanes}, .isa = isa};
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
