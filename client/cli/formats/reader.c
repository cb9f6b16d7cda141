#include "client/cli/formats/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/array/flat.h"
#include "client/cli/formats/registry.h"

/* A file's own name may have a # in it, and so may an array's. So the file is the longest part that exists.
 */
const char *input_split(char *path)
{
    if (access(path, F_OK) == 0)
        return NULL;
    for (size_t at = strlen(path); at-- > 0;) {
        if (path[at] != '#')
            continue;
        path[at] = '\0';
        if (!strcmp(path, "-") || access(path, F_OK) == 0)
            return path + at + 1;
        path[at] = '#';
    }
    return NULL;
}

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

static bool find_format(struct reader *reader, const struct input_spec *input, struct rp_error *error)
{
    struct source *source = &reader->source;
    source->fingerprint.keeps_ends = input->raw && !input->offset;
    /* Bare samples can begin with any bytes, so a file of just the right size is always read as raw. */
    if (input->raw && source->seekable && source->size - input->offset == rowpipe_array_bytes(input->raw))
        return true;
    if (!source_unwrap(source, error))
        return false;

    const struct format *format = format_to_read(source);
    if (input->raw)
        return !format || format->is_text || input->offset ||
               rp_fail(error, RP_INVALID, "%s is %s, not raw data; leave out %s", source->file.name,
                       format->name, input->raw_words);
    if (source->head_size == 0 && !source->is_folder)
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

static bool read_some_raw(struct reader *reader, void *data, size_t size, size_t *got, struct rp_error *error)
{
    return source_read_some(&reader->source, data, size, got, error);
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
    reader->read_some = input->raw_is_endless ? read_some_raw : NULL;
    return reader->read_some || flat_begin_reading(reader, (struct flat_options){.whole_file = true}, error);
}

static bool begin_reading(struct reader *reader, const struct input_spec *input, const char *name,
                          struct rp_error *error)
{
    const struct format *format = reader->format;
    const char *file_name = reader->source.file.name;
    if (format && format->list) {
        if (name && format->find && !format->find(reader, name, error))
            return false;
        if (reader->contents.count == 0 && !format->list(reader, error))
            return false;
        const struct array_entry *entry =
            contents_choose(&reader->contents, file_name, name, &reader->notes, error);
        return entry && format->begin_reading(reader, entry, error);
    }
    if (name)
        return rp_fail(error, RP_INVALID, "%s holds one array, with no name; leave out #%s", file_name, name);
    return format ? reader->read_some || format->begin_reading(reader, NULL, error)
                  : begin_raw(reader, input, error);
}

/* What gzip holds cannot be told from the file's size, so a header's claim is held to the limit instead. */
static bool begin_array(struct reader *reader, const struct input_spec *input, const char *name,
                        struct rp_error *error)
{
    return begin_reading(reader, input, name, error) &&
           (input->raw || reader->read_some || !reader->source.gunzip ||
            reader_check_limit(reader, rowpipe_array_bytes(&reader->array), "compressed", error));
}

static bool list_arrays(struct reader *reader, const struct input_spec *input, const char *name,
                        struct rp_error *error)
{
    if (!name && reader->format && reader->format->list)
        return reader->format->list(reader, error);
    if (!begin_reading(reader, input, name, error))
        return false;
    contents_free(&reader->contents);
    return contents_add(&reader->contents, name ? name : "", &reader->array, NULL, error);
}

typedef bool opener(struct reader *reader, const struct input_spec *input, const char *name,
                    struct rp_error *error);

static struct reader *open_reader(const struct input_spec *input, opener *go_on, struct rp_error *error)
{
    struct reader *reader = calloc(1, sizeof *reader);
    char *path = strdup(input->path);
    if (!reader || !path) {
        free(reader);
        free(path);
        rp_out_of_memory(error);
        return NULL;
    }
    reader->limit = input->limit ? input->limit : DEFAULT_INPUT_LIMIT;
    reader->table = input->table;
    reader->counter = input->counter;
    const char *name = input_split(path);
    const bool opened = open_source(reader, input, path, error) && find_format(reader, input, error) &&
                        go_on(reader, input, name, error);
    reader->source.file.counter = NULL;
    free(path);
    if (opened)
        return reader;
    reader_close(reader);
    return NULL;
}

struct reader *reader_open(const struct input_spec *input, struct rp_error *error)
{
    return open_reader(input, begin_array, error);
}

bool reader_spool(struct reader *reader, struct rp_error *error)
{
    reader->release(reader->state);
    reader->state = NULL;
    reader->read_some = NULL;
    return source_make_seekable(&reader->source, reader->limit, error) &&
           reader->format->begin_reading(reader, NULL, error);
}

struct reader *reader_list(const struct input_spec *input, struct rp_error *error)
{
    return open_reader(input, list_arrays, error);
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
