#include "client/cli/array/format.h"

#include <inttypes.h>

bool reader_check_limit(const struct reader *reader, uint64_t bytes, const char *why, struct rp_error *error)
{
    return bytes <= reader->limit ||
           rp_fail(error, RP_LIMIT,
                   "%s is %s, and needs %" PRIu64 " bytes; the limit is %" PRIu64 ", which --limit raises",
                   reader->source.file.name, why, bytes, reader->limit);
}
