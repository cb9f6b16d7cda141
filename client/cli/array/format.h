/* The interface that each file format implements: a reader and a writer of arrays, in pieces of rows. */
#pragma once

#include "client/cli/array/contents.h"
#include "client/cli/array/index.h"
#include "client/cli/array/picture_options.h"
#include "client/cli/array/storage_options.h"
#include "client/cli/array/table_options.h"
#include "client/cli/io/sink.h"
#include "client/cli/io/source.h"
#include "client/lib/rowpipe.h"
#include "common/items.h"
#include "common/notes.h"

/* How an array will be read or written: in order, in pieces of `rows` rows, laid out as rowpipe.h describes.
 */
struct pieces {
    struct rp_layout layout;
    uint64_t rows;
    bool uneven;    /* pieces may begin at any row, as they do around a halo */
    bool scattered; /* for a reader: pieces come in any order, and more than once */
    bool sparse;    /* and then only a few dozen rows are read */
    bool reversed; /* for a reader: the layout is in C order and the file in Fortran's, or the other way round
                    */
    struct rp_shape
        apart; /* if it has a rank, the items lie as apart.h describes, and only travel as `layout` */
};

/* What a file says of where its samples lie. Zero is nothing. */
struct file_coordinates {
    unsigned axes; /* a bit for each axis that they may belong to */
    double start, step;
    const char *listed_in; /* in place of those: the name of an array in the file that may hold them all */
};

/* Stands for the length of an axis that is known only when the input ends. */
#define ENDLESS_LENGTH (UINT64_C(1) << 31)

struct reader {
    /* Set before a format is called. */
    struct source source;
    const struct format *format; /* NULL for bare samples */
    uint64_t limit;
    const struct table_options *table;
    struct progress_counter *counter; /* for slow work in `prepare`; may be NULL */
    struct index index;               /* a format may ignore it, and give the whole array */

    /* Once the reader is open, `array` is this part of what the format gave. Coordinates are the whole's. */
    struct array_part part;

    /* The format fills in the rest. */
    struct contents contents;
    struct rp_notes notes; /* on a reading that may not be the one meant; each names the file */
    rowpipe_array array;   /* with no data */
    struct file_coordinates coordinates, down_coordinates; /* the second only for planes */
    bool repeatable;                                       /* once prepared, it can start again from row 0 */
    bool concurrent;     /* once prepared, several threads may read any rows at once */
    bool follows_source; /* pieces in order are just the source's next bytes */
    void *state;
    /* Does whatever is slow, such as spooling, before a job is open and the daemon is kept waiting. */
    bool (*prepare)(struct reader *reader, const struct pieces *pieces, struct rp_error *error);
    /* Gives samples in the machine's byte order. Damage anywhere is found by the time of the last piece. */
    bool (*read)(struct reader *reader, uint64_t first_row, uint64_t rows, void *piece,
                 struct rp_error *error);
    /* Only where `endless_axis`, which lies outermost, has ENDLESS_LENGTH, and then in place of those two. It
     * gives whatever bytes of samples have come, and none only at the end. */
    bool (*read_some)(struct reader *reader, void *data, size_t size, size_t *got, struct rp_error *error);
    unsigned endless_axis;
    /* May be NULL. Fails if a file that it reads, other than the source, has changed. */
    bool (*check_other_files)(const struct reader *reader, struct rp_error *error);
    void (*release)(void *state);
};

/* Fails if `bytes` are past the reader's limit. `why` ends the sentence "FILE is ...": "compressed". */
bool reader_check_limit(const struct reader *reader, uint64_t bytes, const char *why, struct rp_error *error);

/* For a format that has set the array, and can leave some of it unread. The first sets the reader's part. The
 * second gives the size of that, or 0 if the index is at fault, which is reported later. */
bool reader_find_part(struct reader *reader, struct rp_error *error);
uint64_t reader_wanted_bytes(struct reader *reader);

/* An array that an HDF5 file holds beside the result. */
struct companion {
    const char *path, *units; /* the second may be NULL */
    rowpipe_array array;
};

/* A result, and where it came from. It lasts as long as its writer. */
struct output {
    const rowpipe_result *result;     /* with no data */
    const char *chain;                /* NULL for generated data */
    struct progress_counter *counter; /* for slow work in `finish`; may be NULL */
    struct picture_options picture;
    struct storage_options storage;
    bool grows; /* it comes in C order, a little at a time, along this axis: */
    unsigned growing_axis;
    const char *dataset; /* its path in an HDF5 file, or NULL for /result */
    const struct companion *companions;
    size_t companion_count;
};

struct writer {
    /* Set before a format is called. */
    struct sink sink;
    const struct format *format;
    struct output output;
    struct pieces pieces;
    bool appends; /* it takes the format's `append`, and nothing below */

    /* The format fills in the rest. */
    bool repeatable;
    rowpipe_type stored_type; /* only if the samples are converted */
    char remark[200];         /* what the user should know of the values that were stored, if anything */
    void *state;
    bool (*write)(struct writer *writer, uint64_t first_row, uint64_t rows, const void *piece,
                  struct rp_error *error);
    /* After the last piece: puts in the sink whatever is not there yet. */
    bool (*finish)(struct writer *writer, struct rp_error *error);
    void (*release)(void *state);
};

/* For a format that has no complex samples. */
bool writer_check_real(const struct writer *writer, struct rp_error *error);

/* A format leaves out what it cannot do. */
struct format {
    const char *name;          /* "MATLAB", as in "a MATLAB file" */
    const char *extensions[4]; /* of the files that it writes */
    bool is_text;              /* its output may go to a terminal */
    bool needs_seeking;        /* a pipe or a gzipped file is spooled before `list` or `begin_reading` */
    bool reads_unnamed; /* a file is one array with no name, and `list` adds only any other readings of it */

    bool (*recognise)(const struct source *source);
    /* For files of named arrays: adds each to the reader's contents, and reads no samples. */
    bool (*list)(struct reader *reader, struct rp_error *error);
    /* May be NULL. Adds just the entry of that name, whatever state the others are in. If it adds none,
     * `list` is called. */
    bool (*find)(struct reader *reader, const char *name, struct rp_error *error);
    /* Sets the reader's array and functions. `entry` is the one chosen, or NULL for an array with no name.
     * Samples are left to `prepare` and `read`, where the format allows, so that `explain` is quick. */
    bool (*begin_reading)(struct reader *reader, const struct array_entry *entry, struct rp_error *error);
    /* May be NULL. Begins an endless reading of a pipe from its head alone, and tells whether it could. */
    bool (*begin_endless)(struct reader *reader);
    bool (*begin_writing)(struct writer *writer, struct rp_error *error);
    /* May be NULL. A result of unknown length reaches `begin_writing` only when its input is spent, so this
     * refuses at the start one that no length would suit. */
    bool (*check_endless)(const struct writer *writer, struct rp_error *error);

    /* For a file that is whole after each piece of a result that grows. The first call has no samples. */
    bool (*append)(const struct writer *writer, const void *samples, uint64_t count, struct rp_error *error);
    bool (*cannot_append)(const struct output *output); /* may be NULL */
};
