/* rowpipe status: a health check. A daemon that answers may still be unable to compute, so it runs a job. */
#include <inttypes.h>
#include <math.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/arguments.h"
#include "client/cli/command/daemon.h"
#include "client/cli/command/print.h"
#include "common/text.h"
#include "common/util.h"

enum { PROBE_LENGTH = 4, PROBE_TIMEOUT_S = 10 };

static bool probe(rowpipe_connection *connection, struct rp_error *error)
{
    float samples[PROBE_LENGTH] = {1, 2, 3, 6}, centred[PROBE_LENGTH] = {NAN, NAN, NAN, NAN};
    const float mean = 3;
    const rowpipe_array input = {.data = samples, .type = ROWPIPE_F32, .rank = 1, .shape = {PROBE_LENGTH}};
    const rowpipe_job_options options = {
        .size = sizeof options, .result = centred, .result_size = sizeof centred};
    rowpipe_error cause;
    rowpipe_job *job = rowpipe_submit(connection, "dc", &input, -1, &options, &cause);
    if (!job)
        return fail_as(error, &cause);
    /* The job is leaked, but nothing touches it again before the connection is closed. */
    if (!rowpipe_poll(job, PROBE_TIMEOUT_S * 1000))
        return rp_fail(error, RP_BUSY, "the daemon did not finish a tiny job in %d s", PROBE_TIMEOUT_S);
    rowpipe_result *result = rowpipe_wait(job, &cause);
    if (!result)
        return fail_as(error, &cause);
    rowpipe_result_free(result);
    for (int each = 0; each < PROBE_LENGTH; each++)
        if (!(fabsf(centred[each] - (samples[each] - mean)) < 1e-4F))
            return rp_fail(error, RP_FAILED, "the daemon gave a wrong result for a tiny job");
    return true;
}

static json_t *report_json(const rowpipe_report *report, const char *address, double probe_ms)
{
    json_t *object = json_pack("{sI so so so so sf}", "pid", (json_int_t)report->pid, "address",
                               json_text(address), "release", json_text(report->release), "devices",
                               json_texts(report->devices, report->device_count), "uptime_s",
                               json_number(report->uptime_s), "probe_ms", probe_ms);
    const struct {
        const char *key;
        uint64_t value;
    } counts[] = {
        {"connections", report->connections},     {"jobs_running", report->jobs_running},
        {"jobs_done", report->jobs_done},         {"jobs_failed", report->jobs_failed},
        {"pool_bytes", report->pool_bytes},       {"pool_used_bytes", report->pool_used_bytes},
        {"region_bytes", report->region_bytes},   {"pinned_region_bytes", report->pinned_region_bytes},
        {"operand_bytes", report->operand_bytes},
    };
    for (size_t each = 0; each < RP_COUNT(counts); each++)
        json_object_set_new(object, counts[each].key, json_integer((json_int_t)counts[each].value));
    return object;
}

static void print_report(const rowpipe_report *report, const char *address, double probe_ms)
{
    print_line(stdout, "daemon       rowpiped %s, pid %" PRIu64 ", up %.0f s", report->release, report->pid,
               report->uptime_s);
    print_line(stdout, "address      %s", address);
    for (size_t each = 0; each < report->device_count; each++)
        print_line(stdout, "device       %s", report->devices[each]);
    print_line(stdout, "connections  %" PRIu64, report->connections);
    print_line(stdout, "jobs         %" PRIu64 " running, %" PRIu64 " done, %" PRIu64 " failed",
               report->jobs_running, report->jobs_done, report->jobs_failed);
    print_line(stdout, "pool         %s of %s in use", rp_bytes_text(report->pool_used_bytes).text,
               rp_bytes_text(report->pool_bytes).text);
    print_line(stdout, "regions      %s, of which %s pinned", rp_bytes_text(report->region_bytes).text,
               rp_bytes_text(report->pinned_region_bytes).text);
    print_line(stdout, "ready        a tiny job took %.2f ms", probe_ms);
}

static bool examine(const struct daemon *daemon, bool json, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    if (!probe(daemon->connection, error))
        return false;
    const double probe_ms = (double)(rp_now_ns() - began) / 1e6;

    rowpipe_error cause;
    rowpipe_report *report = rowpipe_get_report(daemon->connection, &cause);
    if (!report)
        return fail_as(error, &cause);
    bool printed = true;
    if (json)
        printed = print_json(stdout, report_json(report, daemon->address.text, probe_ms), error);
    else
        print_report(report, daemon->address.text, probe_ms);
    rowpipe_report_free(report);
    return printed;
}

static bool show_status(const struct arguments *arguments, struct rp_error *error)
{
    struct daemon daemon;
    const bool healthy =
        daemon_find(&daemon, arguments, error) && examine(&daemon, arguments->given[FLAG_JSON], error);
    daemon_close(&daemon);
    return healthy;
}

static const struct poptOption flags[] = {JSON_FLAG, DAEMON_FLAGS, LAST_FLAGS};

const struct command status_command = {
    .name = "status",
    .usage = "[FLAG]...",
    .summary = "Check that the daemon can run a job, and show its state",
    .help = "It exits 0 only after a tiny job has given the right result, and 75 if there\n"
            "is no daemon. It never starts one.\n\n"
            "Example:\n"
            "  rowpipe status --connect tcp:localhost:7411 --json\n",
    .flags = flags,
    .run = show_status,
};
