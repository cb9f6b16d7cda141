/* A fit's program gives the formula's value and its slopes, and does no work twice. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/util.h"
#include "kernels/chain/fits/fit.h"
#include "kernels/chain/planner/planner.h"
#include "tests/unit/unit.h"

static struct rp_plan *plan_fit(const char *formula)
{
    char chain[256];
    snprintf(chain, sizeof chain, "fit %s", formula);
    const struct rp_plan_request request = {chain, RP_F64, 64, .shape = {1, {64}}};
    struct rp_error error;
    struct rp_plan *plan = rp_plan_make(&request, &error);
    if (!plan) {
        fail_msg("%s", error.message);
        abort(); /* fail_msg does not return */
    }
    return plan;
}

struct evaluation {
    double value, slopes[RP_FIT_MOST_PARAMETERS];
};

static struct evaluation evaluate(const struct rp_plan *plan, const double *parameters, double x)
{
    const struct rp_fit *fit = plan->steps->fit;
    double slots[RP_FIT_MOST_SLOTS] = {0};
    for (int i = 0; i < fit->program.count; i++) {
        const struct rp_fit_instruction each = fit->program.instructions[i];
        slots[each.to] =
            each.opcode == RP_FORMULA_NUMBER  ? each.number
            : each.opcode == RP_FORMULA_NAMED ? parameters[each.index]
            : each.opcode == RP_FORMULA_OPERAND
                ? x
                : rp_opcode_apply(each.opcode, slots[each.from[0]], slots[each.from[1]], slots[each.from[2]]);
    }
    struct evaluation result = {slots[fit->program.value]};
    for (int i = 0; i < fit->count; i++)
        result.slopes[i] = slots[fit->program.slopes[i]];
    return result;
}

static void check_slopes(const char *formula, double x)
{
    const double parameters[] = {1.3, 0.7, 0.4, 2.1}, nudge = 1e-6;
    struct rp_plan *plan = plan_fit(formula);
    const struct evaluation exact = evaluate(plan, parameters, x);
    for (int i = 0; i < plan->steps->fit->count; i++) {
        double above[RP_COUNT(parameters)], below[RP_COUNT(parameters)];
        for (int j = 0; j < (int)RP_COUNT(parameters); j++) {
            above[j] = parameters[j] + (i == j) * nudge;
            below[j] = parameters[j] - (i == j) * nudge;
        }
        const double slope = (evaluate(plan, above, x).value - evaluate(plan, below, x).value) / (2 * nudge);
        if (!(fabs(exact.slopes[i] - slope) <= 1e-7 * (1 + fabs(slope))))
            fail_msg("%s at x = %g: slope %d is %g, not %g", formula, x, i, exact.slopes[i], slope);
    }
    rp_plan_free(plan);
}

static void slopes_match_differences(void **state)
{
    static const char *const formulas[] = {
        "gauss",
        "lorentz",
        "decay",
        "sine",
        "a",
        "-a*x - b",
        "sin(a*x)*cos(b + x)",
        "tan(a*x/4) + atan(b/x)",
        "tanh(a - x)*erf(b*x)",
        "log(a + x)/log10(b + 3*x)",
        "sqrt(a*x)*abs(b - x)",
        "floor(a*x) + a",
        "min(a*x, b) + max(c, x/a)",
        "atan2(a*x, b - x)",
        "hypot(a - x, b*x)",
        "(a + x)^(b*x)",
        "a^x + x^b",
        "(a - x)^3 + (b + x)^-2 + (c*x)^1",
        "where(x < a, b*x, c/x)",
        "(x >= a)*b",
        "a*a*x*a/(a + x)",
        "(a + b*x)/(1 + c*x + d*x^2)",
        "exp(-exp(-(x - a)/b))",
    };
    for (size_t i = 0; i < RP_COUNT(formulas); i++)
        for (int k = 0; k < 4; k++)
            check_slopes(formulas[i], 0.25 + 0.6 * k);
}

/* The chain rule alone gives NaN for each of these. */
static void slopes_are_finite_where_the_value_is(void **state)
{
    check_slopes("a*exp(-(x/tau)^beta)", 0);
    check_slopes("a*x^b", 0);
    check_slopes("sqrt(a*x) + a", 0);
    check_slopes("a*exp(-b/x)", 0);
    check_slopes("a/(1 + exp((x - c)/w))", 1000);
    check_slopes("where(x > 0, a*log(b*x), c)", -1);
}

static void values_are_the_formulas(void **state)
{
    const double a = 1.3, x = 49;
    const struct {
        const char *formula;
        double value;
    } cases[] = {
        {"a*floor(x/49)", a}, /* 49 times its reciprocal is below 1 */
        {"(x - a)^5 - (a + x)^-3", pow(x - a, 5) - pow(a + x, -3)},
        {"x/a/4 + 2^3*cos(pi)", x / a / 4 - 8},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        struct rp_plan *plan = plan_fit(cases[i].formula);
        assert_true(fabs(evaluate(plan, &a, x).value / cases[i].value - 1) < 1e-14);
        rp_plan_free(plan);
    }
}

static int uses_for_each_sample(const char *formula, enum rp_opcode opcode)
{
    struct rp_plan *plan = plan_fit(formula);
    const struct rp_fit_program *program = &plan->steps->fit->program;
    int count = 0;
    for (int i = program->hoisted; i < program->count; i++)
        count += program->instructions[i].opcode == opcode;
    rp_plan_free(plan);
    return count;
}

static void slow_work_is_shared_or_hoisted(void **state)
{
    const char *peak = "a/(s*sqrt(2*pi))*exp(-((x - c)/s)^2/2) + b";
    assert_int_equal(uses_for_each_sample(peak, RP_FORMULA_EXP), 1);
    assert_int_equal(uses_for_each_sample(peak, RP_FORMULA_DIVIDE), 0);
    assert_int_equal(uses_for_each_sample(peak, RP_FORMULA_SQRT), 0);
    assert_int_equal(uses_for_each_sample("lorentz", RP_FORMULA_DIVIDE), 1);
    assert_int_equal(uses_for_each_sample("a*x^3 + b*x^4", RP_FORMULA_POWER), 0);
    assert_int_equal(uses_for_each_sample("a*sin(w*x) w=2:2", RP_FORMULA_COS), 0);
}

static void linear_parameters_are_linear_together(void **state)
{
    const struct {
        const char *formula;
        unsigned linear;
    } cases[] = {{"a*exp(-x/b) + c", 5}, {"a*(x + b)", 1}, {"a^2*x + b", 2}, {"a*x + b a=2:2", 2}};
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        struct rp_plan *plan = plan_fit(cases[i].formula);
        assert_int_equal(plan->steps->fit->linear, cases[i].linear);
        rp_plan_free(plan);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slopes_match_differences),
        cmocka_unit_test(slopes_are_finite_where_the_value_is),
        cmocka_unit_test(values_are_the_formulas),
        cmocka_unit_test(slow_work_is_shared_or_hoisted),
        cmocka_unit_test(linear_parameters_are_linear_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
