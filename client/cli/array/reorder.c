#include "client/cli/array/reorder.h"

#include "client/cli/array/api_types.h"
#include "client/cli/array/store.h"

bool needs_reordering(const rowpipe_array *array, bool fortran)
{
    return array->fortran != fortran && rowpipe_array_bytes(array) > 0 && stored_shape(array).rank > 1;
}

bool reorder_into(const rowpipe_array *array, const struct file *samples, const struct file *target,
                  struct rp_error *error)
{
    const struct rp_shape shape = stored_shape(array);
    const unsigned sample_size = rp_type_size(type_of(array));
    const struct store from = {samples, 0, sample_size}, to = {target, 0, sample_size};
    return store_reverse(&from, &to, &shape, error);
}

bool reorder(const rowpipe_array *array, const struct file *samples, struct file *spool,
             struct rp_error *error)
{
    return file_open_spool(spool, rowpipe_array_bytes(array), error) &&
           reorder_into(array, samples, spool, error);
}

static bool encode_to_sink(struct writer *writer, const struct file *samples, uint64_t most_bytes,
                           seeking_encoder *encode, struct rp_error *error)
{
    if (writer->sink.kind != SINK_STREAM)
        return encode(writer, samples, &writer->sink.file, error);
    struct file spool;
    const bool written = file_open_spool(&spool, most_bytes, error) &&
                         encode(writer, samples, &spool, error) &&
                         file_copy(&spool, &writer->sink.file, error);
    file_close(&spool);
    return written;
}

bool encode_in_order(struct writer *writer, const struct file *samples, bool fortran, uint64_t most_bytes,
                     seeking_encoder *encode, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if (!needs_reordering(array, fortran))
        return encode_to_sink(writer, samples, most_bytes, encode, error);
    struct file spool;
    const bool written =
        reorder(array, samples, &spool, error) && encode_to_sink(writer, &spool, most_bytes, encode, error);
    file_close(&spool);
    return written;
}
