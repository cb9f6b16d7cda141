/* The stores of steps that gather, and their folds. passes.c adds to them and emits from them. */
#pragma once

#include "kernels/cpu/device/scratch.h"
#include "kernels/cpu/device/work.h"

struct rp_cpu_store {
    struct rp_store base;
    const struct rp_cpu_program *adding; /* the program of the pass that adds to it */
    struct rp_cpu_scratch memory;
    uint64_t counted_bytes;
};

static inline const struct rp_cpu_store *rp_cpu_store_of(const struct rp_store *store)
{
    return RP_CONTAINER(store, const struct rp_cpu_store, base);
}

struct rp_store *rp_cpu_store_open(const struct rp_cpu_program *adding, const void *setup,
                                   struct rp_budget *budget, struct rp_error *error);
void rp_cpu_store_close(struct rp_store *store, struct rp_budget *budget);

/* A chunk that folds has one round, whose units are the kernel's parts. */
struct rp_cpu_work rp_cpu_fold_round(struct rp_chunk *chunk);
void rp_cpu_fold(const struct rp_chunk *chunk, uint64_t first, uint64_t parts, void *scratch);
