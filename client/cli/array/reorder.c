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

bool encode_in_order(struct writer *writer, const struct file *samples, bool fortran, flat_encoder *encode,
                     struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if (!needs_reordering(array, fortran))
        return encode(writer, samples, error);
    struct file spool;
    const bool written = reorder(array, samples, &spool, error) && encode(writer, &spool, error);
    file_close(&spool);
    return written;
}
