/* Reads bare samples, which may be big-endian, or complex as pairs of integers. */
#pragma once

#include "client/cli/array/format.h"

/* How they differ from the array's own type. Zero is not at all. */
struct raw_encoding {
    enum rp_type part_type; /* of each half of a complex sample */
    bool big_endian;
};

/* Takes what rp_type_parse does, and ci16 and the like. Any may end in be or le, as in i16be or ci16_be. */
bool raw_type_parse(const char *name, enum rp_type *type, struct raw_encoding *encoding,
                    struct rp_error *error);

uint64_t raw_bytes(const rowpipe_array *array, struct raw_encoding encoding);

/* Fails if the source begins as a file of some format does. `words` are what the user typed to call it raw.
 */
bool raw_check_bare(const struct source *source, const char *words, struct rp_error *error);

/* The reader's array is set, and its source has been read up to the first sample. */
bool raw_begin_reading(struct reader *reader, struct raw_encoding encoding, struct rp_error *error);
bool raw_begin_endless(struct reader *reader, struct raw_encoding encoding, const char *words,
                       struct rp_error *error);
