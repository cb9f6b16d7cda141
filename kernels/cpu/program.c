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

struct rp_cpu_program *rp_cpu_program_make(const struct rp_plan *plan, const struct rp_variant *variant,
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
        program->room = room;
        if (variant->prepare(program))
            return program;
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
