/* NumPy's .npy: a header, then the samples. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/cli/bridge.h"
#include "client/cli/formats/flat.h"
#include "client/cli/formats/npy_header.h"
#include "common/util.h"

enum { ALIGNMENT = 64 }; /* of the first sample */

static bool recognise(const struct source *source)
{
    return source->head_size > 0 &&
           !memcmp(source->head, NPY_MAGIC, rp_min(source->head_size, NPY_MAGIC_SIZE));
}

static bool read_source(void *source, void *data, size_t size, size_t *got, struct rp_error *error)
{
    return source_read(source, data, size, got, error);
}

static bool begin_reading(struct reader *reader, const struct entry *entry, struct rp_error *error)
{
    struct npy_header header;
    if (!npy_header_read(read_source, &reader->source, reader->source.file.name, &header, error))
        return false;
    reader->array = header.array;
    return flat_begin_reading(reader, (struct flat_options){.swapped = header.big_endian}, error);
}

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    const struct rp_type_info *type = rp_type_info(type_of(array));
    const struct rp_shape shape = shape_of(array);
    struct rp_shape_text tuple = rp_shape_text(&shape);
    if (shape.rank == 1)
        snprintf(tuple.text, sizeof tuple.text, "(%" PRIu64 ",)", shape.extents[0]);

    enum { LENGTH_AT = NPY_MAGIC_SIZE + 2, TEXT_AT = LENGTH_AT + 2 };
    char header[5 * ALIGNMENT] = NPY_MAGIC "\x01";
    const size_t text_end =
        TEXT_AT + (size_t)snprintf(header + TEXT_AT, sizeof header - TEXT_AT,
                                   "{'descr': '%c%c%u', 'fortran_order': %s, 'shape': %s, }",
                                   type->size == 1 ? '|' : '<', type->kind, type->size,
                                   array->fortran ? "True" : "False", tuple.text);
    const size_t size = rp_round_up(text_end + 1, ALIGNMENT);
    memset(header + text_end, ' ', size - text_end);
    header[size - 1] = '\n';
    memcpy(header + LENGTH_AT, &(uint16_t){size - TEXT_AT}, sizeof(uint16_t));
    return flat_begin_writing(writer, header, size, error);
}

const struct format npy_format = {
    .name = ".npy",
    .extensions = {".npy"},
    .recognise = recognise,
    .begin_reading = begin_reading,
    .begin_writing = begin_writing,
};
