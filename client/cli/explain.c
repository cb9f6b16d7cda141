/* rowpipe explain: what a chain would do to an array, step by step, and a picture of what it does to one
 * row or plane. */
#include <inttypes.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/registry.h"
#include "client/cli/picture/steps.h"
#include "client/cli/run/job.h"
#include "common/text.h"
#include "common/util.h"

static json_t *operands_json(const struct operands *operands, const rowpipe_result *plan)
{
    json_t *list = json_array();
    for (size_t each = 0; each < operands->count; each++) {
        const rowpipe_role *role = plan->roles[each];
        json_t *more = json_pack("{ss sb sI}", "name", operands->list[each].name, "shared", role->shared,
                                 "streamed_length", (json_int_t)role->streamed_length);
        json_array_append_new(list, json_merge(json_describe(&operands->list[each].array), more));
    }
    return list;
}

static json_t *plan_json(const rowpipe_array *input, const struct operands *operands,
                         const rowpipe_result *plan)
{
    json_t *steps = json_array();
    for (size_t each = 0; each < plan->step_count; each++) {
        const rowpipe_step *step = plan->steps[each];
        json_t *more = json_pack("{so so so so sb}", "text", json_text(step->text), "start",
                                 json_number(step->start), "step", json_number(step->step), "columns",
                                 json_texts(step->columns, step->column_count), "fused", step->fused);
        more = json_merge(more, json_planes(step->axes, step->down_start, step->down_step));
        json_array_append_new(steps, json_merge(json_describe(&step->array), more));
    }
    json_t *halo =
        json_pack("{sI sI}", "before", (json_int_t)plan->halo_before, "after", (json_int_t)plan->halo_after);
    static const char *const totals[] = {[ROWPIPE_TOTAL_SUM] = "sum", [ROWPIPE_TOTAL_MEAN] = "mean"};
    json_t *all = json_pack("{so so so so sb ss? sb si sb sI}", "input",
                            json_merge(json_describe(input), json_planes(plan->input_axes, 0, 1)), "operands",
                            operands_json(operands, plan), "steps", steps, "halo", halo, "row_order_matters",
                            plan->row_order_matters, "total", totals[plan->total], "gathers", plan->gathers,
                            "input_reads", (int)plan->input_reads, "shape_is_guess", plan->shape_is_guess,
                            "chunk_rows", (json_int_t)plan->chunk_rows);
    return plan->slice_step > 0
               ? json_merge(all, json_pack("{so}", "slice_step", json_number(plan->slice_step)))
               : all;
}

static void describe_columns(const rowpipe_step *step, char *text, size_t size)
{
    *text = '\0';
    if (step->height)
        rp_append(text, size, "down: start %.6g, step %.6g; across: ", step->down_start, step->down_step);
    if (!step->column_count)
        rp_append(text, size, "start %.6g, step %.6g", step->start, step->step);
    for (size_t each = 0; each < step->column_count; each++)
        rp_append(text, size, "%s%s", each ? ", " : "", step->columns[each]);
}

static void describe_role(const rowpipe_role *role, const char *noun, char *text, size_t size)
{
    if (role->shared)
        snprintf(text, size, "shared by all %ss%s", noun, role->streamed_length ? ", and also streamed" : "");
    else
        snprintf(text, size, "streamed, one %s for each %s", role->streamed_length == 1 ? "value" : noun,
                 noun);
}

static const char *gpu_text(const rowpipe_result *plan)
{
    bool has_planes = plan->input_axes.count == 2, any_fused = false;
    for (size_t each = 0; each < plan->step_count; each++) {
        has_planes |= plan->steps[each]->height > 0;
        any_fused |= plan->steps[each]->fused;
    }
    if (has_planes)
        return " A GPU runs this chain in passes over each plane.";
    return any_fused ? " A GPU runs the fused steps in one kernel." : "";
}

static void print_plan(const rowpipe_array *input, const struct operands *operands,
                       const rowpipe_result *plan)
{
    int text_width = (int)strlen("input"), array_width = (int)strlen(array_text(input).text);
    for (size_t each = 0; each < plan->step_count; each++) {
        text_width = (int)rp_max(text_width, strlen(plan->steps[each]->text));
        array_width = (int)rp_max(array_width, strlen(array_text(&plan->steps[each]->array).text));
    }
    for (size_t each = 0; each < operands->count; each++) {
        text_width = (int)rp_max(text_width, strlen("@") + strlen(operands->list[each].name));
        array_width = (int)rp_max(array_width, strlen(array_text(&operands->list[each].array).text));
    }
    const char *noun = item_noun(plan);
    if (plan->input_axes.count == 2)
        print_line(stdout, "    %-*s  %-*s  %-5s  planes: down axis %u, across axis %u", text_width, "input",
                   array_width, array_text(input).text, "", plan->input_axes.down, plan->input_axes.across);
    else
        print_line(stdout, "    %-*s  %s", text_width, "input", array_text(input).text);
    for (size_t each = 0; each < operands->count; each++) {
        char role[64];
        describe_role(plan->roles[each], noun, role, sizeof role);
        print_line(stdout, "    @%-*s  %-*s  %-5s  %s", text_width - 1, operands->list[each].name,
                   array_width, array_text(&operands->list[each].array).text, "", role);
    }
    for (size_t each = 0; each < plan->step_count; each++) {
        const rowpipe_step *step = plan->steps[each];
        char columns[RP_COLUMN_LIST_BYTES];
        describe_columns(step, columns, sizeof columns);
        print_line(stdout, "%2zu  %-*s  %-*s  %-5s  %s", each + 1, text_width, step->text, array_width,
                   array_text(&step->array).text, step->fused ? "fused" : "", columns);
    }
    printf("\nA chunk holds up to %" PRIu64 " %s%s.%s\n", plan->chunk_rows, noun,
           plan->chunk_rows == 1 ? "" : "s", gpu_text(plan));
    if (plan->halo_before || plan->halo_after)
        printf("Each chunk travels with a halo of %ss: %" PRIu64 " before it and %" PRIu64 " after.\n", noun,
               plan->halo_before, plan->halo_after);
    if (plan->gathers)
        printf("All the %ss are gathered on a device before any result leaves it.\n", noun);
    if (is_volume(plan))
        printf("A voxel is %.6g x %.6g x %.6g, by slice, down and across.\n", plan->slice_step,
               plan->down_step, plan->step);
    if (plan->input_reads > 1)
        printf("The input is read %u times, for first looks and for any slabs.\n", plan->input_reads);
    if (plan->shape_is_guess)
        puts(
            "The volume's width depends on the axis, which is yet to be found; center= or size= settles it.");
}

/* ---- The picture ---- */

struct row_text {
    char text[RP_MAX_DIMENSIONS * 21 + 8];
};

/* "row 120,45" or "plane 3", as --row takes it. */
static struct row_text row_text(const rowpipe_inspection *inspection)
{
    struct row_text out;
    snprintf(out.text, sizeof out.text, inspection->index_count ? "%s " : "the %s",
             item_noun(inspection->plan));
    for (size_t each = 0; each < inspection->index_count; each++)
        rp_append(out.text, sizeof out.text, "%s%" PRIu64, each ? "," : "", inspection->row[each]);
    return out;
}

static json_t *row_json(const rowpipe_inspection *inspection)
{
    json_t *index = json_array();
    for (size_t each = 0; each < inspection->index_count; each++)
        json_array_append_new(index, json_integer((json_int_t)inspection->row[each]));
    return json_pack("{so}", "row", index);
}

static bool draw(struct file_job *job, struct writer *picture, struct rp_error *error)
{
    const struct arguments *arguments = job->run->arguments;
    struct sink *sink = &picture->sink;
    if (!sink_open(sink, arguments->outputs[0], false, error) || !job_inspect(job, error))
        return false;
    const struct row_text row = row_text(job->inspection);
    char caption[512];
    snprintf(caption, sizeof caption, "%s of %s", row.text, basename(job->reader->source.file.name));
    if (!steps_draw(job->inspection, job_chain(job), caption, &arguments->picture, sink, error) ||
        !sink_finish(sink, error) || !writers_commit(&picture, 1, error))
        return false;
    const bool was_chosen = !arguments->given[FLAG_ROW] && job->inspection->index_count;
    print_line(stderr, "rowpipe: drew %s in %s%s", row.text, sink->output.name,
               was_chosen ? ", as the strongest signal found; --row picks another" : "");
    return true;
}

/* ---- The command ---- */

static bool check_flags(const struct arguments *arguments, struct rp_error *error)
{
    const char *input = arguments->words[1], *output = arguments->outputs[0];
    if (!input && !arguments->given[FLAG_SHAPE])
        return rp_fail(error, RP_INVALID, "explain needs an INPUT, or a --shape in its place");
    if (!input && (output || arguments->given[FLAG_COORDS]))
        return rp_fail(error, RP_INVALID, "%s needs an INPUT, not just its shape",
                       output ? "-o" : "--coords");
    if (!output && arguments->given[FLAG_ROW])
        return rp_fail(error, RP_INVALID, "--row is for a picture; add -o FILE.png");
    if (output && (arguments->output_count > 1 || format_to_write(output, error) != &png_format))
        return rp_fail(error, RP_INVALID, "explain writes one picture, as in -o steps.png");
    return !input || arguments_check_raw(arguments, error);
}

static bool report(const struct file_job *job, bool only_notes, struct rp_error *error)
{
    const struct operands *operands = &job->run->operands;
    const struct rp_notes notes = job_notes(job);
    print_notes(&notes);
    if (only_notes)
        return true;
    if (!job->run->arguments->given[FLAG_JSON]) {
        print_plan(&job->input, operands, job->plan);
        return true;
    }
    json_t *json = json_merge(plan_json(&job->input, operands, job->plan), json_notes(&notes));
    return print_json(stdout, job->inspection ? json_merge(json, row_json(job->inspection)) : json, error);
}

static bool explain(const struct arguments *arguments, struct rp_error *error)
{
    struct run_context run = {.arguments = arguments, .chain = arguments->words[0], .input_count = 1};
    struct file_job job = {.run = &run, .path = arguments->words[1]};
    struct writer picture = {0};
    bool done = check_flags(arguments, error) &&
                (job.path || arguments_array(arguments, &job.input, error)) && job_plan(&job, error);
    if (done && arguments->output_count) {
        done = draw(&job, &picture, error);
        sink_close(&picture.sink);
    }
    done = done && report(&job, picture.sink.standard_output, error);
    job_close(&job);
    operands_close(&run.operands);
    daemon_close(&run.daemon);
    return done;
}

static const struct poptOption flags[] = {
    {"output", 'o', POPT_ARG_STRING, NULL, FLAG_OUTPUT, "draw one row or plane after every step", "FILE.png"},
    VALUE_FLAG(FLAG_ROW, "row", "I,J,...", "its index on each other axis (default: the strongest signal's)"),
    PICTURE_FLAGS,
    WITH_FLAG,
    AXIS_FLAG,
    COORDS_FLAG,
    PRECISION_FLAG,
    INPUT_FLAGS,
    JSON_FLAG,
    DAEMON_FLAGS,
    LAST_FLAGS,
};

const struct command explain_command = {
    .name = "explain",
    .usage = "CHAIN INPUT [-o FILE.png] [FLAG]...",
    .summary = "Show each step's shape and type, or draw a row after each",
    .help = "Without -o no data moves, and with --shape, INPUT may be left out.\n\n"
            "Example:\n"
            "  rowpipe explain 'dc | rfft | slice 30:40 | phasefit' --shape 160000x128\n"
            "  rowpipe explain 'rfft | abs' 'scan.mat#exp_data.time_data' --axis 0\n"
            "  rowpipe explain 'dc | rfft | abs | peak' stack.npy --axis 0 -o steps.png\n"
            "  rowpipe explain 'fft2 | fftshift2 | abs' frames.tif -o steps.png --log\n",
    .least_words = 1,
    .most_words = 2,
    .flags = flags,
    .run = explain,
};
