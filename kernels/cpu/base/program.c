#include "kernels/cpu/base/program.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

/* With Bluestein's padding, a transform's positions must fit in 31 bits. */
#define MOST_VALUES (UINT64_C(1) << 30)

void *rp_cpu_program_keep(struct rp_cpu_program *program, size_t bytes)
{
    void *table = program->tables ? program->tables + program->table_bytes : NULL;
    program->table_bytes += rp_round_up(bytes, _Alignof(max_align_t));
    return table;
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

static bool may_lie_flat(const struct rp_plan *plan)
{
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->out.is_complex || (step->kernel != RP_KERNEL_NONE && !step->may_lie_flat))
            return false;
    return !rp_type_is_complex(plan->load.type) && plan->load.slice.count == plan->load.length;
}

static void prepare_steps(struct rp_cpu_program *program)
{
    program->room = widest_values(program->base.plan);
    program->slack = program->prefetched = program->table_bytes = 0;
    program->widest->prepare(program);
    program->room += program->slack;
}

struct rp_cpu_program *rp_cpu_program_measure(const struct rp_plan *plan, const struct rp_variant *widest,
                                              struct rp_error *error)
{
    if (widest_values(plan) > MOST_VALUES) {
        rp_error_set(error, RP_LIMIT,
                     "a row or a plane of %" PRIu64 " values is past the CPU device's limit of %" PRIu64,
                     widest_values(plan), MOST_VALUES);
        return NULL;
    }
    const size_t bytes = sizeof(struct rp_cpu_program) + plan->step_count * sizeof(struct rp_stage);
    struct rp_cpu_program *program = calloc(1, bytes);
    if (!program) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    program->widest = widest;
    program->may_lie_flat = may_lie_flat(plan);
    program->base.plan = plan;
    prepare_steps(program);
    program->base.bytes = bytes + program->table_bytes;
    return program;
}

/* Not by malloc, which keeps freed blocks of up to 32 MiB for each thread, where no budget sees them. */
static void *map_zeros(uint64_t bytes)
{
    void *data = mmap(NULL, rp_max(bytes, 1), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return data == MAP_FAILED ? NULL : data;
}

static void unmap(void *data, uint64_t bytes)
{
    if (data)
        munmap(data, rp_max(bytes, 1));
}

static void make_tables(struct rp_cpu_program *program, struct rp_error *error)
{
    const uint64_t measured = program->table_bytes;
    program->setup = map_zeros(program->setup_bytes);
    program->tables = program->setup ? map_zeros(measured) : NULL;
    if (program->tables)
        prepare_steps(program);
    unmap(program->setup, program->setup_bytes);
    program->setup = NULL;
    assert(program->table_bytes == measured && "a step asked for other tables than it was measured with");
    if (!program->tables)
        rp_error_set(error, RP_FAILED, "out of memory for the chain's tables");
}

bool rp_cpu_program_fill(struct rp_cpu_program *program, uint64_t scratch_bytes, struct rp_budget *budget,
                         struct rp_error *error)
{
    const uint64_t loan = rp_max(scratch_bytes, program->setup_bytes);
    if (!rp_budget_could_hold(budget, program->table_bytes + loan, error) ||
        !rp_budget_reserve(budget, &program->loan, loan, error) ||
        !rp_budget_take(budget, program->table_bytes, RP_KEPT, error))
        return false;
    if (rp_budget_take(budget, program->setup_bytes, RP_LENT, error)) {
        make_tables(program, error);
        rp_budget_give(budget, program->setup_bytes, RP_LENT);
    }
    if (!program->tables)
        rp_budget_give(budget, program->table_bytes, RP_KEPT);
    return program->tables;
}

void rp_cpu_program_free(struct rp_cpu_program *program, struct rp_budget *budget)
{
    const uint64_t kept = program->tables ? program->table_bytes : 0;
    unmap(program->tables, kept);
    rp_budget_give(budget, kept, RP_KEPT);
    rp_budget_withdraw(budget, &program->loan);
    free(program);
}

static const char *address_of(const struct rp_view *view, enum rp_type type, uint64_t row)
{
    return (const char *)view->data + rp_span_locate(&view->span, row).offset * rp_type_size(type);
}

bool rp_chunk_is_in_place(const struct rp_chunk *chunk)
{
    const struct rp_plan *plan = chunk->program->plan;
    if (plan->gathers || plan->emits)
        return false;
    const uint64_t own = rp_min(plan->halo.before, chunk->first) - chunk->before.span.count;
    return address_of(&chunk->input, plan->load.type, own) ==
           address_of(&chunk->result, plan->result_type, 0);
}
