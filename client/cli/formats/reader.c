#include "client/cli/formats/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/array/flat.h"
#include "client/cli/array/part.h"
#include "client/cli/formats/folder/reader.h"
#include "client/cli/formats/registry.h"
#include "common/text.h"

/* A file's own name may have a # or brackets in it, and so may an array's. So the file is the longest part
 * that exists. */
size_t input_split(char *path)
{
    const size_t length = strlen(path);
    if (access(path, F_OK) == 0)
        return length;
    const char *index = index_find(path);
    for (size_t at = length; at-- > 0;) {
        const char mark = path[at];
        if (mark != '#' && path + at != index)
            continue;
        path[at] = '\0';
        if (!strcmp(path, "-") || access(path, F_OK) == 0)
            return at;
        path[at] = mark;
    }
    return length;
}

/* What follows the file in an input's path. */
struct choice {
    const char *name;  /* all that follows the #, or NULL if there is none */
    const char *index; /* the brackets at the end, or NULL. They may yet prove to be part of the name */
    char *stem;        /* the name without them */
};

static bool open_source(struct reader *reader, const struct input_spec *input, const char *path,
                        struct rp_error *error)
{
    struct source *source = &reader->source;
    if (!(input->raw_is_endless ? source_open_unread : source_open)(
            source, input->copy ? file_path(input->copy).text : path, &reader->notes, error))
        return false;
    if (input->copy)
        memcpy(source->file.name, input->copy->name, sizeof source->file.name);
    source->file.counter = counter_start(reader->counter, "reading", source->size);
    return true;
}

/* The shell cuts an index in two at a space. */
static void mention_quotes(const char *path, struct rp_error *error)
{
    const char *bracket = strrchr(path, '[');
    if (bracket && !strchr(bracket, ']') && access(path, F_OK) != 0)
        rp_append(error->message, sizeof error->message,
                  "; quote an index that has spaces, as in 'FILE[1:3, 2]'");
}

/* It is no error, since the flags may be meant for other inputs. */
static void note_unused_table_flags(struct reader *reader)
{
    const struct table_options *table = reader->table;
    if (!table || (reader->format && reader->format->is_text) ||
        (!table->skips && is_every_column(table->columns)))
        return;
    rp_note(&reader->notes,
            "%s is not text, so no %s are left out of it; for a part, give an index, as in 'FILE[1:3]'",
            reader->source.file.name, table->skips ? "lines" : "columns");
}

static bool find_format(struct reader *reader, const struct input_spec *input, struct rp_error *error)
{
    struct source *source = &reader->source;
    if (source->is_folder)
        return !input->raw || rp_fail(error, RP_INVALID, "%s is a folder, not raw data; leave out %s",
                                      source->file.name, input->raw_words);
    source->fingerprint.keeps_ends = input->raw && !input->offset;
    /* Bare samples can begin with any bytes, so a file of just the right size is always read as raw. */
    if (input->raw && source->seekable &&
        source->size - input->offset == raw_bytes(input->raw, input->raw_encoding))
        return true;
    if (!source_unwrap(source, error))
        return false;

    if (input->raw)
        return input->offset || raw_check_bare(source, input->raw_words, error);
    const struct format *format = format_to_read(source);
    if (source->head_size == 0)
        return rp_fail(error, RP_INVALID, "%s is empty", source->file.name);
    if (!format)
        return rp_fail(error, RP_INVALID, "%s is in no format that rowpipe knows; for raw data, give %s",
                       source->file.name, input->raw_words);
    reader->format = format;
    source->fingerprint.keeps_ends = format->is_text || source->gunzip;
    if (input->may_be_endless && source->is_pipe && format->begin_endless && format->begin_endless(reader))
        return true;
    return !format->needs_seeking || source_make_seekable(source, reader->limit, error);
}

static bool begin_raw(struct reader *reader, const struct input_spec *input, struct rp_error *error)
{
    struct source *source = &reader->source;
    reader->array = *input->raw;
    if (!source_skip(source, input->offset, error))
        return false;
    if (source->position < input->offset)
        return rp_fail(error, RP_INVALID, "%s ends after %" PRIu64 " bytes, before the --offset of %" PRIu64,
                       source->file.name, source->position, input->offset);
    return input->raw_is_endless ? raw_begin_endless(reader, input->raw_encoding, input->raw_words, error)
                                 : raw_begin_reading(reader, input->raw_encoding, error);
}

static bool take_index(struct reader *reader, const struct choice *choice, struct rp_error *error)
{
    if (!choice->index || index_parse(choice->index, &reader->index, error))
        return true;
    rp_error_prefix(error, "%s: ", reader->source.file.name);
    return false;
}

static bool find_entry(struct reader *reader, const char *name, struct rp_error *error)
{
    return !name || reader->contents.count || !reader->format->find ||
           reader->format->find(reader, name, error);
}

static bool fail_named(const struct reader *reader, const struct choice *choice, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "%s holds one array, with no name; leave out #%s",
                   reader->source.file.name, choice->stem);
}

/* An array's own name may end in brackets, as "height [mm]" does. */
static bool begin_entry(struct reader *reader, const struct choice *choice, struct rp_error *error)
{
    struct contents *contents = &reader->contents;
    if ((choice->index && !find_entry(reader, choice->name, error)) ||
        !find_entry(reader, choice->stem, error) ||
        (contents->count == 0 && !reader->format->list(reader, error)))
        return false;
    if (reader->format->reads_unnamed && contents->count == 0)
        return fail_named(reader, choice, error);
    const bool is_all_name = choice->name && contents_has(contents, choice->name);
    const struct array_entry *entry = contents_choose(
        contents, reader->source.file.name, is_all_name ? choice->name : choice->stem, &reader->notes, error);
    return entry && (is_all_name || take_index(reader, choice, error)) &&
           reader->format->begin_reading(reader, entry, error);
}

/* A pattern may end in brackets too, as "*.[tT][iI][fF]" does. */
static bool begin_folder(struct reader *reader, const struct choice *choice, struct rp_error *error)
{
    if (take_index(reader, choice, error))
        return folder_begin_reading(reader, choice->stem, error);
    reader->index.count = 0;
    return choice->name && !strpbrk(choice->index, ":,") && folder_begin_reading(reader, choice->name, error);
}

static bool begin_whole(struct reader *reader, const struct input_spec *input, const struct choice *choice,
                        struct rp_error *error)
{
    const struct format *format = reader->format;
    if (reader->source.is_folder)
        return begin_folder(reader, choice, error);
    if (format && format->list && (choice->name || !format->reads_unnamed))
        return begin_entry(reader, choice, error);
    if (choice->name)
        return fail_named(reader, choice, error);
    if (!take_index(reader, choice, error))
        return false;
    return format ? reader->read_some || format->begin_reading(reader, NULL, error)
                  : begin_raw(reader, input, error);
}

static bool take_part(struct reader *reader, struct rp_error *error)
{
    if (reader->index.count && reader->read_some)
        return rp_fail(
            error, RP_INVALID,
            "%s is read as it comes, so it takes no index; use `slice`, or give --shape a number for N",
            reader->source.file.name);
    return reader_find_part(reader, error) && (!reader->index.count || part_begin_reading(reader, error));
}

/* What gzip holds cannot be told from the file's size, so a header's claim is held to the limit instead. */
static bool begin_array(struct reader *reader, const struct input_spec *input, const struct choice *choice,
                        struct rp_error *error)
{
    return begin_whole(reader, input, choice, error) &&
           (input->raw || reader->read_some || !reader->source.gunzip ||
            reader_check_limit(reader, rowpipe_array_bytes(&reader->array), "compressed", error)) &&
           take_part(reader, error);
}

/* Puts the array with no name before those that `list` added. If it is refused, a note says why. */
static bool list_unnamed(struct reader *reader, struct rp_error *error)
{
    struct contents *contents = &reader->contents;
    if (!reader->format->begin_reading(reader, NULL, error)) {
        bool has_other = false;
        for (size_t each = 0; each < contents->count; each++)
            has_other |= !contents->entries[each].unreadable;
        if (has_other)
            rp_note(&reader->notes, "with no name, %s", error->message);
        return has_other;
    }
    const struct array_entry *added = contents_add(contents, "", &reader->array, NULL, error);
    if (!added)
        return false;
    const struct array_entry unnamed = *added;
    memmove(contents->entries + 1, contents->entries, (contents->count - 1) * sizeof unnamed);
    contents->entries[0] = unnamed;
    return true;
}

static bool list_arrays(struct reader *reader, const struct input_spec *input, const struct choice *choice,
                        struct rp_error *error)
{
    if (!choice->name && !choice->index && reader->format && reader->format->list)
        return reader->format->list(reader, error) &&
               (!reader->format->reads_unnamed || list_unnamed(reader, error));
    if (!begin_whole(reader, input, choice, error) || !take_part(reader, error))
        return false;
    contents_free(&reader->contents);
    const char *name = choice->name && !reader->source.is_folder ? choice->name : "";
    return contents_add(&reader->contents, name, &reader->array, NULL, error);
}

typedef bool opener(struct reader *reader, const struct input_spec *input, const struct choice *choice,
                    struct rp_error *error);

static struct reader *open_reader(struct input_spec input, opener *go_on, struct rp_error *error)
{
    struct reader *reader = calloc(1, sizeof *reader);
    char *path = strdup(input.path);
    if (!reader || !path) {
        free(reader);
        free(path);
        rp_out_of_memory(error);
        return NULL;
    }
    reader->limit = input.limit ? input.limit : DEFAULT_INPUT_LIMIT;
    reader->table = input.table;
    reader->counter = input.counter;

    const size_t length = input_split(path);
    const char *rest = input.path + length;
    struct choice choice = {.index = index_find(rest)};
    if (*rest == '#') {
        choice.name = rest + 1;
        choice.stem = path + length + 1;
    }
    if (choice.index) {
        path[choice.index - input.path] = '\0';
        input.may_be_endless = false;
    }
    const bool opened = open_source(reader, &input, path, error) && find_format(reader, &input, error) &&
                        go_on(reader, &input, &choice, error);
    if (opened)
        note_unused_table_flags(reader);
    else
        mention_quotes(input.path, error);
    reader->source.file.counter = NULL;
    free(path);
    if (opened)
        return reader;
    reader_close(reader);
    return NULL;
}

struct reader *reader_open(const struct input_spec *input, struct rp_error *error)
{
    return open_reader(*input, begin_array, error);
}

bool reader_spool(struct reader *reader, struct rp_error *error)
{
    reader->release(reader->state);
    reader->state = NULL;
    reader->read_some = NULL;
    return source_make_seekable(&reader->source, reader->limit, error) &&
           reader->format->begin_reading(reader, NULL, error) && reader_find_part(reader, error);
}

struct reader *reader_list(const struct input_spec *input, struct rp_error *error)
{
    return open_reader(*input, list_arrays, error);
}

void reader_close(struct reader *reader)
{
    if (!reader)
        return;
    if (reader->state)
        reader->release(reader->state);
    contents_free(&reader->contents);
    source_close(&reader->source);
    free(reader);
}

bool reader_check_unchanged(const struct reader *reader, struct rp_error *error)
{
    return fingerprint_check(&reader->source.fingerprint, &reader->source.file, error) &&
           (!reader->check_other_files || reader->check_other_files(reader, error));
}
