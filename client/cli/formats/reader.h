/* Opens an input of any format. */
#pragma once

#include "client/cli/array/format.h"
#include "client/cli/formats/raw_samples.h"

struct input_spec {
    const char *path;         /* FILE, FILE#NAME, FOLDER, FOLDER#PATTERN or "-", and then any index */
    const rowpipe_array *raw; /* describes a file of bare samples; if NULL, the content tells the format */
    struct raw_encoding raw_encoding;
    bool raw_is_endless;               /* its first axis has ENDLESS_LENGTH */
    bool may_be_endless;               /* so a format may leave a pipe unspooled, until reader_spool */
    uint64_t offset;                   /* of the first bare sample */
    const char *raw_words;             /* what a user would type to give `raw`, for messages */
    uint64_t limit;                    /* the most bytes of an array that is read whole or is compressed */
    const struct table_options *table; /* NULL for an operand, which has no flags */
    const struct file *copy; /* if not NULL, it holds the bytes of the path's file, which was a pipe */
    struct progress_counter *counter; /* may be NULL */
};

/* Cuts a path down to its file or folder. Returns the length of that: any #NAME and index follow it in the
 * original. */
size_t input_split(char *path);

#define DEFAULT_INPUT_LIMIT (UINT64_C(4) << 30)

struct reader *reader_open(const struct input_spec *input, struct rp_error *error);

/* Makes an endless reader of a format an ordinary one, by reading all of its pipe. */
bool reader_spool(struct reader *reader, struct rp_error *error);

/* Opens a file only as far as its contents, with one nameless entry where the format holds one array. */
struct reader *reader_list(const struct input_spec *input, struct rp_error *error);

void reader_close(struct reader *reader);

/* Fails if a file has been cut short or written over since it was opened. Until this has passed, after the
 * last read, no sample can be trusted. */
bool reader_check_unchanged(const struct reader *reader, struct rp_error *error);
