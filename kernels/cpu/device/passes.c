#include "kernels/cpu/device/passes.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "kernels/cpu/device/batch.h"
#include "kernels/cpu/device/gathering.h"
#include "kernels/cpu/device/interleaved.h"

/* An item within both of these is never shared between threads: the bytes that its passes leave, and its
 * cost. */
#define SMALL_ITEM_BYTES (256 * RP_KIB)
#define SMALL_ITEM_NS 200e3
/* Nor is one of up to so many bytes, if its chunk has one for each thread. */
#define MIDDLING_ITEM_BYTES (4 * RP_MIB)
/* A grain of items or parts costs about this much, and one of items fills every lane of a pass if it can. */
#define GRAIN_NS 50e3
/* A grain of copying has about so many samples, of all the items together. */
#define COPY_GRAIN_SAMPLES 65536

struct pass_programs {
    struct rp_program base;
    const struct rp_isa *isa;
    unsigned threads;
    uint64_t buffer_bytes[2], work_bytes; /* for one item */
    struct rp_reservation workspace;
    struct pass_program {
        struct rp_cpu_program *program;
        struct rp_plan lone_step; /* the program's plan, unless the pass is of lines */
    } each[];
};

static const struct pass_programs *programs_of(const struct rp_chunk *chunk)
{
    return RP_CONTAINER(chunk->program, const struct pass_programs, base);
}

static uint64_t aligned(uint64_t bytes)
{
    return rp_round_up(bytes, RP_CPU_ALIGNMENT);
}

static uint64_t buffers_bytes(const struct pass_programs *programs, uint64_t items)
{
    return aligned(items * programs->buffer_bytes[0]) + aligned(items * programs->buffer_bytes[1]);
}

/* Returns what follows the buffers. */
static char *place_buffers(const struct pass_programs *programs, struct rp_cpu_batch *batch, uint64_t items,
                           char *room)
{
    batch->buffers[0] = room;
    batch->buffers[1] = room + aligned(items * programs->buffer_bytes[0]);
    return room + buffers_bytes(programs, items);
}

static const struct rp_variant *variant_for(const struct pass_programs *programs, size_t pass, uint64_t items)
{
    const struct rp_cpu_program *program = programs->each[pass].program;
    return rp_cpu_choose_variant(programs->isa, program, items * program->pass->from.count);
}

/* The most that any pass of lines takes, for so many items. */
static uint64_t lines_scratch_bytes(const struct pass_programs *programs, uint64_t items)
{
    uint64_t bytes = 0;
    for (size_t pass = 0; pass < programs->base.plan->pass_count; pass++)
        if (programs->base.plan->passes[pass].kind == RP_PASS_LINES)
            bytes = rp_max(bytes, rp_cpu_scratch_bytes(programs->each[pass].program,
                                                       variant_for(programs, pass, items), 1));
    return bytes;
}

static uint64_t item_bytes(const struct pass_programs *programs)
{
    return programs->buffer_bytes[0] + programs->buffer_bytes[1] + programs->work_bytes;
}

static uint64_t items_in_grain(const struct pass_programs *programs)
{
    const struct rp_plan *plan = programs->base.plan;
    const uint64_t items = (uint64_t)ceil(GRAIN_NS / plan->row_cost);
    const unsigned lanes = programs->isa->variants[plan->is_double]->lanes;
    const uint64_t cached = rp_max(SMALL_ITEM_BYTES / rp_max(item_bytes(programs), 1), 1);
    return rp_min(items > 1 ? rp_round_up(items, lanes) : 1, cached);
}

static uint64_t scratch_by_items(const struct pass_programs *programs)
{
    const uint64_t items = items_in_grain(programs);
    return buffers_bytes(programs, items) + programs->work_bytes + lines_scratch_bytes(programs, items);
}

static bool goes_by_items(const struct pass_programs *programs, uint64_t items)
{
    const struct rp_plan *plan = programs->base.plan;
    if (plan->pass_count == 1 || plan->total || plan->gathers || plan->emits || plan->halo.before ||
        plan->halo.after || scratch_by_items(programs) > RP_CPU_SCRATCH_BYTES)
        return false;
    return (item_bytes(programs) <= SMALL_ITEM_BYTES && plan->row_cost <= SMALL_ITEM_NS) ||
           (item_bytes(programs) <= MIDDLING_ITEM_BYTES && items >= programs->threads);
}

/* It includes the scratch of lines that are too long for a thread's own. A second loan might never come. It
 * is never empty. */
static uint64_t workspace_bytes(const struct pass_programs *programs, uint64_t items)
{
    return rp_max(buffers_bytes(programs, items) + items * programs->work_bytes, RP_CPU_ALIGNMENT) +
           rp_cpu_scratch_loan(lines_scratch_bytes(programs, items));
}

/* The room for a view's items end to end, or 0 if the passes take them as they lie. A lone line is quick as
 * it is. */
static uint64_t copy_bytes(const struct rp_lines *lines, enum rp_type type, uint64_t inner, uint64_t items)
{
    return lines->count > 1 && rp_are_interleaved(inner, items, lines->item_samples)
               ? aligned(items * lines->item_samples * rp_type_size(type))
               : 0;
}

static uint64_t input_copy_bytes(const struct rp_plan *plan, struct rp_span span)
{
    return copy_bytes(&plan->passes->from, plan->load.type, span.inner, span.count);
}

static uint64_t result_copy_bytes(const struct rp_plan *plan, struct rp_span span)
{
    return copy_bytes(&plan->passes[plan->pass_count - 1].to, plan->result_type, span.inner, span.count);
}

static uint64_t copies_bytes(const struct rp_plan *plan, struct rp_span input, struct rp_span result)
{
    return input_copy_bytes(plan, input) + result_copy_bytes(plan, result);
}

static bool measure_pass(struct pass_programs *programs, size_t number, struct rp_error *error)
{
    const struct rp_plan *plan = programs->base.plan;
    const struct rp_pass *pass = &plan->passes[number];
    const struct rp_variant *widest = programs->isa->variants[plan->is_double];
    struct pass_program *own = &programs->each[number];
    own->lone_step = (struct rp_plan){.is_double = plan->is_double,
                                      .load.type = pass->from_type,
                                      .step_count = 1,
                                      .steps = (struct rp_step *)pass->step};
    own->program = rp_cpu_program_measure(pass->step ? &own->lone_step : pass->rows, widest, error);
    if (!own->program)
        return false;
    own->program->pass = pass;
    programs->base.bytes += own->program->base.bytes;
    if (pass->step && pass->kind != RP_PASS_EMIT)
        programs->work_bytes = rp_max(programs->work_bytes, aligned(widest->plane_work_bytes(pass->step)));
    uint64_t *buffer = &programs->buffer_bytes[number % 2];
    if (number + 1 < plan->pass_count)
        *buffer = rp_max(*buffer, pass->to.item_samples * rp_type_size(pass->to_type));
    return true;
}

/* The most that a chunk of so many rows borrows. */
static uint64_t largest_workspace(const struct pass_programs *programs, uint64_t chunk_rows)
{
    const struct rp_plan *plan = programs->base.plan;
    const uint64_t held = chunk_rows + plan->halo.before + plan->halo.after;
    const struct rp_span worst = {.inner = held, .count = held};
    const uint64_t copies = plan->emits ? 0 : copies_bytes(plan, worst, worst);
    return !copies && goes_by_items(programs, 1) ? 0 : copies + workspace_bytes(programs, held);
}

static bool fill_programs(struct pass_programs *programs, uint64_t chunk_rows, struct rp_budget *budget,
                          struct rp_error *error)
{
    const struct rp_plan *plan = programs->base.plan;
    const uint64_t workspace = largest_workspace(programs, chunk_rows);
    if (!rp_budget_could_hold(budget, programs->base.bytes + workspace, error) ||
        !rp_budget_reserve(budget, &programs->workspace, workspace, error))
        return false;
    for (size_t pass = 0; pass < plan->pass_count; pass++)
        if (!rp_cpu_program_fill(programs->each[pass].program, 0, budget, error))
            return false;
    return true;
}

static struct pass_programs *measure_programs(const struct rp_plan *plan, const struct rp_isa *isa,
                                              unsigned threads, struct rp_budget *budget,
                                              struct rp_error *error)
{
    const size_t bytes = sizeof(struct pass_programs) + plan->pass_count * sizeof(struct pass_program);
    struct pass_programs *programs = calloc(1, bytes);
    if (!programs) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    *programs = (struct pass_programs){{plan, bytes}, isa, threads};
    for (size_t pass = 0; pass < plan->pass_count; pass++) {
        if (!measure_pass(programs, pass, error)) {
            rp_cpu_passes_release(&programs->base, budget);
            return NULL;
        }
    }
    return programs;
}

struct rp_program *rp_cpu_passes_prepare(const struct rp_plan *plan, uint64_t chunk_rows,
                                         const struct rp_isa *isa, unsigned threads, struct rp_budget *budget,
                                         struct rp_error *error)
{
    struct pass_programs *programs = measure_programs(plan, isa, threads, budget, error);
    if (!programs)
        return NULL;
    if (fill_programs(programs, chunk_rows, budget, error))
        return &programs->base;
    rp_cpu_passes_release(&programs->base, budget);
    return NULL;
}

uint64_t rp_cpu_passes_bytes(const struct rp_plan *plan, uint64_t chunk_rows, const struct rp_isa *isa,
                             unsigned threads, struct rp_budget *budget)
{
    struct rp_error ignored;
    struct pass_programs *programs = measure_programs(plan, isa, threads, budget, &ignored);
    if (!programs)
        return 0;
    const uint64_t bytes = programs->base.bytes + largest_workspace(programs, chunk_rows);
    rp_cpu_passes_release(&programs->base, budget);
    return bytes;
}

const struct rp_cpu_program *rp_cpu_last_pass(const struct rp_program *program)
{
    return RP_CONTAINER(program, const struct pass_programs, base)
        ->each[program->plan->pass_count - 1]
        .program;
}

void rp_cpu_passes_release(struct rp_program *program, struct rp_budget *budget)
{
    struct pass_programs *programs = RP_CONTAINER(program, struct pass_programs, base);
    for (size_t pass = 0; pass < program->plan->pass_count && programs->each[pass].program; pass++)
        rp_cpu_program_free(programs->each[pass].program, budget);
    rp_budget_withdraw(budget, &programs->workspace);
    free(programs);
}

/* The first phase from the work's on that any of the batch's planes needs. */
static unsigned needed_phase(const struct rp_cpu_work *work, const struct rp_cpu_batch *batch, uint64_t items)
{
    const struct pass_programs *programs = programs_of(work->chunk);
    const struct rp_cpu_program *program = programs->each[work->pass].program;
    unsigned first = UINT_MAX;
    for (uint64_t item = 0; item < items && first > work->phase; item++) {
        const char *own = batch->work + item * programs->work_bytes;
        first = (unsigned)rp_min(first, program->widest->needed_phase(program->pass->step, own, work->phase));
    }
    return first;
}

/* Only a kernel that adds to a store may have work that is its thread's, and not its plane's. */
static uint64_t threads_own_bytes(const struct rp_cpu_program *program)
{
    const struct rp_pass *pass = program->pass;
    const struct rp_cpu_gathering *kernel = program->widest->gathering(pass->step);
    return pass->kind == RP_PASS_ADD && kernel->add_work_bytes ? kernel->add_work_bytes(pass->step) : 0;
}

/* Makes the work that of its pass and phase. False if the pass has no such phase. */
static bool begin_round(struct rp_cpu_work *work, const struct rp_cpu_batch *batch)
{
    const struct pass_programs *programs = programs_of(work->chunk);
    const struct rp_cpu_program *program = programs->each[work->pass].program;
    const struct rp_pass *pass = program->pass;
    const uint64_t items = rp_cpu_batch_items(batch, work->pass).count;
    if (pass->kind != RP_PASS_LINES) {
        if (pass->kind != RP_PASS_EMIT)
            work->phase = needed_phase(work, batch, items);
        const uint64_t parts = rp_cpu_pass_parts(program, work->phase);
        work->units = parts * (pass->step->kernel == RP_KERNEL_TOTAL ? 1 : items);
        work->grain_units =
            (uint64_t)ceil(GRAIN_NS * (double)work->units / fmax(pass->cost * (double)items, 1));
        work->scratch_bytes = threads_own_bytes(program);
        return parts;
    }
    work->variant = variant_for(programs, work->pass, items);
    work->units = items * pass->from.count;
    const uint64_t scratch = rp_cpu_scratch_bytes(program, work->variant, 1);
    const bool is_in_workspace = rp_cpu_scratch_loan(scratch), is_frame_major = pass->from.stride > 1;
    work->grain_units =
        is_in_workspace ? work->units : rp_cpu_grain_rows(program, work->variant, is_frame_major);
    work->scratch_bytes = is_in_workspace ? 0 : scratch;
    return work->phase == 0;
}

struct rp_cpu_work rp_cpu_first_round(struct rp_chunk *chunk)
{
    if (chunk->folds)
        return rp_cpu_fold_round(chunk);
    const struct pass_programs *programs = programs_of(chunk);
    const uint64_t copies = copies_bytes(programs->base.plan, chunk->input.span, chunk->result.span);
    if (!copies && goes_by_items(programs, chunk->count))
        return (struct rp_cpu_work){
            chunk, NULL, chunk->count, items_in_grain(programs), scratch_by_items(programs), RP_BY_ITEMS};
    const struct rp_cpu_batch batch = rp_cpu_batch_of(chunk);
    const uint64_t bytes = copies + workspace_bytes(programs, rp_cpu_batch_items(&batch, 0).count);
    return (struct rp_cpu_work){chunk, NULL, 1, 1, 0, RP_BORROWING, .workspace_bytes = bytes};
}

/* Makes the view that of a copy, if it has one. Returns what follows that. */
static char *place_copy(struct rp_view *view, uint64_t bytes, char *room)
{
    if (bytes)
        *view = (struct rp_view){room, {view->span.length, 1, 0, view->span.count}};
    return room + bytes;
}

static struct rp_cpu_batch batch_in_workspace(const struct rp_cpu_work *work)
{
    const struct pass_programs *programs = programs_of(work->chunk);
    const struct rp_plan *plan = programs->base.plan;
    struct rp_cpu_batch batch = rp_cpu_batch_of(work->chunk);
    char *room = place_copy(&batch.input, input_copy_bytes(plan, batch.input.span), work->workspace);
    room = place_copy(&batch.result, result_copy_bytes(plan, batch.result.span), room);
    batch.work = place_buffers(programs, &batch, rp_cpu_batch_items(&batch, 0).count, room);
    return batch;
}

/* Its units are the samples of an item. */
static bool begin_copying(struct rp_cpu_work *work, const struct rp_view *view, const struct rp_view *copy)
{
    work->units = view->span.length;
    work->grain_units = rp_round_up(rp_divide_up(COPY_GRAIN_SAMPLES, view->span.count), RP_CPU_ALIGNMENT);
    work->scratch_bytes = 0;
    return copy->data != view->data;
}

bool rp_cpu_next_round(struct rp_cpu_work *work)
{
    if (work->mode == RP_BY_ROWS || work->mode == RP_BY_ITEMS || work->mode == RP_INTERLEAVING ||
        work->mode == RP_FOLDING)
        return false;
    const struct rp_cpu_batch batch = batch_in_workspace(work);
    if (work->mode == RP_BORROWING && begin_copying(work, &work->chunk->input, &batch.input)) {
        work->mode = RP_DEINTERLEAVING;
        return true;
    }
    if (work->mode == RP_BY_PASSES)
        work->phase++;
    else
        work->pass = batch.first_pass;
    work->mode = RP_BY_PASSES;
    for (; work->pass <= batch.last_pass; work->pass++, work->phase = 0)
        if (begin_round(work, &batch))
            return true;
    work->mode = RP_INTERLEAVING;
    return !work->chunk->store && begin_copying(work, &work->chunk->result, &batch.result);
}

static void run_plane_by_plane(const struct rp_cpu_batch *batch, const struct rp_cpu_program *program)
{
    const struct rp_variant *variant = program->widest;
    const struct rp_step *step = program->pass->step;
    for (uint64_t item = 0, parts; item < batch->own.count; item++)
        for (unsigned phase = 0; (parts = variant->plane_parts(step, phase));
             phase = variant->needed_phase(step, batch->work, phase + 1))
            rp_cpu_batch_run_parts(batch, program, phase, item * parts, parts, 0);
}

static void run_items(const struct rp_cpu_work *work, uint64_t first, uint64_t items, char *scratch)
{
    const struct pass_programs *programs = programs_of(work->chunk);
    struct rp_cpu_batch batch = rp_cpu_batch_of(work->chunk);
    batch.work = place_buffers(programs, &batch, work->grain_units, scratch);
    for (uint64_t item = first; item < first + items; item += work->grain_units) {
        batch.own = (struct rp_items){item, rp_min(work->grain_units, first + items - item)};
        for (size_t pass = batch.first_pass; pass <= batch.last_pass; pass++) {
            const struct rp_cpu_program *program = programs->each[pass].program;
            if (program->pass->kind == RP_PASS_LINES)
                rp_cpu_batch_run_lines(&batch, program, variant_for(programs, pass, work->grain_units), 0,
                                       batch.own.count * program->pass->from.count,
                                       batch.work + programs->work_bytes);
            else
                run_plane_by_plane(&batch, program);
        }
    }
}

static void run_pass(const struct rp_cpu_work *work, uint64_t first, uint64_t units, void *scratch)
{
    const struct pass_programs *programs = programs_of(work->chunk);
    const struct rp_cpu_program *program = programs->each[work->pass].program;
    struct rp_cpu_batch batch = batch_in_workspace(work);
    const uint64_t held = rp_cpu_batch_items(&batch, 0).count;
    const uint64_t work_pitch = work->scratch_bytes ? 0 : programs->work_bytes;
    if (work->scratch_bytes)
        batch.work = scratch;
    if (program->pass->kind == RP_PASS_LINES)
        rp_cpu_batch_run_lines(&batch, program, work->variant, first, units, batch.work + held * work_pitch);
    else
        rp_cpu_batch_run_parts(&batch, program, work->phase, first, units, work_pitch);
}

void rp_cpu_run_round(const struct rp_cpu_work *work, uint64_t first, uint64_t units, void *scratch)
{
    const struct rp_chunk *chunk = work->chunk;
    const struct rp_plan *plan = chunk->program->plan;
    if (work->mode == RP_BY_ITEMS)
        run_items(work, first, units, scratch);
    else if (work->mode == RP_FOLDING)
        rp_cpu_fold(chunk, first, units, scratch);
    else if (work->mode == RP_DEINTERLEAVING)
        rp_deinterleave(&chunk->input, plan->load.type, first, units, batch_in_workspace(work).input.data);
    else if (work->mode == RP_INTERLEAVING)
        rp_interleave(&chunk->result, plan->result_type, first, units, batch_in_workspace(work).result.data);
    else
        run_pass(work, first, units, scratch);
}
