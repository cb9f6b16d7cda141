/* Grains are numbered in the order that they were offered, from chunk to chunk, so the queue is two counters,
 * and a thread claims the oldest work by moving one of them. Only those who submit take a lock. */
#include "kernels/cpu/pool.h"

#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/spin.h"
#include "common/text.h"
#include "kernels/cpu/subtotals.h"

/* A claim's first tile is not prefetched, so claims are long until the queue is nearly empty. */
#define MOST_GRAINS 4
/* Waking a thread stalls the waker, so each wakes only this many, and those wake the rest. */
#define WAKES_EACH 4
#define HUGE_PAGE (2 * RP_MIB)

/* A chunk in flight. */
struct task {
    struct rp_cpu_work work;
    struct rp_subtotals *subtotals; /* under `total`, if there are several grains */
    uint64_t first_grain;
    atomic_uint_fast64_t end_grain; /* the only field that may be read without a claim on the task */
    atomic_uint_fast64_t unfinished;
    atomic_bool is_taken, lacked_memory;
};

struct grain_claim {
    struct task *task;
    uint64_t first_grain, grains;
};

struct pool_thread {
    struct rp_cpu_pool *pool;
    pthread_t thread;
    struct rp_spinner spinner;
    void *scratch;
    uint64_t scratch_bytes;
};

struct rp_cpu_pool {
    struct task *tasks;
    struct pool_thread *workers;
    struct rp_budget *budget;
    unsigned depth, threads, started;
    pthread_mutex_t submitting;
    sem_t wake;
    struct pool_thread guest; /* for a caller that runs a chunk itself */
    atomic_bool has_guest;

    atomic_uint_fast64_t offered, claimed; /* grains */
    atomic_uint seeking;                   /* threads that have no claim, but are awake or being woken */
    atomic_uint sleeping;
    atomic_bool closing;
};

static uint64_t unclaimed(struct rp_cpu_pool *pool)
{
    const uint64_t claimed = pool->claimed; /* first, so that it cannot have passed the other */
    return pool->offered - claimed;
}

/* The task that ends first after this grain. Those that are being replaced end before it or after all others.
 */
static struct task *task_of(struct rp_cpu_pool *pool, uint64_t grain, uint64_t *end)
{
    struct task *found = NULL;
    *end = UINT64_MAX;
    for (struct task *task = pool->tasks; task < pool->tasks + pool->depth; task++) {
        const uint64_t its_end = task->end_grain;
        if (its_end > grain && its_end < *end) {
            *end = its_end;
            found = task;
        }
    }
    return found;
}

/* If the exchange succeeds, the grain was unclaimed all along, and so its task was in place. */
static bool take_claim(struct rp_cpu_pool *pool, struct grain_claim *claim)
{
    uint64_t first = pool->claimed;
    for (uint64_t offered, end; (offered = pool->offered) > first;) {
        claim->task = task_of(pool, first, &end);
        const uint64_t share = rp_max(1, (offered - first) / (2 * (uint64_t)pool->threads));
        claim->first_grain = first;
        claim->grains = rp_min(rp_min(share, MOST_GRAINS), end - first);
        if (atomic_compare_exchange_strong(&pool->claimed, &first, first + claim->grains))
            return true;
    }
    return false;
}

static bool take_sleeper(struct rp_cpu_pool *pool)
{
    for (unsigned sleeping = pool->sleeping; sleeping > 0;)
        if (atomic_compare_exchange_weak(&pool->sleeping, &sleeping, sleeping - 1))
            return true;
    return false;
}

/* Wakes threads for the grains that no other is on its way to. */
static void recruit(struct rp_cpu_pool *pool)
{
    for (unsigned woken = 0; woken < WAKES_EACH && unclaimed(pool) > pool->seeking; woken++) {
        if (!take_sleeper(pool))
            return;
        pool->seeking++;
        sem_post(&pool->wake);
    }
}

/* Work that was offered while this thread still counted as seeking woke nobody, so it looks once more. */
static void sleep_until_recruited(struct rp_cpu_pool *pool)
{
    pool->seeking--;
    pool->sleeping++;
    if (unclaimed(pool) && take_sleeper(pool))
        pool->seeking++;
    else
        while (sem_wait(&pool->wake) != 0) {
        }
}

/* False when the pool closes. */
static bool wait_for_claim(struct pool_thread *worker, struct grain_claim *claim)
{
    struct rp_cpu_pool *pool = worker->pool;
    pool->seeking++;
    rp_spin_from(&worker->spinner, rp_now_ns());
    while (!take_claim(pool, claim)) {
        if (pool->closing)
            return false;
        if (!rp_spin(&worker->spinner))
            sleep_until_recruited(pool);
    }
    pool->seeking--;
    return true;
}

static void drop_scratch(struct pool_thread *worker)
{
    free(worker->scratch);
    worker->scratch = NULL;
    worker->scratch_bytes = 0;
}

/* A long transform strides over more small pages than the processor can remember. */
static bool reserve_scratch(struct pool_thread *worker, uint64_t bytes)
{
    if (bytes <= worker->scratch_bytes)
        return true;
    drop_scratch(worker);
    const uint64_t alignment = bytes < HUGE_PAGE ? RP_CPU_ALIGNMENT : HUGE_PAGE;
    bytes = rp_round_up(bytes, alignment);
    worker->scratch = aligned_alloc(alignment, bytes);
    if (!worker->scratch)
        return false;
    if (alignment == HUGE_PAGE)
        madvise(worker->scratch, bytes, MADV_HUGEPAGE);
    worker->scratch_bytes = bytes;
    return true;
}

static void stamp_start(struct rp_chunk *chunk, unsigned track)
{
    chunk->stamps[RP_STAMP_UPLOAD] = chunk->stamps[RP_STAMP_COMPUTE] = rp_now_ns();
    chunk->track = track;
}

static void stamp_end(struct rp_chunk *chunk)
{
    chunk->stamps[RP_STAMP_DOWNLOAD] = chunk->stamps[RP_STAMP_END] = rp_now_ns();
}

static void finish(struct task *task)
{
    struct rp_chunk *chunk = task->work.chunk;
    if (task->lacked_memory)
        rp_error_set(&chunk->error, RP_FAILED, "out of memory: a thread needs %s to work on rows this long",
                     rp_bytes_text(task->work.scratch_bytes).text);
    else if (task->subtotals)
        rp_subtotals_add(task->subtotals, chunk);
    free(task->subtotals);
    task->is_taken = false;
    stamp_end(chunk);
    chunk->done(chunk);
}

/* The program has reserved room for its loan, so at worst this waits for other threads' to return. */
static bool borrow(struct rp_cpu_pool *pool, uint64_t bytes)
{
    struct rp_error error;
    return rp_budget_take(pool->budget, bytes, RP_LENT, &error);
}

static void run_claim(struct pool_thread *worker, const struct grain_claim *claim)
{
    struct task *task = claim->task;
    const struct rp_cpu_work *work = &task->work;
    struct rp_chunk *chunk = work->chunk;
    const uint64_t first = (claim->first_grain - task->first_grain) * work->grain_rows,
                   rows = rp_min(claim->grains * work->grain_rows, chunk->count - first);
    if (first == 0)
        stamp_start(chunk, (unsigned)(worker - worker->pool->workers));
    const uint64_t loan = rp_cpu_scratch_loan(work->scratch_bytes);
    const bool lent = !loan || borrow(worker->pool, loan);
    if (task->lacked_memory || !lent || !reserve_scratch(worker, work->scratch_bytes))
        task->lacked_memory = true;
    else if (task->subtotals)
        rp_subtotals_run(task->subtotals, work, first, rows, worker->scratch);
    else
        work->variant->run(chunk, first, rows, worker->scratch);
    if (loan && lent) {
        drop_scratch(worker);
        rp_budget_give(worker->pool->budget, loan, RP_LENT);
    }
    if (atomic_fetch_sub(&task->unfinished, claim->grains) == claim->grains)
        finish(task);
}

static void *work(void *argument)
{
    struct pool_thread *worker = argument;
    struct rp_cpu_pool *pool = worker->pool;
    pthread_setname_np(pthread_self(), "rowpipe-cpu");
    struct grain_claim claim = {0};
    while (take_claim(pool, &claim) || wait_for_claim(worker, &claim)) {
        recruit(pool);
        run_claim(worker, &claim);
    }
    drop_scratch(worker);
    return NULL;
}

void rp_cpu_pool_submit(struct rp_cpu_pool *pool, const struct rp_cpu_work *work)
{
    const uint64_t grains = rp_divide_up(work->chunk->count, work->grain_rows);
    const bool is_shared_total = grains > 1 && work->chunk->program->plan->total;
    struct rp_subtotals *subtotals = is_shared_total ? rp_subtotals_make(work->chunk, grains) : NULL;
    pthread_mutex_lock(&pool->submitting);
    struct task *task = pool->tasks;
    while (task->is_taken) {
        task++;
        assert(task < pool->tasks + pool->depth && "more chunks than the device's depth");
    }
    task->work = *work;
    task->first_grain = pool->offered;
    task->unfinished = grains;
    task->is_taken = true;
    task->subtotals = subtotals;
    task->lacked_memory = is_shared_total && !subtotals;
    task->end_grain = task->first_grain + grains;
    pool->offered += grains;
    /* Under the lock, because once the chunk is done the pool may be closed. */
    recruit(pool);
    pthread_mutex_unlock(&pool->submitting);
}

bool rp_cpu_pool_run(struct rp_cpu_pool *pool, const struct rp_cpu_work *work)
{
    if (atomic_exchange(&pool->has_guest, true))
        return false;
    struct rp_chunk *chunk = work->chunk;
    const bool has_scratch = reserve_scratch(&pool->guest, work->scratch_bytes);
    if (has_scratch) {
        stamp_start(chunk, pool->threads);
        work->variant->run(chunk, 0, chunk->count, pool->guest.scratch);
        stamp_end(chunk);
    }
    pool->has_guest = false;
    return has_scratch;
}

void rp_cpu_pool_close(struct rp_cpu_pool *pool)
{
    pthread_mutex_lock(&pool->submitting);
    pool->closing = true;
    pthread_mutex_unlock(&pool->submitting);
    for (unsigned each = 0; each < pool->started; each++)
        sem_post(&pool->wake);
    for (unsigned each = 0; each < pool->started; each++)
        pthread_join(pool->workers[each].thread, NULL);
    drop_scratch(&pool->guest);
    sem_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->submitting);
    free(pool->workers);
    free(pool->tasks);
    free(pool);
}

static bool start_workers(struct rp_cpu_pool *pool, struct rp_error *error)
{
    pool->tasks = calloc(pool->depth, sizeof *pool->tasks);
    pool->workers = calloc(pool->threads, sizeof *pool->workers);
    if (!pool->tasks || !pool->workers)
        return rp_out_of_memory(error);
    for (; pool->started < pool->threads; pool->started++) {
        struct pool_thread *worker = &pool->workers[pool->started];
        worker->pool = pool;
        rp_spinner_init(&worker->spinner);
        const int failure = pthread_create(&worker->thread, NULL, work, worker);
        if (failure)
            return rp_fail(error, RP_FAILED, "cannot start %u CPU threads: %s", pool->threads,
                           strerror(failure));
    }
    return true;
}

struct rp_cpu_pool *rp_cpu_pool_open(unsigned threads, unsigned depth, struct rp_budget *budget,
                                     struct rp_error *error)
{
    struct rp_cpu_pool *pool = malloc(sizeof *pool);
    if (!pool) {
        rp_out_of_memory(error);
        return NULL;
    }
    *pool = (struct rp_cpu_pool){
        .budget = budget,
        .depth = depth,
        .threads = threads,
        .submitting = PTHREAD_MUTEX_INITIALIZER,
    };
    sem_init(&pool->wake, 0, 0);
    if (start_workers(pool, error))
        return pool;
    rp_cpu_pool_close(pool);
    return NULL;
}
