#include "kernels/cuda/compute.h"

#include <stdatomic.h>

#include "kernels/cuda/checkpoint.h"

static bool lies_in_rows(const struct rp_span *span)
{
    return span->inner == 1 || (span->packed && (span->count == 1 || span->length == 1));
}

static struct rp_span end_to_end(uint64_t length, uint64_t count)
{
    return (struct rp_span){length, 1, 0, count, true};
}

/* True if it would only copy its rows. */
static bool is_idle(const struct rp_cuda_stage *stage, const struct rp_cuda_ends *ends, bool is_double)
{
    return rp_cuda_only_moves(stage, is_double) && lies_in_rows(&ends->from) && lies_in_rows(&ends->to);
}

/* Lays a streamed operand's rows end to end in `to`, unless they are so already, and says where they are. */
static bool load_operand(const struct rp_plan_operand *planned, const struct rp_cuda_operand *operand,
                         bool is_double, struct rp_cuda_rows rows, uint64_t samples, void **to,
                         struct rp_error *error)
{
    const uint64_t length = planned->streamed_length;
    const struct rp_cuda_stage stage = {.load = {planned->type, length, {0, 1, length}},
                                        .out = {length, rp_type_is_complex(planned->type)}};
    const struct rp_cuda_ends ends = {operand->span, end_to_end(length, rows.count), .count = rows.count};
    rows.data = operand->arrived;
    rows.spare = *to;
    rows.is_double = is_double;
    if (!is_idle(&stage, &ends, is_double))
        return rp_cuda_run_segment(&stage, &ends, &rows, samples, error);
    *to = operand->arrived;
    return true;
}

static bool load_operands(const struct rp_plan *plan, struct rp_cuda_rows *rows, uint64_t samples,
                          struct rp_error *error)
{
    for (size_t i = 0; i < plan->operand_count; i++) {
        const struct rp_plan_operand *planned = &plan->operands[i];
        struct rp_cuda_operand *operand = &rows->operands[i];
        if (planned->streamed_length &&
            (!load_operand(planned, operand, plan->is_double, *rows, samples, &operand->data, error) ||
             (planned->also_in_double &&
              !load_operand(planned, operand, true, *rows, samples, &operand->doubles, error))))
            return false;
    }
    return true;
}

/* The steps run on the halo too, since a later stencil may need it. The last segment leaves it out. */
static bool run_segment(const struct rp_cuda_stage *stage, bool is_first, bool is_last,
                        struct rp_cuda_rows *rows, uint64_t samples, struct rp_error *error)
{
    const uint64_t skipped = is_last ? rows->halo.before : 0;
    const uint64_t count = rows->count - skipped - (is_last ? rows->halo.after : 0);
    const struct rp_cuda_ends ends = {
        .from = is_first ? rows->input : end_to_end(stage->load.length, rows->count),
        .to = is_last ? rows->result : end_to_end(stage->out.length, count),
        .rows_before = is_first ? rows->input.first - rows->first : 0,
        .first = skipped,
        .count = count,
    };
    /* Later stages may overwrite their input, so they must not get the client's own. */
    const bool touches_client =
        (is_first && rows->data != rows->buffers[0]) || (is_last && rows->destination);
    if (!touches_client && is_idle(stage, &ends, rows->is_double)) {
        rows->data = (char *)rows->data + skipped * rp_cuda_shape_bytes(stage->out, rows->is_double);
        return true;
    }
    if (is_last && rows->destination)
        rows->spare = rows->destination;
    const bool launched = rp_cuda_run_segment(stage, &ends, rows, samples, error);
    rp_cuda_swap(rows);
    return launched;
}

static bool run_stage(const struct rp_cuda_stages *stages, unsigned number, struct rp_cuda_rows *rows,
                      uint64_t samples, struct rp_error *error)
{
    const struct rp_cuda_stage *stage = &stages->each[number];
    rows->spare = rows->buffers[rows->data == rows->buffers[0]];
    switch (stage->kind) {
    case RP_CUDA_SEGMENT:
        return run_segment(stage, number == 0, number == stages->count - 1, rows, samples, error);
    case RP_CUDA_CUFFT:
        return rp_cuda_transform_run(stage->instructions->ready->transform, rows->data, rows->count,
                                     rows->work, rows->track, rows->stream, error);
    case RP_CUDA_OWN_LAUNCHES:
        return rp_cuda_operation_of(stage->instructions->code)
            .launch(stage->instructions->ready, rows, error);
    default:
        if (!rp_cuda_run_on_long_rows(stage, rows, error))
            return false;
        rp_cuda_swap(rows);
        return true;
    }
}

bool rp_cuda_compute_fused(const struct rp_cuda_program *program, struct rp_cuda_rows *rows, unsigned count,
                           struct rp_error *error)
{
    const struct rp_plan *plan = program->base.plan;
    const struct rp_step *window = program->fusion.window;
    const float *table = window ? program->steps[window - plan->steps].table.data : NULL;
    for (unsigned i = 0; i < count; i++)
        rows[i].spare = rows[i].destination ? rows[i].destination : rows[i].buffers[1];
    return rp_cuda_fused(plan, &program->fusion, table, rows, count, error);
}

bool rp_cuda_compute(const struct rp_cuda_program *program, struct rp_cuda_rows *rows, struct rp_error *error)
{
    const struct rp_plan *plan = program->base.plan;
    const uint64_t added = rows->count * rp_max(plan->load.slice.count, plan->widest_bytes / sizeof(double));
    const uint64_t samples = added + atomic_fetch_add(&((struct rp_cuda_program *)program)->samples, added);
    if (!load_operands(plan, rows, samples, error))
        return false;
    if (program->is_fused)
        return rp_cuda_compute_fused(program, rows, 1, error);
    const unsigned first = rp_cuda_skips_load(program, rows->input.inner == 1);
    for (unsigned number = first; number < program->stages.count; number++)
        if ((number > first && !rp_cuda_checkpoint(rows, error)) ||
            !run_stage(&program->stages, number, rows, samples, error))
            return false;
    return true;
}
