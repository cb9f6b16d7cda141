/* Where an output's bytes go.
 *
 * A file is written as a draft with no name, and takes its name only at sink_commit. So it appears whole or
 * not at all, and whatever ends the process leaves the older file and no other. A pipe or a device is written
 * directly. */
#pragma once

#include <limits.h>

#include "client/cli/io/file.h"

enum sink_kind {
    SINK_STREAM, /* takes bytes in order, and cannot take them back */
    SINK_DRAFT,  /* lies in the output's own folder */
    SINK_SPOOL,  /* a draft in TMPDIR, since the folder's file system, like NFS, has no nameless files */
};

struct sink {
    struct file file;   /* what to write to */
    struct file output; /* never open: the name that the user gave */
    enum sink_kind kind;
    bool standard_output;
    char path[PATH_MAX];   /* with symbolic links followed */
    char staged[PATH_MAX]; /* the draft's temporary name, while it has one */
};

/* One spelling for all the paths that lead to the same file, which need not exist. */
void sink_place(const char *path, char place[PATH_MAX]);

/* "-" is standard output, and so is "-.csv". Only text may go to a terminal. Close the sink even if this
 * fails. */
bool sink_open(struct sink *sink, const char *path, bool is_text, struct rp_error *error);

/* Fails unless the output's disk can take `size` bytes. A pipe or a device takes any number. */
bool sink_check_room(const struct sink *sink, uint64_t size, struct rp_error *error);

/* After the last byte. */
bool sink_finish(struct sink *sink, struct rp_error *error);

/* A link cannot replace a file, so a draft is staged under a temporary name, which may fail for want of room,
 * and then committed by renaming. Hold signals from staging until it is committed or unstaged. */
bool sink_stage(struct sink *sink, struct rp_error *error);
bool sink_commit(struct sink *sink, struct rp_error *error);
void sink_unstage(struct sink *sink);

/* Gives a file its name now, empty, and makes it a stream, so that others can watch it grow. */
bool sink_publish(struct sink *sink, struct rp_error *error);

void sink_close(struct sink *sink);
