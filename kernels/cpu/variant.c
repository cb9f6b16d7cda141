/* Runs a chain on tiles. meson builds this file and the operations once for each variant. */
#include "kernels/cpu/rows/convolve.h"
#include "kernels/cpu/rows/filter.h"
#include "kernels/cpu/rows/welch.h"
#include "kernels/cpu/tile/fft.h"
#include "kernels/cpu/tile/load.h"
#include "kernels/cpu/tile/store.h"

#define OPERATION(name, ...) extern const struct rp_cpu_kernel KERNEL(name);
#define PLANE_OPERATION OPERATION
#define BORROWER(...)
#include "kernels/chain/operations.def"

/* RP_KERNEL_NONE has NULL. */
static const struct rp_cpu_kernel *const kernels[RP_KERNEL_END] = {
#define OPERATION(name, kernel, ...) [RP_KERNEL_##kernel] = &KERNEL(name),
#define PLANE_OPERATION OPERATION
#define BORROWER(...)
#include "kernels/chain/operations.def"
};

static void prepare(struct rp_cpu_program *program)
{
    const struct rp_plan *plan = program->base.plan;
    for (size_t each = 0; each < plan->step_count; each++) {
        struct rp_stage *stage = &program->stages[each];
        stage->step = &plan->steps[each];
        const struct rp_cpu_kernel *kernel = kernels[stage->step->kernel];
        if (kernel && kernel->prepare)
            kernel->prepare(program, stage);
    }
}

static uint64_t carried_bytes(const struct rp_plan *plan, uint64_t rows)
{
    uint64_t vectors = 0;
    for (const struct rp_step *step = plan->steps + plan->step_count; step-- > plan->steps;) {
        const struct rp_cpu_kernel *kernel = kernels[step->kernel];
        if (kernel && kernel->carried)
            vectors += kernel->carried(step, rows);
        rows += step->halo.before + step->halo.after;
    }
    return vectors * sizeof(vec);
}

static void run_steps(const struct rp_cpu_program *program, struct rp_loader *loader, struct rp_tile *tile)
{
    const struct rp_plan *plan = program->base.plan;
    bool wanted = is_wanted(tile);
    if (wanted)
        rp_loader_fill(loader, tile->first, tile->data);
    for (size_t each = 0; each < plan->step_count; each++) {
        const struct rp_cpu_kernel *kernel = kernels[plan->steps[each].kernel];
        look_ahead(&loader->ahead);
        if (kernel && (wanted || kernel->delays_rows))
            kernel->run(&program->stages[each], tile);
        if (kernel && kernel->delays_rows)
            wanted = is_wanted(tile);
        rp_checkpoint(plan->steps[each].cost * LANES);
    }
}

static bool lies_flat(const struct rp_chunk *chunk)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const struct rp_pass *pass = program->pass;
    return program->may_lie_flat && is_row_major(&chunk->input.span, pass ? &pass->from : NULL) &&
           (!pass || is_row_major(&chunk->result.span, &pass->to));
}

static void run(const struct rp_chunk *chunk, uint64_t first, uint64_t rows, void *scratch)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const struct rp_halo halo = program->base.plan->halo;
    const int64_t lead = (int64_t)rp_min(halo.before, chunk->first), end = (int64_t)(first + rows);
    const uint64_t held = program->pass
                              ? first + rows
                              : chunk->before.span.count + chunk->input.span.count + chunk->after.span.count;
    vec *buffers = (vec *)((char *)scratch + RP_CPU_STRIP_BYTES);
    const struct rp_tile fresh = {
        .data = buffers,
        .spare = buffers + program->room,
        .chunk = chunk,
        .is_flat = lies_flat(chunk),
        .held = {-lead, (int64_t)held - lead},
        .wanted = {(int64_t)(first - halo.before), end + (int64_t)halo.after},
        .carried = buffers + 2 * program->room,
    };
    memset(fresh.carried, 0, carried_bytes(program->base.plan, rows));
    struct rp_loader loader = rp_loader_of(&fresh, scratch);
    const bool bypass_cache = rp_store_bypasses_cache(chunk);

    /* Stencils delay the rows, so tiles are loaded that far ahead, and the first few only fill
     * their lines. */
    for (int64_t row = (int64_t)(first - rp_round_up(halo.before + halo.after, LANES)); row < end;
         row += RP_LANES) {
        struct rp_tile tile = fresh;
        tile.ahead = &loader.ahead;
        tile.first = row + (int64_t)halo.after;
        tile.rows = rp_min(LANES, (uint64_t)(end - row));
        run_steps(program, &loader, &tile);
        if (row >= (int64_t)first && !program->base.plan->total)
            rp_tile_store(&tile, bypass_cache);
        rp_checkpoint((double)program->room); /* for the load and the store */
    }
    if (bypass_cache)
        rp_store_finish();
}

static uint64_t plane_work_bytes(const struct rp_step *step)
{
    return kernels[step->kernel]->work_bytes ? kernels[step->kernel]->work_bytes(step) : 0;
}

static uint64_t plane_parts(const struct rp_step *step, unsigned phase)
{
    return kernels[step->kernel]->parts(step, phase);
}

static void run_part(const struct rp_plane_part *part)
{
    kernels[part->stage->step->kernel]->run_part(part);
}

static unsigned needed_phase(const struct rp_step *step, const void *work, unsigned phase)
{
    return kernels[step->kernel]->needed_phase ? kernels[step->kernel]->needed_phase(work, phase) : phase;
}

static const struct rp_cpu_gathering *gathering(const struct rp_step *step)
{
    return &kernels[step->kernel]->gathering;
}

const struct rp_variant PER_VARIANT(rp_variant) = {
    LANES,
    VECTOR_BYTES,
    prepare,
    carried_bytes,
    run,
    plane_work_bytes,
    plane_parts,
    run_part,
    needed_phase,
    gathering,
    rp_apply_taps,
#if RP_LANES > 1
    rp_fft_run_grid,
    rp_welch_of_row,
    rp_filter_in_pieces,
#endif
};
