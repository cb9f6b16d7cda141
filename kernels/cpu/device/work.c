#include "kernels/cpu/device/work.h"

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
/* A chunk within both of these runs on the caller's thread: the bytes of its tiles, and its
 * estimated time. */
#define BRIEF_BYTES (48 * RP_KIB)
#define BRIEF_NS 30e3
/* The width of the vectors that a plan's cost assumes. */
#define COST_VECTOR_BYTES 32

static uint64_t tile_bytes(const struct rp_cpu_program *program, const struct rp_variant *variant)
{
    return program->room * variant->vector_bytes;
}

uint64_t rp_cpu_scratch_bytes(const struct rp_cpu_program *program, const struct rp_variant *variant,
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

const struct rp_variant *rp_cpu_choose_variant(const struct rp_isa *isa, const struct rp_cpu_program *program,
                                               uint64_t rows)
{
    const bool is_double = program->base.plan->is_double;
    const struct rp_variant *chosen = isa->variants[is_double];
    while ((isa = rp_isa_narrower(isa))) {
        const struct rp_variant *narrower = isa->variants[is_double];
        if ((program->room >= LONG_ROW && is_better_filled(narrower, chosen, rows)) ||
            rp_cpu_scratch_bytes(program, chosen, rows) > RP_CPU_SCRATCH_BYTES)
            chosen = narrower;
    }
    return chosen;
}

static double tile_ns(const struct rp_plan *plan, const struct rp_variant *variant)
{
    return plan->row_cost * variant->lanes * COST_VECTOR_BYTES / variant->vector_bytes;
}

/* A power of two, so that in frame-major data threads meet at the edges of cache lines. */
uint64_t rp_cpu_grain_rows(const struct rp_cpu_program *program, const struct rp_variant *variant,
                           bool is_frame_major)
{
    const struct rp_plan *plan = program->base.plan;
    const uint64_t halo = plan->halo.before + plan->halo.after;
    const uint64_t bytes = is_frame_major ? FRAME_GRAIN_BYTES : GRAIN_BYTES;
    const uint64_t fewest_tiles = plan->total ? TOTAL_TILES : 1;
    uint64_t tiles = 1;
    while ((tiles < fewest_tiles || tiles * tile_bytes(program, variant) < bytes) &&
           (double)tiles * tile_ns(plan, variant) < GRAIN_NS)
        tiles *= 2;
    while (tiles * variant->lanes < GRAIN_HALOS * halo)
        tiles *= 2;
    return tiles * variant->lanes;
}

struct rp_cpu_work rp_cpu_work_on_rows(const struct rp_isa *isa, struct rp_chunk *chunk)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const struct rp_halo halo = program->base.plan->halo;
    const struct rp_variant *variant = rp_cpu_choose_variant(isa, program, chunk->count);
    /* One thread takes all the rows where one grain's result would overwrite another's halo. */
    const uint64_t grain = (halo.before || halo.after) && rp_chunk_is_in_place(chunk)
                               ? chunk->count
                               : rp_cpu_grain_rows(program, variant, chunk->input.span.inner > 1);
    return (struct rp_cpu_work){chunk, variant, chunk->count, grain,
                                rp_cpu_scratch_bytes(program, variant, chunk->count)};
}

bool rp_cpu_work_is_brief(const struct rp_cpu_work *work)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(work->chunk);
    const uint64_t rows = work->chunk->count;
    if (rows > work->grain_units)
        return false;
    const struct rp_plan *plan = program->base.plan;
    const struct rp_variant *variant = work->variant;
    const uint64_t tiles = rp_divide_up(rows + plan->halo.before + plan->halo.after, variant->lanes);
    return tiles * tile_bytes(program, variant) <= BRIEF_BYTES &&
           (double)tiles * tile_ns(plan, variant) <= BRIEF_NS;
}
