#include "client/cli/array/index.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

/* ---- Parsing ---- */

const char *index_find(const char *text)
{
    const char *bracket = strrchr(text, '[');
    return bracket && text[strlen(text) - 1] == ']' ? bracket : NULL;
}

static bool take_word(const char **at, const char *word)
{
    *at += strspn(*at, " ");
    if (strncmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

/* A number too large for 64 bits becomes the largest, which lies past the end of any axis too. */
static bool take_number(const char **at, int64_t *value)
{
    *at += strspn(*at, " ");
    if (!isdigit((unsigned char)(*at)[**at == '-' || **at == '+']))
        return false;
    char *end;
    *value = strtoll(*at, &end, 10);
    *value += *value == INT64_MIN; /* so that it can be negated */
    *at = end;
    return true;
}

static bool take_term(const char **at, struct index_term *term)
{
    *term = (struct index_term){.step = 1};
    if (take_word(at, "...")) {
        term->kind = TERM_ELLIPSIS;
        return true;
    }
    if (take_word(at, "None")) {
        term->kind = TERM_NEW_AXIS;
        return true;
    }
    term->has_start = take_number(at, &term->start);
    if (!take_word(at, ":"))
        return term->has_start;
    term->kind = TERM_SLICE;
    term->has_stop = take_number(at, &term->stop);
    if (take_word(at, ":"))
        take_number(at, &term->step);
    return true;
}

static bool fail_syntax(const char *text, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID,
                   "%.80s is not an index; give each axis a whole number or START:STOP:STEP, as in "
                   "[10:101, 0] or [..., ::2]",
                   text);
}

static unsigned count_of(const struct index *index, unsigned kind)
{
    unsigned count = 0;
    for (unsigned each = 0; each < index->count; each++)
        count += index->terms[each].kind == kind;
    return count;
}

bool index_parse(const char *text, struct index *index, struct rp_error *error)
{
    const char *at = text;
    index->count = 0;
    if (!take_word(&at, "["))
        return fail_syntax(text, error);
    do {
        if (index->count == RP_COUNT(index->terms))
            return rp_fail(error, RP_INVALID, "the index %.80s has more axes than any array", text);
        struct index_term *term = &index->terms[index->count++];
        if (!take_term(&at, term))
            return fail_syntax(text, error);
        if (term->step == 0)
            return rp_fail(error, RP_INVALID, "the index %.80s has a step of 0", text);
    } while (take_word(&at, ",") && at[strspn(at, " ")] != ']');
    if (!take_word(&at, "]") || *at)
        return fail_syntax(text, error);
    return count_of(index, TERM_ELLIPSIS) <= 1 ||
           rp_fail(error, RP_INVALID, "the index %.80s may have only one ...", text);
}

/* ---- Resolving ---- */

/* A slice that runs backwards begins and ends one place lower. */
static int64_t clamp_bound(int64_t bound, int64_t extent, bool backwards)
{
    const int64_t place = bound < 0 ? bound + extent : bound;
    const int64_t lowest = backwards ? -1 : 0, highest = extent + lowest;
    return place < lowest ? lowest : place > highest ? highest : place;
}

static struct progression slice_of(const struct index_term *term, int64_t extent)
{
    const bool backwards = term->step < 0;
    const int64_t beginning = backwards ? INT64_MAX : -INT64_MAX;
    const int64_t start = clamp_bound(term->has_start ? term->start : beginning, extent, backwards);
    const int64_t stop = clamp_bound(term->has_stop ? term->stop : -beginning, extent, backwards);
    const int64_t length = backwards ? start - stop : stop - start;
    if (length <= 0)
        return (struct progression){.step = 1};
    const uint64_t count = (uint64_t)((length - 1) / llabs(term->step) + 1);
    return (struct progression){(uint64_t)start, count, count > 1 ? term->step : 1};
}

static void add_axis(struct array_part *part, unsigned source_axis)
{
    part->source_axes[part->shape.rank] = source_axis;
    part->shape.extents[part->shape.rank++] = source_axis == NEW_AXIS ? 1 : part->taken[source_axis].count;
}

static bool apply_term(const struct index_term *term, unsigned axis, struct array_part *part,
                       struct rp_error *error)
{
    const int64_t extent = (int64_t)rp_min(part->whole.extents[axis], INT64_MAX);
    if (term->kind == TERM_SLICE) {
        part->taken[axis] = slice_of(term, extent);
        add_axis(part, axis);
        return part->taken[axis].count || !extent ||
               rp_fail(error, RP_INVALID, "the slice takes nothing from axis %u of %s", axis,
                       rp_shape_text(&part->whole).text);
    }
    if (term->start < -extent || term->start >= extent)
        return rp_fail(error, RP_INVALID,
                       "the index %" PRId64 " is out of range for axis %u of %s; positions count from 0",
                       term->start, axis, rp_shape_text(&part->whole).text);
    part->taken[axis] = (struct progression){(uint64_t)clamp_bound(term->start, extent, false), 1, 1};
    return true;
}

bool index_resolve(const struct index *index, const struct rp_shape *whole, struct array_part *part,
                   struct rp_error *error)
{
    const unsigned dropped = count_of(index, TERM_POSITION), named = dropped + count_of(index, TERM_SLICE);
    if (named > whole->rank)
        return rp_fail(error, RP_INVALID, "the index is for %u axes, but the shape is %s", named,
                       rp_shape_text(whole).text);
    if (whole->rank - dropped + count_of(index, TERM_NEW_AXIS) > RP_MAX_DIMENSIONS)
        return rp_fail(error, RP_LIMIT, "the index would give more than %d axes", RP_MAX_DIMENSIONS);

    *part = (struct array_part){*whole};
    for (unsigned axis = 0; axis < whole->rank; axis++)
        part->taken[axis] = (struct progression){0, whole->extents[axis], 1};
    unsigned axis = 0;
    for (const struct index_term *term = index->terms; term < index->terms + index->count; term++) {
        if (term->kind == TERM_NEW_AXIS)
            add_axis(part, NEW_AXIS);
        else if (term->kind == TERM_ELLIPSIS)
            for (unsigned each = named; each < whole->rank; each++)
                add_axis(part, axis++);
        else if (!apply_term(term, axis++, part, error))
            return false;
    }
    while (axis < whole->rank)
        add_axis(part, axis++);
    return true;
}

struct progression progression_ascending(struct progression taken)
{
    if (taken.step > 0)
        return taken;
    return (struct progression){taken.first - (taken.count - 1) * (uint64_t)-taken.step, taken.count,
                                -taken.step};
}
