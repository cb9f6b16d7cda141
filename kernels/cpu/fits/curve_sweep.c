/* As map does, this runs each instruction over a block of samples, which pays for looking it up. */
#include "kernels/cpu/fits/curve_sweep.h"

#define ADDITION_NS 0.4
#define UNROLL_BY_FIVE _Pragma("GCC unroll 5")

/* Where each slot's values are for the block at hand. An input is read where it lies. */
struct curve_slots {
    struct rp_wide_values each[RP_FIT_MOST_SLOTS];
};

INLINE vec slot_value(struct rp_wide_values slot, size_t j)
{
    return slot.values[j * slot.pitch];
}

/* A peak's tails underflow, which takes the C library and the processor a hundred times as long. So results
 * whose squares would underflow in the normal equations are 0. */
static void exp_without_underflow(struct rp_wide_values argument, vec *to, size_t count)
{
    const vec least = splat(-330);
    for (size_t j = count; j-- > 0;) {
        const vec a = slot_value(argument, j);
        to[j] = choose_if_less(a, least, splat(0), vector_exp(larger(least, a)));
    }
}

static void run_instruction(const struct rp_fit_instruction *instruction, const struct curve_slots *slots,
                            vec *to, size_t count)
{
    const struct rp_wide_values arguments[] = {slots->each[instruction->from[0]],
                                               slots->each[instruction->from[1]],
                                               slots->each[instruction->from[2]]};
    if (instruction->opcode == RP_FORMULA_EXP)
        exp_without_underflow(arguments[0], to, count);
    else
        rp_apply_opcode(instruction->opcode, arguments, to, count);
}

static void run_hoisted(const struct rp_curve_rows *rows, const vec *parameters, struct curve_slots *slots)
{
    const struct rp_fit_program *program = &rows->step->fit->program;
    for (int i = 0; i < program->hoisted; i++) {
        const struct rp_fit_instruction *instruction = &program->instructions[i];
        if (instruction->opcode == RP_FORMULA_NUMBER)
            rows->work[i] = splat(instruction->number);
        else if (instruction->opcode == RP_FORMULA_NAMED)
            rows->work[i] = parameters[instruction->index];
        else if (instruction->opcode == RP_FORMULA_OPERAND)
            rows->work[i] = *rows->inputs[instruction->index].values;
        else
            run_instruction(instruction, slots, &rows->work[i], 1);
        slots->each[i] = (struct rp_wide_values){&rows->work[i], 0};
    }
}

static void run_on_block(const struct rp_curve_rows *rows, struct curve_slots *slots, size_t first,
                         size_t count)
{
    const struct rp_fit *fit = rows->step->fit;
    const struct rp_fit_program *program = &fit->program;
    for (int i = program->hoisted; i < program->count; i++) {
        const struct rp_fit_instruction *instruction = &program->instructions[i];
        if (instruction->opcode == RP_FORMULA_OPERAND) {
            const struct rp_wide_series input = rows->inputs[instruction->index];
            slots->each[instruction->to] =
                (struct rp_wide_values){input.values + first * input.pitch, input.pitch};
            continue;
        }
        vec *to = rows->work + program->hoisted + (size_t)(instruction->to - program->hoisted) * CURVE_BLOCK;
        run_instruction(instruction, slots, to, count);
        slots->each[instruction->to] = (struct rp_wide_values){to, 1};
    }
    rp_checkpoint(ADDITION_NS * (double)count * rp_fit_sample_work(fit));
}

/* With few parameters, a block's sums stay in registers. Summing by blocks keeps a long row's error small. */
INLINE void add_block(const struct rp_curve_rows *rows, const struct curve_slots *slots, size_t first,
                      size_t samples, int count, bool is_plain, struct rp_curve_sums *sums)
{
    const struct rp_fit *fit = rows->step->fit;
    const struct rp_wide_series weights = rows->inputs[RP_FIT_WEIGHTS];
    const struct rp_wide_values value = slots->each[fit->program.value];
    struct rp_wide_values slope_slots[FIT_ROOM];
    vec cost = splat(0), squares = cost, pull[FIT_ROOM], curvature[FIT_AT(FIT_ROOM, 0)];
    for (int i = 0; i < count; i++) {
        slope_slots[i] = slots->each[fit->program.slopes[i]];
        pull[i] = splat(0);
    }
    for (int i = 0; i < FIT_AT(count, 0); i++)
        curvature[i] = splat(0);

    for (size_t j = 0; j < samples; j++) {
        const vec weight = is_plain ? splat(1) : weights.values[(first + j) * weights.pitch];
        const vec model =
            is_plain ? slot_value(value, j) : choose(weight > 0, slot_value(value, j), splat(1));
        const struct rp_fit_terms terms =
            rp_fit_terms_of(!is_plain && fit->is_poisson, rows->samples[first + j], weight, model);
        cost += terms.cost;
        squares += terms.squares;
        vec slopes[FIT_ROOM];
        UNROLL_BY_FIVE
        for (int i = 0; i < count; i++) {
            slopes[i] = slot_value(slope_slots[i], j);
            if (!is_plain)
                slopes[i] = choose(weight > 0, slopes[i], splat(0));
            pull[i] += terms.pull * slopes[i];
            const vec weighted = terms.weight * slopes[i];
            UNROLL_BY_FIVE
            for (int k = 0; k <= i; k++)
                curvature[FIT_AT(i, k)] += weighted * slopes[k];
        }
    }

    sums->cost += cost;
    sums->squares += squares;
    for (int i = 0; i < count; i++)
        sums->pull[i] += pull[i];
    for (int i = 0; i < FIT_AT(count, 0); i++)
        sums->curvature[i] += curvature[i];
}

static void add_any_block(const struct rp_curve_rows *rows, const struct curve_slots *slots, size_t first,
                          size_t samples, struct rp_curve_sums *sums)
{
    const struct rp_fit *fit = rows->step->fit;
    const bool is_plain = !fit->is_poisson && !fit->inputs[RP_FIT_WEIGHTS].use.source;
    switch (is_plain ? fit->count : 0) {
    case 3:
        add_block(rows, slots, first, samples, 3, true, sums);
        break;
    case 4:
        add_block(rows, slots, first, samples, 4, true, sums);
        break;
    case 5:
        add_block(rows, slots, first, samples, 5, true, sums);
        break;
    default:
        add_block(rows, slots, first, samples, fit->count, false, sums);
    }
}

void rp_sweep_curves(const struct rp_curve_rows *rows, const vec *parameters, struct rp_curve_sums *sums)
{
    const size_t length = rows->step->in.length, count = (size_t)rows->step->fit->count;
    struct curve_slots slots;
    sums->cost = sums->squares = splat(0);
    memset(sums->pull, 0, count * sizeof(vec));
    memset(sums->curvature, 0, FIT_AT(count, 0) * sizeof(vec));
    run_hoisted(rows, parameters, &slots);
    for (size_t first = 0; first < length; first += CURVE_BLOCK) {
        const size_t samples = rp_min(CURVE_BLOCK, length - first);
        run_on_block(rows, &slots, first, samples);
        add_any_block(rows, &slots, first, samples, sums);
    }
}

void rp_draw_curves(const struct rp_curve_rows *rows, const vec *parameters)
{
    const size_t length = rows->step->in.length;
    struct curve_slots slots;
    run_hoisted(rows, parameters, &slots);
    for (size_t first = 0; first < length; first += CURVE_BLOCK) {
        const size_t samples = rp_min(CURVE_BLOCK, length - first);
        run_on_block(rows, &slots, first, samples);
        for (size_t j = 0; j < samples; j++)
            rows->result[first + j] = slot_value(slots.each[rows->step->fit->program.value], j);
    }
}
