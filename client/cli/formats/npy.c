/* NumPy's .npy: a header, then the samples. */
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/array/levels.h"
#include "common/util.h"

static bool recognise(const struct source *source)
{
    return source->head_size > 0 &&
           !memcmp(source->head, RP_NPY_MAGIC, rp_min(source->head_size, RP_NPY_MAGIC_SIZE));
}

static bool read_source(void *source, void *data, size_t size, size_t *got, struct rp_error *error)
{
    return source_read(source, data, size, got, error);
}

static bool begin_reading(struct reader *reader, const struct array_entry *entry, struct rp_error *error)
{
    struct rp_npy_header header;
    if (!rp_npy_read(read_source, &reader->source, reader->source.file.name, &header, error))
        return false;
    reader->array = array_of_npy(&header);
    return flat_begin_reading(reader, (struct flat_options){.swapped = header.big_endian}, error);
}

static size_t format_header(const rowpipe_array *array, enum rp_type type,
                            char header[RP_NPY_LONGEST_WRITTEN])
{
    return rp_npy_format(&(struct rp_npy_header){type, shape_of(array), array->fortran}, header);
}

static bool write_levels(struct writer *writer, const struct file *samples, struct rp_error *error)
{
    enum { BATCH = 16384 };
    const rowpipe_array *array = &writer->output.result->array;
    char header[RP_NPY_LONGEST_WRITTEN];
    struct levels levels;
    if (!levels_find(&levels, writer, samples, error) ||
        !file_write(&writer->sink.file, header, format_header(array, levels.to, header), error))
        return false;
    const size_t sample_size = rp_type_size(levels.from);
    const uint64_t total = rowpipe_array_bytes(array) / sample_size;
    double given[BATCH];
    uint16_t stored[BATCH];
    for (uint64_t done = 0; done < total; done += BATCH) {
        const size_t count = rp_min(BATCH, total - done);
        if (!file_read_at(samples, done * sample_size, given, count * sample_size, error))
            return false;
        levels_convert(&levels, stored, given, count);
        if (!file_write(&writer->sink.file, stored, count * rp_type_size(levels.to), error))
            return false;
    }
    levels_remark(&levels, writer);
    return true;
}

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if ((writer->stored_type = (rowpipe_type)writer->output.storage.level_type))
        return writer_check_real(writer, error) && flat_begin_encoding(writer, write_levels, error);
    char header[RP_NPY_LONGEST_WRITTEN];
    return flat_begin_writing(writer, header, format_header(array, type_of(array), header), error);
}

static bool check_endless(const struct writer *writer, struct rp_error *error)
{
    return !writer->output.storage.level_type || writer_check_real(writer, error);
}

const struct format npy_format = {
    .name = ".npy",
    .extensions = {".npy"},
    .recognise = recognise,
    .begin_reading = begin_reading,
    .begin_writing = begin_writing,
    .check_endless = check_endless,
};
