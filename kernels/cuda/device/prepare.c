#include "kernels/cuda/device/prepare.h"

#include <stdlib.h>

#include "kernels/cuda/device/operands.h"
#include "kernels/cuda/device/tables.h"

/* A workspace of this share of a chunk's input does not limit the chunk. */
#define LITTLE_SHARE 32

static uint64_t longest_row(const struct rp_plan *plan)
{
    uint64_t longest = rp_max(plan->load.length, plan->widest_bytes / sizeof(float));
    for (size_t i = 0; i < plan->operand_count; i++)
        longest = rp_max(longest, plan->operands[i].rows * plan->operands[i].columns);
    return longest;
}

static bool lays_out_an_operand(const struct rp_plan *plan)
{
    return rp_cuda_operand_bytes(plan, 1) > 0;
}

/* Decides how the plan will run. It is quick, and takes nothing from the GPU. */
static struct rp_cuda_program *outline(const struct rp_cuda_device *device, const struct rp_plan *plan,
                                       struct rp_error *error)
{
    if (longest_row(plan) > RP_CUDA_LONGEST_ROW) {
        rp_error_set(error, RP_LIMIT,
                     "a row, a plane or a table on the GPU may have at most 2^30 samples and 4 GiB");
        return NULL;
    }
    const size_t step_count = rp_cuda_step_count(plan);
    const size_t bytes = sizeof(struct rp_cuda_program) + step_count * sizeof(struct rp_cuda_step);
    struct rp_cuda_program *program = calloc(1, bytes);
    if (!program) {
        rp_out_of_memory(error);
        return NULL;
    }
    program->base = (struct rp_program){.plan = plan, .bytes = bytes};
    program->gpu = &device->gpu;
    program->is_fused = device->options.fused && rp_fusion_of(plan, &program->fusion);
    program->step_count = step_count;
    for (size_t i = 0; i < step_count && program->is_fused; i++)
        program->steps[i].step = &plan->steps[i];
    if (!program->is_fused &&
        !rp_cuda_stages_make(&program->stages, plan, program->steps, &device->gpu, error)) {
        rp_cuda_stages_free(&program->stages);
        free(program);
        return NULL;
    }
    program->is_one_pass = program->stages.count <= 1 && !lays_out_an_operand(plan);
    return program;
}

/* As when long rows are reduced where they lie. */
static bool needs_little_workspace(const struct rp_cuda_program *program, bool in_rows)
{
    const struct rp_plan *plan = program->base.plan;
    if (!rp_cuda_skips_load(program, in_rows) || lays_out_an_operand(plan))
        return false;
    const struct rp_cuda_needs needs = rp_cuda_needs_of(program, 1, &(struct rp_span){.inner = 1}, false);
    return LITTLE_SHARE * rp_cuda_needed_bytes(needs) <= plan->load.length * rp_type_size(plan->load.type);
}

bool rp_cuda_runs_directly(const struct rp_cuda_device *device, const struct rp_plan *plan, bool in_rows)
{
    if (plan->gathers || plan->emits)
        return false;
    struct rp_fusion fusion;
    if (device->options.fused && rp_fusion_of(plan, &fusion))
        return !lays_out_an_operand(plan);
    struct rp_cuda_program *program = outline(device, plan, &(struct rp_error){0});
    if (!program)
        return false;
    const bool is_one_pass = program->is_one_pass && rp_cuda_may_write_directly(program) &&
                             !rp_cuda_needs_of(program, 1, NULL, false).kept;
    const bool runs_directly = is_one_pass || needs_little_workspace(program, in_rows);
    rp_cuda_stages_free(&program->stages);
    free(program);
    return runs_directly;
}

/* About the most items that the engine puts in a chunk which adds or emits, with its halo. */
static uint64_t gathering_chunk_items(const struct rp_cuda_device *device,
                                      const struct rp_cuda_program *program)
{
    const struct rp_plan *plan = program->base.plan;
    const uint64_t halo = plan->halo.before + plan->halo.after,
                   all = plan->gathers ? plan->gathers->gather.batch_planes : rp_form_items(&plan->input),
                   usual = device->options.chunk_bytes / (plan->load.length * rp_type_size(plan->load.type));
    return rp_max(rp_min(rp_max(usual, halo), all), rp_max(program->chunk_rows, 1)) + halo;
}

/* No chunk needs less than one row does, and the fused kernel may need no workspace at all. A store takes all
 * the room that it is offered, so beside one a whole chunk is provided for. */
static uint64_t reserved_workspace(const struct rp_cuda_device *device, const struct rp_cuda_program *program)
{
    const struct rp_plan *plan = program->base.plan;
    if (program->is_fused)
        return 0;
    const bool has_store = plan->gathers || plan->emits;
    const uint64_t count = has_store ? gathering_chunk_items(device, program) : 1,
                   bytes = rp_cuda_needed_bytes(rp_cuda_needs_of(program, count, NULL, true));
    return has_store && bytes <= device->workspace_bytes ? 0 : bytes;
}

/* An operand's copy is in the working precision, and may be in double too. */
static uint64_t shared_operand_bytes(const struct rp_plan *plan)
{
    uint64_t bytes = 0;
    for (const struct rp_plan_operand *each = plan->operands; each < plan->operands + plan->operand_count;
         each++)
        bytes += each->rows * each->columns *
                 (rp_type_size(rp_working_type(rp_type_is_complex(each->type), plan->is_double)) +
                  (each->also_in_double ? sizeof(double) : 0));
    return bytes;
}

/* Adds what its program would keep, and raises the workspace to what it would reserve. False if the plan
 * cannot run here. */
static bool measure(const struct rp_cuda_device *device, const struct rp_plan *plan, uint64_t *kept,
                    uint64_t *workspace)
{
    struct rp_cuda_program *program = outline(device, plan, &(struct rp_error){0});
    if (!program)
        return false;
    *kept += rp_cuda_table_bytes(device, program) + shared_operand_bytes(plan);
    *workspace = rp_max(*workspace, reserved_workspace(device, program));
    rp_cuda_stages_free(&program->stages);
    free(program);
    return true;
}

uint64_t rp_cuda_store_room(struct rp_cuda_device *device, const struct rp_plan *plan)
{
    uint64_t kept = device->first_table.bytes, workspace = 0;
    while (plan && measure(device, plan, &kept, &workspace))
        plan = plan->rest;
    const uint64_t room = device->memory.budget.limit - device->stream_count * device->workspace_bytes;
    return room - rp_min(room, kept + workspace);
}

static bool take_memory(struct rp_cuda_device *device, struct rp_cuda_program *program,
                        struct rp_error *error)
{
    struct rp_budget *budget = &device->memory.budget;
    const uint64_t tables = rp_cuda_table_bytes(device, program);
    if (!rp_budget_could_hold(budget, tables + reserved_workspace(device, program), error) ||
        !rp_cuda_tables_make(device, program, error))
        return false;
    program->base.bytes += tables;

    /* Only now are cuFFT's work areas known. */
    const uint64_t workspace = reserved_workspace(device, program);
    return rp_budget_could_hold(budget, tables + workspace, error) &&
           rp_cuda_reserve_loan(&device->memory, &program->workspace, workspace, error);
}

struct rp_cuda_program *rp_cuda_program_make(struct rp_cuda_device *device, const struct rp_plan *plan,
                                             uint64_t chunk_rows, struct rp_error *error)
{
    struct rp_cuda_program *program = outline(device, plan, error);
    if (!program)
        return NULL;
    program->chunk_rows = chunk_rows;
    if (take_memory(device, program, error))
        return program;
    rp_cuda_program_free(device, program);
    return NULL;
}

void rp_cuda_program_free(struct rp_cuda_device *device, struct rp_cuda_program *program)
{
    rp_budget_withdraw(&device->memory.budget, &program->workspace);
    rp_cuda_tables_free(device, program);
    rp_cuda_stages_free(&program->stages);
    free(program);
}
