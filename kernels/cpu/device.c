/* The CPU device: a pool of threads that share out the tiles of the chunks in flight. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/list.h"
#include "common/text.h"
#include "kernels/cpu/isa.h"

/* A thread claims at least this much of a chunk at a time: enough to be worth waking it for. */
#define CLAIM_BYTES (192 * RP_KIB)
/* The most scratch that a thread keeps. Rows too long to fill a vector's lanes within it take one lane. */
#define SCRATCH_BYTES (32 * RP_MIB)
/* From this many values on, a tile has left the cache and its empty lanes cost time. */
#define LONG_ROW 16384
/* A claim computes its halo again, so it is at least this many times as long. */
#define CLAIM_HALOS 8
/* The most that a thread may carry across rows, unless that is only a few of them. */
#define CARRIED_BYTES RP_GIB
#define FEW_ROWS 4

/* A chunk in flight. */
struct task {
    struct rp_link link; /* in `open` while it may have rows to claim, in `spare` once it is done */
    struct rp_chunk *chunk;
    const struct rp_variant *variant;
    uint64_t claim_rows, scratch_bytes;
    unsigned workers; /* those that have joined it and not yet left */
    atomic_uint_fast64_t next_row;
};

struct worker {
    struct cpu *cpu;
    pthread_t thread;
    void *scratch;
    uint64_t scratch_bytes;
};

struct cpu {
    struct rp_device base;
    const struct rp_isa *isa;
    struct task *tasks;
    struct worker *workers;
    unsigned worker_count;

    pthread_mutex_t lock; /* over what follows, and each task's link and workers */
    pthread_cond_t wake;
    struct rp_link open, spare;
    bool closing;
};

static struct cpu *cpu_of(struct rp_device *device)
{
    return RP_CONTAINER(device, struct cpu, base);
}

static uint64_t tile_bytes(const struct rp_cpu_program *program, const struct rp_variant *variant)
{
    return program->room * variant->vector_bytes;
}

static uint64_t scratch_bytes(const struct rp_chunk *chunk, const struct rp_variant *variant)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const uint64_t carried = variant->carried_bytes(program->base.plan, chunk->count);
    return rp_round_up(RP_CPU_STRIP_BYTES + 2 * tile_bytes(program, variant) + carried, RP_CPU_ALIGNMENT);
}

/* Variants round differently, so the choice must not depend on what else is running. */
static const struct rp_variant *choose_variant(const struct cpu *cpu, const struct rp_chunk *chunk)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const bool is_double = program->base.plan->is_double;
    const struct rp_variant *wide = cpu->isa->variants[is_double];
    const bool few_long_rows = program->room >= LONG_ROW && chunk->count <= rp_divide_up(wide->lanes, 8);
    if (few_long_rows || scratch_bytes(chunk, wide) > SCRATCH_BYTES)
        return rp_isa_scalar()->variants[is_double];
    return wide;
}

/* One thread takes all the rows where their order counts: in a total, and where one claim's result would
 * overwrite another's halo. Otherwise a power of two, so that in frame-major data threads meet at the edges
 * of cache lines. */
static uint64_t rows_to_claim(const struct rp_chunk *chunk, const struct rp_variant *variant)
{
    const struct rp_cpu_program *program = rp_cpu_program_of(chunk);
    const struct rp_plan *plan = program->base.plan;
    const uint64_t halo = plan->halo.before + plan->halo.after;
    if (plan->total || (halo && rp_chunk_is_in_place(chunk)))
        return chunk->count;
    uint64_t tiles = 1;
    while (tiles * tile_bytes(program, variant) < CLAIM_BYTES || tiles * variant->lanes < CLAIM_HALOS * halo)
        tiles *= 2;
    return tiles * variant->lanes;
}

static void drop_scratch(struct worker *worker)
{
    free(worker->scratch);
    worker->scratch = NULL;
    worker->scratch_bytes = 0;
}

static bool reserve_scratch(struct worker *worker, uint64_t bytes)
{
    if (bytes > worker->scratch_bytes) {
        drop_scratch(worker);
        worker->scratch = aligned_alloc(RP_CPU_ALIGNMENT, bytes);
        worker->scratch_bytes = worker->scratch ? bytes : 0;
    }
    return worker->scratch;
}

/* Claims and runs rows until none is left. False when memory ran out, and some rows were not run. */
static bool run_claims(struct worker *worker, struct task *task)
{
    const struct rp_chunk *chunk = task->chunk;
    const uint64_t rows = chunk->count;
    for (;;) {
        const uint64_t first =
            atomic_fetch_add_explicit(&task->next_row, task->claim_rows, memory_order_relaxed);
        if (first >= rows)
            break;
        if (!reserve_scratch(worker, task->scratch_bytes))
            return false;
        task->variant->run(chunk, first, rp_min(task->claim_rows, rows - first), worker->scratch);
    }
    if (worker->scratch_bytes > SCRATCH_BYTES)
        drop_scratch(worker);
    return true;
}

/* The oldest task with rows to claim, or NULL. Holds the lock. */
static struct task *find_task(struct cpu *cpu)
{
    RP_LIST_EACH (link, &cpu->open) {
        struct task *task = RP_CONTAINER(link, struct task, link);
        if (atomic_load_explicit(&task->next_row, memory_order_relaxed) < task->chunk->count)
            return task;
    }
    return NULL;
}

/* Helps with a task, and ends it if no other worker is left on it. Holds the lock on entry and on return. */
static void join_task(struct worker *worker, struct task *task)
{
    struct cpu *cpu = worker->cpu;
    struct rp_chunk *chunk = task->chunk;
    if (task->workers++ == 0) {
        chunk->stamps[RP_STAMP_UPLOAD] = chunk->stamps[RP_STAMP_COMPUTE] = rp_now_ns();
        chunk->track = (unsigned)(worker - cpu->workers);
    }
    pthread_mutex_unlock(&cpu->lock);
    const bool ran = run_claims(worker, task);
    pthread_mutex_lock(&cpu->lock);

    if (!ran)
        rp_error_set(&chunk->error, RP_FAILED, "out of memory: a thread needs %s to work on rows this long",
                     rp_bytes_text(task->scratch_bytes).text);
    rp_list_remove(&task->link);
    if (--task->workers > 0)
        return;
    rp_list_append(&cpu->spare, &task->link);
    pthread_mutex_unlock(&cpu->lock);
    chunk->stamps[RP_STAMP_DOWNLOAD] = chunk->stamps[RP_STAMP_END] = rp_now_ns();
    chunk->done(chunk);
    pthread_mutex_lock(&cpu->lock);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct cpu *cpu = worker->cpu;
    pthread_setname_np(pthread_self(), "rowpipe-cpu");
    pthread_mutex_lock(&cpu->lock);
    while (!cpu->closing) {
        struct task *task = find_task(cpu);
        if (task)
            join_task(worker, task);
        else
            pthread_cond_wait(&cpu->wake, &cpu->lock);
    }
    pthread_mutex_unlock(&cpu->lock);
    drop_scratch(worker);
    return NULL;
}

static void cpu_submit(struct rp_device *device, struct rp_chunk *chunk)
{
    struct cpu *cpu = cpu_of(device);
    const struct rp_variant *variant = choose_variant(cpu, chunk);
    const uint64_t claim_rows = rows_to_claim(chunk, variant), bytes = scratch_bytes(chunk, variant);
    const uint64_t wanted = rp_min(rp_divide_up(chunk->count, claim_rows), cpu->worker_count);
    chunk->error.code = RP_OK;
    chunk->error.message[0] = '\0';

    pthread_mutex_lock(&cpu->lock);
    assert(!rp_list_empty(&cpu->spare) && "more chunks than the device's depth");
    struct task *task = RP_CONTAINER(rp_list_pop(&cpu->spare), struct task, link);
    task->chunk = chunk;
    task->variant = variant;
    task->claim_rows = claim_rows;
    task->scratch_bytes = bytes;
    atomic_store_explicit(&task->next_row, 0, memory_order_relaxed);
    rp_list_append(&cpu->open, &task->link);
    /* Under the lock, because once the chunk is done the device may be closed. */
    for (uint64_t woken = 0; woken < wanted; woken++)
        pthread_cond_signal(&cpu->wake);
    pthread_mutex_unlock(&cpu->lock);
}

static struct rp_program *cpu_prepare(struct rp_device *device, const struct rp_plan *plan,
                                      uint64_t chunk_rows, struct rp_error *error)
{
    const uint64_t carried = rp_isa_scalar()->variants[plan->is_double]->carried_bytes(plan, chunk_rows);
    if (carried > CARRIED_BYTES && carried / FEW_ROWS > plan->widest_bytes) {
        rp_error_set(error, RP_LIMIT,
                     "the chain's stencils would keep %s of rows, past the CPU device's limit of %s; use "
                     "fewer taps, or shorter rows",
                     rp_bytes_text(carried).text, rp_bytes_text(CARRIED_BYTES).text);
        return NULL;
    }
    struct rp_cpu_program *program =
        rp_cpu_program_make(plan, cpu_of(device)->isa->variants[plan->is_double], error);
    return program ? &program->base : NULL;
}

static void cpu_release(struct rp_device *device, struct rp_program *program)
{
    rp_cpu_program_free(RP_CONTAINER(program, struct rp_cpu_program, base));
}

static void cpu_close(struct rp_device *device)
{
    struct cpu *cpu = cpu_of(device);
    pthread_mutex_lock(&cpu->lock);
    cpu->closing = true;
    pthread_cond_broadcast(&cpu->wake);
    pthread_mutex_unlock(&cpu->lock);
    for (unsigned each = 0; each < cpu->worker_count; each++)
        pthread_join(cpu->workers[each].thread, NULL);
    pthread_cond_destroy(&cpu->wake);
    pthread_mutex_destroy(&cpu->lock);
    free(cpu->workers);
    free(cpu->tasks);
    free(cpu);
}

static const struct rp_device_ops cpu_ops = {
    .prepare = cpu_prepare,
    .release = cpu_release,
    .submit = cpu_submit,
    .close = cpu_close,
};

static bool start_workers(struct cpu *cpu, unsigned threads, struct rp_error *error)
{
    cpu->tasks = calloc(cpu->base.depth, sizeof *cpu->tasks);
    cpu->workers = calloc(threads, sizeof *cpu->workers);
    if (!cpu->tasks || !cpu->workers)
        return rp_out_of_memory(error);
    for (unsigned each = 0; each < cpu->base.depth; each++)
        rp_list_append(&cpu->spare, &cpu->tasks[each].link);
    for (; cpu->worker_count < threads; cpu->worker_count++) {
        struct worker *worker = &cpu->workers[cpu->worker_count];
        worker->cpu = cpu;
        const int failure = pthread_create(&worker->thread, NULL, work, worker);
        if (failure)
            return rp_fail(error, RP_FAILED, "cannot start %u CPU threads: %s", threads, strerror(failure));
    }
    return true;
}

struct rp_device *rp_cpu_open(const struct rp_cpu_options *options, struct rp_error *error)
{
    const struct rp_isa *isa = rp_isa_find(options->isa, error);
    if (!isa)
        return NULL;
    struct cpu *cpu = malloc(sizeof *cpu);
    if (!cpu) {
        rp_error_set(error, RP_FAILED, "out of memory");
        return NULL;
    }
    const unsigned threads = options->threads ? options->threads : rp_core_count();
    *cpu = (struct cpu){
        /* A chunk of long rows is work for one thread alone, and the next should already be waiting. */
        .base = {.ops = &cpu_ops, .depth = threads + 2},
        .isa = isa,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
    };
    snprintf(cpu->base.name, sizeof cpu->base.name, "cpu (%u thread%s, %s)", threads, threads == 1 ? "" : "s",
             isa->name);
    rp_list_init(&cpu->open);
    rp_list_init(&cpu->spare);
    if (!start_workers(cpu, threads, error)) {
        cpu_close(&cpu->base);
        return NULL;
    }
    return &cpu->base;
}
