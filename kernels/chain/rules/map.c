/* The rule of `map`: what the names in its formula mean. */
#include <strings.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/planner/operand.h"
#include "kernels/chain/rules.h"

static const struct variable {
    const char *name;
    enum rp_opcode opcode;
} variables[] = {{"x", RP_FORMULA_X}, {"col", RP_FORMULA_COL}, {"row", RP_FORMULA_ROW}};

/* Operands are only listed at first, since the shapes that fit depend on whether a column is named later. */
struct map_names {
    const struct rp_draft *draft;
    const char *column; /* the last that was named, or NULL */
    struct rp_formula_operands operands;
};

static size_t named_columns(const struct rp_form *form)
{
    return form->named ? form->length : 0;
}

static bool refuse_name(const struct rp_draft *draft, const char *word, struct rp_error *error)
{
    const struct rp_form *in = &draft->step->in;
    struct rp_guess guess = {.word = word};
    for (size_t column = 0; column < named_columns(in); column++)
        rp_guess_offer(&guess, in->names[column]);
    for (size_t i = 0; i < RP_COUNT(variables); i++)
        rp_guess_offer(&guess, variables[i].name);
    rp_formula_offer_names(&guess);

    if (rp_has_offer(draft->request, word))
        return rp_fail(error, RP_INVALID, "does not know \"%s\"; did you mean \"@%s\"?", word, word);
    if (guess.best)
        return rp_fail(error, RP_INVALID, "does not know \"%s\"; did you mean \"%s\"?", word, guess.best);
    if (!in->named)
        return rp_fail(error, RP_INVALID, "does not know \"%s\"; \"rowpipe ops map\" lists its names", word);
    rp_error_set(error, RP_INVALID, "does not know \"%s\"; its columns are", word);
    for (size_t column = 0; column < in->length; column++)
        rp_append(error->message, sizeof error->message, "%s %s", column ? "," : "", in->names[column]);
    return false;
}

static bool resolve(void *context, const char *word, struct rp_instruction *push, struct rp_error *error)
{
    struct map_names *names = context;
    const struct rp_form *in = &names->draft->step->in;
    if (*word == '@') {
        *push = (struct rp_instruction){RP_FORMULA_OPERAND};
        return rp_list_formula_operand(names->draft, &names->operands, word, &push->index, error);
    }
    for (unsigned column = 0; column < named_columns(in); column++) {
        if (!strcasecmp(word, in->names[column])) {
            names->column = in->names[column];
            *push = (struct rp_instruction){in->length == 1 ? RP_FORMULA_X : RP_FORMULA_NAMED, column};
            return true;
        }
    }
    for (size_t i = 0; i < RP_COUNT(variables); i++) {
        if (!strcasecmp(word, variables[i].name)) {
            *push = (struct rp_instruction){variables[i].opcode};
            return true;
        }
    }
    return refuse_name(names->draft, word, error);
}

static bool give_one_value(struct rp_step *step, const char *column, struct rp_error *error)
{
    const struct rp_formula *formula = &step->map->formula;
    const bool has_x = rp_formula_has(formula, RP_FORMULA_X);
    if (step->in.length > 1 && (has_x || rp_formula_has(formula, RP_FORMULA_COL)))
        return rp_fail(
            error, RP_INVALID,
            "names the column %s, so it gives one value a row, but %s differs from column to column", column,
            has_x ? "x" : "col");
    step->out.length = 1;
    step->out.scalar = true;
    step->out.named = false;
    step->out.names = NULL;
    return true;
}

bool rp_rule_map(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    struct rp_map *map = step->map = rp_plan_alloc(draft->plan, sizeof *map, error);
    struct map_names names = {draft};
    if (!map || !rp_formula_parse(draft->arguments[0].text, resolve, &names, &map->formula, error) ||
        (names.column && !give_one_value(step, names.column, error)))
        return false;

    for (; map->use_count < names.operands.count; map->use_count++) {
        const char *word = names.operands.words[map->use_count];
        struct rp_use *use = &map->uses[map->use_count];
        if (!rp_use_array(draft, word, step->out.length, use, error))
            return false;
        if (use->is_complex)
            return rp_fail(error, RP_INVALID, "needs real operands, but %s is complex", word);
    }

    const bool reads_row = rp_formula_has(&map->formula, RP_FORMULA_ROW);
    step->reads_coordinates = reads_row || rp_formula_has(&map->formula, RP_FORMULA_COL) ||
                              rp_formula_has(&map->formula, RP_FORMULA_NAMED);
    draft->plan->row_order_matters |= reads_row && !draft->plane;
    if (draft->plane) {
        map->height = draft->plane->height;
        map->down_start = draft->plane->down_start;
        map->down_step = draft->plane->down_step;
    }
    return true;
}
