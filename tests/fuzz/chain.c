/* A chain is refused with a reason, or becomes a plan that a device can trust and that its own steps' text
 * makes again. The input is three parts, ended by semicolons:
 *
 *     TYPE PRECISION LENGTH [HEIGHT [TRANSPOSED]]; the chain of the preset "mine"; the chain
 */
#include <math.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/fits/fit.h"
#include "kernels/chain/pass.h"
#include "kernels/chain/planner/fusion.h"
#include "kernels/chain/planner/planner.h"
#include "kernels/chain/planner/preset.h"
#include "tests/fuzz/fuzz.h"

enum { ROWS = 6, MOST_STEPS = 64 };

static bool lies_within(struct rp_slice slice, uint64_t length)
{
    return slice.count && slice.stride && slice.first < length &&
           slice.count - 1 <= (length - 1 - slice.first) / slice.stride;
}

static bool same_form(const struct rp_form *a, const struct rp_form *b)
{
    return a->length == b->length && a->height == b->height && a->is_complex == b->is_complex &&
           a->start == b->start && a->step == b->step && a->named == b->named && a->scalar == b->scalar &&
           a->totalled == b->totalled && a->stacked == b->stacked;
}

static void check_form(const struct rp_form *form)
{
    REQUIRE(form->length >= 1 && (!form->scalar || form->length == 1));
    REQUIRE(isfinite(form->start) && isfinite(form->step) && form->step != 0);
    REQUIRE(!form->height || (!form->scalar && isfinite(form->down_start) && form->down_step != 0));
    for (size_t column = 0; form->named && column < form->length; column++)
        REQUIRE(column < RP_MAX_COLUMNS && form->names[column]);
}

/* Devices run it with no check of their stack, or of an index. */
static void check_map(const struct rp_step *step)
{
    const struct rp_map *map = step->map;
    const struct rp_formula *formula = &map->formula;
    unsigned stacked = 0;
    REQUIRE(formula->count <= RP_FORMULA_MOST_INSTRUCTIONS && formula->depth <= RP_FORMULA_MOST_DEPTH);
    for (unsigned i = 0; i < formula->count; i++) {
        const struct rp_instruction each = formula->instructions[i];
        REQUIRE(each.opcode <= RP_FORMULA_WHERE && stacked >= rp_opcode_arguments(each.opcode));
        stacked = stacked - rp_opcode_arguments(each.opcode) + 1;
        REQUIRE(stacked <= formula->depth);
        REQUIRE(each.opcode != RP_FORMULA_OPERAND || each.index < map->use_count);
        REQUIRE(each.opcode != RP_FORMULA_NAMED || (each.index < step->in.length && step->out.length == 1));
        REQUIRE(each.opcode != RP_FORMULA_X || step->out.length == step->in.length);
    }
    REQUIRE(stacked == 1);
}

/* The same goes for a fit's program, which must also write each slot before it reads it. */
static void check_fit(const struct rp_step *step)
{
    const struct rp_fit *fit = step->fit;
    const struct rp_fit_program *program = &fit->program;
    bool is_written[RP_FIT_MOST_SLOTS] = {0};
    REQUIRE(fit->count >= 1 && fit->count <= RP_FIT_MOST_PARAMETERS &&
            fit->input_count <= RP_FIT_MOST_INPUTS);
    REQUIRE(program->count <= RP_FIT_MOST_INSTRUCTIONS && program->slots <= RP_FIT_MOST_SLOTS);
    for (int i = 0; i < program->count; i++) {
        const struct rp_fit_instruction each = program->instructions[i];
        const bool is_hoisted = i < program->hoisted;
        REQUIRE(each.to < program->slots && (is_hoisted ? each.to == i : each.to >= program->hoisted));
        if (each.opcode == RP_FORMULA_OPERAND)
            REQUIRE(each.index < fit->input_count &&
                    (!is_hoisted || fit->inputs[each.index].use.length == 1));
        else if (each.opcode < RP_FORMULA_FIRST_UNARY)
            REQUIRE(is_hoisted && (each.opcode == RP_FORMULA_NUMBER ||
                                   (each.opcode == RP_FORMULA_NAMED && each.index < fit->count)));
        for (size_t k = 0; each.opcode >= RP_FORMULA_FIRST_UNARY && k < RP_COUNT(each.from); k++)
            REQUIRE(each.from[k] < program->slots && is_written[each.from[k]]);
        is_written[each.to] = true;
    }
    REQUIRE(is_written[program->value]);
    for (int i = 0; i < fit->count; i++)
        REQUIRE(is_written[program->slopes[i]] && fit->low[i] <= fit->high[i]);

    const uint64_t height = step->in.length / fit->width;
    REQUIRE(height * fit->width == step->in.length);
    for (const struct rp_fit_input *input = fit->inputs; input < fit->inputs + fit->input_count; input++)
        REQUIRE(
            !input->use.source ||
            (!input->use.is_complex &&
             (height - 1) * input->down_pitch + (fit->width - 1) * input->across_pitch < input->use.length));
}

static void check_use(const struct rp_plan *plan, const struct rp_step *step, const struct rp_use *use)
{
    if (use->source != RP_SHARED && use->source != RP_STREAMED)
        return;
    REQUIRE(use->index < plan->operand_count);
    const struct rp_plan_operand *operand = &plan->operands[use->index];
    REQUIRE(use->is_complex == rp_type_is_complex(operand->type));
    REQUIRE(use->length ==
            (use->source == RP_SHARED ? operand->rows * operand->columns : operand->streamed_length));
    if (step->kernel == RP_KERNEL_MATMUL)
        REQUIRE(operand->rows == step->in.length && operand->columns == step->out.length);
    else if (step->kernel == RP_KERNEL_RESAMPLE)
        REQUIRE(use->length == step->out.length && !use->is_complex);
    else if (step->kernel == RP_KERNEL_MAP)
        REQUIRE((use->length == 1 || use->length == step->out.length) && !use->is_complex);
    else if (step->kernel == RP_KERNEL_LUT)
        REQUIRE(use->length >= 2 && !use->is_complex && step->lut.low < step->lut.high);
    else if (step->kernel != RP_KERNEL_FIT)
        REQUIRE(use->length == 1 || use->length == step->in.length);
}

static void check_step(const struct rp_plan *plan, const struct rp_step *step)
{
    REQUIRE(isfinite(plan->row_cost) && step->cost < plan->row_cost &&
            (step->cost > 0) == (step->kernel != RP_KERNEL_NONE));
    for (size_t at = 0; rp_step_use(step, at); at++)
        check_use(plan, step, rp_step_use(step, at));
    if (step->kernel != RP_KERNEL_NONE)
        REQUIRE(plan->widest_bytes == UINT64_MAX ||
                step->out.length <= plan->widest_bytes / rp_type_size(rp_form_type(plan, &step->out)));
    switch (step->kernel) {
    case RP_KERNEL_SLICE:
    case RP_KERNEL_KEEP:
        REQUIRE(lies_within(step->slice, step->in.length));
        break;
    case RP_KERNEL_RFFT:
    case RP_KERNEL_FFT:
    case RP_KERNEL_IFFT:
    case RP_KERNEL_IRFFT:
        REQUIRE(step->transform.n >= 1);
        REQUIRE(step->out.length ==
                (step->kernel == RP_KERNEL_RFFT ? step->transform.n / 2 + 1 : step->transform.n));
        break;
    case RP_KERNEL_BIN:
        REQUIRE(step->out.length == step->in.length / step->bin_size);
        break;
    case RP_KERNEL_MEDFILT:
        REQUIRE(step->median_size % 2 && step->median_size <= step->in.length);
        break;
    case RP_KERNEL_WELCH:
        REQUIRE(step->transform.n >= 1 && step->transform.n <= step->in.length);
        REQUIRE(lies_within((struct rp_slice){0, step->welch.hop, step->welch.windows},
                            step->in.length - step->transform.n + 1));
        break;
    case RP_KERNEL_PICK:
        for (size_t column = 0; column < step->out.length; column++)
            REQUIRE(step->pick.columns[column] < step->in.length);
        break;
    case RP_KERNEL_PHASEFIT:
        REQUIRE(step->in.is_complex && step->in.length >= 2 && step->phasefit.around <= step->in.length);
        break;
    case RP_KERNEL_STENCIL:
        REQUIRE(step->stencil.origin < step->stencil.count && step->stencil.count <= RP_MAX_TAPS);
        REQUIRE(step->stencil.origin <= plan->halo.before);
        REQUIRE(step->stencil.count - 1 - step->stencil.origin <= plan->halo.after);
        break;
    case RP_KERNEL_FIT:
        check_fit(step);
        break;
    case RP_KERNEL_MAP:
        check_map(step);
        REQUIRE(!plan->text || plan->row_order_matters ||
                !rp_formula_has(&step->map->formula, RP_FORMULA_ROW));
        break;
    default:
        REQUIRE(step->kernel < RP_KERNEL_END);
    }
}

static void check_lines(const struct rp_lines *lines)
{
    REQUIRE(lines->count && lines->length &&
            (lines->count - 1) * lines->pitch + (lines->length - 1) * lines->stride < lines->item_samples);
}

/* Each step must get what the one before it left, though some have changed places or axes. */
static void check_pass_of_lines(const struct rp_plan *plan, const struct rp_pass *pass)
{
    const struct rp_plan *rows = pass->rows;
    struct rp_form form = {pass->from.length, rp_type_is_complex(pass->from_type)};
    REQUIRE(rows->load.length == form.length && lies_within(rows->load.slice, form.length));
    for (const struct rp_step *step = rows->steps; step < rows->steps + rows->step_count; step++) {
        REQUIRE(step->in.length == form.length && step->in.is_complex == form.is_complex && !step->in.height);
        check_step(rows, step);
        form = step->out;
    }
    REQUIRE(pass->to.length == form.length && pass->to.count == pass->from.count &&
            rp_type_is_complex(pass->to_type) == form.is_complex);
    for (size_t i = 0; i < plan->operand_count; i++) {
        const struct rp_lines *lines = &pass->operands[i].lines;
        const struct rp_plan_operand *whole = &plan->operands[i];
        REQUIRE(rows->operands[i].streamed_length == lines->length);
        if (!pass->operands[i].source)
            continue;
        check_lines(lines);
        REQUIRE(lines->count == pass->from.count &&
                lines->item_samples == (pass->operands[i].source == RP_SHARED ? whole->rows * whole->columns
                                                                              : whole->streamed_length));
    }
}

static void check_passes(const struct rp_plan *plan)
{
    uint64_t samples = plan->load.length;
    enum rp_type type = plan->load.type;
    const struct rp_pass *last = plan->passes + plan->pass_count - 1;
    REQUIRE(plan->passes->kind == (plan->emits ? RP_PASS_EMIT : RP_PASS_LINES));
    REQUIRE(last->kind == (plan->gathers ? RP_PASS_ADD : plan->total ? RP_PASS_ACROSS : RP_PASS_LINES));
    REQUIRE(plan->passes->halo.before == plan->halo.before && plan->passes->halo.after == plan->halo.after);
    for (const struct rp_pass *pass = plan->passes; pass <= last; pass++) {
        REQUIRE(pass->from_type == type && pass->cost > 0);
        REQUIRE((pass->kind == RP_PASS_EMIT ? pass->to : pass->from).item_samples == samples);
        if (pass->kind != RP_PASS_EMIT)
            check_lines(&pass->from);
        if (pass->kind == RP_PASS_ADD)
            return;
        REQUIRE(rp_lines_are_rows(&pass->to) || rp_lines_are_columns(&pass->to));
        if (pass->rows)
            check_pass_of_lines(plan, pass);
        samples = pass->to.item_samples;
        type = pass->to_type;
    }
    REQUIRE(samples == rp_form_samples(&plan->result) && type == rp_chunk_result_type(plan));
}

static void check_plan(const struct rp_plan *plan)
{
    REQUIRE((plan->step_count >= 1 || plan->emits) && plan->step_count <= MOST_STEPS);
    REQUIRE(rp_form_samples(&plan->input) == plan->load.length &&
            lies_within(plan->load.slice, plan->load.length));
    REQUIRE(same_form(&plan->input, plan->step_count ? &plan->steps[0].in : &plan->result));
    REQUIRE((rp_form_items(&plan->input) > 0) == (plan->earlier_steps > 0));
    if (plan->pass_count)
        check_passes(plan);
    for (size_t i = 0; i < plan->step_count; i++) {
        REQUIRE(rp_form_items(&plan->steps[i].in) == rp_form_items(&plan->input));
        check_form(&plan->steps[i].out);
        if (!plan->pass_count)
            check_step(plan, &plan->steps[i]);
        REQUIRE(same_form(&plan->steps[i].out,
                          i + 1 < plan->step_count ? &plan->steps[i + 1].in : &plan->result));
    }
    if (plan->gathers) {
        const struct rp_gather *gather = &plan->gathers->gather;
        REQUIRE(plan->rest && !plan->total && plan->gathers == &plan->steps[plan->step_count - 1]);
        REQUIRE(gather->batch_planes && gather->batch_planes <= gather->planes &&
                rp_form_items(&plan->result));
    } else {
        REQUIRE(plan->result.totalled == (plan->total || plan->input.totalled));
    }

    struct rp_fusion fusion;
    if (rp_fusion_of(plan, &fusion)) {
        const uint64_t n = fusion.rfft->transform.n;
        REQUIRE(n >= RP_FUSED_SHORTEST && n <= RP_FUSED_LONGEST && !(n & (n - 1)) &&
                plan->load.slice.count <= n);
        REQUIRE(lies_within(fusion.bins, n / 2 + 1));
        REQUIRE(!fusion.pick || plan->result.length <= RP_FUSED_MOST_COLUMNS);
    }
}

/* The rest goes on from what its plan gives, and the engine gets the operands of both parts by the first
 * one's table.
 */
static void check_rest(const struct rp_plan *plan, const struct rp_plan *rest)
{
    check_plan(rest);
    REQUIRE((plan->gathers || (plan->total && !rest->total && !rest->rest)) && rest->emits == plan->gathers);
    REQUIRE(rest->is_double == plan->is_double);
    REQUIRE(rest->earlier_steps == plan->earlier_steps + plan->step_count &&
            rest->steps == plan->steps + plan->step_count);
    REQUIRE(same_form(&plan->result, &rest->input) && rest->load.type == rp_chunk_result_type(plan));
    REQUIRE(rest->operand_count == plan->operand_count);
    for (size_t i = 0; i < rest->operand_count; i++) {
        const struct rp_plan_operand *first = &plan->operands[i], *later = &rest->operands[i];
        REQUIRE(!strcmp(first->name, later->name) && first->type == later->type && !later->streamed_length);
        REQUIRE(first->also_in_double == later->also_in_double);
        REQUIRE(!later->columns || (first->rows == later->rows && first->columns == later->columns));
    }
}

static size_t steps_in_all(const struct rp_plan *plan)
{
    return plan->step_count + (plan->rest ? steps_in_all(plan->rest) : 0);
}

/* What `explain` shows, with the presets written out, is the same chain. */
static void check_written_out(const struct rp_plan *plan, struct rp_plan_request request)
{
    char *chain;
    size_t size;
    FILE *out = open_memstream(&chain, &size);
    REQUIRE(out);
    for (size_t i = 0; i < steps_in_all(plan); i++)
        fprintf(out, "%s%s", i ? " | " : "", plan->steps[i].text);
    REQUIRE(fclose(out) == 0);

    struct rp_error error;
    request.chain = chain;
    request.presets = NULL;
    struct rp_plan *again = rp_plan_make(&request, &error);
    REQUIRE(again && again->step_count == plan->step_count && again->operand_count == plan->operand_count);
    REQUIRE(rp_plans_agree(plan, again) && steps_in_all(again) == steps_in_all(plan));
    for (size_t i = 0; i < steps_in_all(plan); i++) {
        const struct rp_step *a = &plan->steps[i], *b = &again->steps[i];
        REQUIRE(a->kernel == b->kernel && !strcmp(a->text, b->text) && same_form(&a->out, &b->out));
    }
    rp_plan_free(again);
    free(chain);
}

static void try_chain(struct rp_plan_request request)
{
    const uint64_t length = request.length, height = rp_max(rp_request_height(&request), 1);
    const struct rp_offer operands[] = {
        {"row", RP_F32, {1, {length}}, true},
        {"bins", RP_C64, {1, {length / 2 + 1}}, true},
        {"table", RP_U8, {1, {256}}, true},
        {"matrix", RP_F64, {2, {length, 3}}, true},
        {"one", RP_I16, {0, {0}}, true},
        {"empty", RP_F32, {2, {length, 0}}, true},
        {"plane", RP_F64, {2, {height, length}}, true},
        {"planes", RP_U8, {3, {ROWS, height, length}}, false},
        {"each", RP_F32, {2, {ROWS, length}}, false},
        {"value", RP_C128, {2, {ROWS, 1}}, false},
    };
    /* One that is not kept must be used, so it is offered only to a chain that seems to name it. */
    struct rp_offer offers[RP_COUNT(operands)];
    for (const struct rp_offer *offer = operands; offer < operands + RP_COUNT(operands); offer++)
        if (offer->kept || strstr(request.chain, offer->name))
            offers[request.offer_count++] = *offer;
    request.offers = offers;

    struct rp_error error = {0};
    struct rp_plan *plan = rp_plan_make(&request, &error);
    if (!plan) {
        require_refusal(&error, RP_INVALID);
        return;
    }
    check_plan(plan);
    for (const struct rp_plan *part = plan; part->rest; part = part->rest)
        check_rest(part, part->rest);
    check_written_out(plan, request);
    rp_plan_free(plan);
}

/* The next part, in a block of its own. */
static char *take_part(char **rest, const char *ends)
{
    const char *part = *rest ? strsep(rest, ends) : "";
    return text_of(part, strlen(part));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_of(data, size), *rest = text;
    char *numbers = take_part(&rest, ";"), *mine = take_part(&rest, ";"), *chain = take_part(&rest, "");

    struct rp_presets presets = {0};
    struct rp_error error = {0};
    REQUIRE(rp_presets_add(&presets, "spectrum", "dc | rfft | abs", &error));
    if (!rp_presets_add(&presets, "mine", mine, &error)) {
        require_refusal(&error, RP_INVALID);
        REQUIRE(presets.count == 1);
    }

    char *at = numbers;
    struct rp_plan_request request = {
        .chain = chain, .max_steps = MOST_STEPS, .presets = &presets, .axis = 1};
    request.type = (enum rp_type)(RP_BOOL + (strtoull(at, &at, 10) - RP_BOOL) % (RP_TYPE_END - RP_BOOL));
    request.precision = (enum rp_precision)(strtoull(at, &at, 10) % (RP_DOUBLE + 1));
    request.length = strtoull(at, &at, 10) % (UINT64_C(1) << 56); /* so that every array's size fits */
    request.shape = (struct rp_shape){2, {ROWS, request.length}};
    const uint64_t height = strtoull(at, &at, 10) % (UINT64_C(1) << 24), transposed = strtoull(at, &at, 10);
    if (height) {
        request.length %= UINT64_C(1) << 32;
        request.shape = (struct rp_shape){3, {ROWS, height, request.length}};
        request.planes = true;
        request.down_axis = request.axis++;
        request.input_transposed = transposed & 1;
        request.result_transposed = transposed & 2;
    }
    try_chain(request);

    rp_presets_clear(&presets);
    free(chain);
    free(mine);
    free(numbers);
    free(text);
    return 0;
}
