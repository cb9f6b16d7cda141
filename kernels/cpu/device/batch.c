#include "kernels/cpu/device/batch.h"

#include "kernels/cpu/base/checkpoint.h"
#include "kernels/cpu/base/lines.h"
#include "kernels/cpu/device/gathering.h"

static const struct rp_plan *plan_of(const struct rp_cpu_batch *batch)
{
    return batch->chunk->program->plan;
}

static uint64_t items_held(const struct rp_chunk *chunk)
{
    return chunk->before.span.count + chunk->input.span.count + chunk->after.span.count;
}

static uint64_t items_before(const struct rp_chunk *chunk)
{
    return rp_min(chunk->program->plan->halo.before, chunk->first);
}

/* A kernel on whole planes never gets the client's memory, which may change while it works. */
struct rp_cpu_batch rp_cpu_batch_of(const struct rp_chunk *chunk)
{
    const struct rp_plan *plan = chunk->program->plan;
    const struct rp_pass *first = plan->passes, *last = first + plan->pass_count - 1;
    struct rp_cpu_batch batch = {
        chunk, chunk->input, chunk->result, {items_before(chunk), chunk->count}, 0, plan->pass_count - 1};
    if (first == last || rp_chunk_is_in_place(chunk))
        return batch;
    if (first->only_copies && first[1].kind == RP_PASS_ACROSS && chunk->input.span.inner == 1)
        batch.first_pass++;
    if (last->only_copies && (last[-1].kind == RP_PASS_LINES ||
                              (last[-1].kind == RP_PASS_ACROSS && chunk->result.span.inner == 1)))
        batch.last_pass--;
    return batch;
}

struct rp_items rp_cpu_batch_items(const struct rp_cpu_batch *batch, size_t pass)
{
    const struct rp_halo halo = plan_of(batch)->passes[pass].halo;
    const uint64_t first = batch->own.first - rp_min(halo.before, batch->own.first);
    const uint64_t end = rp_min(batch->own.first + batch->own.count + halo.after, items_held(batch->chunk));
    return (struct rp_items){first, end - first};
}

/* A view, and which item it begins with. */
struct place {
    struct rp_view view;
    uint64_t first;
};

static struct place written_by(const struct rp_cpu_batch *batch, size_t pass)
{
    if (pass == batch->last_pass)
        return (struct place){batch->result, items_before(batch->chunk)};
    const struct rp_items items = rp_cpu_batch_items(batch, pass);
    const struct rp_span span = {plan_of(batch)->passes[pass].to.item_samples, 1, 0, items.count};
    return (struct place){{batch->buffers[pass % 2], span}, items.first};
}

static struct place read_by(const struct rp_cpu_batch *batch, size_t pass)
{
    return pass == batch->first_pass ? (struct place){batch->input, 0} : written_by(batch, pass - 1);
}

/* A shared operand is the same item over and over. */
static struct rp_view repeated(const struct rp_chunk *chunk, size_t index, const struct rp_lines *lines)
{
    const void *values = chunk->operands[index].shared;
    if (chunk->program->plan->operands[index].also_in_double)
        values = rp_shared_doubles(values, lines->item_samples);
    return (struct rp_view){(void *)values, {.inner = 1, .count = items_held(chunk)}};
}

void rp_cpu_batch_run_lines(const struct rp_cpu_batch *batch, const struct rp_cpu_program *program,
                            const struct rp_variant *variant, uint64_t first, uint64_t lines, void *scratch)
{
    const struct rp_chunk *whole = batch->chunk;
    const struct rp_pass *pass = program->pass;
    const size_t number = (size_t)(pass - plan_of(batch)->passes);
    struct rp_chunk_operand operands[RP_MAX_OPERANDS];
    for (size_t i = 0; i < pass->rows->operand_count; i++) {
        operands[i] = whole->operands[i];
        if (pass->operands[i].source == RP_SHARED)
            operands[i].streamed = repeated(whole, i, &pass->operands[i].lines);
    }

    const uint64_t each = pass->from.count;
    const struct rp_items items = rp_cpu_batch_items(batch, number);
    const struct place from = read_by(batch, number), to = written_by(batch, number);
    struct rp_pass_chunk chunk = {
        {.program = &program->base,
         .first = (whole->first - items_before(whole)) * each,
         .count = items.count * each,
         .input = from.view,
         .result = to.view,
         .operands = operands},
        from.first * each,
        to.first * each,
        to.view.data == whole->result.data && !rp_chunk_is_in_place(whole),
    };
    if (number == 0) {
        chunk.base.before = whole->before;
        chunk.base.after = whole->after;
    }
    variant->run(&chunk.base, items.first * each + first, lines, scratch);
}

static char *address_of_item(const struct place *place, uint64_t item, enum rp_type type)
{
    if (!place->view.data)
        return NULL;
    return (char *)place->view.data +
           rp_span_locate(&place->view.span, item - place->first).offset * rp_type_size(type);
}

uint64_t rp_cpu_pass_parts(const struct rp_cpu_program *program, unsigned phase)
{
    const struct rp_step *step = program->pass->step;
    if (program->pass->kind != RP_PASS_EMIT)
        return program->widest->plane_parts(step, phase);
    return phase ? 0 : program->widest->gathering(step)->emit_parts(step);
}

void rp_cpu_batch_run_parts(const struct rp_cpu_batch *batch, const struct rp_cpu_program *program,
                            unsigned phase, uint64_t first, uint64_t parts, uint64_t work_pitch)
{
    const struct rp_pass *pass = program->pass;
    const size_t number = (size_t)(pass - plan_of(batch)->passes);
    const uint64_t each = rp_cpu_pass_parts(program, phase);
    const struct rp_items items = rp_cpu_batch_items(batch, number);
    const struct place from = read_by(batch, number), to = written_by(batch, number);
    const bool has_no_halo = pass->step->kernel == RP_KERNEL_TOTAL || pass->kind == RP_PASS_ADD;
    const uint64_t begin = pass->kind == RP_PASS_ADD ? items.first : from.first,
                   end = has_no_halo ? items.first + items.count : from.first + from.view.span.count;
    const struct rp_chunk *chunk = batch->chunk;
    const bool emits = pass->kind == RP_PASS_EMIT;
    const struct rp_store *store = emits ? chunk->source : pass->kind == RP_PASS_ADD ? chunk->store : NULL;
    void (*run)(const struct rp_plane_part *) =
        emits ? program->widest->gathering(pass->step)->emit : program->widest->run_part;
    for (uint64_t part = first; part < first + parts; part++) {
        const uint64_t item = items.first + part / each;
        run(&(struct rp_plane_part){
            .stage = program->stages,
            .phase = phase,
            .index = part % each,
            .in = address_of_item(&from, item, pass->from_type),
            .out = address_of_item(&to, item, pass->to_type),
            .work = batch->work + part / each * work_pitch,
            .planes_before = item - begin,
            .planes_after = end - item - 1,
            .chunk = chunk,
            .item = item,
            .store = store ? rp_cpu_store_of(store)->memory.data : NULL,
            .setup = store ? store->setup : NULL,
            .number = chunk->first - items_before(chunk) + item,
        });
        rp_checkpoint(pass->cost / (double)each);
    }
}
