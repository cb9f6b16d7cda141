/* Array files, behind one interface for reading and one for writing. A format is a row of the table in
 * format.c. */
#pragma once

#include "client/cli/formats/sink.h"
#include "client/cli/formats/source.h"
#include "client/lib/rowpipe.h"
#include "common/array.h"

/* How an array will be read or written: in order, in pieces of `rows` rows, laid out as rowpipe.h describes.
 */
struct pieces {
    struct rp_layout layout;
    uint64_t rows;
    bool uneven;   /* pieces may begin at any row, as they do around a halo */
    bool reversed; /* for a reader: the layout is in C order and the file in Fortran's, or the other way round
                    */
};

/* A format fills in all but the source. */
struct reader {
    struct source source;
    rowpipe_array array; /* with no data */
    bool repeatable;     /* once prepared, it can start again from row 0 */
    void *state;
    /* Does whatever is slow, such as spooling, before a job is open and the daemon is kept waiting. */
    bool (*prepare)(struct reader *reader, const struct pieces *pieces, struct rp_error *error);
    /* Gives samples in the machine's byte order. Damage anywhere is found by the time of the last piece. */
    bool (*read)(struct reader *reader, uint64_t first_row, uint64_t rows, void *piece,
                 struct rp_error *error);
    void (*release)(void *state);
};

/* `raw` describes a file of bare samples. If it is NULL, the file's content tells its format. `raw_words` are
 * what a user would type to give it, for messages. */
struct reader *reader_open(const char *path, const rowpipe_array *raw, const char *raw_words,
                           struct rp_error *error);
void reader_close(struct reader *reader);

/* A format fills in all but the sink. */
struct writer {
    struct sink sink;
    bool repeatable;
    void *state;
    bool (*write)(struct writer *writer, uint64_t first_row, uint64_t rows, const void *piece,
                  struct rp_error *error);
    /* After the last piece: puts in the sink whatever is not there yet. */
    bool (*finish)(struct writer *writer, struct rp_error *error);
    void (*release)(void *state);
};

/* The path's extension tells the format; the default is .npy. A file with no room on its disk is refused. */
struct writer *writer_open(const char *path, const rowpipe_result *result, const struct pieces *pieces,
                           struct rp_error *error);
bool writer_commit(struct writer *writer, struct rp_error *error);

/* Without a commit, no file appears. Like reader_close, it takes NULL. */
void writer_close(struct writer *writer);

struct format {
    const char *extension;
    bool (*recognise)(const struct source *source);
    bool (*begin_reading)(struct reader *reader, struct rp_error *error);
    bool (*begin_writing)(struct writer *writer, const rowpipe_result *result, const struct pieces *pieces,
                          struct rp_error *error);
};

extern const struct format npy_format;
