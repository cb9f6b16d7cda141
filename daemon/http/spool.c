#include "daemon/http/spool.h"

#include <string.h>
#include <sys/mman.h>

#include "common/text.h"
#include "common/util.h"

static bool map(struct rp_spool *spool, uint64_t capacity)
{
    void *data = spool->data
                     ? mremap(spool->data, spool->capacity, capacity, MREMAP_MAYMOVE)
                     : mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return false;
    madvise(data, capacity, MADV_HUGEPAGE); /* a hint: faults on small pages cost more than the copy */
    spool->data = data;
    spool->capacity = capacity;
    return true;
}

bool rp_spool_reserve(struct rp_spool *spool, uint64_t capacity, struct rp_error *error)
{
    if (capacity <= spool->capacity)
        return true;
    struct rp_spool_budget *budget = spool->budget;
    const uint64_t more = capacity - spool->capacity;
    const uint64_t together = capacity + spool->sibling->capacity;
    if (atomic_fetch_add(&budget->used, more) + more > budget->most)
        rp_error_set(error, together > budget->most ? RP_LIMIT : RP_BUSY,
                     "no room to hold %s; http.spool is %s", rp_bytes_text(together).text,
                     rp_bytes_text(budget->most).text);
    else if (map(spool, capacity))
        return true;
    else
        (void)rp_out_of_memory(error);
    budget->used -= more;
    return false;
}

bool rp_spool_append(struct rp_spool *spool, const void *data, uint64_t size, struct rp_error *error)
{
    if (!rp_spool_reserve(spool, spool->size + size, error))
        return false;
    if (size)
        memcpy(spool->data + spool->size, data, size);
    spool->size += size;
    return true;
}

void rp_spool_clear(struct rp_spool *spool)
{
    if (spool->data)
        munmap(spool->data, spool->capacity);
    spool->budget->used -= spool->capacity;
    *spool = (struct rp_spool){spool->budget, spool->sibling};
}
