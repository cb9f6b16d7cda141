/* Opens an output of any format, and commits it together with the others of its job. */
#pragma once

#include "client/cli/array/format.h"

/* The path's extension tells the format; the default is .npy. A file with no room on its disk is refused.
 *
 * `pieces` is NULL if the result's length is not known yet. Then the writer either appends, or waits for
 * writer_begin. With a known length only a stream appends, since a file appears whole or not at all. */
struct writer *writer_open(const char *path, const struct output *output, const struct pieces *pieces,
                           struct rp_error *error);

bool writer_begin(struct writer *writer, const struct pieces *pieces, struct rp_error *error);

/* Finish every output of a job before committing any, so that a failure leaves all the older files. */
bool writer_finish(struct writer *writer, struct rp_error *error);
bool writers_commit(struct writer *const *writers, size_t count, struct rp_error *error);

/* Without a commit, no file appears. Like reader_close, it takes NULL. */
void writer_close(struct writer *writer);
