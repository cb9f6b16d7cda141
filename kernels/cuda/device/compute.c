#include "kernels/cuda/device/compute.h"

#include <stdatomic.h>

#include "kernels/cuda/base/checkpoint.h"
#include "kernels/cuda/device/operands.h"

/* Of one launch on an item's lines. Windows that overlap can hold far more samples than any chunk does. */
#define MOST_LAUNCH_SAMPLES (1 << 28)

static bool launch_segment(const struct rp_cuda_stage *stage, struct rp_cuda_ends ends,
                           const struct rp_cuda_rows *rows, struct rp_error *error)
{
    const uint64_t end = ends.first + ends.count;
    const uint64_t most =
        stage->lines > 1 ? rp_divide_up(MOST_LAUNCH_SAMPLES, stage->load.length) : ends.count;
    for (; ends.first < end; ends.first += most) {
        ends.count = rp_min(most, end - ends.first);
        if ((ends.first > ends.skipped && !rp_cuda_checkpoint(rows, error)) ||
            !rp_cuda_run_segment(stage, &ends, rows, error))
            return false;
    }
    return true;
}

/* The steps run on the halo too, since a later stencil may need it. The last segment leaves it out. */
static bool run_segment(const struct rp_cuda_stage *stage, bool is_first, bool is_last,
                        struct rp_cuda_rows *rows, struct rp_error *error)
{
    const uint64_t skipped = is_last ? rows->halo.before : 0;
    const uint64_t count = rows->count - skipped - (is_last ? rows->halo.after : 0), lines = stage->lines;
    const struct rp_lines from = rp_cuda_lines_read(stage), to = rp_cuda_lines_written(stage);
    const struct rp_span read =
        is_first ? rows->input : rp_cuda_end_to_end(from.item_samples, rows->count / lines);
    const struct rp_span written =
        is_last ? rows->result : rp_cuda_end_to_end(to.item_samples, count / lines);
    const struct rp_cuda_ends ends = {
        .from = rp_cuda_place_of(read, from),
        .to = rp_cuda_place_of(written, to),
        .items_before = is_first ? rows->input.first - rows->first / lines : 0,
        .first = skipped,
        .count = count,
        .skipped = skipped,
    };
    /* Later stages may overwrite their input, so they must not get the client's own. */
    const bool touches_client =
        (is_first && rows->data != rows->buffers[0]) || (is_last && rows->destination);
    if (!touches_client && rp_cuda_is_idle(stage, &ends, rows->is_double)) {
        rows->data = (char *)rows->data + skipped * rp_cuda_shape_bytes(stage->out, rows->is_double);
        return true;
    }
    if (is_last && rows->destination)
        rows->spare = rows->destination;
    const bool launched = launch_segment(stage, ends, rows, error);
    rp_cuda_swap(rows);
    return launched;
}

/* The halo's planes are other chunks' to add. */
static bool add_planes(const struct rp_cuda_instruction *step, struct rp_cuda_rows rows,
                       struct rp_error *error)
{
    rows.data = (char *)rows.data + rows.halo.before * rp_cuda_shape_bytes(step->in, rows.is_double);
    rows.first += rows.halo.before;
    rows.count -= rows.halo.before + rows.halo.after;
    return rp_cuda_gathering_of(step->ready->step)->add(step->ready, &rows, error);
}

static bool emit_items(const struct rp_cuda_step *ready, struct rp_cuda_rows *rows, struct rp_error *error)
{
    const bool launched = rp_cuda_gathering_of(ready->step)->emit(ready, rows, error);
    rp_cuda_swap(rows);
    return launched;
}

static bool run_stage(const struct rp_cuda_stages *stages, unsigned number, struct rp_cuda_rows *rows,
                      struct rp_error *error)
{
    const struct rp_cuda_stage *stage = &stages->each[number];
    rows->spare = rows->buffers[rows->data == rows->buffers[0]];
    switch (stage->kind) {
    case RP_CUDA_SEGMENT:
        return run_segment(stage, number == 0, number == stages->count - 1, rows, error);
    case RP_CUDA_CUFFT:
        return rp_cuda_transform_run(stage->instructions->ready->transform, rows->data, rows->count,
                                     rows->work, rows->track, rows->stream, error);
    case RP_CUDA_OWN_LAUNCHES:
        return rp_cuda_operation_of(stage->instructions->code)
            .launch(stage->instructions->ready, rows, error);
    case RP_CUDA_ADD:
        return add_planes(stage->instructions, *rows, error);
    case RP_CUDA_EMIT:
        return emit_items(stage->instructions->ready, rows, error);
    default:
        if (!rp_cuda_run_on_long_rows(stage, rows, error))
            return false;
        rp_cuda_swap(rows);
        return true;
    }
}

/* Makes the stage's lines the rows, and leaves them where they are. */
static bool begin_pass(const struct rp_plan *plan, const struct rp_cuda_stage *stage,
                       const struct rp_cuda_rows *items, struct rp_cuda_rows *rows, struct rp_error *error)
{
    void *data = rows->data;
    *rows = *items;
    rows->data = data;
    if (!rp_cuda_load_operands(plan, stage->begins, rows, error))
        return false;
    rows->first *= stage->lines;
    rows->count *= stage->lines;
    rows->halo.before *= stage->lines;
    rows->halo.after *= stage->lines;
    return true;
}

static bool run_stages(const struct rp_cuda_program *program, struct rp_cuda_rows *items,
                       struct rp_error *error)
{
    struct rp_cuda_rows rows = *items;
    const unsigned first = rp_cuda_skips_load(program, items->input.inner == 1);
    for (unsigned number = 0; number < program->stages.count; number++) {
        const struct rp_cuda_stage *stage = &program->stages.each[number];
        if ((number > first && !rp_cuda_checkpoint(&rows, error)) ||
            ((number == 0 || stage->begins) && !begin_pass(program->base.plan, stage, items, &rows, error)) ||
            (number >= first && !run_stage(&program->stages, number, &rows, error)))
            return false;
    }
    items->data = rows.data;
    return true;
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
    rows->samples_run = added + atomic_fetch_add(&((struct rp_cuda_program *)program)->samples, added);
    if (!program->is_fused)
        return run_stages(program, rows, error);
    return rp_cuda_load_operands(plan, NULL, rows, error) && rp_cuda_compute_fused(program, rows, 1, error);
}

bool rp_cuda_fold(const struct rp_cuda_program *program, struct rp_cuda_rows *rows, struct rp_error *error)
{
    const struct rp_cuda_step *ready = &program->steps[program->step_count - 1];
    return rp_cuda_gathering_of(ready->step)->fold(ready, rows, error);
}
