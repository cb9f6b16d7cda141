#include "client/cli/command/flags.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "common/address.h"
#include "common/text.h"

static bool needs(const char *what, const char *text, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "needs %s, not \"%s\"", what, text);
}

struct field {
    char text[64];
    const char *rest; /* what follows its mark, or NULL if it is the last */
};

/* Up to the first of the marks, without any spaces before it. One that is too long becomes "?". */
static struct field first_field(const char *text, const char *marks)
{
    text += strspn(text, " ");
    const size_t length = strcspn(text, marks);
    struct field field = {"?", text[length] ? text + length + 1 : NULL};
    if (length < sizeof field.text)
        snprintf(field.text, sizeof field.text, "%.*s", (int)length, text);
    return field;
}

static bool fail_rank(struct rp_error *error)
{
    return rp_fail(error, RP_LIMIT, "has more dimensions than the limit of %d", RP_MAX_DIMENSIONS);
}

static bool parse_shape(const char *text, struct rp_shape *shape, struct rp_error *error)
{
    shape->rank = 0;
    for (struct field field = {.rest = text}; field.rest;) {
        field = first_field(field.rest, "xX,");
        if (shape->rank == RP_MAX_DIMENSIONS)
            return fail_rank(error);
        if (!rp_parse_count(field.text, &shape->extents[shape->rank++]))
            return needs("lengths such as 160000x128", text, error);
    }
    return true;
}

/* A first length of N is the unknown count of live input. */
static bool parse_input_shape(const char *text, struct arguments *arguments, struct rp_error *error)
{
    struct rp_shape *shape = &arguments->shape, item = {0};
    arguments->is_endless = strcspn(text, "xX,") == 1 && strchr("Nn", *text);
    if (strpbrk(text + arguments->is_endless, "Nn"))
        return needs("lengths such as 160000x128 or Nx128, of which only the first may be N", text, error);
    if (!arguments->is_endless)
        return parse_shape(text, shape, error);
    if (text[1] && !parse_shape(text + 2, &item, error))
        return false;
    if (item.rank == RP_MAX_DIMENSIONS)
        return fail_rank(error);
    *shape = (struct rp_shape){item.rank + 1, {ENDLESS_LENGTH}};
    memcpy(shape->extents + 1, item.extents, item.rank * sizeof *item.extents);
    return true;
}

static bool parse_precision(const char *text, rowpipe_precision *precision, struct rp_error *error)
{
    enum rp_type type;
    if (!rp_type_parse(text, &type, error) || (type != RP_F32 && type != RP_F64))
        return needs("f32 or f64", text, error);
    *precision = type == RP_F32 ? ROWPIPE_PRECISION_F32 : ROWPIPE_PRECISION_F64;
    return true;
}

static bool fits_int(int64_t value)
{
    return value >= INT_MIN && value <= INT_MAX;
}

static bool parse_axis(const char *text, struct rp_axis_choice *axis, struct rp_error *error)
{
    return (rp_axis_choice_parse(text, axis) && fits_int(axis->across) && fits_int(axis->down)) ||
           needs("the number of an axis, or two for planes, such as 1,2", text, error);
}

static bool parse_positive_count(const char *text, uint64_t *count, struct rp_error *error)
{
    return (rp_parse_count(text, count) && *count > 0) || needs("a whole number from 1 up", text, error);
}

/* Within these bounds, times in nanoseconds cannot overflow. */
static bool parse_positive_real(const char *text, double *number, struct rp_error *error)
{
    return (rp_parse_real(text, number) && *number >= 1e-6 && *number <= 1e9) ||
           needs("a number from 1e-6 to 1e9", text, error);
}

static bool parse_part(const char *text, double *part, struct rp_error *error)
{
    return (rp_parse_real(text, part) && *part >= 0 && *part <= 1) ||
           needs("a number from 0 to 1", text, error);
}

static bool parse_arc(const char *text, double *degrees, struct rp_error *error)
{
    return (rp_parse_real(text, degrees) && *degrees != 0 && fabs(*degrees) <= 3600) ||
           needs("degrees from -3600 to 3600, other than 0", text, error);
}

static bool parse_deadline(const char *text, unsigned *deadline_ms, struct rp_error *error)
{
    double seconds;
    if (!rp_parse_real(text, &seconds) || !(seconds >= 1e-3 && seconds <= 1e6))
        return needs("seconds from 0.001 to 1e6", text, error);
    *deadline_ms = (unsigned)lround(seconds * 1e3);
    return true;
}

static bool parse_separator(const char *text, char *separator, struct rp_error *error)
{
    const char *mark = !strcmp(text, "tab") ? "\t" : !strcmp(text, "space") ? " " : text;
    *separator = mark[0];
    return (strlen(mark) == 1 && strchr(",;|\t ", mark[0])) || needs("one of , ; | tab space", text, error);
}

/* Of columns or lines. `last` is 0 for a range with no end. */
static bool parse_range(const char *text, uint64_t *skipped, uint64_t *last)
{
    const struct field start = first_field(text, "-");
    const char *end = start.rest ? start.rest : start.text;
    uint64_t first;
    *last = 0;
    if (!rp_parse_count(start.text, &first) || first == 0 ||
        (*end && (!rp_parse_count(end, last) || *last < first)))
        return false;
    *skipped = first - 1;
    return true;
}

static bool parse_columns(const char *text, struct column_range *range, struct column_gap *gaps,
                          struct rp_error *error)
{
    size_t gap_count = 0;
    uint64_t end = 0;
    for (struct field field = {.rest = text}; field.rest;) {
        const bool is_first = field.rest == text;
        field = first_field(field.rest, ",");
        uint64_t skipped, last;
        if (!parse_range(field.text, &skipped, &last))
            return needs("numbers or ranges counted from 1, such as 3, 2-5, 2- or 1,3-5", text, error);
        if (is_first) {
            range->skipped = skipped;
        } else if (!end || skipped < end) {
            return needs("columns in rising order, each once, such as 1,3-5", text, error);
        } else if (skipped > end) {
            if (gap_count == MOST_COLUMN_GAPS)
                return rp_fail(error, RP_LIMIT, "has more gaps than the limit of %d", MOST_COLUMN_GAPS);
            gaps[gap_count++] = (struct column_gap){range->kept, skipped - end};
            range->gaps = gaps;
        }
        end = last;
        range->kept = last ? range->kept + last - skipped : 0;
    }
    return true;
}

static bool parse_level_type(const char *text, enum rp_type *type, struct rp_error *error)
{
    return (rp_type_parse(text, type, error) && (*type == RP_U8 || *type == RP_U16)) ||
           needs("u8 or u16", text, error);
}

static bool parse_sample_rate(const char *text, int *rate, struct rp_error *error)
{
    double hertz;
    if (!rp_parse_real(text, &hertz) || !(hertz >= 1 && hertz <= MOST_SAMPLE_RATE) || hertz != round(hertz))
        return needs("a whole number of hertz from 1 to 1e9, such as 48000", text, error);
    *rate = (int)hertz;
    return true;
}

static bool parse_unit(const char *text, struct length_unit *unit, struct rp_error *error)
{
    static const struct length_unit units[] = {{"nm", 1e-3}, {"um", 1}, {"mm", 1e3}, {"cm", 1e4}, {"m", 1e6}};
    if (!strcmp(text, "\u00b5m") || !strcmp(text, "\u03bcm")) /* the micro sign, and the Greek letter */
        text = "um";
    for (size_t each = 0; each < RP_COUNT(units); each++)
        if (!strcmp(text, units[each].name))
            *unit = units[each];
    return unit->name || needs("nm, um, mm, cm or m", text, error);
}

/* --skip-lines N is --lines N+1-. */
static bool parse_lines(const char *text, enum flag flag, struct table_options *table, struct rp_error *error)
{
    if (table->skips)
        return rp_fail(error, RP_INVALID, "give either --lines or --skip-lines");
    table->skips = true;
    if (flag == FLAG_LINES)
        return parse_range(text, &table->skip_lines, &table->last_line) ||
               needs("a range counted from 1, such as 9-40, 9- or 9", text, error);
    return rp_parse_count(text, &table->skip_lines) || needs("a whole number from 0 up", text, error);
}

static bool parse_scale_end(const char *word, const char *extreme, struct value_limit *limit)
{
    limit->kind = !*word ? LIMIT_AUTOMATIC : !strcmp(word, extreme) ? LIMIT_EXTREME : LIMIT_GIVEN;
    return limit->kind != LIMIT_GIVEN || rp_parse_real(word, &limit->value);
}

static bool parse_limits(const char *text, struct picture_options *picture, struct rp_error *error)
{
    const struct field low = first_field(text, ":");
    if (!low.rest || !parse_scale_end(low.text, "min", &picture->low) ||
        !parse_scale_end(low.rest, "max", &picture->high))
        return needs("LOW:HIGH, such as -40:0, 5: or min:max", text, error);
    return picture->low.kind != LIMIT_GIVEN || picture->high.kind != LIMIT_GIVEN ||
           picture->low.value < picture->high.value || needs("LOW to be less than HIGH", text, error);
}

static bool parse_size_limit(const char *text, uint64_t *bytes, struct rp_error *error)
{
    if (rp_parse_bytes(text, bytes) && *bytes > 0)
        return true;
    needs("a size such as 512MiB or 16GiB", text, error);
    if (strchr(text, ':'))
        rp_append(error->message, sizeof error->message, "; did you mean --limits?");
    return false;
}

static bool parse_row(const char *text, struct arguments *arguments, struct rp_error *error)
{
    for (struct field field = {.rest = text}; field.rest;) {
        field = first_field(field.rest, ",");
        if (arguments->row_index_count == RP_MAX_DIMENSIONS ||
            !rp_parse_integer(field.text, &arguments->row[arguments->row_index_count++]))
            return needs("an index for each of the other axes, such as 120,45", text, error);
    }
    return true;
}

static bool parse_raw(char *text, struct with *with, struct rp_error *error)
{
    const char *type_name = strsep(&text, ":");
    enum rp_type type;
    struct rp_shape shape;
    uint64_t bytes;
    if (!text)
        return needs("NAME:TYPE:SHAPE=FILE for raw data, as in dark:u16:480x640=dark.raw", type_name, error);
    if (!raw_type_parse(type_name, &type, &with->raw_encoding, error) || !parse_shape(text, &shape, error) ||
        !rp_shape_bytes(&shape, type, &bytes, error))
        return false;
    with->raw = array_of(type, &shape);
    return true;
}

/* Takes ownership of the flag's text, so that the flag may be repeated. */
static bool parse_with(struct arguments *arguments, struct rp_error *error)
{
    char *text = arguments->text[FLAG_WITH], *equals = strchr(text, '=');
    if (!equals || !equals[1])
        return needs("NAME=FILE", text, error);
    if (arguments->with_count == ROWPIPE_MAX_OPERANDS)
        return rp_fail(error, RP_LIMIT, "more operands than the limit of %d", ROWPIPE_MAX_OPERANDS);
    struct with *with = &arguments->with[arguments->with_count++];
    arguments->text[FLAG_WITH] = NULL;
    *equals = '\0';
    with->name = strsep(&text, ":");
    with->path = equals + 1;

    for (const struct with *earlier = arguments->with; earlier < with; earlier++)
        if (!strcmp(earlier->name, with->name))
            return rp_fail(error, RP_INVALID, "the operand \"%s\" is given twice", with->name);
    return rp_check_name(with->name, "an operand", error) && (!text || parse_raw(text, with, error));
}

/* Also takes ownership of the flag's text. */
static bool parse_output(struct arguments *arguments, struct rp_error *error)
{
    if (arguments->output_count == MOST_OUTPUTS)
        return rp_fail(error, RP_LIMIT, "more outputs than the limit of %d", MOST_OUTPUTS);
    arguments->outputs[arguments->output_count++] = arguments->text[FLAG_OUTPUT];
    arguments->text[FLAG_OUTPUT] = NULL;
    return true;
}

/* Also takes ownership. A text with no transport is refused, since it would seem part of the last address. */
static bool parse_address(struct arguments *arguments, struct rp_error *error)
{
    char **text = &arguments->text[FLAG_CONNECT], *earlier = arguments->addresses, *list;
    if (!rp_address_has_transport(*text))
        return rp_address_parse(*text, &(struct rp_address){0}, error);
    if (asprintf(&list, "%s%s%s", earlier ? earlier : "", earlier ? "," : "", *text) < 0)
        return rp_out_of_memory(error);
    arguments->addresses = list;
    free(earlier);
    free(*text);
    *text = NULL;
    return true;
}

static bool parse_stripes(const char *text, uint64_t *stripes, struct rp_error *error)
{
    return parse_positive_count(text, stripes, error) &&
           (*stripes <= ROWPIPE_MAX_STRIPES ||
            rp_fail(error, RP_LIMIT, "%s is past the limit of %d", text, ROWPIPE_MAX_STRIPES));
}

bool flag_parse_value(struct arguments *arguments, enum flag flag, struct rp_error *error)
{
    const char *text = arguments->text[flag];
    switch (flag) {
    case FLAG_ARC:
        return parse_arc(text, &arguments->phantom.arc, error);
    case FLAG_AXIS:
        return parse_axis(text, &arguments->axis, error);
    case FLAG_CA_FILE:
    case FLAG_TOKEN_FILE:
        return *text || needs("a file", text, error);
    case FLAG_CENTER:
        arguments->phantom.has_center = true;
        return rp_parse_real(text, &arguments->phantom.center) || needs("a number", text, error);
    case FLAG_COLUMNS:
        return parse_columns(text, &arguments->table.columns, arguments->column_gaps, error);
    case FLAG_CONNECT:
        return parse_address(arguments, error);
    case FLAG_CONNECTIONS:
        return parse_positive_count(text, &arguments->connections, error);
    case FLAG_DEADLINE:
        return parse_deadline(text, &arguments->deadline_ms, error);
    case FLAG_DECIMAL:
        arguments->table.decimal = text[0];
        return !strcmp(text, ".") || !strcmp(text, ",") || needs("a point or a comma", text, error);
    case FLAG_DRIFT:
        return parse_part(text, &arguments->drift, error);
    case FLAG_DTYPE:
        return raw_type_parse(text, &arguments->type, &arguments->raw_encoding, error);
    case FLAG_EMPTY_ROWS:
        arguments->table.empty_rows = strcmp(text, "nan") ? EMPTY_ROWS_SKIP : EMPTY_ROWS_NAN;
        return !strcmp(text, "nan") || !strcmp(text, "skip") || needs("skip or nan", text, error);
    case FLAG_JOBS:
        return parse_positive_count(text, &arguments->jobs, error);
    case FLAG_LIMIT:
        return parse_size_limit(text, &arguments->limit, error);
    case FLAG_LIMITS:
        return parse_limits(text, &arguments->picture, error);
    case FLAG_LINES:
    case FLAG_SKIP_LINES:
        return parse_lines(text, flag, &arguments->table, error);
    case FLAG_OFFSET:
        return rp_parse_bytes(text, &arguments->offset) || needs("a size such as 512 or 4KiB", text, error);
    case FLAG_OUT_DTYPE:
        return parse_level_type(text, &arguments->storage.level_type, error);
    case FLAG_OUTPUT:
        return parse_output(arguments, error);
    case FLAG_PRECISION:
        return parse_precision(text, &arguments->precision, error);
    case FLAG_RATE:
        return parse_positive_real(text, &arguments->rate, error);
    case FLAG_ROW:
        return parse_row(text, arguments, error);
    case FLAG_SAMPLE_RATE:
        return parse_sample_rate(text, &arguments->storage.sample_rate, error);
    case FLAG_SDD:
        return parse_positive_real(text, &arguments->phantom.sdd, error);
    case FLAG_SECOND_BURST:
        return parse_part(text, &arguments->second_burst, error);
    case FLAG_SECONDS:
        return parse_positive_real(text, &arguments->seconds, error);
    case FLAG_SEED:
        return rp_parse_count(text, &arguments->seed) || needs("a whole number from 0 up", text, error);
    case FLAG_SEPARATOR:
        return parse_separator(text, &arguments->table.separator, error);
    case FLAG_SHAPE:
        return parse_input_shape(text, arguments, error);
    case FLAG_SOD:
        return parse_positive_real(text, &arguments->phantom.sod, error);
    case FLAG_STRIPES:
        return parse_stripes(text, &arguments->stripes, error);
    case FLAG_TRANSPORT:
        arguments->shared_memory = !strcmp(text, "shm");
        return arguments->shared_memory || !strcmp(text, "socket") || needs("shm or socket", text, error);
    case FLAG_UNIT:
        return parse_unit(text, &arguments->storage.unit, error);
    case FLAG_WITH:
        return parse_with(arguments, error);
    default:
        return true;
    }
}
