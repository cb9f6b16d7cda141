#include "kernels/cuda/device/operands.h"

static bool streams(const struct rp_step *step, size_t index)
{
    const struct rp_use *use;
    for (size_t at = 0; (use = rp_step_use(step, at)); at++)
        if (use->source == RP_STREAMED && use->index == index)
            return true;
    return false;
}

/* Its source is RP_ABSENT if there is nothing to lay out. */
static struct rp_pass_operand reading_of(const struct rp_plan *plan, const struct rp_pass *pass, size_t index)
{
    if (pass && pass->rows)
        return pass->operands[index];
    const uint64_t length = plan->operands[index].streamed_length;
    if (!length || (pass && !streams(pass->step, index)))
        return (struct rp_pass_operand){RP_ABSENT};
    return (struct rp_pass_operand){RP_STREAMED, rp_cuda_dense_lines(1, length)};
}

static uint64_t samples_read(const struct rp_plan *plan, const struct rp_pass *pass, size_t index)
{
    const struct rp_lines lines = reading_of(plan, pass, index).lines;
    return lines.count * lines.length;
}

static uint64_t buffer_bytes(uint64_t samples, enum rp_type type)
{
    return rp_round_up(samples * rp_type_size(type), RP_CUDA_ALIGNMENT);
}

struct rp_cuda_operand_needs rp_cuda_operand_needs_of(const struct rp_plan *plan, size_t index,
                                                      uint64_t count)
{
    const struct rp_plan_operand *operand = &plan->operands[index];
    const bool is_complex = rp_type_is_complex(operand->type);
    uint64_t most = plan->pass_count ? 0 : operand->streamed_length;
    for (size_t i = 0; i < plan->pass_count; i++)
        most = rp_max(most, samples_read(plan, &plan->passes[i], index));
    return (struct rp_cuda_operand_needs){
        buffer_bytes(count * operand->streamed_length, operand->type),
        buffer_bytes(count * most, rp_working_type(is_complex, plan->is_double)),
        operand->also_in_double ? buffer_bytes(count * most, rp_working_type(is_complex, true)) : 0,
    };
}

uint64_t rp_cuda_operand_bytes(const struct rp_plan *plan, uint64_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->operand_count; i++) {
        const struct rp_cuda_operand_needs needs = rp_cuda_operand_needs_of(plan, i, count);
        bytes += needs.arrived + needs.data + needs.doubles;
    }
    return bytes;
}

struct source {
    const void *values;
    enum rp_type type;
    struct rp_cuda_place place;
};

/* A shared plane serves as every item's. */
static struct source source_of(const struct rp_plan *plan, size_t index, struct rp_pass_operand reading,
                               const struct rp_cuda_rows *rows)
{
    const struct rp_plan_operand *planned = &plan->operands[index];
    const struct rp_cuda_operand *given = &rows->operands[index];
    if (reading.source == RP_STREAMED)
        return (struct source){given->arrived, planned->type, rp_cuda_place_of(given->span, reading.lines)};
    const uint64_t samples = reading.lines.item_samples;
    return (struct source){
        planned->also_in_double ? rp_shared_doubles(given->shared, samples) : given->shared,
        rp_working_type(rp_type_is_complex(planned->type), plan->is_double || planned->also_in_double),
        rp_cuda_place_of(rp_cuda_end_to_end(rows->count > 1 ? 0 : samples, rows->count), reading.lines),
    };
}

static bool load(const struct source *source, struct rp_lines lines, bool is_double, struct rp_cuda_rows rows,
                 void **to, struct rp_error *error)
{
    rows.count *= lines.count;
    rows.data = (void *)source->values;
    rows.spare = *to;
    rows.is_double = is_double;
    const struct rp_cuda_stage stage = {.load = {source->type, lines.length, {0, 1, lines.length}},
                                        .out = {lines.length, rp_type_is_complex(source->type)}};
    const struct rp_cuda_ends ends = {
        source->place, {rp_cuda_end_to_end(lines.length, rows.count)}, .count = rows.count};
    if (!rp_cuda_is_idle(&stage, &ends, is_double))
        return rp_cuda_run_segment(&stage, &ends, &rows, error);
    *to = rows.data;
    return true;
}

bool rp_cuda_load_operands(const struct rp_plan *plan, const struct rp_pass *pass, struct rp_cuda_rows *rows,
                           struct rp_error *error)
{
    for (size_t i = 0; i < plan->operand_count; i++) {
        const struct rp_pass_operand reading = reading_of(plan, pass, i);
        if (reading.source == RP_ABSENT)
            continue;
        const struct source source = source_of(plan, i, reading, rows);
        struct rp_cuda_operand *operand = &rows->operands[i];
        if (!load(&source, reading.lines, plan->is_double, *rows, &operand->data, error) ||
            (plan->operands[i].also_in_double &&
             !load(&source, reading.lines, true, *rows, &operand->doubles, error)))
            return false;
    }
    return true;
}
