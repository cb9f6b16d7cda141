#include "kernels/cpu/program.h"

#include <inttypes.h>
#include <stdlib.h>

/* With Bluestein's padding, a transform's positions must fit in 31 bits. */
#define MOST_VALUES (UINT64_C(1) << 30)

struct rp_kept {
    struct rp_kept *next;
    max_align_t data[];
};

void *rp_cpu_program_keep(struct rp_cpu_program *program, size_t bytes)
{
    struct rp_kept *kept = calloc(1, sizeof *kept + bytes);
    if (!kept)
        return NULL;
    kept->next = program->kept;
    program->kept = kept;
    program->base.bytes += sizeof *kept + bytes;
    return kept->data;
}

static uint64_t widest_values(const struct rp_plan *plan)
{
    uint64_t values = plan->load.slice.count * (rp_type_is_complex(plan->load.type) ? 2 : 1);
    for (size_t each = 0; each < plan->step_count; each++) {
        const struct rp_step *step = &plan->steps[each];
        if (step->kernel != RP_KERNEL_NONE)
            values = rp_max(values, rp_form_values(&step->out));
        if (step->operand.is_complex) /* it is laid out in the spare buffer */
            values = rp_max(values, 2 * step->in.length);
    }
    return values;
}

static bool reads_column(const struct rp_map *map)
{
    for (unsigned each = 0; each < map->count; each++)
        if (map->instructions[each].opcode == RP_MAP_COL)
            return true;
    return false;
}

static bool treats_samples_alike(const struct rp_step *step)
{
    switch (step->kernel) {
    case RP_KERNEL_NONE:
    case RP_KERNEL_PHASE:
    case RP_KERNEL_ABS:
    case RP_KERNEL_POWER:
    case RP_KERNEL_LUT:
    case RP_KERNEL_ESCAPE:
    case RP_KERNEL_STENCIL:
        return true;
    case RP_KERNEL_ADD:
    case RP_KERNEL_SUB:
    case RP_KERNEL_MUL:
    case RP_KERNEL_DIV:
    case RP_KERNEL_MULCONJ:
        return step->operand.source != RP_STREAMED || step->operand.length == step->in.length;
    case RP_KERNEL_MAP:
        return !step->map->reads_row && !reads_column(step->map);
    default:
        return false;
    }
}

static bool may_lie_flat(const struct rp_plan *plan)
{
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->out.is_complex || !treats_samples_alike(step))
            return false;
    return !rp_type_is_complex(plan->load.type) && plan->load.slice.count == plan->load.length;
}

static bool has_heavy_step(const struct rp_plan *plan)
{
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->kernel == RP_KERNEL_MATMUL || step->kernel == RP_KERNEL_MAP ||
            step->kernel == RP_KERNEL_ESCAPE || step->kernel == RP_KERNEL_STENCIL)
            return true;
    return false;
}

struct rp_cpu_program *rp_cpu_program_make(const struct rp_plan *plan, const struct rp_variant *widest,
                                           struct rp_error *error)
{
    const uint64_t room = widest_values(plan);
    if (room > MOST_VALUES) {
        rp_error_set(error, RP_LIMIT,
                     "a row of %" PRIu64 " values is past the CPU device's limit of %" PRIu64, room,
                     MOST_VALUES);
        return NULL;
    }
    const size_t bytes = sizeof(struct rp_cpu_program) + plan->step_count * sizeof(struct rp_stage);
    struct rp_cpu_program *program = calloc(1, bytes);
    if (program) {
        program->base = (struct rp_program){plan, bytes};
        program->widest = widest;
        program->room = room;
        program->may_lie_flat = may_lie_flat(plan);
        program->has_heavy_step = has_heavy_step(plan);
        if (widest->prepare(program)) {
            program->room += program->slack;
            return program;
        }
        rp_cpu_program_free(program);
    }
    rp_error_set(error, RP_FAILED, "out of memory for the chain's tables");
    return NULL;
}

void rp_cpu_program_free(struct rp_cpu_program *program)
{
    for (struct rp_kept *kept = program->kept, *next; kept; kept = next) {
        next = kept->next;
        free(kept);
    }
    free(program);
}

static const char *address_of(const struct rp_view *view, enum rp_type type, uint64_t row)
{
    return (const char *)view->data + rp_span_locate(&view->span, row).offset * rp_type_size(type);
}

bool rp_chunk_is_in_place(const struct rp_chunk *chunk)
{
    const struct rp_plan *plan = chunk->program->plan;
    const uint64_t own = rp_min(plan->halo.before, chunk->first) - chunk->before.span.count;
    return address_of(&chunk->input, plan->load.type, own) ==
           address_of(&chunk->result, plan->result_type, 0);
}
