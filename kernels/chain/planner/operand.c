#include "kernels/chain/planner/operand.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"

/* A real number, or one with a j after it. "j" alone is 1j. Returns what follows, or NULL. */
static const char *parse_term(const char *text, double *value, bool *imaginary)
{
    char *end;
    *value = strtod(text, &end);
    const bool has_digits = end != text;
    if (!has_digits) {
        *value = *text == '-' ? -1 : 1;
        end += *text == '-' || *text == '+';
    }
    *imaginary = tolower((unsigned char)*end) == 'j';
    return has_digits || *imaginary ? end + *imaginary : NULL;
}

bool rp_use_number(const char *word, struct rp_use *use, struct rp_error *error)
{
    *use = (struct rp_use){.source = RP_NUMBER, .length = 1};
    const bool bracketed = *word == '(';
    double first;
    const char *rest = parse_term(word + bracketed, &first, &use->is_complex);
    *(use->is_complex ? &use->im : &use->re) = first;
    if (rest && !use->is_complex && (*rest == '+' || *rest == '-')) {
        rest = parse_term(rest, &use->im, &use->is_complex);
        rest = use->is_complex ? rest : NULL;
    }
    return (rest && !strcmp(rest, bracketed ? ")" : "")) ||
           rp_fail(error, RP_INVALID, "needs a number such as 5 or 1-0.5j, not \"%.60s\"", word);
}

const struct rp_offer *rp_find_offer(const struct rp_plan_request *request, const char *word,
                                     struct rp_error *error)
{
    if (*word != '@') {
        rp_error_set(error, RP_INVALID, "needs an operand, written as @NAME, not \"%.60s\"", word);
        return NULL;
    }
    struct rp_guess guess = {.word = word + 1};
    for (size_t i = 0; i < request->offer_count; i++) {
        if (!strcmp(word + 1, request->offers[i].name))
            return &request->offers[i];
        rp_guess_offer(&guess, request->offers[i].name);
    }
    if (guess.best)
        rp_error_set(error, RP_INVALID, "has no operand %s; did you mean @%s?", word, guess.best);
    else
        rp_error_set(error, RP_INVALID,
                     "has no operand %.64s; send one with the job, as in --with %.63s=FILE", word, word + 1);
    return NULL;
}

static uint64_t values_in(const struct rp_shape *shape)
{
    uint64_t count = 1;
    for (unsigned axis = 0; axis < shape->rank; axis++)
        count *= shape->extents[axis];
    return count;
}

static bool is_vector(const struct rp_shape *shape)
{
    unsigned long_axes = 0;
    for (unsigned axis = 0; axis < shape->rank; axis++)
        long_axes += shape->extents[axis] != 1;
    return long_axes <= 1;
}

static struct rp_plan_operand *list_operand(struct rp_plan *plan, const struct rp_offer *offer,
                                            struct rp_error *error)
{
    const size_t index = rp_plan_operand_index(plan, offer->name);
    if (index == RP_MAX_OPERANDS) {
        rp_error_set(error, RP_LIMIT, "makes more than %d operands in one chain", RP_MAX_OPERANDS);
        return NULL;
    }
    struct rp_plan_operand *operand = &plan->operands[index];
    if (index == plan->operand_count) {
        plan->operand_count++;
        snprintf(operand->name, sizeof operand->name, "%s", offer->name);
        operand->type = offer->type;
    }
    return operand;
}

const struct rp_plan_operand *rp_use_in_look(struct rp_plan *plan, const struct rp_offer *offer,
                                             struct rp_error *error)
{
    struct rp_plan_operand *operand = list_operand(plan, offer, error);
    if (operand)
        operand->is_for_look = true;
    return operand;
}

static bool note_use(struct rp_plan *plan, const struct rp_offer *offer, enum rp_source source,
                     uint64_t length, struct rp_use *use, struct rp_error *error)
{
    struct rp_plan_operand *operand = list_operand(plan, offer, error);
    if (!operand)
        return false;
    if (source == RP_STREAMED) {
        operand->streamed_length = length;
    } else {
        const bool is_matrix = offer->shape.rank == 2;
        operand->rows = is_matrix ? offer->shape.extents[0] : 1;
        operand->columns = is_matrix ? offer->shape.extents[1] : length;
    }
    *use = (struct rp_use){.source = source,
                           .is_complex = rp_type_is_complex(offer->type),
                           .length = length,
                           .index = (unsigned)(operand - plan->operands)};
    return true;
}

static bool note_whole_use(struct rp_plan *plan, const struct rp_offer *offer, struct rp_use *use,
                           struct rp_error *error)
{
    if (!note_use(plan, offer, RP_SHARED, values_in(&offer->shape), use, error))
        return false;
    use->is_whole = true;
    return true;
}

/* The axes over which the items lie, if the shape has the input's. */
static struct rp_shape other_axes(const struct rp_plan_request *request, const struct rp_shape *shape)
{
    struct rp_shape others = {0};
    for (unsigned each = 0; each < shape->rank; each++)
        if (each != request->axis && !(request->planes && each == request->down_axis))
            others.extents[others.rank++] = shape->extents[each];
    return others;
}

static bool same_shape(struct rp_shape a, struct rp_shape b)
{
    return a.rank == b.rank && !memcmp(a.extents, b.extents, a.rank * sizeof *a.extents);
}

/* What an array has for one item, be that its own or the same for all. */
struct reading {
    uint64_t height, length; /* 0 if it is neither */
    bool is_streamed, is_transposed;
};

static struct reading reading_of(const struct rp_draft *draft, const struct rp_shape *shape)
{
    const struct rp_plan_request *request = draft->request;
    const struct rp_shape others = other_axes(request, &request->shape);
    /* The operand of a lone item may as well be shared, and can then be kept. */
    const bool is_streamed = values_in(&others) != 1;
    if (shape->rank >= 2 && shape->rank == request->shape.rank &&
        same_shape(other_axes(request, shape), others))
        return (struct reading){
            request->planes ? shape->extents[request->down_axis] : 1,
            shape->extents[request->axis],
            is_streamed,
            request->planes && (is_streamed ? request->input_transposed : request->down_axis > request->axis),
        };
    if (draft->plane && shape->rank == 2)
        return (struct reading){shape->extents[0], shape->extents[1]};
    if (shape->rank >= 2 && is_streamed && same_shape(*shape, others))
        return (struct reading){1, 1, true};
    return (struct reading){1, is_vector(shape) ? values_in(shape) : 0};
}

/* The samples that it has for each of the step's rows, or 0 if it does not follow them. */
static uint64_t row_length(const struct rp_draft *draft, const struct rp_offer *offer)
{
    const struct reading reading = reading_of(draft, &offer->shape);
    return reading.height == 1 || (draft->plane && reading.height == draft->plane->height) ? reading.length
                                                                                           : 0;
}

static bool misshapen_plane(const struct rp_draft *draft, const struct rp_offer *offer, uint64_t columns,
                            struct rp_error *error)
{
    const struct rp_plan_request *request = draft->request;
    const uint64_t height = draft->plane ? draft->plane->height : 1;
    struct rp_shape each = request->shape;
    each.extents[request->axis] = columns;
    if (request->planes)
        each.extents[request->down_axis] = height;

    rp_error_set(error, RP_INVALID, "cannot use @%s of shape %s; these fit: (%" PRIu64 ") as one row for all",
                 offer->name, rp_shape_text(&offer->shape).text, columns);
    if (draft->plane && !(request->planes && each.rank == 2))
        rp_append(error->message, sizeof error->message, ", (%" PRIu64 ", %" PRIu64 ") as one plane for all",
                  height, columns);
    if (each.rank > 1)
        rp_append(error->message, sizeof error->message, ", %s as one %s for each", rp_shape_text(&each).text,
                  request->planes && draft->plane ? "plane" : "row");
    return false;
}

static bool misshapen_row(const struct rp_draft *draft, const struct rp_offer *offer, uint64_t columns,
                          struct rp_error *error)
{
    const struct rp_plan_request *request = draft->request;
    const struct rp_shape others = other_axes(request, &request->shape);
    struct rp_shape rows = request->shape, values = request->shape;
    rows.extents[request->axis] = columns;
    values.extents[request->axis] = 1;

    rp_error_set(error, RP_INVALID, "cannot use @%s of shape %s; these fit: (%" PRIu64 ") as one row for all",
                 offer->name, rp_shape_text(&offer->shape).text, columns);
    if (rows.rank > 1 && columns > 1)
        rp_append(error->message, sizeof error->message, ", %s as one row for each",
                  rp_shape_text(&rows).text);
    if (rows.rank > 1)
        rp_append(error->message, sizeof error->message, ", %s as one value for each",
                  rp_shape_text(others.rank > 1 ? &others : &values).text);
    if (draft->step->in.totalled)
        rp_append(error->message, sizeof error->message,
                  "; total has left one row, so use an operand that differs from row to row before it");
    return false;
}

static bool note_row_use(struct rp_draft *draft, const struct rp_offer *offer, struct rp_use *use,
                         struct rp_error *error)
{
    const struct reading reading = reading_of(draft, &offer->shape);
    if (reading.is_streamed && offer->kept)
        return rp_fail(error, RP_INVALID,
                       "cannot use the kept @%s of shape %s, which differs from %s; send it with the job",
                       offer->name, rp_shape_text(&offer->shape).text,
                       draft->request->planes ? "plane to plane" : "row to row");
    if (!note_use(draft->plan, offer, reading.is_streamed ? RP_STREAMED : RP_SHARED,
                  reading.height * reading.length, use, error))
        return false;
    use->length = reading.length;
    use->height = reading.height;
    use->down_pitch = reading.height == 1 ? 0 : reading.is_transposed ? 1 : reading.length;
    use->across_pitch = reading.length == 1 ? 0 : reading.is_transposed ? reading.height : 1;
    struct rp_plan_operand *operand = &draft->plan->operands[use->index];
    operand->height = rp_max(operand->height, reading.height);
    operand->is_transposed |= reading.is_transposed;
    return true;
}

bool rp_use_array(struct rp_draft *draft, const char *word, uint64_t columns, struct rp_use *use,
                  struct rp_error *error)
{
    const struct rp_offer *offer = rp_find_offer(draft->request, word, error);
    if (!offer)
        return false;
    const uint64_t length = row_length(draft, offer);
    if (length == columns || length == 1)
        return note_row_use(draft, offer, use, error);
    return (draft->plane || draft->request->planes ? misshapen_plane : misshapen_row)(draft, offer, columns,
                                                                                      error);
}

bool rp_use_value(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error)
{
    if (draft->plane && !draft->step->in.height) /* the step takes each of a plane's rows */
        return rp_use_array(draft, word, 1, use, error);
    const struct rp_plan_request *request = draft->request;
    const struct rp_offer *offer = rp_find_offer(request, word, error);
    if (!offer)
        return false;
    const struct reading reading = reading_of(draft, &offer->shape);
    if (reading.height == 1 && reading.length == 1)
        return note_row_use(draft, offer, use, error);
    struct rp_shape each = request->shape;
    each.extents[request->axis] = 1;
    if (request->planes)
        each.extents[request->down_axis] = 1;
    return rp_fail(error, RP_INVALID,
                   "cannot use @%s of shape %s; it needs one value for each %s, in the shape %s", offer->name,
                   rp_shape_text(&offer->shape).text, draft->plane ? "plane" : "row",
                   rp_shape_text(&each).text);
}

bool rp_use_row(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error)
{
    if (*word == '@')
        return rp_use_array(draft, word, draft->step->in.length, use, error);
    if (rp_use_number(word, use, error))
        return true;
    rp_append(error->message, sizeof error->message, "; an array is written as @NAME");
    return false;
}

bool rp_use_positions(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error)
{
    const struct rp_offer *offer = rp_find_offer(draft->request, word, error);
    if (!offer)
        return false;
    if (!row_length(draft, offer) || rp_type_is_complex(offer->type))
        return rp_fail(error, RP_INVALID,
                       "cannot use @%s of shape %s and type %s; positions are real, and either a vector or "
                       "shaped like the input but for its axis %u",
                       offer->name, rp_shape_text(&offer->shape).text, rp_type_info(offer->type)->name,
                       draft->request->axis);
    return note_row_use(draft, offer, use, error);
}

bool rp_use_taps(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error)
{
    const struct rp_offer *offer = rp_find_offer(draft->request, word, error);
    if (!offer)
        return false;
    if (!row_length(draft, offer))
        return rp_fail(
            error, RP_INVALID,
            "cannot use @%s of shape %s; taps are a vector, or shaped like the input but for its axis %u",
            offer->name, rp_shape_text(&offer->shape).text, draft->request->axis);
    return note_row_use(draft, offer, use, error);
}

bool rp_use_table(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error)
{
    const struct rp_offer *offer = rp_find_offer(draft->request, word, error);
    if (!offer)
        return false;
    if (!is_vector(&offer->shape) || values_in(&offer->shape) < 2 || rp_type_is_complex(offer->type))
        return rp_fail(
            error, RP_INVALID,
            "cannot use @%s of shape %s and type %s; a table is a vector of at least two real values",
            offer->name, rp_shape_text(&offer->shape).text, rp_type_info(offer->type)->name);
    return note_whole_use(draft->plan, offer, use, error);
}

bool rp_use_matrix(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error)
{
    const struct rp_offer *offer = rp_find_offer(draft->request, word, error);
    if (!offer)
        return false;
    const struct rp_shape *shape = &offer->shape;
    if (shape->rank != 2 || shape->extents[0] != draft->step->in.length || shape->extents[1] == 0)
        return rp_fail(error, RP_INVALID,
                       "cannot use @%s of shape %s; these fit: (%" PRIu64 ", k), for any k from 1",
                       offer->name, rp_shape_text(shape).text, draft->step->in.length);
    return note_whole_use(draft->plan, offer, use, error);
}

void rp_keep_precision(struct rp_plan *plan, struct rp_use *use)
{
    struct rp_plan_operand *operand = &plan->operands[use->index];
    use->in_double = !plan->is_double && rp_type_info(operand->type)->needs_double;
    operand->also_in_double |= use->in_double;
}

bool rp_has_offer(const struct rp_plan_request *request, const char *name)
{
    for (size_t i = 0; i < request->offer_count; i++)
        if (!strcmp(name, request->offers[i].name))
            return true;
    return false;
}

/* An operand's name may have a hyphen, where the parser ends it. */
static bool check_not_cut(const struct rp_plan_request *request, const char *name, struct rp_error *error)
{
    const size_t length = strlen(name);
    for (size_t i = 0; i < request->offer_count; i++) {
        const char *offered = request->offers[i].name;
        if (!strncmp(offered, name, length) && offered[length] == '-' && !rp_has_offer(request, name))
            return rp_fail(error, RP_INVALID, "cannot name @%s, since \"-\" subtracts; use \"_\" in its name",
                           offered);
    }
    return true;
}

bool rp_list_formula_operand(const struct rp_draft *draft, struct rp_formula_operands *operands,
                             const char *word, unsigned *index, struct rp_error *error)
{
    if (!rp_check_name(word + 1, "an operand", error) || !check_not_cut(draft->request, word + 1, error))
        return false;
    unsigned at = 0;
    while (at < operands->count && strcmp(word, operands->words[at]) != 0)
        at++;
    if (at == RP_MAX_OPERANDS)
        return rp_fail(error, RP_LIMIT, "names more than %d operands", RP_MAX_OPERANDS);
    if (at == operands->count)
        snprintf(operands->words[operands->count++], sizeof *operands->words, "%s", word);
    *index = at;
    return true;
}

bool rp_check_all_used(const struct rp_plan_request *request, const struct rp_plan *plan,
                       struct rp_error *error)
{
    for (size_t i = 0; i < request->offer_count; i++) {
        const struct rp_offer *offer = &request->offers[i];
        if (!offer->kept && rp_plan_operand_index(plan, offer->name) == plan->operand_count)
            return rp_fail(error, RP_INVALID, "the operand \"%s\" is unused: no step names @%s", offer->name,
                           offer->name);
    }
    return true;
}
