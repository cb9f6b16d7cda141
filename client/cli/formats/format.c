#include "client/cli/formats/format.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/cli/formats/flat.h"
#include "common/util.h"

static const struct format *const formats[] = {&npy_format};

static const struct format *recognise(const struct source *source)
{
    for (size_t each = 0; each < RP_COUNT(formats); each++)
        if (formats[each]->recognise(source))
            return formats[each];
    return NULL;
}

static bool begin_reading(struct reader *reader, const rowpipe_array *raw, const char *raw_words,
                          struct rp_error *error)
{
    struct source *source = &reader->source;
    /* Bare samples can begin with any bytes, so a file of just the right size is taken at the user's word. */
    const bool surely_raw = raw && source->seekable && source->size == rowpipe_array_bytes(raw);
    if (!surely_raw && !source_unwrap(source, error))
        return false;

    const struct format *format = surely_raw ? NULL : recognise(source);
    if (format && raw)
        return rp_fail(error, RP_INVALID, "%s is a %s file, not raw data; leave out %s", source->file.name,
                       format->extension, raw_words);
    if (format)
        return format->begin_reading(reader, error);
    if (raw) {
        reader->array = *raw;
        return flat_begin_reading(reader, (struct flat_options){.whole_file = true}, error);
    }
    if (source->head_size == 0)
        return rp_fail(error, RP_INVALID, "%s is empty", source->file.name);
    return rp_fail(error, RP_INVALID, "%s is not a .npy file; for raw data, give %s", source->file.name,
                   raw_words);
}

struct reader *reader_open(const char *path, const rowpipe_array *raw, const char *raw_words,
                           struct rp_error *error)
{
    struct reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        rp_out_of_memory(error);
    else if (source_open(&reader->source, path, error) && begin_reading(reader, raw, raw_words, error))
        return reader;
    reader_close(reader);
    return NULL;
}

void reader_close(struct reader *reader)
{
    if (!reader)
        return;
    if (reader->state)
        reader->release(reader->state);
    source_close(&reader->source);
    free(reader);
}

static const struct format *format_to_write(const char *path, struct rp_error *error)
{
    /* A .npy file under one of these names would mislead whoever opens it. */
    static const char *const foreign[] = {".csv", ".gz", ".h5", ".mat", ".npz", ".png", ".tif", ".tiff"};
    const char *dot = strrchr(path, '.'), *extension = dot ? dot : "";
    for (size_t each = 0; each < RP_COUNT(formats); each++)
        if (!strcasecmp(extension, formats[each]->extension))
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

struct writer *writer_open(const char *path, const rowpipe_result *result, const struct pieces *pieces,
                           struct rp_error *error)
{
    const struct format *format = format_to_write(path, error);
    if (!format)
        return NULL;
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        rp_out_of_memory(error);
    else if (sink_open(&writer->sink, path, error) && format->begin_writing(writer, result, pieces, error))
        return writer;
    writer_close(writer);
    return NULL;
}

bool writer_commit(struct writer *writer, struct rp_error *error)
{
    return writer->finish(writer, error) && sink_commit(&writer->sink, error);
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
