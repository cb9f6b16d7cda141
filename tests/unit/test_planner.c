/* What a plan tells the engine and the devices, and no client can see. */
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "kernels/chain/planner/operation.h"
#include "kernels/chain/planner/planner.h"
#include "tests/unit/unit.h"

enum { ROWS = 6, LENGTH = 128 };

static struct rp_plan *plan_of(const char *chain, uint64_t length)
{
    const struct rp_offer operands[] = {
        {"one", RP_F32, {1, {1}}, true},
        {"row", RP_F32, {1, {length}}, true},
        {"narrow", RP_F32, {2, {length, 8}}, true},
        {"wide", RP_F32, {2, {length, 4096}}, true},
        {"each", RP_F32, {2, {ROWS, length}}},
        {"value", RP_F32, {2, {ROWS, 1}}},
    };
    struct rp_offer offers[RP_COUNT(operands)];
    struct rp_plan_request request = {
        chain, RP_F32, length, .offers = offers, .shape = {2, {ROWS, length}}, .axis = 1};
    for (size_t i = 0; i < RP_COUNT(operands); i++)
        if (strstr(chain, operands[i].name))
            offers[request.offer_count++] = operands[i];
    struct rp_error error;
    struct rp_plan *plan = rp_plan_make(&request, &error);
    if (!plan) {
        fail_msg("%s", error.message);
        abort(); /* fail_msg does not return */
    }
    return plan;
}

static void arguments_narrow_an_operations_traits(void **state)
{
    static const struct {
        const char *chain;
        bool ignores_position, may_lie_flat;
    } cases[] = {
        {"abs", true, true},
        {"add 2", true, true},
        {"add @one", true, true},
        {"lut @row", true, true},
        {"map sin(x)", true, true},
        {"escape c=0", true, true},
        {"add @row", false, true},
        {"add @each", false, true},
        {"stencil 1,2", false, true},
        {"add @value", false, false},
        {"map x + col", false, false},
        {"map row", false, false},
        {"map x + @one", true, true},
        {"map @one * @each", false, true},
        {"map @row + @value", false, false},
        {"total", false, false},
        {"dc", false, false},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        struct rp_plan *plan = plan_of(cases[i].chain, LENGTH);
        if (plan->steps[0].ignores_position != cases[i].ignores_position ||
            plan->steps[0].may_lie_flat != cases[i].may_lie_flat)
            fail_msg("%s has the wrong traits", cases[i].chain);
        rp_plan_free(plan);
    }
}

static double cost_of(const char *chain, uint64_t length)
{
    struct rp_plan *plan = plan_of(chain, length);
    const double cost = plan->row_cost;
    rp_plan_free(plan);
    return cost;
}

static void cost_follows_the_arguments(void **state)
{
    static const char *const cheap_and_dear[][2] = {
        {"map x + 1", "map sin(x) ^ cos(x)"},
        {"matmul @narrow", "matmul @wide"},
        {"escape c=0 limit=10", "escape c=0 limit=100"},
        {"stencil 1,1", "stencil 1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1"},
        {"fft n=1024", "fft n=1021"},
        {"slice :8 | dc", "dc | slice :8"},
    };
    for (size_t i = 0; i < RP_COUNT(cheap_and_dear); i++)
        if (2 * cost_of(cheap_and_dear[i][0], LENGTH) > cost_of(cheap_and_dear[i][1], LENGTH))
            fail_msg("%s costs too little", cheap_and_dear[i][1]);
}

static void ordinary_chains_are_not_heavy(void **state)
{
    for (uint64_t length = 64; length <= 1 << 20; length = 4 * length + 1)
        assert_true(cost_of("detrend | window hann | rfft | phasefit", length) <
                    RP_HEAVY_NS_PER_BYTE * (double)(length * sizeof(float)));
    assert_true(cost_of("escape c=0 limit=1000", LENGTH) > RP_HEAVY_NS_PER_BYTE * LENGTH * sizeof(float));
}

static void every_kernel_has_a_cost(void **state)
{
    for (size_t i = 0; i < rp_operation_count; i++)
        if (rp_operations[i].kernel != RP_KERNEL_NONE && !(rp_operations[i].cost.ns > 0))
            fail_msg("%s has no cost", rp_operations[i].name);
}

static void an_operation_may_have_many_options(void **state)
{
    enum { OPTIONS = 26 };
    char keys[OPTIONS][2];
    struct rp_parameter parameters[OPTIONS + 1] = {0};
    for (int i = 0; i < OPTIONS; i++) {
        keys[i][0] = (char)('a' + i);
        keys[i][1] = '\0';
        parameters[i] = (struct rp_parameter){RP_REAL, keys[i], "7"};
    }
    const struct rp_operation operation = {.name = "many", .parameters = parameters};
    struct rp_error error;
    struct rp_call *call = rp_operation_bind(&operation, "z=26 A=1", &error);
    assert_non_null(call);
    const struct rp_draft draft = {.arguments = call->arguments, .argument_count = call->argument_count};
    assert_true(rp_option(&draft, "a")->real == 1 && rp_option(&draft, "m")->real == 7 &&
                rp_option(&draft, "z")->real == 26);
    free(call);
    assert_non_null(strstr(rp_operation_usage(&operation).text, "[z=7]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_narrow_an_operations_traits), cmocka_unit_test(cost_follows_the_arguments),
        cmocka_unit_test(ordinary_chains_are_not_heavy),         cmocka_unit_test(every_kernel_has_a_cost),
        cmocka_unit_test(an_operation_may_have_many_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
