/* A text table, which is read whole. parser.c parses it. Several in one file are table1, table2 and so on. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/flat.h"
#include "client/cli/formats/table/layout.h"
#include "client/cli/formats/table/sections.h"
#include "client/cli/formats/table/text.h"
#include "common/text.h"
#include "common/util.h"

/* The reader's state until a table is chosen, since a pipe can be read only once. */
struct document {
    char *text;
    struct table_options options;
    struct table whole; /* all the text as one table; with no values if it is refused */
    struct rp_error refusal;
    struct sections sections; /* none, unless they differ from the whole */
    struct table named;       /* with values once a name has been found */
};

static void release_document(void *state)
{
    struct document *document = state;
    free(document->text);
    free(document->whole.values);
    free(document->named.values);
    free(document->sections.all);
    free(document);
}

static bool blame_file(const struct reader *reader, struct rp_error *error)
{
    if (error->code == RP_LIMIT)
        rp_append(error->message, sizeof error->message, ", which --limit raises");
    else if (!reader->table && strstr(error->message, "give --"))
        rp_append(
            error->message, sizeof error->message,
            " (for an operand, first convert it with that flag: rowpipe run 'slice 0:' FILE -o FILE.npy)");
    rp_error_prefix(error, "%s: ", reader->source.file.name);
    return false;
}

static bool parse_whole(const struct reader *reader, struct document *document, struct rp_error *error)
{
    struct table_options quick = document->options;
    quick.omits_hints = true; /* a part of the text may be all that is wanted */
    const bool parsed =
        table_parse(document->text, &quick, reader->limit, &document->whole, &document->refusal);
    if (parsed ? !document->whole.has_gaps : document->refusal.code != RP_INVALID)
        return true;
    struct sections *sections = &document->sections;
    /* Where text sets the tables apart, a stray empty row must not change their numbers. */
    const bool at_empty_rows = parsed && document->options.empty_rows == EMPTY_ROWS_UNSAID;
    if (!sections_find(document->text, &document->options, at_empty_rows, sections, error))
        return false;
    if (sections->count == 1 && (parsed || !sections->trailing_line))
        sections->count = 0;
    return true;
}

static struct document *open_document(struct reader *reader, struct rp_error *error)
{
    if (reader->state)
        return reader->state;
    struct document *document = reader->state = calloc(1, sizeof *document);
    if (!document) {
        rp_out_of_memory(error);
        return NULL;
    }
    reader->release = release_document;
    if (reader->table)
        document->options = *reader->table;
    size_t size;
    const bool opened =
        text_load(reader, &document->text, &size, error) &&
        (table_blank_padding(document->text, size, &document->options, error) || blame_file(reader, error)) &&
        parse_whole(reader, document, error);
    return opened ? document : NULL;
}

static bool parse_section(const struct reader *reader, size_t index, struct table *table,
                          struct rp_error *error)
{
    const struct document *document = reader->state;
    return section_parse(document->text, &document->sections, index, &document->options, reader->limit, table,
                         error);
}

/* One column is one signal, as one row is. */
static rowpipe_array array_of_table(const struct table *table)
{
    const rowpipe_type type = (rowpipe_type)(table->is_complex ? RP_C128 : RP_F64);
    if (table->rows == 1 || table->columns == 1)
        return (rowpipe_array){.type = type, .rank = 1, .shape = {table->rows * table->columns}};
    return (rowpipe_array){.type = type, .rank = 2, .shape = {table->rows, table->columns}};
}

static uint64_t table_bytes(const struct table *table)
{
    const rowpipe_array array = array_of_table(table);
    return rowpipe_array_bytes(&array);
}

#define TABLE_PREFIX "table"
#define JOINED_NAME "joined"

static bool fail_as_whole(const struct reader *reader, struct rp_error *error)
{
    const struct document *document = reader->state;
    const struct sections *sections = &document->sections;
    *error = document->refusal;
    if (error->code == RP_INVALID) /* again, for the hint */
        table_parse(document->text, &document->options, reader->limit, &(struct table){0}, error);
    if (sections->count > 1)
        rp_append(error->message, sizeof error->message,
                  "; or name one of its %zu tables, from #" TABLE_PREFIX "1 on", sections->count);
    else if (sections->are_too_many)
        rp_append(error->message, sizeof error->message, "; it has over %d tables, too many to name",
                  MOST_SECTIONS);
    return blame_file(reader, error);
}

static bool may_join(const struct document *document)
{
    return !document->whole.values && document->sections.count > 1;
}

static bool are_alike(const struct table *one, const struct table *other)
{
    return one->columns == other->columns && one->is_complex == other->is_complex;
}

static bool list(struct reader *reader, struct rp_error *error)
{
    const struct document *document = open_document(reader, error);
    if (!document)
        return false;
    const size_t count = document->sections.count;
    if (!count && !document->whole.values)
        return fail_as_whole(reader, error);
    struct table joined = {0};
    bool can_join = may_join(document);
    for (size_t each = 0; count > 1 && each < count; each++) {
        struct table table;
        struct rp_error cause;
        const bool parsed = parse_section(reader, each, &table, &cause);
        free(table.values);
        can_join &= parsed && (!each || are_alike(&table, &joined));
        joined = (struct table){NULL, joined.rows + table.rows, table.columns, table.is_complex};
        char name[32];
        snprintf(name, sizeof name, TABLE_PREFIX "%zu", each + 1);
        if (!parsed) {
            rp_error_prefix(&cause, "a table in doubt (");
            rp_append(cause.message, sizeof cause.message, ")");
        }
        const rowpipe_array array = array_of_table(&table);
        if (!contents_add(&reader->contents, name, parsed ? &array : NULL, parsed ? NULL : cause.message,
                          error))
            return false;
    }
    const rowpipe_array array = array_of_table(&joined);
    return !can_join || contents_add(&reader->contents, JOINED_NAME, &array, NULL, error);
}

/* An operand has no flags. */
static void note_doubts(struct reader *reader, const struct table *table, bool has_tables)
{
    const char *name = reader->source.file.name;
    if (table->empty_cells_line)
        rp_note(&reader->notes, "%s: left out rows of empty cells, from line %" PRIu64 " on%s", name,
                table->empty_cells_line, reader->table ? "; --empty-rows nan keeps them" : "");
    if (table->doubtful_header_line)
        rp_note(&reader->notes,
                "%s: the lines up to %" PRIu64
                " are left out as a header, but may be rows with a mistyped number",
                name, table->doubtful_header_line);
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
                name, table->block_end_line,
                has_tables ? "; #" TABLE_PREFIX "1 is the first alone, and `rowpipe info` lists the others"
                : reader->table ? "; --lines A-B reads one block"
                                : "");
}

/* It takes the values, even if it fails. */
static bool append_table(struct reader *reader, struct table *joined, struct table table,
                         struct rp_error *error)
{
    const bool is_alike = !joined->values || are_alike(joined, &table);
    const uint64_t held = table_bytes(joined), bytes = held + table_bytes(&table);
    char *values = NULL;
    if (!is_alike)
        rp_error_set(error, RP_INVALID, "its tables differ");
    else if (reader_check_limit(reader, bytes, TEXT_IS_READ_WHOLE, error) &&
             !(values = realloc(joined->values, bytes)))
        rp_out_of_memory(error);
    if (values) {
        memcpy(values + held, table.values, bytes - held);
        *joined =
            (struct table){(double *)values, joined->rows + table.rows, table.columns, table.is_complex};
    }
    free(table.values);
    return values;
}

static bool join_sections(struct reader *reader, struct table *joined, struct rp_error *error)
{
    const struct document *document = reader->state;
    for (size_t each = 0; each < document->sections.count; each++) {
        struct table table;
        if (!parse_section(reader, each, &table, error))
            return blame_file(reader, error);
        note_doubts(reader, &table, false);
        if (!append_table(reader, joined, table, error))
            return false;
    }
    return true;
}

/* Free the table's values even if this fails. */
static bool parse_named(struct reader *reader, const char *name, struct table *table, struct rp_error *error)
{
    if (!strcmp(name, JOINED_NAME))
        return join_sections(reader, table, error);
    return parse_section(reader, number_in_name(name, TABLE_PREFIX) - 1, table, error) ||
           blame_file(reader, error);
}

/* A table's shape is known only once it is parsed, so its values are kept. `list` tells of any fault. */
static bool find(struct reader *reader, const char *name, struct rp_error *error)
{
    struct document *document = open_document(reader, error);
    if (!document)
        return false;
    const uint64_t number = number_in_name(name, TABLE_PREFIX), count = document->sections.count;
    if (!strcmp(name, JOINED_NAME) ? !may_join(document) : count < 2 || number < 1 || number > count)
        return true;
    struct table table = {0};
    if (!parse_named(reader, name, &table, &(struct rp_error){0})) {
        free(table.values);
        return true;
    }
    document->named = table;
    const rowpipe_array array = array_of_table(&table);
    return contents_add(&reader->contents, name, &array, NULL, error);
}

/* Under one column, a word on the very next line may be a value that was mistyped. */
static bool take_table_above_text(struct reader *reader, struct table *table)
{
    const struct sections *sections = &((const struct document *)reader->state)->sections;
    if (sections->count != 1 || !parse_section(reader, 0, table, &(struct rp_error){0}) ||
        (table->columns == 1 && sections->trailing_line == sections->all->last_line + 1))
        return false;
    rp_note(&reader->notes,
            "%s: the table ends at line %" PRIu64 ", and the text from line %" PRIu64 " on is left out",
            reader->source.file.name, sections->all->last_line, sections->trailing_line);
    return true;
}

static bool take_unnamed(struct reader *reader, struct table *table, struct rp_error *error)
{
    struct document *document = reader->state;
    if (document->whole.values) {
        *table = document->whole;
        document->whole.values = NULL;
        return true;
    }
    return take_table_above_text(reader, table) || fail_as_whole(reader, error);
}

/* Free the table's values even if this fails. */
static bool take_table(struct reader *reader, const struct array_entry *entry, struct table *table,
                       struct rp_error *error)
{
    if (!entry)
        return take_unnamed(reader, table, error);
    struct document *document = reader->state;
    *table = document->named;
    document->named.values = NULL;
    return table->values || parse_named(reader, entry->name, table, error);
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
    struct document *document = open_document(reader, error);
    struct table table = {0};
    if (!document || !take_table(reader, entry, &table, error)) {
        free(table.values);
        return false;
    }
    note_doubts(reader, &table, !entry && document->sections.count > 1);
    release_document(document);
    reader->state = NULL;
    reader->array = array_of_table(&table);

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
    .reads_unnamed = true,
    .recognise = text_recognise,
    .list = list,
    .find = find,
    .begin_reading = begin_reading,
};
