/* NumPy's .npy: a magic string, a version, the header's length, the header, then the samples. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "client/cli/bridge.h"
#include "client/cli/formats/flat.h"
#include "client/cli/formats/npy_header.h"
#include "common/util.h"

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_SIZE = sizeof MAGIC - 1,
    LONGEST_HEADER = UINT16_MAX, /* only structured types need more */
    ALIGNMENT = 64,              /* of the first sample */
};

static bool recognise(const struct source *source)
{
    return source->head_size > 0 && !memcmp(source->head, MAGIC, rp_min(source->head_size, MAGIC_SIZE));
}

static bool read_header_part(struct source *source, void *data, size_t size, struct rp_error *error)
{
    size_t got;
    return source_read(source, data, size, &got, error) &&
           (got == size || rp_fail(error, RP_INVALID, "%s is cut off in its header", source->file.name));
}

static bool begin_reading(struct reader *reader, const struct entry *entry, struct rp_error *error)
{
    struct source *source = &reader->source;
    const char *name = source->file.name;
    uint8_t prefix[MAGIC_SIZE + 2];
    if (!read_header_part(source, prefix, sizeof prefix, error))
        return false;
    const unsigned major = prefix[MAGIC_SIZE], minor = prefix[MAGIC_SIZE + 1];
    if (major < 1 || major > 3 || minor != 0)
        return rp_fail(error, RP_INVALID, "%s is .npy version %u.%u; the known ones are 1.0, 2.0 and 3.0",
                       name, major, minor);

    uint32_t length = 0; /* little-endian, like every machine that the wire allows */
    if (!read_header_part(source, &length, major == 1 ? 2 : 4, error))
        return false;
    if (length > LONGEST_HEADER)
        return rp_fail(error, RP_LIMIT, "%s claims a header of %" PRIu32 " bytes; the limit is %d", name,
                       length, LONGEST_HEADER);
    char text[LONGEST_HEADER + 1];
    if (!read_header_part(source, text, length, error))
        return false;
    text[length] = '\0';

    struct flat_options options = {0};
    if (!npy_header_parse(text, &reader->array, &options.swapped, error)) {
        rp_error_prefix(error, "%s: ", name);
        return false;
    }
    return flat_begin_reading(reader, options, error);
}

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    const struct rp_type_info *type = rp_type_info(type_of(array));
    const struct rp_shape shape = shape_of(array);
    struct rp_shape_text tuple = rp_shape_text(&shape);
    if (shape.rank == 1)
        snprintf(tuple.text, sizeof tuple.text, "(%" PRIu64 ",)", shape.extents[0]);

    enum { LENGTH_AT = MAGIC_SIZE + 2, TEXT_AT = LENGTH_AT + 2 };
    char header[5 * ALIGNMENT] = MAGIC "\x01";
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
