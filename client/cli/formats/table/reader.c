/* A text table, which is read whole. table.c parses it. */
#include <iconv.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/flat.h"
#include "client/cli/formats/table/table.h"
#include "common/text.h"
#include "common/util.h"

static bool is_utf16(const struct source *source)
{
    return source->head_size >= 2 &&
           (!memcmp(source->head, "\xff\xfe", 2) || !memcmp(source->head, "\xfe\xff", 2));
}

/* Text has no control characters but those of layout. Numbers are ASCII, so any encoding that extends it
 * does. */
static bool recognise(const struct source *source)
{
    for (size_t at = 0; at < source->head_size; at++)
        if (!source->head[at] || (source->head[at] < ' ' && !strchr("\t\n\f\r\x1a", source->head[at])))
            return is_utf16(source);
    return source->head_size > 0;
}

/* Leaves a NUL after the text. Free it even if this fails. */
static bool read_whole(struct reader *reader, char **text, size_t *size, struct rp_error *error)
{
    struct source *source = &reader->source;
    uint64_t needed = source->seekable ? source->size : 0;
    for (*size = 0; reader_check_limit(reader, needed, "text, which is read whole", error); needed = *size) {
        /* One byte past the limit shows that a pipe holds too much. */
        const size_t room = rp_min(rp_max(needed, 2 * *size + 64 * RP_KIB), reader->limit) + 1;
        char *larger = realloc(*text, room + 1);
        if (!larger)
            return rp_out_of_memory(error);
        *text = larger;
        size_t got;
        if (!source_read(source, *text + *size, room - *size, &got, error))
            return false;
        *size += got;
        (*text)[*size] = '\0';
        if (*size < room)
            return true;
    }
    return false;
}

/* Excel's "Unicode Text", and what PowerShell writes. */
static bool decode_utf16(const struct source *source, char **text, size_t *size, struct rp_error *error)
{
    size_t left = *size, room = *size / 2 * 3;
    char *decoded = malloc(room + 1), *in = *text, *out = decoded;
    if (!decoded)
        return rp_out_of_memory(error);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter != -1) {
        iconv(converter, &in, &left, &out, &room);
        iconv_close(converter);
    }
    const size_t used = *size - left;
    *out = '\0';
    free(*text);
    *text = decoded;
    *size = (size_t)(out - decoded);
    return left == 0 || rp_fail(error, RP_INVALID, "%s cannot be read as UTF-16 from byte %zu on",
                                source->file.name, used);
}

static bool parse(struct reader *reader, const char *text, size_t size, struct table *table,
                  struct rp_error *error)
{
    const struct table_options *options = reader->table ? reader->table : &(struct table_options){0};
    if (table_parse(text, size, options, reader->limit, table, error))
        return true;
    if (error->code == RP_LIMIT)
        rp_append(error->message, sizeof error->message, ", which --limit raises");
    else if (!reader->table && strstr(error->message, "give --"))
        rp_append(
            error->message, sizeof error->message,
            " (for an operand, first convert it with that flag: rowpipe run 'slice 0:' FILE -o FILE.npy)");
    rp_error_prefix(error, "%s: ", reader->source.file.name);
    return false;
}

/* An operand has no flags. */
static void note_doubts(struct reader *reader, const struct table *table)
{
    const char *name = reader->source.file.name;
    if (table->empty_cells_line)
        rp_note(&reader->notes, "%s: left out rows of empty cells, from line %" PRIu64 " on%s", name,
                table->empty_cells_line, reader->table ? "; --empty-rows nan keeps them" : "");
    if (table->axis_line) {
        char hint[64] = "";
        if (reader->table)
            snprintf(hint, sizeof hint, "; --skip-lines %" PRIu64 " leaves it out", table->axis_line);
        rp_note(&reader->notes,
                "%s: line %" PRIu64 " is read as a row, but may hold the columns' coordinates%s", name,
                table->axis_line, hint);
    }
    if (table->block_end_line)
        rp_note(&reader->notes,
                "%s: the rows after line %" PRIu64 " may be another block, but are joined to those above%s",
                name, table->block_end_line, reader->table ? "; --lines A-B reads one block" : "");
}

struct table_decoder {
    struct decoder decoder;
    double *values;
};

static bool read_values(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                        struct rp_error *error)
{
    memcpy(data, (const char *)RP_CONTAINER(decoder, struct table_decoder, decoder)->values + offset, size);
    return true;
}

static void release(struct decoder *decoder)
{
    struct table_decoder *self = RP_CONTAINER(decoder, struct table_decoder, decoder);
    free(self->values);
    free(self);
}

static bool begin_reading(struct reader *reader, const struct array_entry *entry, struct rp_error *error)
{
    char *text = NULL;
    size_t size;
    struct table table;
    const bool parsed = read_whole(reader, &text, &size, error) &&
                        (!is_utf16(&reader->source) || decode_utf16(&reader->source, &text, &size, error)) &&
                        parse(reader, text, size, &table, error);
    free(text);
    if (!parsed)
        return false;
    note_doubts(reader, &table);

    /* One column is one signal, as one row is. */
    const rowpipe_type type = (rowpipe_type)(table.is_complex ? RP_C128 : RP_F64);
    if (table.rows == 1 || table.columns == 1)
        reader->array = (rowpipe_array){.type = type, .rank = 1, .shape = {table.rows * table.columns}};
    else
        reader->array = (rowpipe_array){.type = type, .rank = 2, .shape = {table.rows, table.columns}};

    struct table_decoder *self = malloc(sizeof *self);
    if (!self) {
        free(table.values);
        return rp_out_of_memory(error);
    }
    *self =
        (struct table_decoder){{.read = read_values, .release = release, .any_order = true}, table.values};
    return flat_begin_decoding(reader, &self->decoder, error);
}

const struct format text_format = {
    .name = "text",
    .is_text = true,
    .recognise = recognise,
    .begin_reading = begin_reading,
};
