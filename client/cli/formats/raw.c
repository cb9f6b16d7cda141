/* Bare samples. Nothing recognises them: reading needs the user's word, and starts in format.c. */
#include "client/cli/formats/flat.h"

static bool begin_writing(struct writer *writer, struct rp_error *error)
{
    return flat_begin_writing(writer, "", 0, error);
}

const struct format raw_format = {
    .name = "raw",
    .extensions = {".raw", ".bin"},
    .begin_writing = begin_writing,
};
