#include "kernels/cpu/device/scratch.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "kernels/cpu/base/program.h"

/* A long transform strides over more small pages than the processor can remember. */
#define HUGE_PAGE (2 * RP_MIB)
#define LARGEST_SPARE (64 * RP_MIB)

bool rp_cpu_scratch_reserve(struct rp_cpu_scratch *scratch, uint64_t bytes)
{
    if (bytes <= scratch->bytes)
        return true;
    rp_cpu_scratch_drop(scratch);
    const uint64_t alignment = bytes < HUGE_PAGE ? RP_CPU_ALIGNMENT : HUGE_PAGE;
    bytes = rp_round_up(bytes, alignment);
    scratch->data = aligned_alloc(alignment, bytes);
    if (!scratch->data)
        return false;
    if (alignment == HUGE_PAGE)
        madvise(scratch->data, bytes, MADV_HUGEPAGE);
    scratch->bytes = bytes;
    return true;
}

void rp_cpu_scratch_drop(struct rp_cpu_scratch *scratch)
{
    free(scratch->data);
    *scratch = (struct rp_cpu_scratch){0};
}

struct rp_cpu_scratch rp_cpu_spares_take(struct rp_cpu_spares *spares, uint64_t bytes)
{
    struct rp_cpu_scratch taken = {0};
    pthread_mutex_lock(&spares->lock);
    for (size_t i = 0; i < RP_COUNT(spares->each) && !taken.data; i++) {
        if (spares->each[i].bytes >= bytes && spares->each[i].bytes <= 2 * bytes + HUGE_PAGE) {
            taken = spares->each[i];
            spares->each[i] = (struct rp_cpu_scratch){0};
        }
    }
    pthread_mutex_unlock(&spares->lock);
    return taken;
}

/* The newest come first. */
void rp_cpu_spares_give(struct rp_cpu_spares *spares, struct rp_cpu_scratch *scratch)
{
    pthread_mutex_lock(&spares->lock);
    for (size_t i = 0; i < RP_COUNT(spares->each) && scratch->data && scratch->bytes <= LARGEST_SPARE; i++) {
        const struct rp_cpu_scratch older = spares->each[i];
        spares->each[i] = *scratch;
        *scratch = older;
    }
    pthread_mutex_unlock(&spares->lock);
    rp_cpu_scratch_drop(scratch);
}

void rp_cpu_spares_destroy(struct rp_cpu_spares *spares)
{
    for (size_t i = 0; i < RP_COUNT(spares->each); i++)
        rp_cpu_scratch_drop(&spares->each[i]);
    pthread_mutex_destroy(&spares->lock);
}
