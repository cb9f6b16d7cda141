/* rowpipe load: repeats one job on many connections, and reports throughput, latency and wrong results. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/arguments.h"
#include "client/cli/command/daemon.h"
#include "client/cli/command/operands.h"
#include "client/cli/command/print.h"
#include "client/cli/gen/samples.h"
#include "client/cli/load/report.h"
#include "common/text.h"
#include "common/util.h"

enum { DEFAULT_SECONDS = 3, WARM_UP_JOBS = 3 /* on each connection */, MOST_CONNECTIONS = 65536 };
enum { FRESH_SAMPLES = 4099 }; /* a prime, so that no row is merely moved */

/* For the standard streams, the operands' files, a private daemon and a region being moved. */
enum { SPARE_DESCRIPTORS = 16 + ROWPIPE_MAX_OPERANDS };

/* Linux overcommits memory, so asking for too much would get the process killed, with no error. */
static bool check_memory(const struct load *load, struct rp_error *error)
{
    const uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    const double connections = (double)load->arguments->connections;
    double needed = ((double)load->input_size + 2 * (double)load->result_size) * connections;
    for (size_t each = 0; each < load->operands.count; each++)
        needed += (double)rowpipe_array_bytes(&load->operands.list[each].array) *
                  (load->shared_memory ? 1 + connections : 1);
    return needed <= (double)memory ||
           rp_fail(error, RP_LIMIT, "the connections' data needs %.4g GiB, and this machine has %s",
                   needed / RP_GIB, rp_bytes_text(memory).text);
}

/* Each connection holds its socket, and one descriptor for each of its shared buffers. */
static bool raise_descriptor_limit(const struct load *load, struct rp_error *error)
{
    const uint64_t connections = load->arguments->connections;
    const uint64_t needed =
        SPARE_DESCRIPTORS + connections * (load->shared_memory ? 3 + load->operands.count : 1);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return rp_system_failure(error);
    if (needed > limit.rlim_max)
        return rp_fail(error, RP_LIMIT,
                       "--connections %" PRIu64 " needs %" PRIu64
                       " descriptors, and the hard limit (ulimit -Hn) is %" PRIu64 "%s",
                       connections, needed, (uint64_t)limit.rlim_max,
                       load->shared_memory ? "; --transport socket needs one for each" : "");
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0 || rp_system_failure(error);
}

/* Only the timed jobs have the deadline: the others must give a result, however cold the daemon. */
static rowpipe_job_options patient_options(const struct load *load)
{
    rowpipe_job_options options = operands_job_options(&load->operands, load->arguments);
    options.deadline_ms = 0;
    return options;
}

static bool count_devices(struct load *load, struct rp_error *error)
{
    rowpipe_error cause;
    rowpipe_report *report = rowpipe_get_report(load->daemon.connection, &cause);
    if (!report)
        return fail_as(error, &cause);
    load->several_devices = report->device_count > 1;
    rowpipe_report_free(report);
    return true;
}

static bool plan(struct load *load, struct rp_error *error)
{
    const struct arguments *arguments = load->arguments;
    if (arguments->given[FLAG_JOBS] && arguments->given[FLAG_SECONDS])
        return rp_fail(error, RP_INVALID, "give --jobs or --seconds, not both");
    if (arguments->connections > MOST_CONNECTIONS)
        return rp_fail(error, RP_LIMIT, "--connections is past the limit of %d", MOST_CONNECTIONS);
    struct arguments unstriped = *arguments; /* so that --connections counts sockets */
    unstriped.stripes = 1;
    if (!arguments_array(arguments, &load->input, error) ||
        !operands_open(&load->operands, arguments, error) ||
        !daemon_find_or_start(&load->daemon, &unstriped, error))
        return false;
    load->shared_memory = arguments->shared_memory && load->daemon.address.transport == RP_UNIX;
    if (arguments->given[FLAG_TRANSPORT] && arguments->shared_memory && !load->shared_memory)
        return rp_fail(error, RP_INVALID, "--transport shm needs a unix: address, not %s",
                       load->daemon.address.text);

    const rowpipe_job_options options = patient_options(load);
    rowpipe_error cause;
    load->planned = rowpipe_explain(load->daemon.connection, arguments->words[0], &load->input,
                                    (int)arguments->axis.across, &options, &cause);
    if (!load->planned)
        return fail_as(error, &cause);
    load->input_size = rowpipe_array_bytes(&load->input);
    load->result_size = rowpipe_array_bytes(&load->planned->array);
    bool ready =
        count_devices(load, error) && raise_descriptor_limit(load, error) && check_memory(load, error);
    for (size_t each = 0; ready && each < load->operands.count; each++)
        ready = operands_load(&load->operands, each, error);
    return ready;
}

static void *allocate(const struct load *load, rowpipe_connection *connection, size_t size,
                      struct rp_error *error)
{
    rowpipe_error cause = {ROWPIPE_FAILED, "out of memory"};
    size = rp_max(size, 1);
    void *memory = load->shared_memory ? rowpipe_alloc(connection, size, &cause) : malloc(size);
    if (!memory)
        fail_as(error, &cause);
    return memory;
}

/* Shared memory belongs to one connection, so each needs the operands in its own. */
static bool copy_operands(const struct load *load, struct caller *caller, struct rp_error *error)
{
    if (!load->shared_memory || load->operands.count == 0)
        return true;
    if (!(caller->options.operands = caller->operands =
              calloc(load->operands.count, sizeof *caller->operands)))
        return rp_out_of_memory(error);
    for (size_t each = 0; each < load->operands.count; each++) {
        const rowpipe_operand *operand = &load->operands.list[each];
        const size_t size = rowpipe_array_bytes(&operand->array);
        caller->operands[each] = *operand;
        if (!(caller->operands[each].array.data = allocate(load, caller->connection, size, error)))
            return false;
        if (size > 0)
            memcpy(caller->operands[each].array.data, operand->array.data, size);
    }
    return true;
}

static bool allow_rounding(const struct load *load, struct caller *caller, struct rp_error *error)
{
    const rowpipe_result *planned = load->planned;
    const struct rp_shape shape = shape_of(&planned->array);
    const struct rp_axes rows = planned->axes.count ? rp_row_axes(planned->axes.across) : (struct rp_axes){0};
    const struct rp_layout layout = rp_item_layout(&shape, rows, planned->array.fortran);
    return (caller->comparison = malloc(sizeof *caller->comparison))
               ? comparison_init(caller->comparison, caller->expected, type_of(&load->planned->array), layout,
                                 error)
               : rp_out_of_memory(error);
}

/* Noise is slow to make, so only its start is fresh. The rest is the last caller's, moved along. */
static void make_input(const struct load *load, size_t number)
{
    const enum rp_type type = type_of(&load->input);
    const size_t sample_bytes = rp_type_size(type), samples = load->input_size / sample_bytes;
    const size_t fresh = number == 0 ? samples : rp_min(samples, FRESH_SAMPLES);
    uint8_t *data = load->traffic.callers[number].input.data;
    samples_noise(data, type, number, 0, fresh);
    if (fresh < samples)
        memcpy(data + fresh * sample_bytes, load->traffic.callers[number - 1].input.data,
               (samples - fresh) * sample_bytes);
}

/* Connects, makes data that no other caller has, and runs the job alone to learn its result. */
static bool add_caller(struct load *load, struct rp_error *error)
{
    struct traffic_plan *traffic = &load->traffic;
    const size_t number = traffic->caller_count++;
    struct caller *caller = &traffic->callers[number];
    *caller = (struct caller){
        .connection = number == 0 ? load->daemon.connection : daemon_connect(&load->daemon, error),
        .input = load->input,
        .options = patient_options(load),
    };
    caller->options.result_size = load->result_size;
    if (!caller->connection || !copy_operands(load, caller, error) ||
        !(caller->input.data = allocate(load, caller->connection, load->input_size, error)) ||
        !(caller->options.result = allocate(load, caller->connection, load->result_size, error)))
        return false;
    if (!(caller->expected = malloc(rp_max(load->result_size, 1))))
        return rp_out_of_memory(error);
    make_input(load, number);

    rowpipe_error cause;
    memset(caller->options.result, 0xff, load->result_size);
    rowpipe_result *result = rowpipe_run(caller->connection, traffic->chain, &caller->input, traffic->axis,
                                         &caller->options, &cause);
    if (!result)
        return fail_as(error, &cause);
    rowpipe_result_free(result);
    memcpy(caller->expected, caller->options.result, load->result_size);
    caller_poison(caller, 0, load->result_size);
    return !load->several_devices || allow_rounding(load, caller, error);
}

static void remove_callers(struct load *load)
{
    for (size_t number = 0; number < load->traffic.caller_count; number++) {
        struct caller *caller = &load->traffic.callers[number];
        if (!load->shared_memory) {
            free(caller->input.data);
            free(caller->options.result);
        }
        if (caller->comparison)
            comparison_destroy(caller->comparison);
        free(caller->comparison);
        free(caller->operands);
        free(caller->expected);
        if (caller->connection != load->daemon.connection)
            rowpipe_close(caller->connection);
    }
    free(load->traffic.callers);
}

static bool add_callers(struct load *load, struct rp_error *error)
{
    const uint64_t wanted = load->arguments->connections;
    while (load->traffic.caller_count < wanted) {
        const size_t number = load->traffic.caller_count + 1;
        print_progress("connecting: %zu of %" PRIu64, number, wanted);
        if (add_caller(load, error))
            continue;
        if (number > 1)
            rp_error_prefix(error, "connection %zu of %" PRIu64 ": ", number, wanted);
        return false;
    }
    return true;
}

static bool measure(struct load *load, struct rp_error *error)
{
    const struct arguments *arguments = load->arguments;
    struct traffic_plan *traffic = &load->traffic;
    *traffic = (struct traffic_plan){
        .name = "warm-up",
        .chain = arguments->words[0],
        .axis = (int)arguments->axis.across,
        .callers = calloc(arguments->connections, sizeof *traffic->callers),
        .jobs = WARM_UP_JOBS * arguments->connections,
        .duration_ns = UINT64_MAX,
    };
    if (!traffic->callers)
        return rp_out_of_memory(error);
    if (!add_callers(load, error))
        return false;

    /* The warm-up's times are forgotten, but not its errors or wrong results. */
    struct outcome *outcome = &load->outcome;
    if (!traffic_run(traffic, outcome, error))
        return false;
    memset(&outcome->latency, 0, sizeof outcome->latency);
    outcome->timed_ns = outcome->missed = 0;

    for (size_t each = 0; each < traffic->caller_count; each++)
        traffic->callers[each].options.deadline_ms = arguments->deadline_ms;
    traffic->name = "load";
    traffic->rate = arguments->rate;
    traffic->jobs = arguments->jobs ? arguments->jobs : UINT64_MAX;
    if (!arguments->jobs)
        traffic->duration_ns =
            (uint64_t)llround((arguments->seconds ? arguments->seconds : DEFAULT_SECONDS) * 1e9);
    return traffic_run(traffic, outcome, error);
}

static bool judge(const struct outcome *outcome, struct rp_error *error)
{
    if (outcome->wrong)
        return rp_fail(error, RP_FAILED, "%" PRIu64 " of the results differed from the first run's",
                       outcome->wrong);
    if (outcome->errors)
        return rp_fail(error, outcome->first_error.code, "%" PRIu64 " of the jobs failed; the first: %s",
                       outcome->errors, outcome->first_error.message);
    return true;
}

static bool apply_load(const struct arguments *arguments, struct rp_error *error)
{
    struct load load = {.arguments = arguments};
    const bool measured = plan(&load, error) && measure(&load, error);
    print_progress_end();
    const bool done = measured && load_report(&load, error) && judge(&load.outcome, error);
    remove_callers(&load);
    operands_close(&load.operands);
    if (!done)
        daemon_explain_loss(&load.daemon, error);
    rowpipe_result_free(load.planned);
    daemon_close(&load.daemon);
    return done;
}

static const struct poptOption flags[] = {
    VALUE_FLAG(FLAG_SHAPE, "shape", "AxBx...", "the shape of each job's input"),
    VALUE_FLAG(FLAG_DTYPE, "dtype", "TYPE", "its type (default: f32)"),
    WITH_FLAG,
    LIMIT_FLAG,
    AXIS_FLAG,
    PRECISION_FLAG,
    VALUE_FLAG(FLAG_TRANSPORT, "transport", "shm|socket",
               "how the data moves (default: shm, on a Unix socket)"),
    VALUE_FLAG(FLAG_CONNECTIONS, "connections", "N", "each has one job in flight (default: 1)"),
    VALUE_FLAG(FLAG_JOBS, "jobs", "N", "stop after this many jobs in all"),
    VALUE_FLAG(FLAG_SECONDS, "seconds", "S", "or after this long (default: 3)"),
    VALUE_FLAG(FLAG_RATE, "rate", "JOBS_PER_S",
               "start jobs on a schedule, and count latency from when each was due"),
    DEADLINE_FLAG,
    JSON_FLAG,
    DAEMON_FLAGS,
    LAST_FLAGS,
};

const struct command load_command = {
    .name = "load",
    .usage = "CHAIN --shape AxBx... [FLAG]...",
    .summary = "Measure throughput and latency, and check every result",
    .help = "Each connection sends noise of its own. A result is wrong if any bit differs\n"
            "from that of a first run, made alone. On a daemon with several devices, it is\n"
            "wrong if over 1 row in 1,000 differs by more than 0.001 of a column's range.\n"
            "Operands go with every job.\n\n"
            "Example:\n"
            "  rowpipe load 'dc | rfft | slice 30:40 | phasefit' --shape 32x128 \\\n"
            "      --connections 8 --rate 5000 --seconds 10\n",
    .least_words = 1,
    .most_words = 1,
    .flags = flags,
    .run = apply_load,
};
