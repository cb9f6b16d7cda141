/* CSV, for writing: a header, and then a line for each run along one axis, with every digit that matters. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/array/reorder.h"
#include "client/cli/array/store.h"
#include "client/cli/formats/table/number.h"
#include "common/span.h"
#include "common/util.h"
#include "common/value.h"

enum {
    BATCH_BYTES = 64 * RP_KIB,
    LONGEST_CELL = RP_MAX_NAME + 2 * NUMBER_TEXT_SIZE, /* be it a heading or a complex value */
};

struct csv_buffer {
    const struct file *file;
    uint64_t columns, column;
    char *end;
    char text[BATCH_BYTES + LONGEST_CELL];
};

static bool flush(struct csv_buffer *buffer, struct rp_error *error)
{
    const size_t size = (size_t)(buffer->end - buffer->text);
    buffer->end = buffer->text;
    return file_write(buffer->file, buffer->text, size, error);
}

static bool end_cell(struct csv_buffer *buffer, char *end, struct rp_error *error)
{
    buffer->column = buffer->column + 1 < buffer->columns ? buffer->column + 1 : 0;
    *end = buffer->column ? ',' : '\n';
    buffer->end = end + 1;
    return buffer->end < buffer->text + BATCH_BYTES || flush(buffer, error);
}

/* The axis that runs across the page, or -1 for a table of one column. */
static int axis_across(const struct output *output)
{
    const rowpipe_result *result = output->result;
    const unsigned rank = result->array.rank;
    return has_named_axis(result) ? (int)result->axes.across : rank > 1 ? (int)rank - 1 : -1;
}

/* A name must stay one cell of text, even in a spreadsheet, which takes =, +, - and @ to begin a formula. */
static char *print_name(char *out, const char *name)
{
    const size_t length = strnlen(name, RP_MAX_NAME);
    for (size_t at = 0; at < length; at++) {
        const bool is_plain =
            isalpha((unsigned char)name[at]) || (at > 0 && isdigit((unsigned char)name[at]));
        *out++ = (char)(is_plain ? name[at] : '_');
    }
    return out;
}

/* A bare coordinate would be taken for data, so it is written as x=0.25. */
static char *print_heading(char *out, const struct output *output, uint64_t column)
{
    const rowpipe_result *result = output->result;
    const int across = axis_across(output);
    if (has_named_axis(result))
        return print_name(out, result->columns[column]);
    if (result->axes.count && across == (int)result->axes.across)
        return out + snprintf(out, LONGEST_CELL, "x=%.15g", result->start + (double)column * result->step);
    if (result->height && across == (int)result->axes.down)
        return out + snprintf(out, LONGEST_CELL, "y=%.15g",
                              result->down_start + (double)column * result->down_step);
    const char *name = result->column_count == 1 ? result->columns[0] : "value";
    out = print_name(out, name);
    return across < 0 ? out : out + snprintf(out, NUMBER_TEXT_SIZE, "_%" PRIu64, column);
}

static bool print_header(struct csv_buffer *buffer, const struct output *output, struct rp_error *error)
{
    for (uint64_t column = 0; column < buffer->columns; column++)
        if (!end_cell(buffer, print_heading(buffer->end, output, column), error))
            return false;
    return true;
}

/* A narrow type is written as the double that equals it, since that is how tables are read. */
static char *print_sample(char *out, const char *sample, enum rp_type sample_type)
{
    const struct rp_type_info *type = rp_type_info(sample_type);
    if (type->kind == 'f')
        return number_print(out, rp_value_at(sample, sample_type, 0));
    if (type->kind == 'c') {
        const double imaginary = rp_value_at(sample, sample_type, 1);
        out = number_print(out, rp_value_at(sample, sample_type, 0));
        if (isnan(imaginary) || !signbit(imaginary))
            *out++ = '+';
        return mempcpy(number_print(out, imaginary), "j", 1);
    }
    uint64_t bits = 0;
    memcpy(&bits, sample, type->size);
    const uint64_t sign = type->kind == 'i' ? bits & UINT64_C(1) << (8 * type->size - 1) : 0;
    return out + snprintf(out, LONGEST_CELL, "%s%" PRIu64, sign ? "-" : "", sign ? 2 * sign - bits : bits);
}

/* The store holds the cells in the order of the page. */
static bool print_table(struct writer *writer, const struct store *cells, struct rp_error *error)
{
    const enum rp_type type = type_of(&writer->output.result->array);
    struct csv_buffer buffer = {.file = &writer->sink.file, .columns = cells->layout.length};
    buffer.end = buffer.text;
    if (!print_header(&buffer, &writer->output, error))
        return false;

    _Alignas(double) char samples[BATCH_BYTES];
    const uint64_t bytes = store_bytes(cells);
    struct file file = *cells->file;
    file.counter = counter_start(writer->output.counter, "writing", bytes);
    for (uint64_t done = 0; done < bytes; done += sizeof samples) {
        const size_t size = rp_min(sizeof samples, bytes - done);
        if (!file_read_at(&file, done, samples, size, error))
            return false;
        for (size_t at = 0; at < size; at += cells->sample_size)
            if (!end_cell(&buffer, print_sample(buffer.end, samples + at, type), error))
                return false;
    }
    return flush(&buffer, error);
}

/* Puts the samples in C order, and then with the axis across the page last, each through a spool. */
static bool encode(struct writer *writer, const struct file *samples, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    const struct rp_shape shape = shape_of(array);
    const unsigned sample_size = rp_type_size(type_of(array));
    const uint64_t bytes = rowpipe_array_bytes(array);
    const int across = axis_across(&writer->output);
    const struct rp_layout layout = across < 0 ? (struct rp_layout){bytes / sample_size, 1, 1}
                                               : rp_item_layout(&shape, rp_row_axes((unsigned)across), false);

    struct file reversed = {.descriptor = -1}, transposed = {.descriptor = -1};
    struct store store = {.file = samples, .sample_size = sample_size, .layout = layout}, next = store;
    bool done = true;
    if (needs_reordering(array, false)) {
        next.file = &reversed;
        done = reorder(array, samples, &reversed, error);
        store = next;
    }
    if (done && bytes > 0 && layout.inner > 1 && layout.length > 1) {
        next.file = &transposed;
        next.transposed = true;
        done = file_open_spool(&transposed, bytes, error) && store_transpose(&store, &next, error);
    }
    done = done && print_table(writer, &next, error);
    file_close(&reversed);
    file_close(&transposed);
    return done;
}

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    return flat_begin_encoding(writer, encode, error);
}

static bool cannot_append(const struct output *output)
{
    return axis_across(output) == (int)output->growing_axis;
}

static bool append(const struct writer *writer, const void *samples, uint64_t count, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    const struct rp_shape shape = shape_of(array);
    const int across = axis_across(&writer->output);
    const struct rp_layout layout = across < 0 ? (struct rp_layout){1, 1, 1}
                                               : rp_item_layout(&shape, rp_row_axes((unsigned)across), false);
    const struct rp_span lines = {layout.length, layout.inner, 0, count / layout.length, false};
    struct csv_buffer buffer = {.file = &writer->sink.file, .columns = layout.length};
    buffer.end = buffer.text;
    if (!count && !print_header(&buffer, &writer->output, error))
        return false;

    const enum rp_type type = type_of(array);
    for (uint64_t line = 0; line < lines.count; line++) {
        const struct rp_row_place place = rp_span_locate(&lines, line);
        for (uint64_t column = 0; column < layout.length; column++) {
            const char *sample =
                (const char *)samples + (place.offset + column * place.stride) * rp_type_size(type);
            if (!end_cell(&buffer, print_sample(buffer.end, sample, type), error))
                return false;
        }
    }
    return flush(&buffer, error);
}

const struct format csv_format = {
    .name = "CSV",
    .extensions = {".csv"},
    .is_text = true,
    .begin_writing = begin_writing,
    .append = append,
    .cannot_append = cannot_append,
};
