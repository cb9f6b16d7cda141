/* A workspace is two buffers for the rows, up to three for each operand, and the steps' work area. */
#include "kernels/cuda/device/workspace.h"

#include "kernels/cuda/device/copy.h"
#include "kernels/cuda/device/operands.h"

static bool has_input(const struct rp_chunk *chunk)
{
    return !chunk->folds && !chunk->program->plan->emits;
}

/* As much of the plan's as there is. */
static struct rp_halo halo_of(const struct rp_chunk *chunk)
{
    const struct rp_plan *plan = chunk->program->plan;
    const uint64_t end = chunk->first + chunk->count;
    if (plan->emits)
        return (struct rp_halo){rp_min(plan->halo.before, chunk->first),
                                rp_min(plan->halo.after, rp_form_items(&plan->emits->out) - end)};
    const struct rp_span *input = &chunk->input.span;
    return (struct rp_halo){chunk->first - input->first + chunk->before.span.count,
                            input->first + input->count + chunk->after.span.count - end};
}

static uint64_t rows_read(const struct rp_chunk *chunk)
{
    const struct rp_halo halo = halo_of(chunk);
    return halo.before + chunk->count + halo.after;
}

static const struct rp_cuda_store *store_of(const struct rp_store *base)
{
    return base ? RP_CONTAINER(base, const struct rp_cuda_store, base) : NULL;
}

static struct rp_cuda_needs needs_of(const struct rp_chunk *chunk)
{
    return rp_cuda_needs_of(rp_cuda_program_of(chunk), rows_read(chunk),
                            rp_cuda_reads_directly(chunk) ? &chunk->input.span : NULL,
                            !rp_cuda_writes_directly(chunk));
}

uint64_t rp_cuda_workspace_bytes(const struct rp_chunk *chunk)
{
    return chunk->folds ? 0 : rp_cuda_needed_bytes(needs_of(chunk));
}

static struct rp_span packed(struct rp_span span)
{
    span.packed = true;
    return span;
}

/* Has kernels use the view itself. They count rows that lie end to end from the span's first, and others from
 * the view's start. */
static bool use_view(const struct rp_view *view, enum rp_type type, void **origin, struct rp_span *span,
                     struct rp_error *error)
{
    *span = view->span;
    const uint64_t skipped = span->inner == 1 && !span->packed ? span->first * span->length : 0;
    *origin = (char *)view->data + skipped * rp_type_size(type);
    return view->resident ||
           rp_cuda_check(cudaHostGetDevicePointer(origin, *origin, 0), "find pinned memory", error);
}

static char *take(char **next, uint64_t bytes)
{
    char *taken = *next;
    *next = taken ? taken + bytes : NULL;
    return taken;
}

static bool lay_out_operand(const struct rp_chunk *chunk, size_t index, char **next,
                            struct rp_cuda_operand *operand, struct rp_error *error)
{
    const struct rp_plan_operand *planned = &chunk->program->plan->operands[index];
    const struct rp_cuda_buffer *uploaded = chunk->operands[index].shared;
    const struct rp_view *view = &chunk->operands[index].streamed;
    const struct rp_cuda_operand_needs needs =
        rp_cuda_operand_needs_of(chunk->program->plan, index, rows_read(chunk));
    operand->shared = planned->rows ? uploaded->data : NULL;
    operand->span = packed(view->span);
    operand->arrived = take(next, needs.arrived);
    operand->data = take(next, needs.data);
    operand->doubles = take(next, needs.doubles);
    return !view->resident || use_view(view, planned->type, &operand->arrived, &operand->span, error);
}

bool rp_cuda_lay_out(const struct rp_chunk *chunk, void *workspace, cudaStream_t stream,
                     struct rp_cuda_rows *rows, struct rp_error *error)
{
    const struct rp_plan *plan = chunk->program->plan;
    const struct rp_halo halo = chunk->folds ? (struct rp_halo){0} : halo_of(chunk);
    *rows = (struct rp_cuda_rows){
        .first = chunk->first - halo.before,
        .count = halo.before + chunk->count + halo.after,
        .halo = halo,
        .is_double = plan->is_double,
        .input = packed(chunk->input.span),
        .result = packed(chunk->result.span),
        .store = store_of(chunk->store),
        .source = store_of(chunk->source),
        .batch = chunk->batch,
        .gpu = rp_cuda_program_of(chunk)->gpu,
        .stream = stream,
        .track = chunk->track,
    };
    if (chunk->folds)
        return true;
    char *next = workspace;
    const struct rp_cuda_needs needs = needs_of(chunk);
    rows->data = rows->buffers[0] = take(&next, needs.rows);
    rows->buffers[1] = take(&next, needs.rows);
    rows->kept = take(&next, needs.kept);
    for (size_t i = 0; i < plan->operand_count; i++)
        if (!lay_out_operand(chunk, i, &next, &rows->operands[i], error))
            return false;
    rows->work = next;

    return (!rp_cuda_reads_directly(chunk) ||
            use_view(&chunk->input, plan->load.type, &rows->data, &rows->input, error)) &&
           (!rp_cuda_writes_directly(chunk) ||
            use_view(&chunk->result, plan->result_type, &rows->destination, &rows->result, error));
}

static bool uploads_operand(const struct rp_chunk *chunk, size_t index)
{
    return chunk->program->plan->operands[index].streamed_length && !chunk->operands[index].streamed.resident;
}

bool rp_cuda_uploads(const struct rp_chunk *chunk)
{
    if (!has_input(chunk))
        return false;
    for (size_t i = 0; i < chunk->program->plan->operand_count; i++)
        if (uploads_operand(chunk, i))
            return true;
    return !rp_cuda_reads_directly(chunk);
}

static bool is_pinned(const struct rp_view *view)
{
    return view->pinned || view->resident || !view->span.count;
}

bool rp_cuda_is_pinned(const struct rp_chunk *chunk)
{
    const struct rp_plan *plan = chunk->program->plan;
    if (!has_input(chunk))
        return plan->gathers || is_pinned(&chunk->result);
    for (size_t i = 0; i < plan->operand_count; i++)
        if (plan->operands[i].streamed_length && !is_pinned(&chunk->operands[i].streamed))
            return false;
    return is_pinned(&chunk->before) && is_pinned(&chunk->input) && is_pinned(&chunk->after) &&
           (plan->gathers || is_pinned(&chunk->result));
}

bool rp_cuda_upload_chunk(const struct rp_chunk *chunk, const struct rp_cuda_rows *rows,
                          struct rp_error *error)
{
    const struct rp_plan *plan = chunk->program->plan;
    const struct rp_view *parts[] = {&chunk->before, &chunk->input, &chunk->after};
    char *next = rows->data;
    for (size_t i = 0; i < RP_COUNT(parts) && !rp_cuda_reads_directly(chunk); i++) {
        if (parts[i]->span.count &&
            !rp_cuda_upload(parts[i], plan->load.type, next, rp_cuda_is_small(chunk), rows->stream, error))
            return false;
        next += parts[i]->span.count * plan->load.length * rp_type_size(plan->load.type);
    }
    for (size_t i = 0; i < plan->operand_count; i++)
        if (uploads_operand(chunk, i) &&
            !rp_cuda_upload(&chunk->operands[i].streamed, plan->operands[i].type, rows->operands[i].arrived,
                            rp_cuda_is_small(chunk), rows->stream, error))
            return false;
    return true;
}
