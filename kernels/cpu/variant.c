/* Runs a chain on tiles. meson builds this file and the operations once for each variant. */
#include "kernels/cpu/across.h"
#include "kernels/cpu/fft.h"
#include "kernels/cpu/load.h"
#include "kernels/cpu/store.h"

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
    X(RP_KERNEL_PICK, pick)         \
    X(RP_KERNEL_FFT, fft)           \
    X(RP_KERNEL_IFFT, ifft)         \
    X(RP_KERNEL_IRFFT, irfft)       \
    X(RP_KERNEL_FFTSHIFT, fftshift) \
    X(RP_KERNEL_KEEP, keep)         \
    X(RP_KERNEL_REAL, real)         \
    X(RP_KERNEL_CONJ, conj)         \
    X(RP_KERNEL_IMAG, imag)         \
    X(RP_KERNEL_ADD, add)           \
    X(RP_KERNEL_SUB, sub)           \
    X(RP_KERNEL_MUL, mul)           \
    X(RP_KERNEL_DIV, div)           \
    X(RP_KERNEL_MULCONJ, mulconj)   \
    X(RP_KERNEL_SUM, sum)           \
    X(RP_KERNEL_MEAN, mean)         \
    X(RP_KERNEL_STD, std)           \
    X(RP_KERNEL_MIN, min)           \
    X(RP_KERNEL_MAX, max)           \
    X(RP_KERNEL_PEAK, peak)         \
    X(RP_KERNEL_DOT, dot)           \
    X(RP_KERNEL_MATMUL, matmul)     \
    X(RP_KERNEL_LUT, lut)           \
    X(RP_KERNEL_MAP, map)           \
    X(RP_KERNEL_ESCAPE, escape)     \
    X(RP_KERNEL_STENCIL, stencil)   \
    X(RP_KERNEL_TOTAL, total)

#define DECLARE(kernel, name) extern const struct rp_operation OPERATION(name);
#define ENTER(kernel, name) [kernel] = &OPERATION(name),
#define NUMBER(kernel, name) NUMBER_OF_##name,

EACH_OPERATION(DECLARE)
static const struct rp_operation *const operations[RP_KERNEL_END] = {EACH_OPERATION(ENTER)};

enum { NUMBER_OF_NONE, EACH_OPERATION(NUMBER) OPERATION_COUNT };
_Static_assert((int)OPERATION_COUNT == (int)RP_KERNEL_END, "every kernel needs an operation");

static void prepare(struct rp_cpu_program *program)
{
    const struct rp_plan *plan = program->base.plan;
    for (size_t each = 0; each < plan->step_count; each++) {
        struct rp_stage *stage = &program->stages[each];
        stage->step = &plan->steps[each];
        const struct rp_operation *operation = operations[stage->step->kernel];
        if (operation && operation->prepare)
            operation->prepare(program, stage);
    }
}

static uint64_t carried_bytes(const struct rp_plan *plan, uint64_t rows)
{
    uint64_t vectors = 0;
    for (const struct rp_step *step = plan->steps + plan->step_count; step-- > plan->steps;) {
        if (step->kernel == RP_KERNEL_TOTAL)
            vectors += rp_total_carried(step);
        if (step->kernel == RP_KERNEL_STENCIL) {
            vectors += rp_stencil_carried(step, rows);
            rows += step->stencil.count - 1;
        }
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
        const struct rp_operation *operation = operations[plan->steps[each].kernel];
        look_ahead(&loader->ahead);
        if (operation && (wanted || operation->delays_rows))
            operation->run(&program->stages[each], tile);
        if (operation && operation->delays_rows)
            wanted = is_wanted(tile);
    }
}

static void run(const struct rp_chunk *chunk, uint64_t first, uint64_t rows, void *scratch)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const struct rp_halo halo = program->base.plan->halo;
    const int64_t lead = (int64_t)rp_min(halo.before, chunk->first), end = (int64_t)(first + rows);
    const uint64_t held = chunk->before.span.count + chunk->input.span.count + chunk->after.span.count;
    vec *buffers = (vec *)((char *)scratch + RP_CPU_STRIP_BYTES);
    const struct rp_tile fresh = {
        .data = buffers,
        .spare = buffers + program->room,
        .chunk = chunk,
        .is_flat = program->may_lie_flat && chunk->input.span.inner == 1,
        .held = {-lead, (int64_t)held - lead},
        .wanted = {(int64_t)(first - halo.before), end + (int64_t)halo.after},
        .carried = buffers + 2 * program->room,
    };
    memset(fresh.carried, 0, carried_bytes(program->base.plan, rows));
    struct rp_loader loader = rp_loader_of(&fresh, scratch);
    const bool bypass_cache = rp_store_bypasses_cache(chunk);

    /* Stencils delay the rows, so tiles are loaded that far ahead, and the first few only fill their lines.
     */
    for (int64_t row = (int64_t)(first - rp_round_up(halo.before + halo.after, LANES)); row < end;
         row += RP_LANES) {
        struct rp_tile tile = fresh;
        tile.ahead = &loader.ahead;
        tile.first = row + (int64_t)halo.after;
        tile.rows = rp_min(LANES, (uint64_t)(end - row));
        run_steps(program, &loader, &tile);
        if (row >= (int64_t)first && !program->base.plan->total)
            rp_tile_store(&tile, bypass_cache);
    }
    if (bypass_cache)
        rp_store_finish();
}

const struct rp_variant PER_VARIANT(rp_variant) = {
    LANES,           VECTOR_BYTES, prepare, carried_bytes, run,
#if RP_LANES > 1
    rp_fft_run_grid,
#endif
};
