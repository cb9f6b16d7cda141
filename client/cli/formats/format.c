#include "client/cli/formats/format.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "client/cli/formats/flat.h"
#include "common/util.h"

/* The first that recognises a file reads it, so the surer signatures come first. */
static const struct format *const formats[] = {
    &npy_format,
    &raw_format,
};

static const struct format *recognise(const struct source *source)
{
    for (size_t each = 0; each < RP_COUNT(formats); each++)
        if (formats[each]->recognise && formats[each]->recognise(source))
            return formats[each];
    return NULL;
}

/* A file's own name may have a # in it, and so may an array's. So the file is the longest part that exists.
 */
static const char *find_name(char *path)
{
    char *mark = NULL;
    while (access(path, F_OK) < 0 && strrchr(path, '#')) {
        char *earlier = strrchr(path, '#');
        if (mark)
            *mark = '#';
        *(mark = earlier) = '\0';
    }
    return mark ? mark + 1 : NULL;
}

static bool find_format(struct reader *reader, const struct input *input, struct rp_error *error)
{
    struct source *source = &reader->source;
    /* Bare samples can begin with any bytes, so a file of just the right size is taken at the user's word. */
    if (input->raw && source->seekable && source->size - input->offset == rowpipe_array_bytes(input->raw))
        return true;
    if (!source_unwrap(source, error))
        return false;

    const struct format *format = recognise(source);
    if (input->raw)
        return !format || format->is_text || input->offset ||
               rp_fail(error, RP_INVALID, "%s is a %s file, not raw data; leave out %s", source->file.name,
                       format->name, input->raw_words);
    if (source->head_size == 0 && !source->is_folder)
        return rp_fail(error, RP_INVALID, "%s is empty", source->file.name);
    if (!format)
        return rp_fail(error, RP_INVALID, "%s is in no format that rowpipe knows; for raw data, give %s",
                       source->file.name, input->raw_words);
    reader->format = format;
    return !format->needs_seeking || source_make_seekable(source, reader->limit, error);
}

static bool begin_reading(struct reader *reader, const struct input *input, const char *name,
                          struct rp_error *error)
{
    const struct format *format = reader->format;
    const char *file_name = reader->source.file.name;
    if (format && format->list) {
        const struct entry *entry = contents_choose(&reader->contents, file_name, name, error);
        return entry && format->begin_reading(reader, entry, error);
    }
    if (name)
        return rp_fail(error, RP_INVALID, "%s holds one array, with no name; leave out #%s", file_name, name);
    if (format)
        return format->begin_reading(reader, NULL, error);
    reader->array = *input->raw;
    return source_skip(&reader->source, input->offset, error) &&
           flat_begin_reading(reader, (struct flat_options){.whole_file = true}, error);
}

static struct reader *open_reader(const struct input *input, bool only_list, struct rp_error *error)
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
    const char *name = find_name(path);
    bool opened = source_open(&reader->source, path, error) && find_format(reader, input, error);
    const bool has_names = reader->format && reader->format->list;
    opened = opened && (!has_names || reader->format->list(reader, error));
    if (!only_list || !has_names || name)
        opened = opened && begin_reading(reader, input, name, error);
    if (only_list && (!has_names || name) && opened) {
        const rowpipe_array array = reader->array;
        contents_free(&reader->contents);
        opened = contents_add(&reader->contents, name ? name : "", &array, NULL, error);
    }
    free(path);
    if (opened)
        return reader;
    reader_close(reader);
    return NULL;
}

struct reader *reader_open(const struct input *input, struct rp_error *error)
{
    return open_reader(input, false, error);
}

struct reader *reader_list(const struct input *input, struct rp_error *error)
{
    return open_reader(input, true, error);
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

bool reader_check_limit(const struct reader *reader, uint64_t bytes, const char *why, struct rp_error *error)
{
    return bytes <= reader->limit ||
           rp_fail(error, RP_LIMIT,
                   "%s is %s, and needs %" PRIu64 " bytes; the limit is %" PRIu64 ", which --limit raises",
                   reader->source.file.name, why, bytes, reader->limit);
}

static const struct format *format_to_write(const char *path, struct rp_error *error)
{
    /* A .npy file under one of these names would mislead whoever opens it. */
    static const char *const foreign[] = {".csv", ".gz", ".h5", ".mat", ".npz", ".png", ".tif", ".tiff"};
    const char *dot = strrchr(path, '.'), *extension = dot ? dot : "";
    for (size_t each = 0; each < RP_COUNT(formats); each++)
        for (const char *const *known = formats[each]->extensions; *known; known++)
            if (!strcasecmp(extension, *known))
                return formats[each];
    for (size_t each = 0; each < RP_COUNT(foreign); each++) {
        if (!strcasecmp(extension, foreign[each])) {
            rp_error_set(error, RP_INVALID, "cannot write %s: the output is a .npy file, not %s",
                         file_named(path).name, extension);
            return NULL;
        }
    }
    return &npy_format;
}

struct writer *writer_open(const char *path, const struct output *output, const struct pieces *pieces,
                           struct rp_error *error)
{
    const struct format *format = format_to_write(path, error);
    if (!format)
        return NULL;
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer) {
        rp_out_of_memory(error);
        return NULL;
    }
    writer->output = *output;
    writer->pieces = *pieces;
    if (sink_open(&writer->sink, path, error) && format->begin_writing(writer, error))
        return writer;
    writer_close(writer);
    return NULL;
}

bool writer_finish(struct writer *writer, struct rp_error *error)
{
    return writer->finish(writer, error);
}

bool writer_commit(struct writer *writer, struct rp_error *error)
{
    return sink_commit(&writer->sink, error);
}

void writer_close(struct writer *writer)
{
    if (!writer)
        return;
    if (writer->state)
        writer->release(writer->state);
    sink_close(&writer->sink);
    free(writer);
}
