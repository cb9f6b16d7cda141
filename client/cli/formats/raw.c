/* Bare samples, always in C order. Nothing recognises them: reading needs --shape and --dtype, and is in
 * raw_samples.c. */
#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/array/reorder.h"

static bool write_in_c_order(struct writer *writer, const struct file *samples, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if (writer->sink.kind != SINK_STREAM)
        return reorder_into(array, samples, &writer->sink.file, error);
    struct file spool;
    const bool sent = reorder(array, samples, &spool, error) && file_copy(&spool, &writer->sink.file, error);
    file_close(&spool);
    return sent;
}

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if (!needs_reordering(array, false))
        return flat_begin_writing(writer, "", 0, error);
    return sink_check_room(&writer->sink, rowpipe_array_bytes(array), error) &&
           flat_begin_encoding(writer, write_in_c_order, error);
}

static bool append(const struct writer *writer, const void *samples, uint64_t count, struct rp_error *error)
{
    const unsigned sample_size = rp_type_size(type_of(&writer->output.result->array));
    return file_write(&writer->sink.file, samples, count * sample_size, error);
}

const struct format raw_format = {
    .name = "raw",
    .extensions = {".raw", ".bin"},
    .begin_writing = begin_writing,
    .append = append,
};
