#include "kernels/cpu/scratch.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "kernels/cpu/program.h"

/* A long transform strides over more small pages than the processor can remember. */
#define HUGE_PAGE (2 * RP_MIB)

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
