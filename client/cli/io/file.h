/* Whole reads and writes on a descriptor, with errors that name the file. */
#pragma once

#include <signal.h>
#include <stdint.h>

#include "client/cli/io/progress_counter.h"
#include "common/error.h"

struct file {
    int descriptor; /* -1 once closed */
    char name[200]; /* for messages: a long path keeps its end, which leaves room for the cause */
    struct progress_counter *counter; /* if not NULL, it counts the bytes read and written */
};

struct file file_named(const char *name);
void file_close(struct file *file);

/* Fails with errno's cause. That is RP_INVALID where the path is at fault, and RP_FAILED where the system is.
 */
bool file_fail(const struct file *file, const char *action, struct rp_error *error);

/* For a file that has become shorter since it was opened. */
bool file_fail_cut_off(const struct file *file, struct rp_error *error);

/* Stops short of `size` only at the end of the file. */
bool file_read(const struct file *file, void *data, size_t size, size_t *got, struct rp_error *error);
bool file_read_at(const struct file *file, uint64_t offset, void *data, size_t size, struct rp_error *error);
bool file_write(const struct file *file, const void *data, size_t size, struct rp_error *error);
bool file_write_at(const struct file *file, uint64_t offset, const void *data, size_t size,
                   struct rp_error *error);

/* Appends all of `from`, which can seek, to `to`. */
bool file_copy(const struct file *from, const struct file *to, struct rp_error *error);

/* Fails if the disk that holds the folder or the open file has less than `size` bytes free. The error is
 * about `file`. */
bool folder_check_room(const char *folder, const struct file *file, uint64_t size, struct rp_error *error);
bool file_check_room(const struct file *file, uint64_t size, struct rp_error *error);

/* $TMPDIR, or else /tmp. */
const char *temporary_folder(void);

/* A spool is a temporary file with no name, so that it vanishes however the process ends. There must be room
 * for `size` bytes. */
bool file_open_spool(struct file *file, uint64_t size, struct rp_error *error);

/* While a temporary name exists, signals wait. Pass what the first returns to the second. */
sigset_t hold_signals(void);
void release_signals(const sigset_t *before);

struct file_path {
    char text[32];
};

/* For a library that opens files only by name. It works for a nameless file too. */
struct file_path file_path(const struct file *file);
