#include "client/cli/summary/values.h"

#include <math.h>

#include "client/cli/array/apart.h"
#include "client/cli/array/api_types.h"
#include "common/span.h"
#include "common/text.h"
#include "common/util.h"
#include "common/value.h"

enum { CELL_SIZE = 64 };

static bool is_complex(const struct values *values)
{
    return rp_type_is_complex(type_of(&values->result->array));
}

static bool is_double(const struct values *values)
{
    return rp_type_info(type_of(&values->result->array))->needs_double;
}

void values_init(struct values *values, const rowpipe_result *result, const struct pieces *pieces)
{
    const struct rp_layout *layout = &pieces->layout;
    const uint64_t count = layout->outer * layout->length * layout->inner;
    *values = (struct values){.result = result, .pieces = *pieces, .count = count <= FEW_VALUES ? count : 0};
}

void values_add(struct values *values, uint64_t first_row, uint64_t rows, const void *piece)
{
    if (!values->count)
        return;
    const struct rp_layout *layout = &values->pieces.layout;
    const struct rp_span packed = {layout->length, layout->inner, first_row, rows, true};
    const unsigned size = rp_type_size(type_of(&values->result->array));
    const struct rp_scattered in_rows = {
        {3, {layout->outer, layout->length, layout->inner}}, rp_row_axes(1), size};
    const struct rp_scattered apart = {values->pieces.apart, {2, APART_LINES, APART_ALONG}, size};
    rp_scatter_items((uint8_t *)values->all, apart.shape.rank ? &apart : &in_rows, piece, &packed, first_row,
                     rows);
}

struct value {
    double real, imaginary;
};

/* Counts the values in C order, but with the axis `across` moved to the end. */
static struct value value_at(const struct values *values, unsigned across, size_t number)
{
    const rowpipe_array *array = &values->result->array;
    uint64_t index[ROWPIPE_MAX_RANK], offset = 0;
    if (array->rank > 0) {
        index[across] = number % array->shape[across];
        number /= array->shape[across];
    }
    for (unsigned axis = array->rank; axis-- > 0;) {
        if (axis != across) {
            index[axis] = number % array->shape[axis];
            number /= array->shape[axis];
        }
    }
    for (unsigned each = 0; each < array->rank; each++) {
        const unsigned axis = array->fortran ? array->rank - 1 - each : each;
        offset = offset * array->shape[axis] + index[axis];
    }
    const enum rp_type type = type_of(array);
    if (!is_complex(values))
        return (struct value){rp_value_at(values->all, type, offset)};
    return (struct value){rp_value_at(values->all, type, 2 * offset),
                          rp_value_at(values->all, type, 2 * offset + 1)};
}

static unsigned last_axis(const rowpipe_array *array)
{
    return array->rank ? array->rank - 1 : 0;
}

static void write_cell(const struct values *values, struct value value, char cell[CELL_SIZE])
{
    const int digits = is_double(values) ? 16 : 7;
    snprintf(cell, CELL_SIZE, "%.*g", digits, without_nan_sign(value.real));
    if (is_complex(values))
        rp_append(cell, CELL_SIZE, "%+.*gj", digits, without_nan_sign(value.imaginary));
}

void values_print(const struct values *values, FILE *stream)
{
    const rowpipe_result *result = values->result;
    const bool named = result->column_count > 1; /* a single column has dropped the axis */
    const unsigned across = named ? result->axes.across : last_axis(&result->array);
    const size_t columns = result->array.rank ? result->array.shape[across] : 1;
    const size_t headings = named ? columns : 0, cell_count = headings + values->count;

    if (columns == 0)
        return;

    char cells[2 * FEW_VALUES][CELL_SIZE];
    int widths[FEW_VALUES] = {0};
    for (size_t each = 0; each < cell_count; each++) {
        if (each < headings)
            snprintf(cells[each], CELL_SIZE, "%s", result->columns[each]);
        else
            write_cell(values, value_at(values, across, each - headings), cells[each]);
        widths[each % columns] = (int)rp_max(widths[each % columns], strlen(cells[each]));
    }
    for (size_t first = 0; first < cell_count; first += columns) {
        char line[FEW_VALUES * CELL_SIZE] = "";
        for (size_t column = 0; column < columns; column++)
            rp_append(line, sizeof line, "%s%*s", column ? "  " : "", widths[column], cells[first + column]);
        print_line(stream, "%s", line);
    }
}

json_t *values_json(const struct values *values)
{
    json_t *list = json_array();
    for (size_t each = 0; each < values->count; each++) {
        const struct value value = value_at(values, last_axis(&values->result->array), each);
        json_t *real = json_number(value.real);
        json_array_append_new(list, is_complex(values) ? json_pack("[oo]", real, json_number(value.imaginary))
                                                       : real);
    }
    return list;
}
