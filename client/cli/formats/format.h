/* Array files, behind one interface for reading and one for writing. A format is a row of the table in
 * format.c. */
#pragma once

#include "client/cli/formats/contents.h"
#include "client/cli/formats/sink.h"
#include "client/cli/formats/source.h"
#include "client/cli/formats/table/table.h"
#include "client/lib/rowpipe.h"
#include "common/array.h"
#include "common/notes.h"

/* How an array will be read or written: in order, in pieces of `rows` rows, laid out as rowpipe.h describes.
 */
struct pieces {
    struct rp_layout layout;
    uint64_t rows;
    bool uneven;   /* pieces may begin at any row, as they do around a halo */
    bool reversed; /* for a reader: the layout is in C order and the file in Fortran's, or the other way round
                    */
};

struct input {
    const char *path;         /* FILE, FILE#NAME, a folder of frames, or "-" */
    const rowpipe_array *raw; /* describes a file of bare samples; if NULL, the content tells the format */
    uint64_t offset;          /* of the first bare sample */
    const char *raw_words;    /* what a user would type to give `raw`, for messages */
    uint64_t limit;           /* the most bytes of an array that is read whole or is compressed */
    const struct table_options *table; /* NULL for an operand, which has no flags */
    const struct file *copy; /* if not NULL, it holds the bytes of the path's file, which was a pipe */
    struct meter *meter;     /* may be NULL */
};

/* Cuts FILE#NAME down to FILE. Returns NAME, or NULL if there is none. */
const char *input_split(char *path);

#define DEFAULT_INPUT_LIMIT (UINT64_C(4) << 30)

struct reader {
    /* Set before a format is called. */
    struct source source;
    const struct format *format; /* NULL for bare samples */
    uint64_t limit;
    const struct table_options *table;
    struct meter *meter; /* for slow work in `prepare`; may be NULL */

    /* The format fills in the rest. */
    struct contents contents;
    struct rp_notes notes; /* on a reading that may not be the one meant; each names the file */
    rowpipe_array array;   /* with no data */
    bool repeatable;       /* once prepared, it can start again from row 0 */
    void *state;
    /* Does whatever is slow, such as spooling, before a job is open and the daemon is kept waiting. */
    bool (*prepare)(struct reader *reader, const struct pieces *pieces, struct rp_error *error);
    /* Gives samples in the machine's byte order. Damage anywhere is found by the time of the last piece. */
    bool (*read)(struct reader *reader, uint64_t first_row, uint64_t rows, void *piece,
                 struct rp_error *error);
    /* May be NULL. Fails if a file that it reads, other than the source, has changed. */
    bool (*check_other_files)(const struct reader *reader, struct rp_error *error);
    void (*release)(void *state);
};

struct reader *reader_open(const struct input *input, struct rp_error *error);

/* Opens a file only as far as its contents, with one nameless entry where the format holds one array. */
struct reader *reader_list(const struct input *input, struct rp_error *error);

void reader_close(struct reader *reader);

/* Fails if a file has been cut short or written over since it was opened. Until this has passed, after the
 * last read, no sample can be trusted. */
bool reader_check_unchanged(const struct reader *reader, struct rp_error *error);

/* Fails if `bytes` are past the reader's limit. `why` ends the sentence "FILE is ...": "compressed". */
bool reader_check_limit(const struct reader *reader, uint64_t bytes, const char *why, struct rp_error *error);

/* A result, and where it came from. It lasts as long as its writer. */
struct output {
    const rowpipe_result *result; /* with no data */
    const char *chain;            /* NULL for generated data */
    int axis;            /* along which the result's rows run; -1 if they have no axis of their own */
    struct meter *meter; /* for slow work in `finish`; may be NULL */
};

struct writer {
    /* Set before a format is called. */
    struct sink sink;
    const struct format *format;
    struct output output;
    struct pieces pieces;

    /* The format fills in the rest. */
    bool repeatable;
    rowpipe_type stored_type; /* only if the samples are converted */
    void *state;
    bool (*write)(struct writer *writer, uint64_t first_row, uint64_t rows, const void *piece,
                  struct rp_error *error);
    /* After the last piece: puts in the sink whatever is not there yet. */
    bool (*finish)(struct writer *writer, struct rp_error *error);
    void (*release)(void *state);
};

/* The path's extension tells the format; the default is .npy. A file with no room on its disk is refused. */
struct writer *writer_open(const char *path, const struct output *output, const struct pieces *pieces,
                           struct rp_error *error);

/* Finish every output of a job before committing any, so that a failure leaves all the older files. */
bool writer_finish(struct writer *writer, struct rp_error *error);
bool writers_commit(struct writer *const *writers, size_t count, struct rp_error *error);

/* Without a commit, no file appears. Like reader_close, it takes NULL. */
void writer_close(struct writer *writer);

/* A format leaves out what it cannot do. */
struct format {
    const char *name;          /* "MATLAB", as in "a MATLAB file" */
    const char *extensions[4]; /* of the files that it writes */
    bool is_text;              /* its output may go to a terminal */
    bool needs_seeking;        /* a pipe or a gzipped file is spooled before `list` or `begin_reading` */

    bool (*recognise)(const struct source *source);
    /* For files of named arrays: adds each to the reader's contents, and reads no samples. */
    bool (*list)(struct reader *reader, struct rp_error *error);
    /* May be NULL. Adds just the entry of that name, whatever state the others are in. If it adds none,
     * `list` is called. */
    bool (*find)(struct reader *reader, const char *name, struct rp_error *error);
    /* Sets the reader's array and functions. `entry` is the one chosen, or NULL if the format has no `list`.
     * Samples are left to `prepare` and `read`, where the format allows, so that `explain` is quick. */
    bool (*begin_reading)(struct reader *reader, const struct entry *entry, struct rp_error *error);
    bool (*begin_writing)(struct writer *writer, struct rp_error *error);
};

/* NULL if none recognises it. */
const struct format *format_to_read(const struct source *source);
const struct format *format_to_write(const char *path, struct rp_error *error);

extern const struct format npz_format, tiff_format, wav_format;
extern const struct format npy_format, raw_format;
extern const struct format png_format;
extern const struct format hdf5_format, mat_format;
extern const struct format csv_format, text_format;
