/* Text is refused with a reason, or gives a table that reads the same once it is written out plainly. Any
 * number in it is the one that strtod finds. The first byte chooses the options. */
#include <math.h>

#include "client/cli/formats/table/layout.h"
#include "client/cli/formats/table/number.h"
#include "client/cli/formats/table/sections.h"
#include "tests/fuzz/fuzz.h"

enum { LIMIT = 1 << 14 };

static bool is_same(double one, double other)
{
    return isnan(one) ? isnan(other) : one == other && !signbit(one) == !signbit(other);
}

static void check_numbers(const char *text)
{
    for (const char *at = text; *at; at += strcspn(at, ",; \n"), at += *at != '\0') {
        double value;
        char *expected_end;
        const char *end = number_scan(at, '.', &value);
        const double expected = strtod(at, &expected_end);
        REQUIRE(end != expected_end || is_same(value, expected));
    }
}

static void check_round_trip(const struct table *table)
{
    const uint64_t parts = table->is_complex ? 2 : 1, count = table->rows * table->columns * parts;
    REQUIRE(count > 0 && count * sizeof(double) <= LIMIT);
    char *text = malloc(count * (NUMBER_TEXT_SIZE + 2) + 1), *out = text;
    REQUIRE(text);
    for (uint64_t each = 0; each < count; each++) {
        const double value = table->values[each];
        if (each % parts && (isnan(value) || !signbit(value)))
            *out++ = '+';
        out = number_print(out, value);
        if (each % parts)
            *out++ = 'j';
        if ((each + 1) % parts == 0)
            *out++ = (each + 1) / parts % table->columns ? ',' : '\n';
    }
    *out = '\0';
    check_numbers(text);

    struct table again;
    struct rp_error error;
    const struct table_options plain = {.separator = ',', .skips = true};
    REQUIRE(table_parse(text, &plain, LIMIT, &again, &error));
    REQUIRE(again.rows == table->rows && again.columns == table->columns &&
            again.is_complex == table->is_complex);
    for (uint64_t each = 0; each < count; each++)
        REQUIRE(is_same(again.values[each], table->values[each]));
    free(again.values);
    free(text);
}

static void check_reading(bool parsed, const struct table *table, const struct rp_error *error)
{
    if (parsed) {
        check_round_trip(table);
    } else {
        require_refusal(error, RP_INVALID);
        for (const char *at = error->message; *at; at++)
            REQUIRE(*at >= ' ' && *at <= '~');
    }
    free(table->values);
}

/* They follow one another, and leave the text as it was. */
static void check_sections(char *text, const struct table_options *options)
{
    const size_t size = strlen(text);
    struct sections sections;
    struct rp_error error = {0};
    REQUIRE(sections_find(text, options, size % 2, &sections, &error));
    for (size_t each = 0, end = 0; each < sections.count; end = sections.all[each++].end) {
        REQUIRE(sections.all[each].start == end && sections.all[each].end > end &&
                sections.all[each].end <= size);
        struct table table;
        check_reading(section_parse(text, &sections, each, options, LIMIT, &table, &error), &table, &error);
    }
    REQUIRE(strlen(text) == size);
    free(sections.all);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    static const struct column_gap gaps[] = {{1, 1}, {0}};
    const struct table_options options = {
        .separator = "\0\0\0,;\t |"[data[0] & 7],
        .decimal = "\0\0.,"[data[0] >> 3 & 3],
        .skips = data[0] >> 6 > 0,
        .skip_lines = data[0] >> 6,
        .last_line = (data[0] & 0xa0) == 0xa0 ? 6 : 0,
        .columns = {(data[0] & 0x24) == 0x24, (data[0] & 0x25) == 0x25 ? 2 : 0,
                    (data[0] & 0x26) == 0x26 ? gaps : NULL},
        .empty_rows = data[0] >> 3 & 1 ? EMPTY_ROWS_NAN : EMPTY_ROWS_UNSAID,
    };
    char *text = calloc(size, 1);
    REQUIRE(text);
    memcpy(text, data + 1, size - 1);
    check_numbers(text);

    struct table table = {0};
    struct rp_error error = {0};
    const bool is_text = table_blank_padding(text, size - 1, &options, &error);
    check_reading(is_text && table_parse(text, &options, LIMIT, &table, &error), &table, &error);
    if (is_text)
        check_sections(text, &options);
    free(text);
    return 0;
}
