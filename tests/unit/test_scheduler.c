/* How chunks are shared out, among simulated devices on a simulated clock. */
#include "daemon/engine/scheduling/scheduler.h"
#include "tests/unit/unit.h"

enum { MAX_CHUNKS = 200, MAX_SERVERS = 8, ROWS = 8192, FEW_ROWS = 32, US = 1000 };

static uint64_t clock_ns;
static const struct model *last_used;

/* A simulated device. Each chunk occupies one of its servers for `chunk_us`, first come, first served, and
 * ends `delay_us` later. A plan's `row_cost` multiplies `chunk_us`. */
struct model {
    struct rp_device device;
    uint64_t chunk_us, delay_us;
    uint64_t waking_us; /* added if the previous chunk went to the other device */
    unsigned servers;
    uint64_t free_ns[MAX_SERVERS];
    unsigned held[RP_TIER_COUNT], taken;
};

struct piece {
    struct rp_submission submission;
    struct rp_message finished;
    struct model *model; /* while it is on one */
    uint64_t end_ns;
};

struct scheduler_rig {
    uv_loop_t loop;
    struct rp_mailbox mailbox;
    struct model gpu, cpu;
    struct rp_devices devices;
    struct rp_scheduler scheduler;
    struct rp_plan plan;
    struct rp_program program, *_Atomic programs[2];
    struct rp_cost_model cost_models[2];
    struct rp_route route;
    struct rp_queue queues[MAX_CHUNKS];
    struct piece pieces[MAX_CHUNKS];
    unsigned piece_count;
    uint64_t rows;
};

static uint64_t read_clock(void)
{
    return clock_ns;
}

static void submit(struct rp_device *device, struct rp_chunk *chunk)
{
    struct model *model = RP_CONTAINER(device, struct model, device);
    struct piece *piece = RP_CONTAINER(chunk, struct piece, submission.chunk);
    const uint64_t weight = rp_max((uint64_t)piece->submission.route->plan->row_cost, 1);
    uint64_t *first_free = model->free_ns;
    for (unsigned server = 1; server < model->servers; server++)
        first_free = model->free_ns[server] < *first_free ? &model->free_ns[server] : first_free;
    *first_free = rp_max(*first_free, clock_ns) + model->chunk_us * US * weight;
    piece->end_ns = *first_free + model->delay_us * US;
    piece->end_ns += model == last_used ? 0 : model->waking_us * US;
    piece->model = model;
    last_used = model;
    chunk->error.code = RP_OK;
    chunk->used_ns = model->chunk_us * US * weight;
    model->taken++;
    assert_in_range(++model->held[chunk->tier], 1, device->depths[chunk->tier]);
}

static void ignore(struct rp_message *message)
{
}

static int open_rig(void **state)
{
    static const struct rp_device_ops ops = {.submit = submit};
    struct scheduler_rig *rig = *state = test_malloc(sizeof *rig);
    *rig = (struct scheduler_rig){
        .gpu = {{&ops, "gpu", .depths = {[RP_TIER_SMALL] = 6, [RP_TIER_LIGHT] = 6}},
                .chunk_us = 100,
                .delay_us = 40,
                .servers = 1},
        .cpu = {{&ops, "cpu", .depths[RP_TIER_LIGHT] = 18}, .chunk_us = 100, .delay_us = 10, .servers = 1},
        .devices = {{&rig->gpu.device, &rig->cpu.device}, 2},
        .plan.load = {.type = RP_F32, .length = 128},
        .programs = {&rig->program, &rig->program},
        .route = {&rig->plan, rp_only_device(0) | rp_only_device(1), rig->programs, rig->cost_models},
        .rows = ROWS,
    };
    clock_ns = 1;
    rp_scheduler_init(&rig->scheduler, &rig->devices);
    rig->scheduler.now_ns = read_clock;
    for (size_t client = 0; client < RP_COUNT(rig->queues); client++)
        rp_queue_init(&rig->queues[client]);
    return uv_loop_init(&rig->loop) || rp_mailbox_init(&rig->mailbox, &rig->loop);
}

static int close_rig(void **state)
{
    struct scheduler_rig *rig = *state;
    rp_mailbox_close(&rig->mailbox);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    uv_loop_close(&rig->loop);
    test_free(rig);
    return 0;
}

static struct piece *open_job_on(struct scheduler_rig *rig, const struct rp_route *route, unsigned client,
                                 unsigned chunks)
{
    struct piece *piece = NULL;
    for (unsigned left = chunks; left; left--) {
        piece = &rig->pieces[rig->piece_count++];
        *piece = (struct piece){
            .submission = {{.count = rig->rows, .input.span.count = rig->rows},
                           route,
                           .ahead = left,
                           .early = left == chunks},
            .finished = {.mailbox = &rig->mailbox, .deliver = ignore},
        };
        rp_scheduler_submit(&rig->scheduler, &rig->queues[client], &piece->submission, &piece->finished);
    }
    return piece;
}

static struct piece *open_job(struct scheduler_rig *rig, unsigned client, unsigned chunks)
{
    return open_job_on(rig, &rig->route, client, chunks);
}

/* Until every chunk has ended. Returns the microseconds that it took. */
static uint64_t run_to_end(struct scheduler_rig *rig)
{
    const uint64_t began_ns = clock_ns;
    for (unsigned ended = 0; ended < rig->piece_count; ended++) {
        struct piece *next = rig->pieces;
        for (struct piece *piece = next; piece < rig->pieces + rig->piece_count; piece++)
            next = piece->model && (!next->model || piece->end_ns < next->end_ns) ? piece : next;
        if (!next->model) {
            fail_msg("a chunk waits for ever");
            break;
        }
        clock_ns = next->end_ns;
        next->model->held[next->submission.chunk.tier]--;
        next->model = NULL;
        next->submission.chunk.done(&next->submission.chunk);
    }
    uv_run(&rig->loop, UV_RUN_NOWAIT);
    rig->piece_count = 0;
    return (clock_ns - began_ns) / US;
}

/* Returns the time of the last, whose chunks alone the models count as taken. */
static uint64_t run_jobs(struct scheduler_rig *rig, unsigned jobs, unsigned chunks)
{
    uint64_t us = 0;
    while (jobs--) {
        rig->gpu.taken = rig->cpu.taken = 0;
        open_job(rig, 0, chunks);
        us = run_to_end(rig);
    }
    return us;
}

static void equal_devices_split_the_first_job_evenly(void **state)
{
    assert_in_range(run_jobs(*state, 1, 20), 1040, 1140);
}

/* The least time in which the two could run so many, by the best split. */
static uint64_t best_us(const struct scheduler_rig *rig, unsigned chunks)
{
    uint64_t best = UINT64_MAX;
    for (unsigned on_cpu = 0; on_cpu <= chunks; on_cpu++) {
        const uint64_t cpu = rp_divide_up(on_cpu, rig->cpu.servers) * rig->cpu.chunk_us + rig->cpu.delay_us;
        const uint64_t gpu = (chunks - on_cpu) * rig->gpu.chunk_us + rig->gpu.delay_us;
        best = rp_min(best, rp_max(on_cpu ? cpu : 0, on_cpu < chunks ? gpu : 0));
    }
    return best;
}

/* Trials are rare but may be slow, so this takes the median of three jobs. */
static uint64_t settled_us(struct scheduler_rig *rig, unsigned chunks)
{
    const uint64_t a = run_jobs(rig, 40, chunks), b = run_jobs(rig, 1, chunks), c = run_jobs(rig, 1, chunks);
    return rp_max(rp_min(a, b), rp_min(rp_max(a, b), c));
}

static void any_pair_comes_within_a_chunk_of_the_best_split(void **state)
{
    const uint64_t cpu_us[] = {20, 70, 100, 160, 450, 1100, 3000, 50000};
    const unsigned counts[] = {1, 2, 5, 20, 200};
    for (size_t each = 0; each < RP_COUNT(cpu_us) * RP_COUNT(counts); each++) {
        struct scheduler_rig *rig;
        open_rig((void **)&rig);
        const unsigned chunks = counts[each % RP_COUNT(counts)];
        rig->cpu.chunk_us = cpu_us[each / RP_COUNT(counts)];
        const uint64_t best = best_us(rig, chunks), alone = chunks * rig->gpu.chunk_us + rig->gpu.delay_us;
        const uint64_t us = settled_us(rig, chunks);
        if (us > rp_min(best + rig->gpu.chunk_us, alone))
            fail_msg("%u chunks of %d us took %d us; the best is %d", chunks, (int)rig->cpu.chunk_us, (int)us,
                     (int)best);
        close_rig((void **)&rig);
    }
}

/* As the CPU is under `total`. */
static void a_device_that_is_quick_only_on_many_chunks_at_once_gets_many(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->cpu.servers = 8;
    rig->cpu.chunk_us = 800;
    assert_in_range(settled_us(rig, 40), 0, best_us(rig, 40) * 5 / 4);
}

static void a_bad_first_estimate_is_corrected(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->cpu.chunk_us = 10000;
    run_jobs(rig, 1, 20);
    rig->cpu.chunk_us = 100;
    run_jobs(rig, 1, 20);
    assert_int_equal(rig->cpu.taken, 0);
    assert_in_range(run_jobs(rig, 25, 20), 1040, 1140);
}

static void a_device_that_turns_slow_is_left_out(void **state)
{
    struct scheduler_rig *rig = *state;
    run_jobs(rig, 10, 20);
    rig->cpu.chunk_us = 10000;
    assert_int_equal(settled_us(rig, 20), 2040);
}

static void trials_of_a_very_slow_device_cost_little(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->cpu.chunk_us = 5000;
    uint64_t us = 0;
    for (unsigned job = 0; job < 2000; job++)
        us += run_jobs(rig, 1, 20);
    assert_in_range(us, 2000 * 2040, 2000 * 2040 * 101 / 100);
}

static void one_small_job_takes_the_lowest_latency_and_many_use_both_devices(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->rows = FEW_ROWS;
    rig->gpu.chunk_us = 5;
    rig->cpu.chunk_us = 10;
    assert_int_equal(settled_us(rig, 1), 20);
    for (unsigned round = 0; round < 5; round++) {
        rig->gpu.taken = rig->cpu.taken = 0;
        for (unsigned client = 0; client < 64; client++)
            open_job(rig, client, 1);
        run_to_end(rig);
    }
    assert_in_range(rig->gpu.taken, 16, 48);
}

static void a_slow_wake_up_does_not_exclude_a_device(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->gpu.waking_us = rig->cpu.waking_us = 300;
    rig->gpu.chunk_us = 2000;
    run_jobs(rig, 10, 1);
    rig->gpu.chunk_us = 20;
    run_jobs(rig, 200, 1);
    unsigned on_gpu = 0;
    for (unsigned job = 0; job < 100; job++) {
        run_jobs(rig, 1, 1);
        on_gpu += rig->gpu.taken;
    }
    assert_in_range(on_gpu, 90, 100);
}

static void a_chunk_that_waits_for_its_device_holds_up_no_other_client(void **state)
{
    struct scheduler_rig *rig = *state;
    struct rp_route either = rig->route;
    rig->route.allowed = rp_only_device(0);
    struct piece *last = open_job(rig, 0, 10);
    struct piece *other = open_job_on(rig, &either, 1, 1);
    assert_ptr_equal(other->model, &rig->cpu);

    assert_true(rp_scheduler_withdraw(&rig->scheduler, &last->submission));
    assert_false(rp_scheduler_withdraw(&rig->scheduler, &other->submission));
    assert_true(rp_chunk_is_cancelled(&other->submission.chunk));
    rig->gpu.chunk_us = 0;
    rp_scheduler_submit(&rig->scheduler, &rig->queues[0], &last->submission, &last->finished);
    run_to_end(rig);
    assert_int_equal(rig->cpu.taken, 1);
}

static void a_short_job_passes_a_long_one(void **state)
{
    struct scheduler_rig *rig = *state;
    run_jobs(rig, 3, 20);
    const uint64_t began_ns = clock_ns;
    open_job(rig, 0, 100);
    const struct piece *last = open_job(rig, 1, 2);
    run_to_end(rig);
    assert_in_range((last->end_ns - began_ns) / US, 0, 700);
}

static void light_chunks_keep_their_turn_among_heavy_ones(void **state)
{
    enum { WEIGHT = 50, HEAVY_CHUNKS = 180 };
    struct scheduler_rig *rig = *state;
    struct rp_plan plan = rig->plan;
    plan.row_cost = WEIGHT;
    struct rp_cost_model cost_models[2] = {0};
    const struct rp_route heavy = {&plan, rig->route.allowed, rig->programs, cost_models};
    run_jobs(rig, 3, 20);
    open_job_on(rig, &heavy, 0, 20);
    run_to_end(rig);

    for (unsigned clients = 1; clients <= 3; clients += 2) {
        const uint64_t began_ns = clock_ns;
        for (unsigned client = 1; client <= clients; client++)
            open_job_on(rig, &heavy, client, HEAVY_CHUNKS / clients);
        const struct piece *last = open_job(rig, 0, 6);
        const uint64_t all_us = run_to_end(rig);
        assert_in_range((last->end_ns - began_ns) / US, 0, all_us / 5);
    }
}

/* A route to the GPU alone, whose chunks take `weight` times the usual. */
static struct rp_route weighted(struct scheduler_rig *rig, struct rp_plan *plan, double weight)
{
    *plan = rig->plan;
    plan->row_cost = weight;
    return (struct rp_route){plan, rp_only_device(0), rig->programs};
}

static void clients_get_equal_time_whatever_their_chunks_take(void **state)
{
    enum { WEIGHT = 10, LIGHT_CHUNKS = 160, HEAVY_CHUNKS = 40 };
    struct scheduler_rig *rig = *state;
    struct rp_plan plans[2];
    const struct rp_route light = weighted(rig, &plans[0], 1), heavy = weighted(rig, &plans[1], WEIGHT);
    const struct piece *last_heavy = open_job_on(rig, &heavy, 0, HEAVY_CHUNKS);
    const struct piece *last_light = open_job_on(rig, &light, 1, LIGHT_CHUNKS);
    run_to_end(rig);
    unsigned heavy_meanwhile = 0;
    for (const struct piece *piece = rig->pieces; piece <= last_heavy; piece++)
        heavy_meanwhile += piece->end_ns < last_light->end_ns;
    const unsigned already_running = rig->gpu.device.depths[RP_TIER_LIGHT];
    assert_in_range(heavy_meanwhile - already_running, LIGHT_CHUNKS / WEIGHT - 2, LIGHT_CHUNKS / WEIGHT + 2);
}

static void a_client_saves_up_no_time_while_it_is_idle(void **state)
{
    struct scheduler_rig *rig = *state;
    struct rp_plan plan;
    const struct rp_route route = weighted(rig, &plan, 4);
    open_job_on(rig, &route, 0, 200);
    run_to_end(rig);
    const struct piece *of_busy = open_job_on(rig, &route, 0, 20),
                       *of_idle = open_job_on(rig, &route, 1, 100);
    run_to_end(rig);
    assert_true(of_busy->end_ns < (of_idle - 50)->end_ns);
}

static void the_heaviest_chunks_take_no_room_from_others(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->gpu.device.depths[RP_TIER_HEAVIEST] = 2;
    rp_scheduler_init(&rig->scheduler, &rig->devices);
    rig->scheduler.now_ns = read_clock;
    struct rp_plan plans[2];
    const struct rp_route heavy = weighted(rig, &plans[0], RP_HEAVY_NS / ROWS),
                          heaviest = weighted(rig, &plans[1], 2 * RP_HEAVY_NS / ROWS);
    open_job_on(rig, &heaviest, 0, 10);
    assert_int_equal(rig->gpu.held[RP_TIER_HEAVIEST], 2);
    const struct piece *other = open_job_on(rig, &heavy, 1, 1);
    assert_ptr_equal(other->model, &rig->gpu);
    assert_int_equal(other->submission.chunk.tier, RP_TIER_LIGHT);
    run_to_end(rig);
}

static void a_few_rows_count_as_those_that_would_fill_the_device(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->gpu.device.depths[RP_TIER_HEAVIEST] = 2;
    rig->gpu.device.fewest_rows = 1 << 20;
    rig->rows = 1;
    rp_scheduler_init(&rig->scheduler, &rig->devices);
    rig->scheduler.now_ns = read_clock;
    struct rp_plan plans[2];
    const struct rp_route cheap = weighted(rig, &plans[0], 100), costly = weighted(rig, &plans[1], 1000);
    assert_int_equal(open_job_on(rig, &cheap, 0, 1)->submission.chunk.tier, RP_TIER_SMALL);
    assert_int_equal(open_job_on(rig, &costly, 0, 1)->submission.chunk.tier, RP_TIER_HEAVIEST);
    run_to_end(rig);
}

static void a_stall_counts_from_its_own_devices_last_progress(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->route.allowed = rp_only_device(0);
    open_job(rig, 0, 1);
    clock_ns += 1000;
    rp_device_note_progress(&rig->cpu.device, clock_ns);
    assert_int_equal(rp_scheduler_longest_stall_ns(&rig->scheduler), 1000);
    rp_device_note_progress(&rig->gpu.device, clock_ns - 10);
    assert_int_equal(rp_scheduler_longest_stall_ns(&rig->scheduler), 10);
    run_to_end(rig);
    assert_int_equal(rp_scheduler_longest_stall_ns(&rig->scheduler), 0);
}

static void one_chunks_progress_hides_no_others_stall(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->route.allowed = rp_only_device(1);
    struct piece *first = open_job(rig, 0, 1), *second = open_job(rig, 1, 1);
    clock_ns += 1000;
    rp_chunk_note_progress(&first->submission.chunk, clock_ns);
    assert_int_equal(rp_scheduler_longest_stall_ns(&rig->scheduler), 1000);
    rp_chunk_note_progress(&second->submission.chunk, clock_ns - 10);
    assert_int_equal(rp_scheduler_longest_stall_ns(&rig->scheduler), 10);
    run_to_end(rig);
}

static void others_go_one_at_a_time_until_a_starved_chunk_makes_progress(void **state)
{
    struct scheduler_rig *rig = *state;
    rig->gpu.device.depths[RP_TIER_HEAVIEST] = 2;
    rp_scheduler_init(&rig->scheduler, &rig->devices);
    rig->scheduler.now_ns = read_clock;
    struct rp_plan plans[2];
    const struct rp_route light = weighted(rig, &plans[0], 1),
                          heaviest = weighted(rig, &plans[1], 2 * RP_HEAVY_NS / ROWS);
    open_job_on(rig, &heaviest, 0, 1);
    clock_ns += 1000 * RP_NS_PER_MS;
    open_job_on(rig, &light, 1, 10);
    assert_int_equal(rig->gpu.held[RP_TIER_LIGHT], 1);
    rp_device_note_progress(&rig->gpu.device, clock_ns);
    open_job_on(rig, &light, 1, 1);
    assert_int_equal(rig->gpu.held[RP_TIER_LIGHT], rig->gpu.device.depths[RP_TIER_LIGHT]);
    run_to_end(rig);
}

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, open_rig, close_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(equal_devices_split_the_first_job_evenly),
        cmocka_unit_test(any_pair_comes_within_a_chunk_of_the_best_split),
        RIG_TEST(a_device_that_is_quick_only_on_many_chunks_at_once_gets_many),
        RIG_TEST(a_bad_first_estimate_is_corrected),
        RIG_TEST(a_device_that_turns_slow_is_left_out),
        RIG_TEST(trials_of_a_very_slow_device_cost_little),
        RIG_TEST(one_small_job_takes_the_lowest_latency_and_many_use_both_devices),
        RIG_TEST(a_slow_wake_up_does_not_exclude_a_device),
        RIG_TEST(a_chunk_that_waits_for_its_device_holds_up_no_other_client),
        RIG_TEST(a_short_job_passes_a_long_one),
        RIG_TEST(light_chunks_keep_their_turn_among_heavy_ones),
        RIG_TEST(clients_get_equal_time_whatever_their_chunks_take),
        RIG_TEST(a_client_saves_up_no_time_while_it_is_idle),
        RIG_TEST(the_heaviest_chunks_take_no_room_from_others),
        RIG_TEST(a_few_rows_count_as_those_that_would_fill_the_device),
        RIG_TEST(a_stall_counts_from_its_own_devices_last_progress),
        RIG_TEST(one_chunks_progress_hides_no_others_stall),
        RIG_TEST(others_go_one_at_a_time_until_a_starved_chunk_makes_progress),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
