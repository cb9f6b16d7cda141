/* The bytes of an input, in order: from a file or a pipe, and through gzip where it is gzipped. */
#pragma once

#include "client/cli/io/fingerprint.h"

struct source {
    struct file file;
    struct fingerprint fingerprint;
    /* Set for a plain file, whose `size` bytes may also be read at any offset from `start`. */
    bool seekable;
    uint64_t start, size;
    bool is_pipe;   /* or a socket or a device: its bytes may be slow to come */
    bool is_folder; /* then it has a descriptor for openat, and no bytes */
    /* The first bytes, by which a format is recognised. Reading still begins with them. */
    uint8_t head[4096];
    size_t head_size;
    uint64_t position; /* bytes read so far */
    struct gunzip *gunzip;
};

/* "-" is standard input. `notes` is told if the file grows. Close the source even if this fails. */
bool source_open(struct source *source, const char *path, struct rp_notes *notes, struct rp_error *error);

/* The same, but it does not wait for a pipe's first bytes, and leaves the head empty. */
bool source_open_unread(struct source *source, const char *path, struct rp_notes *notes,
                        struct rp_error *error);

void source_close(struct source *source);

/* If the source is gzipped, makes it the bytes inside. Call it before reading. */
bool source_unwrap(struct source *source, struct rp_error *error);

/* Stops short of `size` only at the end, by when gzip's checksum has been checked. */
bool source_read(struct source *source, void *data, size_t size, size_t *got, struct rp_error *error);

/* Waits only for the first byte, unless it is gzipped. It gets none only at the end. A pipe that was opened
 * unread is unwrapped here. */
bool source_read_some(struct source *source, void *data, size_t size, size_t *got, struct rp_error *error);

/* Discards `size` bytes, or all that are left. */
bool source_skip(struct source *source, uint64_t size, struct rp_error *error);

/* From now on the source's bytes are those of the spool, which it owns even if this fails. It fails if the
 * file that they came from has changed meanwhile. */
bool source_move_to_spool(struct source *source, const struct file *spool, uint64_t size,
                          struct rp_error *error);

/* Copies a pipe, or the bytes inside gzip, to a spool of at most `limit` bytes, which becomes the source's
 * file. Afterwards it is seekable, from a `start` of 0. Call it before reading. */
bool source_make_seekable(struct source *source, uint64_t limit, struct rp_error *error);
