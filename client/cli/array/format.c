#include "client/cli/array/format.h"

#include <inttypes.h>

#include "client/cli/array/api_types.h"

bool reader_check_limit(const struct reader *reader, uint64_t bytes, const char *why, struct rp_error *error)
{
    return bytes <= reader->limit ||
           rp_fail(error, RP_LIMIT,
                   "%s is %s, and needs %" PRIu64 " bytes; the limit is %" PRIu64 ", which --limit raises",
                   reader->source.file.name, why, bytes, reader->limit);
}

bool reader_find_part(struct reader *reader, struct rp_error *error)
{
    const struct rp_shape whole = shape_of(&reader->array);
    if (index_resolve(&reader->index, &whole, &reader->part, error))
        return true;
    rp_error_prefix(error, "%s: ", reader->source.file.name);
    return false;
}

uint64_t reader_wanted_bytes(struct reader *reader)
{
    if (!reader_find_part(reader, &(struct rp_error){0}))
        return 0;
    const rowpipe_array part = array_of(type_of(&reader->array), &reader->part.shape);
    return rowpipe_array_bytes(&part);
}

bool writer_check_real(const struct writer *writer, struct rp_error *error)
{
    return !rp_type_is_complex((enum rp_type)writer->output.result->array.type) ||
           rp_fail(error, RP_INVALID,
                   "cannot write %s: the result is complex; end the chain with abs, phase, real or imag, or "
                   "use .npy%s",
                   writer->sink.output.name, writer->output.storage.level_type ? " with no --out-dtype" : "");
}
