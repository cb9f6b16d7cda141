#include "kernels/cuda/device/program.h"

#include "kernels/cuda/device/operands.h"

bool rp_cuda_skips_load(const struct rp_cuda_program *program, bool in_rows)
{
    const struct rp_cuda_stage *first = program->stages.each;
    if (!in_rows || program->stages.count < 2 || first[1].kind != RP_CUDA_LONG_ROWS)
        return false;
    if (first->begins && !rp_lines_are_rows(&first->begins->from))
        return false;
    const bool overwrites_input = rp_cuda_operation_of(first[1].instructions->code).scope == RP_CUDA_BY_ROW;
    return !overwrites_input && rp_cuda_only_moves(first, program->base.plan->is_double);
}

/* Raises the needs to what a stage takes beside its rows. */
static void add_work(const struct rp_cuda_program *program, const struct rp_cuda_stage *stage, uint64_t count,
                     struct rp_cuda_needs *needs)
{
    const bool is_double = program->base.plan->is_double;
    const struct rp_cuda_transform *transform =
        stage->kind == RP_CUDA_CUFFT ? stage->instructions->ready->transform : NULL;
    if (transform) {
        needs->rows = rp_max(needs->rows, rp_cuda_transform_bytes(transform, count));
        needs->work = rp_max(needs->work, transform->work_bytes);
    } else if (stage->kind == RP_CUDA_OWN_LAUNCHES) {
        const struct rp_cuda_instruction *only = stage->instructions;
        needs->work =
            rp_max(needs->work, rp_cuda_operation_of(only->code).work(only->ready, count, is_double));
    } else if (stage->kind == RP_CUDA_ADD) {
        const struct rp_step *step = program->base.plan->gathers;
        const struct rp_cuda_gathering *gathering = rp_cuda_gathering_of(step);
        if (gathering->add_work)
            needs->work = rp_max(needs->work, gathering->add_work(step, program->gpu, count, is_double));
    } else if (stage->kind == RP_CUDA_LONG_ROWS) {
        needs->work = rp_max(needs->work, rp_cuda_long_rows_work(stage, count));
    } else if (stage->totals) {
        needs->work = rp_max(needs->work, rp_cuda_total_work(stage, program->gpu, count));
    }
}

struct rp_cuda_needs rp_cuda_needs_of(const struct rp_cuda_program *program, uint64_t count,
                                      const struct rp_span *direct_input, bool holds_result)
{
    const struct rp_plan *plan = program->base.plan;
    struct rp_cuda_needs needs = {.operands = rp_cuda_operand_bytes(plan, count)};
    if (!direct_input)
        needs.rows = count * plan->load.length * rp_type_size(plan->load.type);
    if (holds_result && !plan->gathers)
        needs.rows = rp_max(needs.rows, (plan->total ? 1 : count) * rp_form_samples(&plan->result) *
                                            rp_type_size(rp_chunk_result_type(plan)));
    const bool skips_load = rp_cuda_skips_load(program, direct_input && direct_input->inner == 1);
    for (unsigned number = skips_load; number < program->stages.count; number++) {
        const struct rp_cuda_stage *stage = &program->stages.each[number];
        const uint64_t rows = count * stage->lines;
        if (number + 1 < program->stages.count)
            needs.rows = rp_max(needs.rows, rows * rp_cuda_shape_bytes(stage->out, plan->is_double));
        add_work(program, stage, rows, &needs);
        for (unsigned i = 0; i < stage->count; i++) {
            const struct rp_cuda_step *ready = stage->instructions[i].ready;
            needs.kept = rp_max(needs.kept, rows * (ready->kept_offset + ready->kept_bytes));
        }
    }
    needs.kept = rp_round_up(needs.kept, RP_CUDA_ALIGNMENT);
    needs.rows = rp_round_up(needs.rows, RP_CUDA_ALIGNMENT);
    return needs;
}
