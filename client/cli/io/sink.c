#include "client/cli/io/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/text.h"
#include "common/util.h"

enum { MOST_LINKS = 40, NEW_FILE_MODE = 0666 };

/* Makes the path of `name` in the folder that holds `path`. */
static bool beside(char out[PATH_MAX], const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    const int folder_length = slash && name[0] != '/' ? (int)(slash - path) + 1 : 0;
    errno = ENAMETOOLONG;
    return snprintf(out, PATH_MAX, "%.*s%s", folder_length, path, name) < PATH_MAX;
}

/* Unlike realpath, this also follows a link to a file that is not there yet. It stops at a link in /proc,
 * such as /dev/fd/3, which stands for an open file rather than for a name. */
static bool follow_links(char path[PATH_MAX], bool *open_file)
{
    for (int links = 0; links < MOST_LINKS; links++) {
        char target[PATH_MAX], next[PATH_MAX];
        const ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        target[length] = '\0';

        struct statfs system;
        *open_file =
            beside(next, path, ".") && statfs(next, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
        if (*open_file)
            return true;
        if (!beside(next, path, target))
            return false;
        memcpy(path, next, PATH_MAX);
    }
    errno = ELOOP;
    return false;
}

/* "-", or with an extension that tells the format, "-.csv". */
static bool is_dash(const char *path)
{
    return path[0] == '-' && (!path[1] || (path[1] == '.' && !strchr(path, '/')));
}

/* As realpath, but the end of the path need not exist yet. */
static void resolve(const char *path, char place[PATH_MAX])
{
    if (!realpath(*path == '/' ? "/" : ".", place))
        *place = '\0';
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        char next[PATH_MAX] = "";
        length = strcspn(path, "/");
        if (length == 1 && *path == '.')
            continue;
        rp_append(next, sizeof next, "%s/%.*s", place, (int)length, path);
        if (!realpath(next, place))
            memcpy(place, next, PATH_MAX);
    }
}

void sink_place(const char *path, char place[PATH_MAX])
{
    char followed[PATH_MAX];
    bool open_file;
    snprintf(followed, sizeof followed, "%s", is_dash(path) ? "/dev/stdout" : path);
    follow_links(followed, &open_file);
    if (!realpath(followed, place))
        resolve(followed, place);
}

static bool is_standard_output(const struct stat *status)
{
    struct stat standard;
    return fstat(STDOUT_FILENO, &standard) == 0 && standard.st_dev == status->st_dev &&
           standard.st_ino == status->st_ino;
}

static bool open_stream(struct sink *sink, bool is_text, struct rp_error *error)
{
    struct file *file = &sink->file;
    sink->kind = SINK_STREAM;
    file->descriptor = sink->standard_output ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                             : open(sink->path, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);
    if (file->descriptor < 0)
        return file_fail(file, "write", error);
    if (!is_text && isatty(file->descriptor))
        return rp_fail(error, RP_INVALID,
                       "%s is a terminal, which is no place for binary data; -o -.csv prints a table",
                       file->name);
    return true;
}

static bool open_draft(struct sink *sink, struct rp_error *error)
{
    char folder[PATH_MAX];
    sink->kind = SINK_DRAFT;
    if (beside(folder, sink->path, "."))
        sink->file.descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, NEW_FILE_MODE);
    if (sink->file.descriptor >= 0)
        return true;
    if (errno != EOPNOTSUPP)
        return file_fail(&sink->file, "write", error);
    sink->kind = SINK_SPOOL;
    return file_open_spool(&sink->file, 0, error);
}

bool sink_open(struct sink *sink, const char *path, bool is_text, struct rp_error *error)
{
    const bool dash = is_dash(path);
    *sink = (struct sink){.file = file_named(dash ? "standard output" : path), .standard_output = dash};
    sink->output = sink->file;
    if (dash)
        return open_stream(sink, is_text, error);
    if (!*path)
        return rp_fail(error, RP_INVALID, "the output's name is empty");

    bool open_file = false;
    if (!beside(sink->path, "", path) || !follow_links(sink->path, &open_file))
        return file_fail(&sink->file, "write", error);
    struct stat status;
    if (stat(sink->path, &status) < 0)
        return open_draft(sink, error);
    if (open_file || !S_ISREG(status.st_mode)) {
        sink->standard_output = open_file && is_standard_output(&status);
        return open_stream(sink, is_text, error);
    }
    /* Renaming needs only the folder's permission, and would replace a file that its owner has protected. */
    if (access(sink->path, W_OK) < 0)
        return file_fail(&sink->file, "write", error);
    return open_draft(sink, error);
}

bool sink_check_room(const struct sink *sink, uint64_t size, struct rp_error *error)
{
    char folder[PATH_MAX];
    if (sink->kind == SINK_SPOOL && beside(folder, sink->path, ".") &&
        !folder_check_room(folder, &sink->output, size, error))
        return false;
    return file_check_room(&sink->file, size, error);
}

/* The new file takes over the older one's owner and permissions, and is synced before replacing it. */
static bool inherit_and_sync(const char *older_path, const struct file *file, struct rp_error *error)
{
    struct stat older;
    if (stat(older_path, &older) < 0)
        return true;
    /* Only root may change the owner. If the group cannot be kept either, its permissions are dropped. */
    const bool same_group = fchown(file->descriptor, older.st_uid, older.st_gid) == 0 ||
                            fchown(file->descriptor, (uid_t)-1, older.st_gid) == 0;
    const mode_t mode = older.st_mode & (S_IRWXU | (same_group ? S_IRWXG : 0) | S_IRWXO);
    if (fchmod(file->descriptor, mode) < 0 && errno != EPERM) /* FAT has no permissions */
        return file_fail(file, "write", error);
    return fdatasync(file->descriptor) == 0 || file_fail(file, "write", error);
}

static bool link_draft(const struct sink *sink, const char *temporary, struct rp_error *error)
{
    return linkat(AT_FDCWD, file_path(&sink->file).text, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW) == 0 ||
           file_fail(&sink->file, "write", error);
}

static bool copy_spool(const struct sink *sink, const char *temporary, struct rp_error *error)
{
    struct file copy = sink->output;
    copy.descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, NEW_FILE_MODE);
    if (copy.descriptor < 0)
        return file_fail(&copy, "write", error);
    const bool copied = file_copy(&sink->file, &copy, error) && inherit_and_sync(sink->path, &copy, error);
    const bool closed = close(copy.descriptor) == 0; /* where NFS tells of a full disk */
    return copied && (closed || file_fail(&copy, "write", error));
}

bool sink_finish(struct sink *sink, struct rp_error *error)
{
    return sink->kind != SINK_DRAFT || inherit_and_sync(sink->path, &sink->file, error);
}

bool sink_stage(struct sink *sink, struct rp_error *error)
{
    if (sink->kind == SINK_STREAM)
        return true;
    char name[64], temporary[PATH_MAX];
    snprintf(name, sizeof name, ".rowpipe-%d-%d-%" PRIx64, (int)getpid(), sink->file.descriptor, rp_now_ns());
    if (!beside(temporary, sink->path, name))
        return file_fail(&sink->output, "write", error);
    memcpy(sink->staged, temporary, PATH_MAX);
    return sink->kind == SINK_DRAFT ? link_draft(sink, temporary, error) : copy_spool(sink, temporary, error);
}

bool sink_commit(struct sink *sink, struct rp_error *error)
{
    if (*sink->staged && rename(sink->staged, sink->path) < 0)
        return file_fail(&sink->output, "write", error);
    *sink->staged = '\0';
    return true;
}

void sink_unstage(struct sink *sink)
{
    if (*sink->staged)
        unlink(sink->staged);
    *sink->staged = '\0';
}

/* The older file is replaced and not truncated, since it may be the input. */
bool sink_publish(struct sink *sink, struct rp_error *error)
{
    if (sink->kind == SINK_STREAM)
        return true;
    const sigset_t signals = hold_signals();
    const bool committed = sink_finish(sink, error) && sink_stage(sink, error) && sink_commit(sink, error);
    sink_unstage(sink);
    release_signals(&signals);
    file_close(&sink->file);
    sink->file = sink->output;
    return committed && open_stream(sink, true, error);
}

void sink_close(struct sink *sink)
{
    file_close(&sink->file);
}
