#include "kernels/cpu/wide.h"

#include "kernels/cpu/operand.h"

static void run_in_double(const struct rp_step *step, struct rp_tile *tile,
                          void (*on_block)(const struct rp_wide_block *))
{
    wide values[BLOCK_WIDES];
    struct rp_wide_block block = {
        .step = step,
        .values = values,
        .wides_per_column = WIDES_PER_COLUMN,
        .first_row = (double)tile->chunk->first + (double)tile->first,
        .table = step->operand.source ? shared_values(tile, &step->operand) : NULL,
        .table_is_double = RP_DOUBLE_PRECISION,
    };
    const size_t block_columns = BLOCK_WIDES / WIDES_PER_COLUMN;
    const double block_ns = step->cost * LANES * (double)block_columns / (double)step->in.length;
    for (; block.first_column < step->in.length; block.first_column += block_columns) {
        vec *columns = tile->data + block.first_column;
        const size_t count = rp_min(BLOCK_WIDES, (step->in.length - block.first_column) * WIDES_PER_COLUMN);
        block.count = count;
        UNROLL_BY_FOUR
        for (size_t i = 0; i < count; i++)
            values[i] = load_wide(columns, i);
        on_block(&block);
        UNROLL_BY_FOUR
        for (size_t i = 0; i < count; i++)
            store_wide(columns, i, values[i]);
        rp_checkpoint(block_ns);
    }
}

static void map(const struct rp_stage *stage, struct rp_tile *tile)
{
    run_in_double(stage->step, tile, rp_map_block);
}

static void lut(const struct rp_stage *stage, struct rp_tile *tile)
{
    run_in_double(stage->step, tile, rp_lut_block);
}

const struct rp_cpu_kernel KERNEL(map) = {.run = map};
const struct rp_cpu_kernel KERNEL(lut) = {.run = lut};
