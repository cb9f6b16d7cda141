/* rowpipe explain: what a chain would do to an array, step by step. */
#include <inttypes.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/arguments.h"
#include "client/cli/command/daemon.h"
#include "client/cli/command/operands.h"
#include "client/cli/command/print.h"
#include "common/util.h"

static bool describe_input(const struct arguments *arguments, rowpipe_array *input, struct rp_notes *notes,
                           struct rp_error *error)
{
    if (!arguments->words[1] && !arguments->given[FLAG_SHAPE])
        return rp_fail(error, RP_INVALID, "explain needs an INPUT, or a --shape in its place");
    if (!arguments->words[1])
        return arguments_array(arguments, input, error);
    const struct input_spec file = arguments_input(arguments, arguments->words[1]);
    struct reader *reader = arguments_check_raw(arguments, error) ? reader_open(&file, error) : NULL;
    if (!reader)
        return false;
    *input = reader->array;
    *notes = reader->notes;
    reader_close(reader);
    return true;
}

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
        json_array_append_new(steps, json_merge(json_describe(&step->array), more));
    }
    json_t *halo =
        json_pack("{sI sI}", "before", (json_int_t)plan->halo_before, "after", (json_int_t)plan->halo_after);
    static const char *const totals[] = {[ROWPIPE_TOTAL_SUM] = "sum", [ROWPIPE_TOTAL_MEAN] = "mean"};
    return json_pack("{so so so so sb ss? sI}", "input", json_describe(input), "operands",
                     operands_json(operands, plan), "steps", steps, "halo", halo, "row_order_matters",
                     plan->row_order_matters, "total", totals[plan->total], "chunk_rows",
                     (json_int_t)plan->chunk_rows);
}

static void describe_columns(const rowpipe_step *step, char *text, size_t size)
{
    snprintf(text, size, "start %.6g, step %.6g", step->start, step->step);
    for (size_t each = 0, used = 0; each < step->column_count && used < size; each++)
        used += (size_t)snprintf(text + used, size - used, "%s%s", each ? ", " : "", step->columns[each]);
}

static const char *role_text(const rowpipe_role *role)
{
    if (role->shared)
        return role->streamed_length ? "shared by all rows, and also streamed" : "shared by all rows";
    return role->streamed_length == 1 ? "streamed, one value for each row" : "streamed, one row for each row";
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
    print_line(stdout, "    %-*s  %s", text_width, "input", array_text(input).text);
    for (size_t each = 0; each < operands->count; each++)
        print_line(stdout, "    @%-*s  %-*s  %-5s  %s", text_width - 1, operands->list[each].name,
                   array_width, array_text(&operands->list[each].array).text, "",
                   role_text(plan->roles[each]));
    bool any_fused = false;
    for (size_t each = 0; each < plan->step_count; each++) {
        const rowpipe_step *step = plan->steps[each];
        char columns[RP_COLUMN_LIST_BYTES];
        describe_columns(step, columns, sizeof columns);
        print_line(stdout, "%2zu  %-*s  %-*s  %-5s  %s", each + 1, text_width, step->text, array_width,
                   array_text(&step->array).text, step->fused ? "fused" : "", columns);
        any_fused |= step->fused;
    }
    printf("\nA chunk holds up to %" PRIu64 " row%s. A GPU runs %s.\n", plan->chunk_rows,
           plan->chunk_rows == 1 ? "" : "s",
           any_fused ? "the fused steps in one kernel" : "this chain in its tile kernel");
    if (plan->halo_before || plan->halo_after)
        printf("Each chunk travels with a halo of rows: %" PRIu64 " before it and %" PRIu64 " after.\n",
               plan->halo_before, plan->halo_after);
}

static bool ask(rowpipe_connection *connection, const struct arguments *arguments, const rowpipe_array *input,
                const struct operands *operands, struct rp_notes *notes, struct rp_error *error)
{
    const rowpipe_job_options options = operands_job_options(operands, arguments);
    rowpipe_error cause;
    rowpipe_result *plan =
        rowpipe_explain(connection, arguments->words[0], input, arguments->axis, &options, &cause);
    if (!plan)
        return fail_as(error, &cause);
    operands_add_notes(operands, plan, notes);
    print_notes(notes);
    bool printed = true;
    if (arguments->given[FLAG_JSON])
        printed = print_json(stdout, json_merge(plan_json(input, operands, plan), json_notes(notes)), error);
    else
        print_plan(input, operands, plan);
    rowpipe_result_free(plan);
    return printed;
}

static bool explain(const struct arguments *arguments, struct rp_error *error)
{
    rowpipe_array input;
    struct operands operands = {0};
    struct daemon daemon = {0};
    struct rp_notes notes = {0};
    const bool done = describe_input(arguments, &input, &notes, error) &&
                      operands_open(&operands, arguments, error) &&
                      daemon_find_or_start(&daemon, arguments, error) &&
                      ask(daemon.connection, arguments, &input, &operands, &notes, error);
    operands_close(&operands);
    daemon_close(&daemon);
    return done;
}

static const struct poptOption flags[] = {
    WITH_FLAG, AXIS_FLAG, PRECISION_FLAG, INPUT_FLAGS, JSON_FLAG, DAEMON_FLAGS, LAST_FLAGS,
};

const struct command explain_command = {
    .name = "explain",
    .usage = "CHAIN INPUT [FLAG]...",
    .summary = "Show each step's shape and type, and which steps fuse",
    .help = "No data moves. With --shape, INPUT may be left out.\n\n"
            "Example:\n"
            "  rowpipe explain 'dc | rfft | slice 30:40 | phasefit' --shape 160000x128\n"
            "  rowpipe explain 'rfft | abs' 'scan.mat#exp_data.time_data' --axis 0\n",
    .least_words = 1,
    .most_words = 2,
    .flags = flags,
    .run = explain,
};
