/* Converts between pieces of rows and a flat sequence of samples, which is all that a format handles. */
#pragma once

#include "client/cli/array/decoder.h"
#include "client/cli/array/format.h"

struct flat_options {
    bool swapped;    /* the samples are in the other byte order */
    bool whole_file; /* bytes after the last sample are an error */
};

/* The reader's array is set, and its source has been read up to the first sample. */
bool flat_begin_reading(struct reader *reader, struct flat_options options, struct rp_error *error);

/* The reader's array is set. From now on the reader owns the decoder, even if this fails. */
bool flat_begin_decoding(struct reader *reader, struct decoder *decoder, struct rp_error *error);

/* Undoes either of those before a sample is read. The caller owns the decoder of the reader's array. */
struct decoder *flat_take_decoder(struct reader *reader);

/* For a file that is a header, or none, and then the samples. */
bool flat_begin_writing(struct writer *writer, const void *header, size_t header_size,
                        struct rp_error *error);

/* Writes the sink from `samples`, a spool that holds the whole result in its own order. */
typedef bool flat_encoder(struct writer *writer, const struct file *samples, struct rp_error *error);

/* For any other file: the result is gathered in a spool, and encoded once it is whole. */
bool flat_begin_encoding(struct writer *writer, flat_encoder *encode, struct rp_error *error);
