#include "kernels/cpu/rows/in_double.h"

#include "kernels/cpu/tile/operand.h"

static void run_in_double(struct rp_wide_block *block, struct rp_tile *tile,
                          void (*on_block)(const struct rp_wide_block *))
{
    wide values[BLOCK_WIDES];
    const size_t length = block->step->out.length, block_columns = BLOCK_WIDES / WIDES_PER_COLUMN;
    const double block_ns =
        block->step->cost * LANES * (double)rp_min(block_columns, length) / (double)length;
    block->values = values;
    block->wides_per_column = WIDES_PER_COLUMN;
    for (; block->first_column < length; block->first_column += block_columns) {
        vec *columns = tile->data + block->first_column;
        const size_t count = rp_min(BLOCK_WIDES, (length - block->first_column) * WIDES_PER_COLUMN);
        block->count = count;
        UNROLL_BY_FOUR
        for (size_t i = 0; i < count; i++)
            values[i] = load_wide(columns, i);
        on_block(block);
        UNROLL_BY_FOUR
        for (size_t i = 0; i < count; i++)
            store_wide(columns, i, values[i]);
        rp_checkpoint(block_ns);
    }
    block->values = NULL;
}

/* What a formula may read, in the plan's precision. */
struct map_inputs {
    struct rp_wide_block block;
    const vec *named;
    struct rp_columns operands[RP_MAX_OPERANDS];
    const real *repeated[RP_MAX_OPERANDS]; /* in place of those, one row for all the rows of a flat tile */
};

/* Goes round the row, which stays in the cache where a tile full of its copies would not. */
static void fetch_repeated(const struct rp_wide_block *block, const real *row, wide *to)
{
    const size_t length = block->step->out.length;
    size_t j = block->first_column * LANES % length;
    for (const wide *end = to + block->count; to < end; to++) {
        vec piece;
        if (j + WIDE_LANES < length) {
            memcpy(&piece, row + j, sizeof(narrow));
            j += WIDE_LANES;
        } else {
            for (size_t lane = 0; lane < WIDE_LANES; lane++, j = j + 1 < length ? j + 1 : 0)
                lanes_of(&piece)[lane] = row[j];
        }
        *to = load_wide(&piece, 0);
    }
}

static void fetch_input(const struct rp_wide_block *block, const struct rp_instruction *push, wide *to)
{
    const struct map_inputs *inputs = RP_CONTAINER(block, const struct map_inputs, block);
    if (push->opcode == RP_FORMULA_OPERAND && inputs->repeated[push->index]) {
        fetch_repeated(block, inputs->repeated[push->index], to);
        return;
    }
    const struct rp_columns from = push->opcode == RP_FORMULA_NAMED
                                       ? (struct rp_columns){inputs->named + push->index}
                                       : inputs->operands[push->index];
    const vec *column = from.values + block->first_column * from.pitch;
    for (const wide *end = to + block->count; to < end; column += from.pitch)
        for (size_t i = 0; i < WIDES_PER_COLUMN; i++)
            *to++ = load_wide(column, i);
}

/* The operands lie one after another in the spare buffer. */
static void prepare_map(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const struct rp_map *map = stage->step->map;
    uint64_t values = 0;
    for (size_t i = 0; i < map->use_count; i++)
        values += map->uses[i].length;
    program->room = rp_max(program->room, values);
}

static void map(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_map *planned = stage->step->map;
    struct map_inputs inputs;
    inputs.block = (struct rp_wide_block){.step = stage->step,
                                          .first_row = (double)tile->chunk->first + (double)tile->first,
                                          .fetch = fetch_input};
    inputs.named = tile->data;
    vec *spare = tile->spare;
    for (size_t i = 0; i < planned->use_count; i++) {
        const struct rp_use *use = &planned->uses[i];
        const bool is_repeated = tile->is_flat && use->source == RP_SHARED && use->length > 1;
        inputs.repeated[i] = is_repeated ? shared_values(tile, use) : NULL;
        if (!is_repeated)
            inputs.operands[i] = rp_operand_columns(tile, use, spare);
        spare += use->length;
    }
    run_in_double(&inputs.block, tile, rp_map_block);
}

static void lut(const struct rp_stage *stage, struct rp_tile *tile)
{
    struct rp_wide_block block = {.step = stage->step,
                                  .table = shared_values(tile, &stage->step->operand),
                                  .table_is_double = RP_DOUBLE_PRECISION};
    run_in_double(&block, tile, rp_lut_block);
}

const struct rp_cpu_kernel KERNEL(map) = {prepare_map, map};
const struct rp_cpu_kernel KERNEL(lut) = {.run = lut};
