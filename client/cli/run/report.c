#include "client/cli/run/report.h"

#include <inttypes.h>

#include "client/cli/array/api_types.h"

static double ms(uint64_t ns)
{
    return (double)ns / 1e6;
}

static json_t *findings_json(const rowpipe_result *result)
{
    json_t *findings = json_object();
    for (size_t each = 0; each < result->finding_count; each++)
        json_object_set_new(findings, result->findings[each]->name,
                            json_number(result->findings[each]->value));
    return json_pack("{so}", "findings", findings);
}

static json_t *report_json(const struct file_job *job)
{
    const rowpipe_result *result = job->result;
    const rowpipe_timings *timings = &result->timings;
    json_t *outputs = json_texts((const char *const *)job->output_paths, job->outputs.count);
    json_t *times =
        json_pack("{sf sf sf sf sf sf sf sf sf}", "total", ms(job->total_ns), "connect", ms(job->connect_ns),
                  "read", ms(job->read_ns), "write", ms(job->write_ns), "job", ms(timings->total_ns), "queue",
                  ms(timings->queue_ns), "upload", ms(timings->upload_ns), "compute", ms(timings->compute_ns),
                  "download", ms(timings->download_ns));
    json_t *data =
        json_pack("{sI so so so so}", "row_length", (json_int_t)result->row_length, "start",
                  json_number(result->start), "step", json_number(result->step), "columns",
                  json_texts(result->columns, result->column_count), "summary", summary_json(job->summary));
    data = json_merge(data, json_planes(result->axes, result->down_start, result->down_step));
    if (result->slice_step > 0)
        data = json_merge(data, json_pack("{so}", "slice_step", json_number(result->slice_step)));
    if (result->finding_count)
        data = json_merge(data, findings_json(result));
    if (job->values.count)
        data = json_merge(data, json_pack("{so}", "values", values_json(&job->values)));
    json_t *facts = json_pack("{so so so so sI so}", "input", json_text(job->path), "output",
                              job->outputs.count ? json_text(job->output_paths[0]) : json_null(), "outputs",
                              outputs, "device", json_text(result->device), "chunks",
                              (json_int_t)timings->chunks, "time_ms", times);
    return json_merge(json_merge(json_describe(&result->array), data), facts);
}

static void print_summary(const struct file_job *job)
{
    const rowpipe_result *result = job->result;
    const rowpipe_timings *timings = &result->timings;
    const struct rp_shape shape = shape_of(&result->array);
    print_line(stdout, "shape        %s", rp_shape_text(&shape).text);
    print_line(stdout, "type         %s", rp_type_info(type_of(&result->array))->name);
    if (result->slice_step > 0)
        print_line(stdout, "slices       axis 0: step %.9g", result->slice_step);
    if (result->height)
        print_line(stdout, "down         axis %u: start %.9g, step %.9g", result->axes.down,
                   result->down_start, result->down_step);
    if (result->height && !result->column_count)
        print_line(stdout, "across       axis %u: start %.9g, step %.9g", result->axes.across, result->start,
                   result->step);
    else if (!result->column_count)
        print_line(stdout, "coordinates  start %.9g, step %.9g", result->start, result->step);
    print_line(stdout, "device       %s", result->device);
    print_line(stdout, "time         %.1f ms: connect %.1f, read %.1f, summarise %.1f", ms(job->total_ns),
               ms(job->connect_ns), ms(job->read_ns), ms(job->write_ns));
    print_line(stdout,
               "daemon       %.1f ms; over %" PRIu64
               " chunk%s: queue %.1f, upload %.1f, compute %.1f, download %.1f",
               ms(timings->total_ns), timings->chunks, timings->chunks == 1 ? "" : "s", ms(timings->queue_ns),
               ms(timings->upload_ns), ms(timings->compute_ns), ms(timings->download_ns));
    putchar('\n');
    summary_print(job->summary, stdout);
}

bool report_job(const struct file_job *job, struct rp_error *error)
{
    char remark[256];
    snprintf(remark, sizeof remark, " in %.1f ms, on %s", ms(job->total_ns), job->result->device);
    outputs_announce(&job->outputs, remark);

    const struct rp_notes notes = job_notes(job);
    const bool json = job->run->arguments->given[FLAG_JSON], among_others = job->run->input_count > 1;
    FILE *json_stream = job->outputs.use_standard_output ? stderr : stdout;
    if (!json || json_stream != stderr) { /* a line would spoil the JSON there */
        for (size_t each = 0; each < job->result->finding_count; each++)
            print_line(stderr, "rowpipe: %s%s%s", among_others ? job->path : "", among_others ? ": " : "",
                       job->result->findings[each]->text);
        print_notes(&notes);
    }
    if (json)
        return print_json(json_stream, json_merge(report_json(job), json_notes(&notes)), error);
    if (job->outputs.count)
        return true;

    if (among_others)
        print_line(stdout, "%s:", job->path);
    if (job->values.count)
        values_print(&job->values, stdout);
    else
        print_summary(job);
    if (among_others)
        putchar('\n');
    return true;
}
