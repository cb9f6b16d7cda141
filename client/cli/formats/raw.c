/* Bare samples, always in C order. Nothing recognises them: reading needs the user's word, and starts in
 * reader.c. */
#include "client/cli/bridge.h"
#include "client/cli/formats/flat.h"
#include "client/cli/formats/store.h"

static bool reverse_into(const struct file *target, const struct file *samples, const rowpipe_array *array,
                         struct rp_error *error)
{
    const struct rp_shape shape = stored_shape(array);
    const struct store from = {.file = samples, .sample_size = rp_type_size(type_of(array))};
    const struct store to = {.file = target, .sample_size = from.sample_size};
    return store_reverse(&from, &to, &shape, error);
}

static bool write_in_c_order(struct writer *writer, const struct file *samples, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if (writer->sink.kind != SINK_STREAM)
        return reverse_into(&writer->sink.file, samples, array, error);
    struct file spool;
    const bool sent = file_open_spool(&spool, rowpipe_array_bytes(array), error) &&
                      reverse_into(&spool, samples, array, error) &&
                      file_copy(&spool, &writer->sink.file, error);
    file_close(&spool);
    return sent;
}

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    const uint64_t bytes = rowpipe_array_bytes(array);
    if (!array->fortran || bytes == 0 || stored_shape(array).rank < 2)
        return flat_begin_writing(writer, "", 0, error);
    return sink_check_room(&writer->sink, bytes, error) &&
           flat_begin_encoding(writer, write_in_c_order, error);
}

const struct format raw_format = {
    .name = "raw",
    .extensions = {".raw", ".bin"},
    .begin_writing = begin_writing,
};
