/* Each tier has a queue of grains, and a thread shares its time equally between those that have work. It
 * turns to a lighter tier even in the middle of a grain, at a checkpoint. Only those who submit take
 * a lock. */
#include "kernels/cpu/device/pool.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/spin.h"
#include "common/text.h"
#include "kernels/cpu/base/checkpoint.h"
#include "kernels/cpu/device/grain_queue.h"
#include "kernels/cpu/device/passes.h"

/* Waking a thread stalls the waker, so each wakes only this many, and those wake the rest. */
#define WAKES_EACH 4
/* A tier that has been idle may run this long before a heavier one has its share again. */
#define HEAD_START_NS (20 * RP_NS_PER_MS)
/* The most scratch that a thread keeps for grains that interrupt another. */
#define KEPT_INNER_BYTES (2 * RP_MIB)
/* How often an idle thread tries again for grains that have no room to borrow their scratch. */
#define BORROWER_PAUSE_US 100
/* How often a busy thread notes progress, and looks for cancelled chunks that no thread has reached. */
#define REVIEW_EVERY_NS (5 * RP_NS_PER_MS)
/* For this long after two clients' chunks have met, a busy thread offers its core at intervals. If another
 * keeps it for long, the next offer is put off. */
#define SHARED_NS (100 * RP_NS_PER_MS)
#define OFFER_EVERY_NS 250000
#define LONGEST_ABSENCE_NS RP_NS_PER_MS
#define CROWDED_NS (50 * RP_NS_PER_MS)

struct pool_thread {
    struct rp_cpu_pool *pool;
    pthread_t thread;
    struct rp_spinner spinner;
    uint64_t used_ns[RP_TIER_COUNT];
    uint64_t next_offer_ns, next_review_ns;
    unsigned open_turns;
    struct rp_cpu_scratch scratch[RP_TIER_COUNT]; /* for each of those, the outermost first */
};

/* A thread's work on one claim. */
struct turn {
    struct pool_thread *worker;
    const struct turn *interrupted; /* by this one, or NULL */
    enum rp_tier tier;
    struct rp_grain_claim claim;
    struct rp_cpu_scratch *scratch;
    uint64_t resumed_ns, used_ns;
};

struct rp_cpu_pool {
    struct pool_thread *workers;
    struct rp_budget *budget;
    unsigned threads, started;
    pthread_mutex_t submitting;
    const void *last_client; /* under `submitting` */
    atomic_uint_fast64_t shared_until_ns;
    sem_t wake;
    struct rp_cpu_scratch guest_scratch; /* for a caller that runs a chunk itself */
    atomic_bool has_guest;
    struct rp_cpu_spares spares;

    struct rp_grain_queue queues[RP_TIER_COUNT];
    atomic_uint seeking; /* threads that have no claim, but are awake or being woken */
    atomic_uint sleeping;
    atomic_bool closing;
};

static uint64_t unclaimed(struct rp_cpu_pool *pool)
{
    uint64_t grains = 0;
    for (enum rp_tier tier = RP_TIER_LIGHT; tier < RP_TIER_COUNT; tier++)
        grains += pool->queues[tier].unclaimed;
    return grains;
}

/* Claims grains of the tier that this thread has served least, among those before `end` that have had no more
 * than `most_ns`. */
static bool take_turn(struct pool_thread *worker, enum rp_tier end, uint64_t most_ns, struct turn *turn)
{
    struct rp_cpu_pool *pool = worker->pool;
    for (bool tried[RP_TIER_COUNT] = {0};;) {
        enum rp_tier chosen = end;
        uint64_t least_ns = most_ns;
        for (enum rp_tier tier = end; tier-- > RP_TIER_LIGHT;)
            if (!tried[tier] && worker->used_ns[tier] <= least_ns && pool->queues[tier].unclaimed) {
                chosen = tier;
                least_ns = worker->used_ns[tier];
            }
        if (chosen == end)
            return false;
        *turn = (struct turn){.worker = worker, .tier = chosen};
        if (rp_claim_grains(&pool->queues[chosen], pool->threads, pool->budget, &turn->claim))
            return true;
        tried[chosen] = true;
    }
}

static bool take_any_turn(struct pool_thread *worker, struct turn *turn)
{
    return take_turn(worker, RP_TIER_COUNT, UINT64_MAX, turn);
}

/* Counts the time since the turn last resumed. Other tiers save up no claim to it, but for their
 * head start. */
static void charge(struct turn *turn, uint64_t now_ns)
{
    uint64_t *used_ns = turn->worker->used_ns;
    for (enum rp_tier tier = RP_TIER_LIGHT; tier < RP_TIER_COUNT; tier++) {
        const uint64_t head_start_ns = tier < turn->tier ? HEAD_START_NS : 0;
        used_ns[tier] = rp_max(used_ns[tier] + head_start_ns, used_ns[turn->tier]) - head_start_ns;
    }
    used_ns[turn->tier] += now_ns - turn->resumed_ns;
    turn->used_ns += now_ns - turn->resumed_ns;
    turn->resumed_ns = now_ns;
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
static bool wait_for_turn(struct pool_thread *worker, struct turn *turn)
{
    struct rp_cpu_pool *pool = worker->pool;
    pool->seeking++;
    rp_spin_from(&worker->spinner, rp_now_ns());
    while (!take_any_turn(worker, turn)) {
        if (pool->closing)
            return false;
        if (rp_spin(&worker->spinner))
            continue;
        if (unclaimed(pool))
            usleep(BORROWER_PAUSE_US);
        else
            sleep_until_recruited(pool);
    }
    pool->seeking--;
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

static void finish(struct rp_cpu_pool *pool, struct rp_cpu_task *task)
{
    struct rp_chunk *chunk = task->work.chunk;
    if (task->workspace_loan) {
        rp_cpu_spares_give(&pool->spares, &task->workspace);
        rp_budget_give(pool->budget, task->workspace_loan, RP_LENT);
        task->workspace_loan = 0;
    }
    if (task->lacked_memory)
        rp_error_set(&chunk->error, RP_FAILED, "out of memory: a thread needs %s to work on rows this long",
                     rp_bytes_text(task->work.scratch_bytes + task->work.workspace_bytes).text);
    else if (task->was_abandoned)
        rp_error_set(&chunk->error, RP_CANCELLED, "the chunk was cancelled");
    else if (task->subtotals)
        rp_subtotals_add(task->subtotals, chunk);
    chunk->used_ns = rp_divide_up(task->thread_ns, pool->threads);
    free(task->subtotals);
    task->is_taken = false;
    stamp_end(chunk);
    chunk->done(chunk);
}

static struct rp_grain_queue *queue_of(struct rp_cpu_pool *pool, const struct rp_chunk *chunk)
{
    return &pool->queues[rp_max(chunk->tier, RP_TIER_LIGHT)];
}

/* Ends so many of the task's grains, or a hold on it. */
static void release(struct rp_cpu_pool *pool, struct rp_cpu_task *task, uint64_t count)
{
    if (atomic_fetch_sub(&task->unfinished, count) != count)
        return;
    if (task->lacked_memory || task->was_abandoned || !rp_cpu_next_round(&task->work)) {
        finish(pool, task);
        return;
    }
    pthread_mutex_lock(&pool->submitting);
    rp_offer_round(queue_of(pool, task->work.chunk), task);
    recruit(pool);
    pthread_mutex_unlock(&pool->submitting);
}

static void stamp_if_first(const struct pool_thread *worker, const struct rp_grain_claim *claim)
{
    if (claim->first_grain == claim->task->opening_grain)
        stamp_start(claim->task->work.chunk, (unsigned)(worker - worker->pool->workers));
}

/* A chunk may wait for hours behind another. It has not hung, and if it is cancelled it need wait
 * no longer. */
static void review_queue(const struct pool_thread *worker, struct rp_grain_queue *queue, uint64_t now_ns)
{
    for (struct rp_cpu_task *task = queue->tasks; task < queue->tasks + queue->depth; task++) {
        if (!rp_hold_waiting_task(task))
            continue;
        rp_chunk_note_progress(task->work.chunk, now_ns);
        struct rp_grain_claim dropped;
        if (rp_chunk_is_cancelled(task->work.chunk) && rp_claim_rest(queue, task, &dropped)) {
            stamp_if_first(worker, &dropped);
            task->was_abandoned = true;
            task->unfinished -= dropped.grains;
        }
        release(worker->pool, task, 1);
    }
}

/* `open` is the thread's innermost turn, or NULL between turns. */
static void review_chunks(struct pool_thread *worker, const struct turn *open, uint64_t now_ns)
{
    if (now_ns < worker->next_review_ns)
        return;
    worker->next_review_ns = now_ns + REVIEW_EVERY_NS;
    for (; open; open = open->interrupted)
        rp_chunk_note_progress(open->claim.task->work.chunk, now_ns);
    for (enum rp_tier tier = RP_TIER_LIGHT; tier < RP_TIER_COUNT; tier++)
        review_queue(worker, &worker->pool->queues[tier], now_ns);
}

/* With every core busy, the system would otherwise take this one at a tick of its clock, for milliseconds and
 * in the middle of a light grain. Call it where the thread holds none. */
static void offer_core(struct turn *turn)
{
    const uint64_t before_ns = turn->resumed_ns;
    if (before_ns < turn->worker->next_offer_ns || before_ns > turn->worker->pool->shared_until_ns)
        return;
    sched_yield();
    turn->resumed_ns = rp_now_ns();
    turn->worker->next_offer_ns =
        turn->resumed_ns + (turn->resumed_ns - before_ns > LONGEST_ABSENCE_NS ? CROWDED_NS : OFFER_EVERY_NS);
}

static void run_turn(struct turn *turn);

/* Runs lighter tiers' grains until they have had as much time as this turn's. */
static void give_way(struct turn *turn)
{
    struct pool_thread *worker = turn->worker;
    const uint64_t most_ns = worker->used_ns[turn->tier];
    for (struct turn lighter; take_turn(worker, turn->tier, most_ns, &lighter);) {
        lighter.interrupted = turn;
        run_turn(&lighter);
        turn->resumed_ns = lighter.resumed_ns;
    }
}

static bool at_checkpoint(void *context)
{
    struct turn *turn = context;
    if (turn->tier > RP_TIER_LIGHT) {
        charge(turn, rp_now_ns());
        review_chunks(turn->worker, turn, turn->resumed_ns);
        give_way(turn);
        offer_core(turn);
    }
    return !rp_chunk_is_cancelled(turn->claim.task->work.chunk);
}

static void run_grains(void *context)
{
    const struct turn *turn = context;
    const struct rp_cpu_task *task = turn->claim.task;
    const struct rp_cpu_work *work = &task->work;
    const uint64_t first = (turn->claim.first_grain - task->first_grain) * work->grain_units,
                   units = rp_min(turn->claim.grains * work->grain_units, work->units - first);
    if (work->mode != RP_BY_ROWS)
        rp_cpu_run_round(work, first, units, turn->scratch->data);
    else if (task->subtotals)
        rp_subtotals_run(task->subtotals, work, first, units, turn->scratch->data);
    else
        work->variant->run(work->chunk, first, units, turn->scratch->data);
}

/* The claim's loan becomes the task's, until its chunk ends. */
static bool take_workspace(struct turn *turn)
{
    struct rp_cpu_task *task = turn->claim.task;
    task->workspace_loan = turn->claim.loan;
    turn->claim.loan = 0;
    task->workspace = rp_cpu_spares_take(&turn->worker->pool->spares, task->workspace_loan);
    const bool has_room = rp_cpu_scratch_reserve(&task->workspace, task->workspace_loan);
    task->work.workspace = task->workspace.data;
    return has_room;
}

/* False if memory was short, or the chunk was cancelled. */
static bool run_in_scratch(struct turn *turn)
{
    if (turn->claim.task->work.mode == RP_BORROWING)
        return take_workspace(turn);
    return rp_cpu_scratch_reserve(turn->scratch, turn->claim.task->work.scratch_bytes) &&
           rp_run_with_checkpoints(run_grains, at_checkpoint, turn);
}

static void run_turn(struct turn *turn)
{
    struct pool_thread *worker = turn->worker;
    struct rp_cpu_task *task = turn->claim.task;
    struct rp_chunk *chunk = task->work.chunk;
    recruit(worker->pool);
    stamp_if_first(worker, &turn->claim);
    turn->resumed_ns = rp_now_ns();
    turn->scratch = &worker->scratch[worker->open_turns++];
    if (task->lacked_memory || rp_chunk_is_cancelled(chunk) || !run_in_scratch(turn)) {
        if (rp_chunk_is_cancelled(chunk))
            task->was_abandoned = true;
        else
            task->lacked_memory = true;
    }
    if (turn->claim.loan) {
        rp_cpu_scratch_drop(turn->scratch);
        rp_budget_give(worker->pool->budget, turn->claim.loan, RP_LENT);
    }
    if (worker->scratch[worker->open_turns].bytes > KEPT_INNER_BYTES)
        rp_cpu_scratch_drop(&worker->scratch[worker->open_turns]);
    worker->open_turns--;
    charge(turn, rp_now_ns());
    task->thread_ns += turn->used_ns;
    release(worker->pool, task, turn->claim.grains);
    review_chunks(worker, turn->interrupted, turn->resumed_ns);
}

static void *work(void *argument)
{
    struct pool_thread *worker = argument;
    pthread_setname_np(pthread_self(), "rowpipe-cpu");
    for (struct turn turn; take_any_turn(worker, &turn) || wait_for_turn(worker, &turn);) {
        run_turn(&turn);
        offer_core(&turn);
    }
    for (size_t each = 0; each < RP_COUNT(worker->scratch); each++)
        rp_cpu_scratch_drop(&worker->scratch[each]);
    return NULL;
}

void rp_cpu_pool_submit(struct rp_cpu_pool *pool, const struct rp_cpu_work *work)
{
    pthread_mutex_lock(&pool->submitting);
    if (work->chunk->client != pool->last_client && pool->seeking + pool->sleeping < pool->threads)
        pool->shared_until_ns = rp_now_ns() + SHARED_NS;
    pool->last_client = work->chunk->client;
    rp_offer_grains(queue_of(pool, work->chunk), work);
    /* Under the lock, because once the chunk is done the pool may be closed. */
    recruit(pool);
    pthread_mutex_unlock(&pool->submitting);
}

bool rp_cpu_pool_run(struct rp_cpu_pool *pool, const struct rp_cpu_work *work)
{
    if (atomic_exchange(&pool->has_guest, true))
        return false;
    struct rp_chunk *chunk = work->chunk;
    const bool has_scratch = rp_cpu_scratch_reserve(&pool->guest_scratch, work->scratch_bytes);
    if (has_scratch) {
        stamp_start(chunk, pool->threads);
        work->variant->run(chunk, 0, chunk->count, pool->guest_scratch.data);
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
    rp_cpu_scratch_drop(&pool->guest_scratch);
    rp_cpu_spares_destroy(&pool->spares);
    sem_destroy(&pool->wake);
    pthread_mutex_destroy(&pool->submitting);
    free(pool->workers);
    for (enum rp_tier tier = RP_TIER_LIGHT; tier < RP_TIER_COUNT; tier++)
        free(pool->queues[tier].tasks);
    free(pool);
}

static bool make_queues(struct rp_cpu_pool *pool, const struct rp_device *device, struct rp_error *error)
{
    for (enum rp_tier tier = RP_TIER_LIGHT; tier < RP_TIER_COUNT; tier++) {
        struct rp_grain_queue *queue = &pool->queues[tier];
        queue->depth = device->depths[tier];
        queue->tasks = calloc(queue->depth, sizeof *queue->tasks);
        if (!queue->tasks)
            return rp_out_of_memory(error);
    }
    return true;
}

static bool start_workers(struct rp_cpu_pool *pool, struct rp_error *error)
{
    pool->workers = calloc(pool->threads, sizeof *pool->workers);
    if (!pool->workers)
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

struct rp_cpu_pool *rp_cpu_pool_open(const struct rp_device *device, unsigned threads,
                                     struct rp_budget *budget, struct rp_error *error)
{
    struct rp_cpu_pool *pool = malloc(sizeof *pool);
    if (!pool) {
        rp_out_of_memory(error);
        return NULL;
    }
    *pool = (struct rp_cpu_pool){
        .budget = budget,
        .threads = threads,
        .submitting = PTHREAD_MUTEX_INITIALIZER,
        .spares.lock = PTHREAD_MUTEX_INITIALIZER,
    };
    sem_init(&pool->wake, 0, 0);
    if (make_queues(pool, device, error) && start_workers(pool, error))
        return pool;
    rp_cpu_pool_close(pool);
    return NULL;
}
