#include "kernels/cpu/planes/planes.h"

#include "kernels/cpu/tile/load.h"

void rp_plane_operand_row(const struct rp_plane_part *part, const struct rp_use *use, uint64_t row, real *to)
{
    const struct rp_chunk_operand *operand = &part->chunk->operands[use->index];
    enum rp_type type = BY_PRECISION(RP_F32, RP_F64);
    const char *values = operand->shared;
    struct rp_row_place item = {.stride = 1};
    if (use->source == RP_STREAMED) {
        type = part->chunk->program->plan->operands[use->index].type;
        values = operand->streamed.data;
        item = rp_span_locate(&operand->streamed.span, part->item);
    }
    rp_load_values(type, values + (item.offset + row * use->down_pitch * item.stride) * rp_type_size(type),
                   use->across_pitch * item.stride, part->stage->step->in.length, to);
}
