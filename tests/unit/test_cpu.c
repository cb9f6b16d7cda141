/* What the system tests cannot see of the CPU device: the bytes round its rows, and its threads. */
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/util.h"
#include "kernels/chain/planner/planner.h"
#include "kernels/device.h"
#include "tests/unit/unit.h"

#define POISON 0x7f

/* The linker sends the device's requests for scratch here. */
static atomic_bool scratch_runs_out;
static atomic_size_t last_scratch;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_aligned_alloc(size_t alignment, size_t size);
void *__wrap_aligned_alloc(size_t alignment, size_t size);

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    last_scratch = size;
    return scratch_runs_out ? NULL : __real_aligned_alloc(alignment, size);
}
/* NOLINTEND(bugprone-reserved-identifier) */

struct planned_job {
    struct rp_device *device;
    struct rp_plan *plan;
    struct rp_program *program;
};

static struct planned_job start_job(struct rp_device *device, struct rp_plan_request request)
{
    struct rp_error error;
    struct planned_job job = {device, rp_plan_make(&request, &error), NULL};
    assert_non_null(job.plan);
    job.program = device->ops->prepare(device, job.plan, UINT32_MAX, &error);
    assert_non_null(job.program);
    return job;
}

static void end_job(struct planned_job *job)
{
    job->device->ops->release(job->device, job->program);
    rp_plan_free(job->plan);
}

struct awaited {
    struct rp_chunk chunk;
    sem_t done;
};

static void wake_submitter(struct rp_chunk *chunk)
{
    sem_post(&RP_CONTAINER(chunk, struct awaited, chunk)->done);
}

static struct rp_error submit_and_wait(const struct planned_job *job, struct rp_chunk chunk)
{
    struct awaited awaited = {chunk};
    awaited.chunk.program = job->program;
    awaited.chunk.done = wake_submitter;
    sem_init(&awaited.done, 0, 0);
    job->device->ops->submit(job->device, &awaited.chunk);
    sem_wait(&awaited.done);
    sem_destroy(&awaited.done);
    return awaited.chunk.error;
}

/* Of a chunk with no halo. `span` is the input's. */
static struct rp_error run_chunk(const struct planned_job *job, struct rp_span span, void *input,
                                 void *result)
{
    struct rp_chunk chunk = {
        .first = span.first, .count = span.count, .input = {input, span}, .result = {result, span}};
    chunk.result.span.length = job->plan->result.length;
    if (job->plan->total)
        chunk.result.span = (struct rp_span){job->plan->result.length, 1, 0, 1};
    return submit_and_wait(job, chunk);
}

/* Skips the test where the processor or the build lacks the instruction set. */
static struct rp_device *open_device(unsigned threads, const char *isa)
{
    struct rp_error error;
    struct rp_device *device = rp_cpu_open(&(struct rp_cpu_options){threads, isa}, &error);
    if (!device) {
        assert_non_null(strstr(error.message, "lacks the instruction set"));
        skip();
        abort(); /* skip does not return */
    }
    return device;
}

/* A buffer that touches a forbidden page at one end. */
struct fenced {
    char *mapping, *data;
    size_t mapped, bytes;
};

static struct fenced fence(const struct rp_span *span, enum rp_type type, bool at_end)
{
    size_t bytes = 0;
    for (uint64_t row = 0; row < span->count; row++) {
        const struct rp_row_place place = rp_span_locate(span, row);
        bytes = rp_max(bytes, (place.offset + (span->length - 1) * place.stride + 1) * rp_type_size(type));
    }
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), inside = rp_round_up(bytes, page);
    char *mapping = mmap(NULL, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(mapping, MAP_FAILED);
    assert_int_equal(mprotect(mapping + page, inside, PROT_READ | PROT_WRITE), 0);
    memset(mapping + page, POISON, inside);
    return (struct fenced){mapping, mapping + page + (at_end ? inside - bytes : 0), inside + 2 * page, bytes};
}

/* Small whole numbers, which every type holds and every sum gets right. Each row's mean is that of its ends.
 */
static double value_at(uint64_t row, uint64_t column, size_t part)
{
    return (double)(row * 7 % 101 + column * (1 + (row + part) % 3) + part * 5);
}

static void write_rows(char *data, const struct rp_span *span, enum rp_type type,
                       const struct rp_slice *columns, bool centered)
{
    const size_t parts = rp_type_is_complex(type) ? 2 : 1;
    const uint64_t last = columns->first + (columns->count - 1) * columns->stride;
    for (uint64_t row = 0; row < span->count; row++) {
        const struct rp_row_place place = rp_span_locate(span, row);
        for (size_t each = 0; each < columns->count * parts; each++) {
            const size_t j = each / parts, part = each % parts,
                         at = (place.offset + j * place.stride) * parts + part;
            const double mean = (value_at(row, columns->first, part) + value_at(row, last, part)) / 2;
            const double value =
                value_at(row, columns->first + j * columns->stride, part) - (centered ? mean : 0);
            if (type == RP_U8)
                ((uint8_t *)data)[at] = (uint8_t)value;
            else if (type == RP_I16)
                ((int16_t *)data)[at] = (int16_t)value;
            else if (type == RP_F32 || type == RP_C64)
                ((float *)data)[at] = (float)value;
            else
                ((double *)data)[at] = value;
        }
    }
}

static void check_span(const struct planned_job *job, struct rp_span span, bool at_end)
{
    const struct rp_plan *plan = job->plan;
    struct rp_span result_span = span;
    result_span.length = plan->result.length;
    const struct fenced input = fence(&span, plan->load.type, at_end);
    const struct fenced result = fence(&result_span, plan->result_type, at_end);
    const struct fenced expected = fence(&result_span, plan->result_type, at_end);
    write_rows(input.data, &span, plan->load.type, &(struct rp_slice){0, 1, span.length}, false);
    write_rows(expected.data, &result_span, plan->result_type, &plan->load.slice, plan->result.centered);

    assert_int_equal(run_chunk(job, span, input.data, result.data).code, RP_OK);
    assert_int_equal(memcmp(result.data, expected.data, result.bytes), 0);
    munmap(input.mapping, input.mapped);
    munmap(result.mapping, result.mapped);
    munmap(expected.mapping, expected.mapped);
}

static void check_layouts(struct rp_device *device, struct rp_plan_request request)
{
    static const struct rp_span spans[] = {
        {.inner = 1, .first = 0, .count = 1},    {.inner = 1, .first = 3, .count = 37},
        {.inner = 3, .first = 1, .count = 19},   {.inner = 21, .first = 5, .count = 50},
        {.inner = 400, .first = 0, .count = 32}, {.inner = 400, .first = 7, .count = 275},
    };
    struct planned_job job = start_job(device, request);
    for (size_t each = 0; each < RP_COUNT(spans); each++) {
        struct rp_span span = spans[each];
        span.length = request.length;
        check_span(&job, span, true);
        span.packed = true;
        check_span(&job, span, true);
        check_span(&job, span, false);
    }
    end_job(&job);
}

static void touches_its_rows_alone(void **state)
{
    static const enum rp_type types[] = {RP_U8, RP_I16, RP_F32, RP_F64, RP_C64, RP_C128};
    static const char *const chains[] = {"dc", "slice 2:", "slice ::5", "mul 1"};
    struct rp_device *device = open_device(2, *state);
    for (size_t type = 0; type < RP_COUNT(types); type++)
        for (size_t chain = 0; chain < RP_COUNT(chains); chain++)
            for (enum rp_precision precision = RP_SINGLE; precision <= RP_DOUBLE; precision++)
                check_layouts(device, (struct rp_plan_request){chains[chain], types[type], 21, precision, 0});
    device->ops->close(device);
}

/* A large result is stored past the cache in whole lines, which its rows do not begin or end on. */
static void writes_a_large_result_exactly(void **state)
{
    static const char *const chains[] = {"mul 1", "slice 2:"};
    struct rp_device *device = open_device(2, *state);
    for (size_t chain = 0; chain < RP_COUNT(chains); chain++) {
        struct planned_job job = start_job(device, (struct rp_plan_request){chains[chain], RP_F32, 71});
        check_span(&job, (struct rp_span){71, 1, 3, 2002}, true);
        end_job(&job);
    }
    device->ops->close(device);
}

enum { STENCIL_LENGTH = 43, OWN_FIRST = 5, OWN_ROWS = 9001, BEFORE = 3, AFTER = 2 };

static float sample_at(int64_t row, uint64_t column)
{
    return (float)value_at((uint64_t)row, column, 0);
}

static struct rp_view fenced_rows(struct rp_span span, struct fenced *fenced)
{
    *fenced = fence(&span, RP_F32, true);
    for (uint64_t row = 0; row < span.count; row++) {
        const struct rp_row_place place = rp_span_locate(&span, row);
        for (uint64_t j = 0; j < span.length; j++)
            ((float *)fenced->data)[place.offset + j * place.stride] =
                sample_at((int64_t)(span.first + row), j);
    }
    return (struct rp_view){fenced->data, span};
}

static void check_stencils_in_place(const struct planned_job *job, uint64_t inner, uint64_t rows)
{
    static const float both_taps[BEFORE + 1 + AFTER] = {1, 2, 3, 10, 20, 30};
    struct fenced fences[3];
    struct rp_chunk chunk = {
        .first = OWN_FIRST,
        .count = rows,
        .before =
            fenced_rows((struct rp_span){STENCIL_LENGTH, 1, OWN_FIRST - BEFORE, BEFORE, true}, &fences[0]),
        .input = fenced_rows((struct rp_span){STENCIL_LENGTH, inner, OWN_FIRST, rows}, &fences[1]),
        .after = fenced_rows((struct rp_span){STENCIL_LENGTH, 1, OWN_FIRST + rows, AFTER, true}, &fences[2]),
    };
    chunk.result = chunk.input;
    assert_int_equal(submit_and_wait(job, chunk).code, RP_OK);

    uint64_t wrong = 0;
    for (uint64_t row = 0; row < rows; row++) {
        const struct rp_row_place place = rp_span_locate(&chunk.result.span, row);
        for (uint64_t j = 0; j < STENCIL_LENGTH; j++) {
            float expected = 0;
            for (size_t t = 0; t < RP_COUNT(both_taps); t++)
                expected += both_taps[t] * sample_at((int64_t)(OWN_FIRST - BEFORE + row + t), j);
            wrong += ((float *)chunk.result.data)[place.offset + j * place.stride] != expected;
        }
    }
    assert_int_equal(wrong, 0);
    for (size_t each = 0; each < RP_COUNT(fences); each++)
        munmap(fences[each].mapping, fences[each].mapped);
}

static void runs_stencils_in_place_among_threads(void **state)
{
    struct rp_device *device = open_device(8, *state);
    struct planned_job job =
        start_job(device, (struct rp_plan_request){"stencil 1,2,3 origin=1 | stencil 1,0,0,10 origin=2",
                                                   RP_F32, STENCIL_LENGTH});
    check_stencils_in_place(&job, 1, 1);
    check_stencils_in_place(&job, 1, OWN_ROWS);
    check_stencils_in_place(&job, 1000, OWN_ROWS);
    end_job(&job);
    device->ops->close(device);
}

enum { SUBMITTERS = 6, ROWS = 6000, LENGTH = 32 };

struct submitter {
    pthread_t thread;
    const struct planned_job *job;
    uint64_t inner, chunk_rows;
    float *data;
    bool failed;
};

static void *run_in_place(void *argument)
{
    struct submitter *submitter = argument;
    for (uint64_t first = 0; first < ROWS; first += submitter->chunk_rows) {
        const struct rp_span span = {LENGTH, submitter->inner, first,
                                     rp_min(submitter->chunk_rows, ROWS - first), false};
        submitter->failed |= run_chunk(submitter->job, span, submitter->data, submitter->data).code != RP_OK;
    }
    return NULL;
}

static struct submitter make_submitter(const struct planned_job *job, size_t number)
{
    static const uint64_t chunk_rows[] = {ROWS, 2500, 13};
    float *data = test_malloc(sizeof *data * ROWS * LENGTH);
    for (size_t each = 0; each < (size_t)ROWS * LENGTH; each++)
        data[each] = sinf((float)(each + number));
    return (struct submitter){
        .job = job, .inner = number % 2 ? ROWS : 1, .chunk_rows = chunk_rows[number / 2], .data = data};
}

static void gives_the_same_bits_in_a_crowd(void **state)
{
    setenv("ROWPIPE_SPIN", *state, true);
    struct rp_error error;
    struct rp_device *lone = rp_cpu_open(&(struct rp_cpu_options){1, "auto"}, &error);
    struct rp_device *crowded = rp_cpu_open(&(struct rp_cpu_options){16, "auto"}, &error);
    assert_true(crowded->depths[RP_TIER_LIGHT] >= SUBMITTERS);
    const struct rp_plan_request request = {"detrend | rfft n=62 | phase | unwrap", RP_F32, LENGTH,
                                            RP_BY_TYPE, 0};
    struct planned_job lone_job = start_job(lone, request), crowded_job = start_job(crowded, request);

    struct submitter submitters[SUBMITTERS];
    for (size_t each = 0; each < SUBMITTERS; each++)
        submitters[each] = make_submitter(&crowded_job, each);
    for (size_t each = 0; each < SUBMITTERS; each++)
        assert_int_equal(pthread_create(&submitters[each].thread, NULL, run_in_place, &submitters[each]), 0);
    for (size_t each = 0; each < SUBMITTERS; each++)
        pthread_join(submitters[each].thread, NULL);

    for (size_t each = 0; each < SUBMITTERS; each++) {
        const struct submitter input = make_submitter(NULL, each), expected = make_submitter(NULL, each);
        const struct rp_span all = {LENGTH, input.inner, 0, ROWS, false};
        assert_int_equal(run_chunk(&lone_job, all, input.data, expected.data).code, RP_OK);
        assert_false(submitters[each].failed);
        assert_memory_equal(submitters[each].data, expected.data, sizeof(float) * ROWS * LENGTH);
        test_free(submitters[each].data);
        test_free(input.data);
        test_free(expected.data);
    }
    end_job(&lone_job);
    end_job(&crowded_job);
    lone->ops->close(lone);
    crowded->ops->close(crowded);
}

/* The chunk has no `done` to call. */
static bool runs_at_once(struct rp_device *device, const char *chain, uint64_t rows)
{
    struct planned_job job = start_job(device, (struct rp_plan_request){chain, RP_F32, LENGTH});
    const struct submitter at_once = make_submitter(NULL, 0), submitted = make_submitter(NULL, 0);
    const struct rp_view view = {at_once.data, {LENGTH, 1, 0, rows}};
    struct rp_chunk chunk = {.program = job.program, .count = rows, .input = view, .result = view};
    const bool ran = device->ops->run_at_once(device, &chunk);
    if (ran)
        assert_int_equal(run_chunk(&job, view.span, submitted.data, submitted.data).code, RP_OK);
    assert_memory_equal(at_once.data, submitted.data, sizeof(float) * ROWS * LENGTH);
    test_free(at_once.data);
    test_free(submitted.data);
    end_job(&job);
    return ran;
}

static void runs_only_brief_chunks_at_once(void **state)
{
    struct rp_device *device = open_device(1, "auto");
    assert_true(runs_at_once(device, "dc | rfft | irfft", 35));
    assert_false(runs_at_once(device, "dc | rfft | irfft", ROWS));
    assert_true(runs_at_once(device, "map sin(x)", 1));
    assert_false(runs_at_once(device, "escape c=0 limit=10000", 1));
    scratch_runs_out = true;
    assert_false(runs_at_once(device, "fft n=64 | ifft | real | slice :32", 1));
    scratch_runs_out = false;
    device->ops->close(device);
}

static void totals_alike_with_any_threads(void **state)
{
    const struct submitter input = make_submitter(NULL, 0);
    double totals[2][LENGTH];
    for (unsigned each = 0; each < 2; each++) {
        struct rp_device *device = open_device(each ? 16 : 1, "auto");
        struct planned_job job =
            start_job(device, (struct rp_plan_request){"div 3 | total", RP_F32, LENGTH, RP_DOUBLE});
        assert_int_equal(run_chunk(&job, (struct rp_span){LENGTH, 1, 0, ROWS}, input.data, totals[each]).code,
                         RP_OK);
        end_job(&job);
        device->ops->close(device);
    }
    assert_memory_equal(totals[0], totals[1], sizeof totals[0]);
    double first_column = 0;
    for (size_t row = 0; row < ROWS; row++)
        first_column += input.data[row * LENGTH] / 3.0;
    assert_true(fabs(totals[0][0] - first_column) < 1e-10);
    test_free(input.data);
}

/* With one lane, the stencil carries an odd number of singles, and the total's doubles come after them. */
static void totals_a_stencil(void **state)
{
    struct rp_device *device = open_device(1, *state);
    struct planned_job job = start_job(device, (struct rp_plan_request){"stencil 1,2,3 | total", RP_F32, 1});
    float rows[] = {1, 10, 100};
    double total = 0;
    assert_int_equal(run_chunk(&job, (struct rp_span){1, 1, 0, RP_COUNT(rows)}, rows, &total).code, RP_OK);
    assert_true(total == 321 + 210 + 100);
    end_job(&job);
    device->ops->close(device);
}

#define EIGHT_TAPS "1,1,1,1,1,1,1,1"
#define SIXTEEN_TAPS EIGHT_TAPS "," EIGHT_TAPS
#define WIDEST_STENCIL "stencil " SIXTEEN_TAPS "," SIXTEEN_TAPS "," SIXTEEN_TAPS "," SIXTEEN_TAPS

static void keeps_no_halo_of_long_rows(void **state)
{
    enum { LONG = 1 << 18, HELD = 3 };
    struct rp_device *device = open_device(1, "auto");
    struct planned_job job =
        start_job(device, (struct rp_plan_request){WIDEST_STENCIL " edge=nearest", RP_F32, LONG});
    float *rows = test_calloc((size_t)(HELD + 1) * LONG, sizeof *rows), *result = rows + (size_t)HELD * LONG;
    for (size_t row = 0; row < HELD; row++)
        rows[row * LONG] = (float)(row + 1);
    const struct rp_chunk chunk = {
        .count = 1, .input = {rows, {LONG, 1, 0, HELD}}, .result = {result, {LONG, 1, 0, 1}}};
    assert_int_equal(submit_and_wait(&job, chunk).code, RP_OK);
    assert_true(result[0] == 1 + 2 + 62 * 3);
    assert_in_range(last_scratch, 1, 4 * sizeof *rows * LONG);
    test_free(rows);
    end_job(&job);
    device->ops->close(device);
}

static void refuses_stencils_that_would_keep_too_much(void **state)
{
    struct rp_error error;
    struct rp_device *device = rp_cpu_open(&(struct rp_cpu_options){1, "auto", RP_GIB}, &error);
    struct rp_plan *plan =
        rp_plan_make(&(struct rp_plan_request){WIDEST_STENCIL "|" WIDEST_STENCIL, RP_F64, 1 << 22}, &error);
    assert_non_null(plan);
    assert_null(device->ops->prepare(device, plan, 1, &error));
    assert_int_equal(error.code, RP_LIMIT);
    assert_non_null(strstr(error.message, "cpu.memory is 1 GiB"));
    rp_plan_free(plan);
    device->ops->close(device);
}

static void fails_one_chunk_when_scratch_runs_out(void **state)
{
    struct rp_error error;
    struct rp_device *device = rp_cpu_open(&(struct rp_cpu_options){2, "auto"}, &error);
    struct planned_job job = start_job(device, (struct rp_plan_request){"dc", RP_F32, 2, RP_BY_TYPE, 0});
    const struct rp_span span = {2, 1, 0, 1, false};
    float row[] = {1, 3};

    scratch_runs_out = true;
    error = run_chunk(&job, span, row, row);
    scratch_runs_out = false;
    assert_int_equal(error.code, RP_FAILED);
    assert_non_null(strstr(error.message, "out of memory"));

    assert_int_equal(run_chunk(&job, span, row, row).code, RP_OK);
    assert_true(row[0] == -1 && row[1] == 1);
    end_job(&job);
    device->ops->close(device);
}

static void lists_the_instruction_sets(void **state)
{
    struct rp_error error;
    assert_null(rp_cpu_open(&(struct rp_cpu_options){1, "mmx"}, &error));
    assert_int_equal(error.code, RP_INVALID);
    assert_non_null(
        strstr(error.message, "\"mmx\"; the choices are auto, avx512, avx2, baseline and scalar"));
}

#define ON_ISA(test, isa)                       \
    {                                           \
#test " on " isa, test, NULL, NULL, isa \
    }
#define ON_EACH_ISA(test) \
    ON_ISA(test, "avx512"), ON_ISA(test, "avx2"), ON_ISA(test, "baseline"), ON_ISA(test, "scalar")

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_EACH_ISA(touches_its_rows_alone),
        ON_EACH_ISA(writes_a_large_result_exactly),
        ON_EACH_ISA(runs_stencils_in_place_among_threads),
        ON_EACH_ISA(totals_a_stencil),
        cmocka_unit_test(totals_alike_with_any_threads),
        cmocka_unit_test(keeps_no_halo_of_long_rows),
        cmocka_unit_test(refuses_stencils_that_would_keep_too_much),
        {"gives_the_same_bits_in_a_crowd that spins", gives_the_same_bits_in_a_crowd, NULL, NULL, "yes"},
        {"gives_the_same_bits_in_a_crowd that sleeps", gives_the_same_bits_in_a_crowd, NULL, NULL, "no"},
        cmocka_unit_test(runs_only_brief_chunks_at_once),
        cmocka_unit_test(fails_one_chunk_when_scratch_runs_out),
        cmocka_unit_test(lists_the_instruction_sets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
