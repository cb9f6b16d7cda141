/* NumPy's .npy: a header, then the samples. */
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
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

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    char header[RP_NPY_LONGEST_WRITTEN];
    const size_t size =
        rp_npy_format(&(struct rp_npy_header){type_of(array), shape_of(array), array->fortran}, header);
    return flat_begin_writing(writer, header, size, error);
}

const struct format npy_format = {
    .name = ".npy",
    .extensions = {".npy"},
    .recognise = recognise,
    .begin_reading = begin_reading,
    .begin_writing = begin_writing,
};
