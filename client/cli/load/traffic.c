#include "client/cli/load/traffic.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/print.h"
#include "common/util.h"

#define NEVER UINT64_MAX

enum {
    MOST_THREADS = 8,
    PROGRESS_NS = 250 * 1000 * 1000,
    MOST_UNANSWERED = 3, /* jobs in a row that found no daemon; then the caller gives up */
    /* A result is checked a slice at a time, so that the thread's other jobs are seen to end on time. */
    SLICE_BYTES = 128 * 1024,
};

enum stage { WAITING, RUNNING, CHECKING, FINISHED };

struct caller_state {
    const struct caller *caller;
    bool alone; /* the thread's only caller, so it blocks in the library as most programs do */
    enum stage stage;
    uint64_t number; /* of the job at hand; the callers take the numbers in turn */
    rowpipe_job *job;
    uint64_t due_ns, wake_ns;
    size_t checked;
    bool failed, wrong;
    unsigned unanswered;
};

struct round {
    const struct traffic_plan *traffic;
    uint64_t began_ns, deadline_ns;

    pthread_mutex_t lock; /* for the rest */
    struct outcome *outcome;
    size_t in_flight;
    uint64_t busy_since_ns, busy_ns;
};

struct load_thread {
    struct round *round;
    struct caller_state *state;
    struct pollfd *polls;
    size_t count;
    pthread_t thread;
};

void caller_poison(const struct caller *caller, size_t offset, size_t size)
{
    uint8_t *restrict result = (uint8_t *)caller->options.result + offset;
    const uint8_t *restrict expected = caller->expected + offset;
    for (size_t each = 0; each < size; each++)
        result[each] = (uint8_t)~expected[each];
}

static uint64_t due_time(const struct round *round, uint64_t number)
{
    return round->began_ns + (uint64_t)fmin((double)number * 1e9 / round->traffic->rate, 0x1p62);
}

/* Notes the job's end. `failure` is NULL if it gave a result. */
static void end_job(struct round *round, struct caller_state *state, const rowpipe_error *failure)
{
    const uint64_t now = rp_now_ns();
    pthread_mutex_lock(&round->lock);
    if (--round->in_flight == 0)
        round->busy_ns += rp_now_ns() - round->busy_since_ns;
    if (!failure)
        histogram_add(&round->outcome->latency, now - state->due_ns);
    else if (round->outcome->errors++ == 0)
        fail_as(&round->outcome->first_error, failure);
    round->outcome->expired += failure && failure->code == ROWPIPE_EXPIRED;
    pthread_mutex_unlock(&round->lock);

    state->unanswered = failure && failure->code == ROWPIPE_UNAVAILABLE ? state->unanswered + 1 : 0;
    state->failed = failure != NULL;
    state->stage = CHECKING;
    state->checked = 0;
    state->wrong = false;
}

static void collect_job(struct round *round, struct caller_state *state)
{
    rowpipe_error failure;
    rowpipe_result *result = rowpipe_wait(state->job, &failure);
    end_job(round, state, result ? NULL : &failure);
    rowpipe_result_free(result);
}

static void start_job(struct round *round, struct caller_state *state)
{
    const struct traffic_plan *traffic = round->traffic;
    const struct caller *caller = state->caller;
    pthread_mutex_lock(&round->lock);
    if (round->in_flight++ == 0)
        round->busy_since_ns = rp_now_ns();
    pthread_mutex_unlock(&round->lock);

    rowpipe_error failure;
    state->stage = RUNNING;
    state->due_ns = traffic->rate ? due_time(round, state->number) : rp_now_ns();
    state->job = rowpipe_submit(caller->connection, traffic->chain, &caller->input, traffic->axis,
                                &caller->options, &failure);
    if (!state->job)
        end_job(round, state, &failure);
    else if (state->alone || rowpipe_has_ended(state->job))
        collect_job(round, state);
}

static void check_slice(struct round *round, struct caller_state *state)
{
    const struct caller *caller = state->caller;
    const size_t offset = state->checked, size = rp_min(SLICE_BYTES, caller->options.result_size - offset);
    const bool same =
        memcmp((uint8_t *)caller->options.result + offset, caller->expected + offset, size) == 0;
    if (!same && caller->comparison)
        comparison_add(caller->comparison, caller->options.result, offset, size);
    state->wrong |= !same;
    caller_poison(caller, offset, size);
    state->checked += size;
    if (state->checked < caller->options.result_size)
        return;

    if (caller->comparison)
        state->wrong = !comparison_finish(caller->comparison);
    if (state->wrong && !state->failed) {
        pthread_mutex_lock(&round->lock);
        round->outcome->wrong++;
        pthread_mutex_unlock(&round->lock);
    }
    state->number += round->traffic->caller_count;
    state->stage = state->unanswered < MOST_UNANSWERED ? WAITING : FINISHED;
}

/* Does what the caller can do without waiting. Returns when it must next be visited, if its socket is quiet.
 */
static uint64_t advance(struct round *round, struct caller_state *state, struct pollfd *poll)
{
    const struct traffic_plan *traffic = round->traffic;
    poll->fd = -1;
    if (state->stage == CHECKING)
        check_slice(round, state);
    if (state->stage == WAITING) {
        const uint64_t now = rp_now_ns(), due = traffic->rate ? due_time(round, state->number) : now;
        if (state->number >= traffic->jobs || rp_max(now, due) >= round->deadline_ns)
            state->stage = FINISHED;
        else if (due <= now)
            start_job(round, state);
        else
            return due;
    }
    if (state->stage != RUNNING)
        return state->stage == CHECKING ? 0 : NEVER;

    const rowpipe_interest interest = rowpipe_connection_interest(state->caller->connection);
    *poll = (struct pollfd){.fd = interest.descriptor, .events = interest.events};
    return interest.timeout_ms < 0 ? NEVER : rp_now_ns() + (uint64_t)interest.timeout_ms * 1000000;
}

static void *work(void *context)
{
    struct load_thread *worker = context;
    prctl(PR_SET_TIMERSLACK, 1); /* waking late would count as latency */
    for (;;) {
        uint64_t wake_ns = NEVER;
        bool finished = true;
        for (size_t each = 0; each < worker->count; each++) {
            struct caller_state *state = &worker->state[each];
            state->wake_ns = advance(worker->round, state, &worker->polls[each]);
            wake_ns = rp_min(wake_ns, state->wake_ns);
            finished &= state->stage == FINISHED;
        }
        if (finished)
            return NULL;

        const uint64_t wait_ns = wake_ns - rp_min(wake_ns, rp_now_ns());
        const struct timespec timeout = {(time_t)(wait_ns / 1000000000), (long)(wait_ns % 1000000000)};
        const bool blind = ppoll(worker->polls, worker->count, wake_ns == NEVER ? NULL : &timeout, NULL) < 0;
        /* Every job that has ended is timed before any is checked. */
        const uint64_t now = rp_now_ns();
        for (size_t each = 0; each < worker->count; each++) {
            struct caller_state *state = &worker->state[each];
            if (state->stage == RUNNING && (blind || worker->polls[each].revents || state->wake_ns <= now) &&
                rowpipe_poll(state->job, 0))
                collect_job(worker->round, state);
        }
    }
}

/* Half the processors are left to the daemon. */
static size_t count_threads(size_t callers)
{
    return rp_min(rp_min(callers, MOST_THREADS), rp_max(rp_core_count() / 2, 2));
}

/* The line is printed outside the lock, so that a slow terminal holds up no job. */
static void show_progress(struct round *round)
{
    pthread_mutex_lock(&round->lock);
    const struct outcome *outcome = round->outcome;
    const uint64_t jobs = outcome->latency.count, errors = outcome->errors, wrong = outcome->wrong;
    const uint64_t p99_ns = histogram_quantile(&outcome->latency, 0.99);
    pthread_mutex_unlock(&round->lock);
    const double seconds = (double)(rp_now_ns() - round->began_ns) / 1e9;
    print_progress("%s %.1f s: %" PRIu64 " jobs, %.0f/s, p99 %.3f ms; %" PRIu64 " errors, %" PRIu64 " wrong",
                   round->traffic->name, seconds, jobs, (double)jobs / seconds, (double)p99_ns / 1e6, errors,
                   wrong);
}

static void join(const struct load_thread *worker)
{
    for (;;) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        const long ns = until.tv_nsec + PROGRESS_NS;
        until = (struct timespec){until.tv_sec + ns / 1000000000, ns % 1000000000};
        if (pthread_timedjoin_np(worker->thread, NULL, &until) != ETIMEDOUT)
            return;
        show_progress(worker->round);
    }
}

static bool run_workers(struct round *round, struct caller_state *state, struct pollfd *polls,
                        struct rp_error *error)
{
    const size_t callers = round->traffic->caller_count, threads = count_threads(callers);
    struct load_thread workers[MOST_THREADS];
    size_t started = 0;
    int cause = 0;
    while (started < threads && !cause) {
        const size_t first = started * callers / threads, end = (started + 1) * callers / threads;
        struct load_thread *worker = &workers[started];
        *worker = (struct load_thread){
            .round = round, .state = state + first, .polls = polls + first, .count = end - first};
        worker->state->alone = worker->count == 1;
        cause = pthread_create(&worker->thread, NULL, work, worker);
        started += !cause;
    }
    while (started > 0)
        join(&workers[--started]);
    return !cause || rp_fail(error, RP_FAILED, "cannot start a thread: %s", strerror(cause));
}

static uint64_t count_missed(const struct traffic_plan *traffic, const struct caller_state *state)
{
    const uint64_t due =
        traffic->duration_ns == NEVER
            ? traffic->jobs
            : rp_min(traffic->jobs, (uint64_t)ceil((double)traffic->duration_ns * traffic->rate / 1e9));
    uint64_t missed = 0;
    for (size_t each = 0; each < traffic->caller_count; each++)
        missed += rp_divide_up(due - rp_min(due, state[each].number), traffic->caller_count);
    return missed;
}

bool traffic_run(const struct traffic_plan *traffic, struct outcome *outcome, struct rp_error *error)
{
    struct caller_state *state = calloc(traffic->caller_count, sizeof *state);
    struct pollfd *polls = calloc(traffic->caller_count, sizeof *polls);
    bool ran = (state && polls) || rp_out_of_memory(error);
    if (ran) {
        for (size_t each = 0; each < traffic->caller_count; each++)
            state[each] = (struct caller_state){.caller = &traffic->callers[each], .number = each};
        struct round round = {
            .traffic = traffic, .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .outcome = outcome};
        round.began_ns = rp_now_ns();
        round.deadline_ns = traffic->duration_ns == NEVER ? NEVER : round.began_ns + traffic->duration_ns;
        ran = run_workers(&round, state, polls, error);

        /* At a fixed rate, the last job's whole interval counts, however soon the job ends. */
        const uint64_t jobs = outcome->latency.count;
        outcome->timed_ns +=
            traffic->rate ? rp_max(rp_now_ns(), due_time(&round, jobs)) - round.began_ns : round.busy_ns;
        outcome->missed += count_missed(traffic, state);
    }
    free(polls);
    free(state);
    return ran;
}
