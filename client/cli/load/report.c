#include "client/cli/load/report.h"

#include <inttypes.h>
#include <math.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/print.h"
#include "common/text.h"

static uint64_t count_retries(const struct traffic_plan *traffic)
{
    uint64_t retries = 0;
    for (size_t each = 0; each < traffic->caller_count; each++)
        retries += rowpipe_connection_retries(traffic->callers[each].connection);
    return retries;
}

static double quantile_ms(const struct histogram *latency, double fraction)
{
    return latency->count ? (double)histogram_quantile(latency, fraction) / 1e6 : NAN;
}

bool load_report(const struct load *load, struct rp_error *error)
{
    const struct outcome *outcome = &load->outcome;
    const struct histogram *latency = &outcome->latency;
    const char *transport = load->shared_memory ? "shm" : "socket", *device = load->planned->device;
    const size_t connections = load->traffic.caller_count;
    const uint64_t retries = count_retries(&load->traffic);
    const double rate = load->traffic.rate;
    const double seconds = (double)outcome->timed_ns / 1e9;
    const double jobs_per_s = latency->count ? (double)latency->count / seconds : 0;
    const double gb_per_s = jobs_per_s * (double)load->input_size / 1e9;
    const double mean_ms = latency->count ? (double)latency->sum_ns / (double)latency->count / 1e6 : NAN;
    const double p50_ms = quantile_ms(latency, 0.5), p90_ms = quantile_ms(latency, 0.9);
    const double p99_ms = quantile_ms(latency, 0.99), max_ms = quantile_ms(latency, 1);

    if (load->arguments->given[FLAG_JSON]) {
        json_t *counts = json_pack("{sI sI sI sI sI sI}", "jobs", (json_int_t)latency->count, "errors",
                                   (json_int_t)outcome->errors, "wrong", (json_int_t)outcome->wrong, "missed",
                                   (json_int_t)outcome->missed, "expired", (json_int_t)outcome->expired,
                                   "retries", (json_int_t)retries);
        json_t *rates =
            json_pack("{sf so sf sf}", "seconds", seconds, "offered_per_s", json_number(rate ? rate : NAN),
                      "jobs_per_s", jobs_per_s, "gb_per_s", gb_per_s);
        json_t *times = json_pack("{so so so so so}", "mean_ms", json_number(mean_ms), "p50_ms",
                                  json_number(p50_ms), "p90_ms", json_number(p90_ms), "p99_ms",
                                  json_number(p99_ms), "max_ms", json_number(max_ms));
        json_t *setup = json_pack("{sI ss so}", "connections", (json_int_t)connections, "transport",
                                  transport, "device", json_text(device));
        return print_json(stdout, json_merge(json_merge(counts, rates), json_merge(times, setup)), error);
    }
    print_line(stdout, "load         %s on %zu connection%s, by %s", array_text(&load->input).text,
               connections, connections == 1 ? "" : "s", transport);
    print_line(stdout, "device       %s", device);
    print_line(stdout,
               "jobs         %" PRIu64 " in %.3f s; %" PRIu64 " errors, %" PRIu64 " wrong, %" PRIu64
               " missed, %" PRIu64 " retries",
               latency->count, seconds, outcome->errors, outcome->wrong, outcome->missed, retries);
    if (load->arguments->deadline_ms)
        print_line(stdout, "deadline     %u ms, which %" PRIu64 " of the errors missed",
                   load->arguments->deadline_ms, outcome->expired);
    if (rate)
        print_line(stdout, "offered      %.1f jobs/s, of which %.1f%% were carried", rate,
                   100 * jobs_per_s / rate);
    print_line(stdout, "throughput   %.1f jobs/s, %.3f GB/s of input", jobs_per_s, gb_per_s);
    print_line(stdout, "latency      mean %.3f ms, p50 %.3f, p90 %.3f, p99 %.3f, max %.3f", mean_ms, p50_ms,
               p90_ms, p99_ms, max_ms);
    return true;
}
