/* The engine against a device whose chunks end when, and how, the test says. */
#include <string.h>

#include "common/text.h"
#include "daemon/engine/job/intake.h"
#include "daemon/engine/job/lifecycle.h"
#include "tests/unit/unit.h"

enum { DEPTH = 2, LENGTH = 4 };

struct engine_rig;

struct test_client {
    struct rp_client client;
    struct engine_rig *rig;
    char name;
};

struct fake {
    struct rp_device device;
    struct engine_rig *rig;
    struct rp_program programs[4];
    bool cannot_prepare;
    uv_sem_t *prepares_after; /* if it is set */
    _Atomic unsigned prepared;
    unsigned taken;
};

struct engine_rig {
    uv_loop_t loop;
    struct rp_mailbox mailbox;
    struct rp_config config;
    struct rp_engine engine;
    struct test_client a, b;

    struct fake first, second;
    struct rp_devices devices;
    struct rp_chunk *submitted[16];
    size_t submitted_count;

    struct rp_link results;
    char events[256]; /* "a0 a1 a:done " */
};

static struct rp_program *prepare(struct rp_device *device, const struct rp_plan *plan, uint64_t chunk_rows,
                                  struct rp_error *error)
{
    struct fake *fake = RP_CONTAINER(device, struct fake, device);
    if (fake->prepares_after)
        uv_sem_wait(fake->prepares_after);
    struct rp_program *program = &fake->programs[fake->prepared++];
    program->plan = plan;
    rp_error_set(error, RP_FAILED, "no program");
    return fake->cannot_prepare ? NULL : program;
}

static void release(struct rp_device *device, struct rp_program *program)
{
}

static void submit(struct rp_device *device, struct rp_chunk *chunk)
{
    struct fake *fake = RP_CONTAINER(device, struct fake, device);
    assert_true(chunk->program >= fake->programs && chunk->program < fake->programs + fake->prepared);
    fake->rig->submitted[fake->rig->submitted_count++] = chunk;
    fake->taken++;
}

static void accepted(struct rp_client *client, const struct rp_job *job)
{
}

static void result(struct rp_client *client, const struct rp_job *job, struct rp_job_chunk *chunk)
{
    struct test_client *owner = RP_CONTAINER(client, struct test_client, client);
    rp_append(owner->rig->events, sizeof owner->rig->events, "%c%d ", owner->name, (int)chunk->first_row);
    rp_list_append(&owner->rig->results, &chunk->link);
}

static void ended(struct rp_client *client, const struct rp_job *job)
{
    struct test_client *owner = RP_CONTAINER(client, struct test_client, client);
    rp_append(owner->rig->events, sizeof owner->rig->events, "%c:%s ", owner->name,
              job->error.code == RP_OK ? "done" : job->error.message);
}

static void wake(struct rp_client *client)
{
}

static int open_with(void **state, unsigned device_count)
{
    static const struct rp_device_ops ops = {.prepare = prepare, .release = release, .submit = submit};
    static const struct rp_frontend frontend = {
        .accepted = accepted, .result = result, .ended = ended, .wake = wake};
    struct engine_rig *rig = *state = test_malloc(sizeof *rig);
    *rig = (struct engine_rig){
        .a = {.rig = rig, .name = 'a'},
        .b = {.rig = rig, .name = 'b'},
        .first = {{&ops, "first", {[RP_TIER_LIGHT] = DEPTH}}, rig},
        .second = {{&ops, "second", {[RP_TIER_LIGHT] = DEPTH}}, rig},
    };
    rig->devices = (struct rp_devices){{&rig->first.device, &rig->second.device}, device_count};
    rp_list_init(&rig->results);

    struct rp_error error;
    assert_true(rp_config_init(&rig->config, &error));
    assert_int_equal(uv_loop_init(&rig->loop), 0);
    assert_int_equal(rp_mailbox_init(&rig->mailbox, &rig->loop), 0);
    assert_true(rp_engine_init(&rig->engine, &rig->config, &rig->devices, NULL, &error));
    rp_client_init(&rig->a.client, &rig->engine, &rig->mailbox, &frontend);
    rp_client_init(&rig->b.client, &rig->engine, &rig->mailbox, &frontend);
    return 0;
}

static int open_rig(void **state)
{
    return open_with(state, 1);
}

static int open_pair(void **state)
{
    return open_with(state, 2);
}

static int close_rig(void **state)
{
    struct engine_rig *rig = *state;
    RP_LIST_EACH (link, &rig->results)
        rp_chunk_free(RP_CONTAINER(link, struct rp_job_chunk, link));
    assert_true(rp_client_idle(&rig->a.client) && rp_client_idle(&rig->b.client));
    assert_int_equal(rp_pool_used(&rig->engine.pool), 0);
    rp_mailbox_close(&rig->mailbox);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    rp_engine_destroy(&rig->engine);
    uv_loop_close(&rig->loop);
    rp_config_destroy(&rig->config);
    test_free(rig);
    return 0;
}

/* Opens a job, brings its rows one to a chunk, and waits until its program has been prepared, or has failed
 * to be. */
static void run_chain(struct test_client *owner, const char *chain, uint64_t rows)
{
    const struct rp_job_request request = {
        .id = 1, .chain = chain, .type = RP_F32, .shape = {2, {rows, LENGTH}}, .axis.across = -1};
    struct rp_error error;
    assert_int_equal(rp_job_open(&owner->client, &request, &error), RP_JOB_OPENED);
    for (uint64_t row = 0; row < rows; row++) {
        rp_intake_rows(rp_job_find(&owner->client, 1), row, 1, LENGTH * sizeof(float));
        assert_non_null(rp_intake_part(&owner->client, &(uint64_t){0}));
        rp_intake_filled(&owner->client);
    }
    for (const struct rp_job *job; (job = rp_job_find(&owner->client, 1)) && job->awaited;)
        uv_run(&owner->rig->loop, UV_RUN_ONCE);
}

static void run_job(struct test_client *owner, uint64_t rows)
{
    run_chain(owner, "abs", rows);
}

static void end_chunk(struct engine_rig *rig, size_t index, enum rp_code code)
{
    assert_in_range(index, 0, rig->submitted_count - 1);
    rig->submitted[index]->error = (struct rp_error){code, "fault"};
    rig->submitted[index]->done(rig->submitted[index]);
    uv_run(&rig->loop, UV_RUN_NOWAIT);
}

static void results_leave_in_row_order(void **state)
{
    struct engine_rig *rig = *state;
    run_job(&rig->a, 3);
    assert_int_equal(rig->submitted_count, DEPTH);
    end_chunk(rig, 1, RP_OK);
    end_chunk(rig, 2, RP_OK);
    assert_string_equal(rig->events, "");
    end_chunk(rig, 0, RP_OK);
    assert_string_equal(rig->events, "a0 a1 a2 a:done ");
}

static void clients_take_turns_and_share_a_program(void **state)
{
    struct engine_rig *rig = *state;
    run_job(&rig->a, 6);
    run_job(&rig->b, 2);
    for (size_t index = 0; index < 8; index++)
        end_chunk(rig, index, RP_OK);
    assert_string_equal(rig->events, "a0 a1 a2 b0 a3 b1 b:done a4 a5 a:done ");
    assert_int_equal(rig->first.prepared, 1);
}

static void a_small_chunk_does_not_wait_for_room_behind_large_ones(void **state)
{
    struct engine_rig *rig = *state;
    rig->first.device.depths[RP_TIER_SMALL] = 1;
    rp_scheduler_init(&rig->engine.scheduler, &rig->devices);
    run_chain(&rig->a, "rfft n=100000", 3);
    run_job(&rig->b, 2);
    assert_int_equal(rig->submitted_count, DEPTH + 1);
    const size_t order[] = {2, 3, 0, 1, 4};
    for (size_t i = 0; i < RP_COUNT(order); i++)
        end_chunk(rig, order[i], RP_OK);
    assert_string_equal(rig->events, "b0 b1 b:done a0 a1 a2 a:done ");
}

static void a_streamed_operand_counts_towards_a_chunks_size(void **state)
{
    enum { ROWS = 4096 }; /* 64 KiB of input, and twice that of operand */
    struct engine_rig *rig = *state;
    rig->first.device.depths[RP_TIER_SMALL] = 1;
    rp_scheduler_init(&rig->engine.scheduler, &rig->devices);
    const struct rp_operand_request other = {.offer = {"other", RP_F64, {2, {ROWS, LENGTH}}}};
    const struct rp_job_request request = {.id = 1,
                                           .chain = "add @other",
                                           .type = RP_F32,
                                           .shape = other.offer.shape,
                                           .axis.across = -1,
                                           .operands = &other,
                                           .operand_count = 1};
    assert_int_equal(rp_job_open(&rig->a.client, &request, &(struct rp_error){0}), RP_JOB_OPENED);
    rp_intake_rows(rp_job_find(&rig->a.client, 1), 0, ROWS, (sizeof(float) + sizeof(double)) * ROWS * LENGTH);
    for (int part = 0; part < 2; part++) {
        assert_non_null(rp_intake_part(&rig->a.client, &(uint64_t){0}));
        rp_intake_filled(&rig->a.client);
    }
    while (!rig->submitted_count)
        uv_run(&rig->loop, UV_RUN_ONCE);
    const bool small = rig->submitted[0]->tier == RP_TIER_SMALL;
    end_chunk(rig, 0, RP_OK);
    assert_false(small);
}

static void a_failed_job_ends_only_when_its_chunks_have_left_the_device(void **state)
{
    struct engine_rig *rig = *state;
    run_job(&rig->a, 6);
    run_job(&rig->b, 1);
    end_chunk(rig, 0, RP_FAILED);
    end_chunk(rig, 1, RP_OK);
    assert_string_equal(rig->events, "");
    end_chunk(rig, 2, RP_OK);
    end_chunk(rig, 3, RP_OK);
    assert_string_equal(rig->events, "a:fault b0 b:done ");
    assert_int_equal(rig->submitted_count, 4);
}

static void a_failure_to_prepare_is_not_remembered(void **state)
{
    struct engine_rig *rig = *state;
    rig->first.cannot_prepare = true;
    run_job(&rig->a, 2);
    assert_int_equal(rig->submitted_count, 0);
    rig->first.cannot_prepare = false;
    run_job(&rig->a, 1);
    end_chunk(rig, 0, RP_OK);
    assert_string_equal(rig->events, "a:no program a0 a:done ");
}

static void wait_for_workers(struct engine_rig *rig)
{
    struct rp_workers *workers = &rig->engine.cache.workers;
    for (unsigned unfinished = 1; unfinished; sched_yield()) {
        pthread_mutex_lock(&workers->lock);
        unfinished = workers->unfinished;
        pthread_mutex_unlock(&workers->lock);
    }
    uv_run(&rig->loop, UV_RUN_NOWAIT);
}

static void end_chunks(struct engine_rig *rig, size_t from)
{
    for (size_t index = from; index < rig->submitted_count; index++)
        end_chunk(rig, index, RP_OK);
}

static void a_job_fails_only_if_no_device_can_prepare(void **state)
{
    struct engine_rig *rig = *state;
    rig->first.cannot_prepare = rig->second.cannot_prepare = true;
    run_job(&rig->a, 3);
    rig->second.cannot_prepare = false;
    run_job(&rig->a, 3);
    wait_for_workers(rig);
    end_chunks(rig, 0);
    assert_string_equal(rig->events, "a:no program a0 a1 a2 a:done ");
    assert_int_equal(rig->second.taken, 3);

    rig->first.cannot_prepare = false;
    run_job(&rig->a, 5);
    wait_for_workers(rig);
    end_chunks(rig, 3);
    assert_int_not_equal(rig->first.taken, 0);
}

static void a_device_that_is_slow_to_prepare_joins_in_later(void **state)
{
    struct engine_rig *rig = *state;
    uv_sem_t go;
    uv_sem_init(&go, 0);
    rig->first.prepares_after = &go;
    run_job(&rig->a, 5);
    assert_int_equal(rig->second.taken, DEPTH);
    uv_sem_post(&go);
    wait_for_workers(rig);
    end_chunks(rig, 0);
    assert_string_equal(rig->events, "a0 a1 a2 a3 a4 a:done ");
    assert_int_not_equal(rig->first.taken, 0);
    uv_sem_destroy(&go);
}

static void declined_chunks_wait_for_a_device_that_is_still_preparing(void **state)
{
    struct engine_rig *rig = *state;
    uv_sem_t go;
    uv_sem_init(&go, 0);
    rig->first.prepares_after = &go;
    run_job(&rig->a, 3);
    for (size_t index = 0; index < rig->submitted_count; index++)
        end_chunk(rig, index, RP_LIMIT);
    const size_t declined = rig->submitted_count;
    uv_sem_post(&go);
    wait_for_workers(rig);
    end_chunks(rig, declined);
    assert_string_equal(rig->events, "a0 a1 a2 a:done ");
    assert_int_equal(rig->first.taken, 3);
    uv_sem_destroy(&go);
}

static void a_job_fails_once_every_device_has_declined_it(void **state)
{
    struct engine_rig *rig = *state;
    run_job(&rig->a, 1);
    wait_for_workers(rig);
    for (size_t index = 0; index < rig->submitted_count; index++)
        end_chunk(rig, index, RP_LIMIT);
    assert_string_equal(rig->events, "a:fault ");
    assert_true(rig->first.taken == 1 && rig->second.taken == 1);
}

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, open_rig, close_rig)
#define PAIR_TEST(name) cmocka_unit_test_setup_teardown(name, open_pair, close_rig)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(results_leave_in_row_order),
        RIG_TEST(clients_take_turns_and_share_a_program),
        RIG_TEST(a_small_chunk_does_not_wait_for_room_behind_large_ones),
        RIG_TEST(a_streamed_operand_counts_towards_a_chunks_size),
        RIG_TEST(a_failed_job_ends_only_when_its_chunks_have_left_the_device),
        RIG_TEST(a_failure_to_prepare_is_not_remembered),
        PAIR_TEST(a_job_fails_only_if_no_device_can_prepare),
        PAIR_TEST(a_device_that_is_slow_to_prepare_joins_in_later),
        PAIR_TEST(declined_chunks_wait_for_a_device_that_is_still_preparing),
        PAIR_TEST(a_job_fails_once_every_device_has_declined_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
