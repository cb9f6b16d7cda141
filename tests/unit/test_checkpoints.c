/* How the CPU device interrupts a long row: for lighter work, to cancel it, and to show progress. */
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/chain/planner/planner.h"
#include "kernels/cpu/base/checkpoint.h"
#include "kernels/cpu/isa.h"
#include "tests/unit/unit.h"

#define ENDLESS "escape c=0 limit=1000000000000"

#define ENDLESS_IF_LONG "escape c=0 limit=1000000"

enum { MATRIX_SIDE = 1024, LONG = 5 << 20 };

#define ROOM_FOR_ONE_LONG_ROW (64 * RP_MIB)

/* A chunk of one row of zeros. */
struct row {
    struct rp_chunk chunk;
    struct rp_device *device;
    struct rp_plan *plan;
    struct rp_program *program;
    struct rp_chunk_operand matrix;
    sem_t done;
};

static void report(struct rp_chunk *chunk)
{
    sem_post(&RP_CONTAINER(chunk, struct row, chunk)->done);
}

static struct row *make_row(struct rp_device *device, const char *chain, uint64_t length)
{
    static float zeros[MATRIX_SIDE * MATRIX_SIDE];
    const struct rp_offer matrix = {"m", RP_F32, {2, {MATRIX_SIDE, MATRIX_SIDE}}, .kept = true};
    const struct rp_plan_request request = {
        chain, RP_F32, length, .offers = &matrix, .offer_count = 1, .shape = {1, {length}}};
    struct rp_error error;
    struct row *row = test_malloc(sizeof *row);
    *row = (struct row){.device = device, .plan = rp_plan_make(&request, &error), .matrix.shared = zeros};
    assert_non_null(row->plan);
    row->program = device->ops->prepare(device, row->plan, 1, &error);
    assert_non_null(row->program);
    const uint64_t columns = row->plan->result.length;
    row->chunk = (struct rp_chunk){
        .program = row->program,
        .count = 1,
        .input = {test_calloc(length, sizeof(float)), {length, 1, 0, 1}},
        .result = {test_calloc(columns, 2 * sizeof(float)), {columns, 1, 0, 1}},
        .operands = &row->matrix,
        .done = report,
    };
    sem_init(&row->done, 0, 0);
    return row;
}

static void free_row(struct row *row)
{
    sem_destroy(&row->done);
    test_free(row->chunk.input.data);
    test_free(row->chunk.result.data);
    row->device->ops->release(row->device, row->program);
    rp_plan_free(row->plan);
    test_free(row);
}

static struct row *start(struct rp_device *device, const char *chain, uint64_t length, enum rp_tier tier)
{
    struct row *row = make_row(device, chain, length);
    row->chunk.tier = tier;
    device->ops->submit(device, &row->chunk);
    return row;
}

static void expect_result(struct row *row, float first)
{
    sem_wait(&row->done);
    assert_int_equal(row->chunk.error.code, RP_OK);
    assert_true(*(float *)row->chunk.result.data == first);
    free_row(row);
}

static void cancel(struct row *row)
{
    rp_chunk_cancel(&row->chunk);
    sem_wait(&row->done);
    assert_int_equal(row->chunk.error.code, RP_CANCELLED);
    free_row(row);
}

static void await_progress(const struct row *row)
{
    for (const uint64_t now_ns = rp_now_ns(); rp_chunk_last_progress(&row->chunk) <= now_ns;)
        usleep(100);
}

static struct rp_device *open_device(unsigned threads, uint64_t memory)
{
    struct rp_device *device =
        rp_cpu_open(&(struct rp_cpu_options){threads, "auto", memory}, &(struct rp_error){0});
    assert_non_null(device);
    return device;
}

static void one_thread_runs_each_tier_within_an_endless_row_of_the_next(void **state)
{
    struct rp_device *device = open_device(1, 0);
    struct row *endless[RP_TIER_COUNT];
    for (enum rp_tier tier = RP_TIER_HEAVIEST; tier > RP_TIER_LIGHT; tier--) {
        endless[tier] = start(device, ENDLESS, 1, tier);
        await_progress(endless[tier]);
        expect_result(start(device, "add 5", 1, tier - 1), 5);
    }
    for (enum rp_tier tier = RP_TIER_MEDIUM; tier < RP_TIER_COUNT; tier++)
        cancel(endless[tier]);
    expect_result(start(device, "add 5", 1, RP_TIER_HEAVIEST), 5);
    device->ops->close(device);
}

static void an_interrupted_row_goes_on_where_it_was(void **state)
{
    struct rp_device *device = open_device(1, 0);
    struct row *heavy = start(device, "add 0.5 | escape c=0 limit=4000000", 3, RP_TIER_HEAVY);
    for (int done = 0; !done; sem_getvalue(&heavy->done, &done))
        expect_result(start(device, "add 5", 3, RP_TIER_LIGHT), 5);
    expect_result(heavy, 4000000);
    device->ops->close(device);
}

static void rows_with_no_room_to_borrow_hold_up_no_others_and_can_be_cancelled(void **state)
{
    for (unsigned threads = 1; threads <= 3; threads += 2) {
        struct rp_device *device = open_device(threads, ROOM_FOR_ONE_LONG_ROW);
        struct row *holder = start(device, ENDLESS_IF_LONG, LONG, RP_TIER_HEAVIEST);
        await_progress(holder);
        struct row *cancelled = start(device, "add 1 | mean", LONG, RP_TIER_MEDIUM),
                   *patient = start(device, "add 2 | mean", LONG, RP_TIER_MEDIUM);
        expect_result(start(device, "add 5", 1, RP_TIER_MEDIUM), 5);
        await_progress(patient);
        cancel(cancelled);
        cancel(holder);
        expect_result(patient, 2);
        device->ops->close(device);
    }
}

static void a_row_that_borrows_runs_within_an_endless_one_that_does_too(void **state)
{
    struct rp_device *device = open_device(1, 0);
    struct row *endless = start(device, ENDLESS_IF_LONG, LONG, RP_TIER_HEAVIEST);
    await_progress(endless);
    expect_result(start(device, "add 5 | mean", LONG, RP_TIER_MEDIUM), 5);
    cancel(endless);
    device->ops->close(device);
}

static void a_cancelled_row_ends_wherever_it_waits(void **state)
{
    struct rp_device *device = open_device(1, 0);
    struct row *endless = start(device, ENDLESS, 1, RP_TIER_HEAVY);
    await_progress(endless);
    for (enum rp_tier tier = RP_TIER_HEAVY; tier < RP_TIER_COUNT; tier++) {
        struct row *ahead = start(device, ENDLESS, 1, tier);
        cancel(start(device, ENDLESS, 1, tier));
        cancel(ahead);
    }
    cancel(endless);
    device->ops->close(device);
}

static void an_interrupted_row_shows_progress(void **state)
{
    struct rp_device *device = open_device(1, 0);
    struct row *outer = start(device, ENDLESS, 1, RP_TIER_HEAVIEST);
    await_progress(outer);
    struct row *inner = start(device, ENDLESS, 1, RP_TIER_HEAVY);
    for (unsigned round = 0; round < 3; round++) {
        await_progress(inner);
        await_progress(outer);
    }
    cancel(inner);
    cancel(outer);
    device->ops->close(device);
}

struct counted_run {
    const struct row *row;
    void *scratch;
    uint64_t stops;
};

static void run_on_one_lane(void *context)
{
    const struct counted_run *run = context;
    rp_isa_scalar()->variants[false]->run(&run->row->chunk, 0, 1, run->scratch);
}

static bool count_stop(void *context)
{
    return ++((struct counted_run *)context)->stops;
}

/* Checkpoints go by estimated work and not by the clock, so their number is the same on every run. */
static void a_heavy_step_stops_often_within_one_row(void **state)
{
    static const struct {
        const char *chain;
        uint64_t length;
    } steps[] = {
        {"escape c=0 limit=5000000", 1},
        {"escape c=0 limit=50", 100000},
        {"map sin(x) + cos(x)", 1 << 19},
        {"matmul @m", MATRIX_SIDE},
        {"median", 1 << 20},
        {"medfilt 9", 1 << 19},
        {"medfilt 1001", 1 << 16},
        {"welch 64", 1 << 20},
        {"rfft", 1 << 20},
        {"fft", 100003},
        {"irfft n=200006", 100004},
    };
    const double most_between_ns = 200e3;
    struct rp_device *device = open_device(1, 0);
    for (size_t each = 0; each < RP_COUNT(steps); each++) {
        struct row *row = make_row(device, steps[each].chain, steps[each].length);
        const uint64_t bytes = RP_CPU_STRIP_BYTES + 2 * rp_cpu_program_of(&row->chunk)->room * sizeof(float);
        struct counted_run run = {row, aligned_alloc(RP_CPU_ALIGNMENT, rp_round_up(bytes, RP_CPU_ALIGNMENT))};
        assert_true(rp_run_with_checkpoints(run_on_one_lane, count_stop, &run));
        if (run.stops < 4 || (double)run.stops * most_between_ns < row->plan->row_cost)
            fail_msg("%s stopped %d times in %g ns", steps[each].chain, (int)run.stops, row->plan->row_cost);
        free(run.scratch);
        free_row(row);
    }
    device->ops->close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_thread_runs_each_tier_within_an_endless_row_of_the_next),
        cmocka_unit_test(an_interrupted_row_goes_on_where_it_was),
        cmocka_unit_test(rows_with_no_room_to_borrow_hold_up_no_others_and_can_be_cancelled),
        cmocka_unit_test(a_row_that_borrows_runs_within_an_endless_one_that_does_too),
        cmocka_unit_test(a_cancelled_row_ends_wherever_it_waits),
        cmocka_unit_test(an_interrupted_row_shows_progress),
        cmocka_unit_test(a_heavy_step_stops_often_within_one_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
