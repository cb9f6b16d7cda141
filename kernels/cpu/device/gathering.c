#include "kernels/cpu/device/gathering.h"

#include <stdlib.h>

#include "common/text.h"
#include "kernels/cpu/base/checkpoint.h"

static const struct rp_cpu_gathering *kernel_of(const struct rp_cpu_program *adding)
{
    return adding->widest->gathering(adding->pass->step);
}

struct rp_store *rp_cpu_store_open(const struct rp_cpu_program *adding, const void *setup,
                                   struct rp_budget *budget, struct rp_error *error)
{
    const struct rp_step *step = adding->pass->step;
    const uint64_t bytes = kernel_of(adding)->store_bytes(step);
    if (!rp_budget_take(budget, bytes, RP_KEPT, error))
        return NULL;
    struct rp_cpu_store *store = malloc(sizeof *store);
    if (store) {
        *store = (struct rp_cpu_store){{step, setup}, adding, .counted_bytes = bytes};
        if (rp_cpu_scratch_reserve(&store->memory, bytes))
            return &store->base;
    }
    free(store);
    rp_budget_give(budget, bytes, RP_KEPT);
    rp_error_set(error, RP_FAILED, "out of memory for a volume of %s", rp_bytes_text(bytes).text);
    return NULL;
}

void rp_cpu_store_close(struct rp_store *store, struct rp_budget *budget)
{
    struct rp_cpu_store *own = RP_CONTAINER(store, struct rp_cpu_store, base);
    rp_cpu_scratch_drop(&own->memory);
    rp_budget_give(budget, own->counted_bytes, RP_KEPT);
    free(own);
}

struct rp_cpu_work rp_cpu_fold_round(struct rp_chunk *chunk)
{
    const struct rp_step *step = chunk->store->step;
    const struct rp_cpu_gathering *kernel = kernel_of(rp_cpu_store_of(chunk->store)->adding);
    return (struct rp_cpu_work){
        .chunk = chunk,
        .units = chunk->count * kernel->fold_parts(step),
        .grain_units = 1,
        .scratch_bytes = kernel->fold_work_bytes ? kernel->fold_work_bytes(step) : 0,
        .mode = RP_FOLDING,
    };
}

void rp_cpu_fold(const struct rp_chunk *chunk, uint64_t first, uint64_t parts, void *scratch)
{
    const struct rp_cpu_store *store = rp_cpu_store_of(chunk->store);
    const struct rp_step *step = store->base.step;
    const struct rp_cpu_gathering *kernel = kernel_of(store->adding);
    const uint64_t each = kernel->fold_parts(step);
    for (uint64_t part = first; part < first + parts; part++) {
        kernel->fold(&(struct rp_plane_part){
            .stage = store->adding->stages,
            .index = part % each,
            .work = scratch,
            .chunk = chunk,
            .store = store->memory.data,
            .setup = store->base.setup,
            .number = chunk->batch,
            .unit = chunk->first + part / each,
        });
        rp_checkpoint(step->gather.fold_cost / (double)each);
    }
}
