/* The reader and the writer of every format that is a header, or none, and then all the samples end to end.
 */
#pragma once

#include "client/cli/formats/format.h"

struct flat_options {
    bool swapped;    /* the samples are in the other byte order */
    bool whole_file; /* bytes after the last sample are an error */
};

/* The reader's array is set, and its source has been read up to the first sample. */
bool flat_begin_reading(struct reader *reader, struct flat_options options, struct rp_error *error);

bool flat_begin_writing(struct writer *writer, const void *header, size_t header_size, enum rp_type type,
                        const struct pieces *pieces, struct rp_error *error);
