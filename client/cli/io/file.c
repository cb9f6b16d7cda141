#include "client/cli/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/text.h"
#include "common/util.h"

struct file file_named(const char *name)
{
    struct file file = {.descriptor = -1};
    const size_t length = strlen(name), room = sizeof file.name - sizeof "...";
    const size_t cut = length > room ? length - room : 0;
    snprintf(file.name, sizeof file.name, "%s%s", cut ? "..." : "", name + cut);
    return file;
}

void file_close(struct file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

static enum rp_code code_of(int cause)
{
    switch (cause) {
    case EACCES:
    case EBADF:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOENT:
    case ENOTDIR:
    case ENXIO:
    case EPERM:
    case EROFS:
        return RP_INVALID;
    default:
        return RP_FAILED;
    }
}

bool file_fail(const struct file *file, const char *action, struct rp_error *error)
{
    const int cause = errno;
    return rp_fail(error, code_of(cause), "cannot %s %s: %s", action, file->name, strerror(cause));
}

bool file_fail_cut_off(const struct file *file, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "%s was cut off while it was being read", file->name);
}

bool file_read(const struct file *file, void *data, size_t size, size_t *got, struct rp_error *error)
{
    for (*got = 0; *got < size;) {
        const ssize_t moved = read(file->descriptor, (char *)data + *got, size - *got);
        if (moved < 0)
            return file_fail(file, "read", error);
        if (moved == 0)
            break;
        *got += (size_t)moved;
        counter_add(file->counter, (uint64_t)moved);
    }
    return true;
}

bool file_read_at(const struct file *file, uint64_t offset, void *data, size_t size, struct rp_error *error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t moved =
            pread(file->descriptor, (char *)data + done, size - done, (off_t)(offset + done));
        if (moved < 0)
            return file_fail(file, "read", error);
        if (moved == 0)
            return file_fail_cut_off(file, error);
        done += (size_t)moved;
        counter_add(file->counter, (uint64_t)moved);
    }
    return true;
}

bool file_write(const struct file *file, const void *data, size_t size, struct rp_error *error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t moved = write(file->descriptor, (const char *)data + done, size - done);
        if (moved < 0)
            return file_fail(file, "write", error);
        done += (size_t)moved;
        counter_add(file->counter, (uint64_t)moved);
    }
    return true;
}

bool file_write_at(const struct file *file, uint64_t offset, const void *data, size_t size,
                   struct rp_error *error)
{
    for (size_t done = 0; done < size;) {
        const ssize_t moved =
            pwrite(file->descriptor, (const char *)data + done, size - done, (off_t)(offset + done));
        if (moved < 0)
            return file_fail(file, "write", error);
        done += (size_t)moved;
        counter_add(file->counter, (uint64_t)moved);
    }
    return true;
}

bool file_copy(const struct file *from, const struct file *to, struct rp_error *error)
{
    if (lseek(from->descriptor, 0, SEEK_SET) < 0)
        return file_fail(from, "read", error);
    char buffer[128 * RP_KIB];
    for (size_t got = sizeof buffer; got == sizeof buffer;)
        if (!file_read(from, buffer, sizeof buffer, &got, error) || !file_write(to, buffer, got, error))
            return false;
    return true;
}

static bool check_room(const struct statvfs *disk, const struct file *file, uint64_t size,
                       struct rp_error *error)
{
    const uint64_t room = (uint64_t)disk->f_bavail * disk->f_frsize;
    return size <= room || disk->f_blocks == 0 /* it does not count them */ ||
           rp_fail(error, RP_LIMIT, "no room for %s: it needs %s, and its disk has %s free", file->name,
                   rp_bytes_text(size).text, rp_bytes_text(room).text);
}

bool folder_check_room(const char *folder, const struct file *file, uint64_t size, struct rp_error *error)
{
    struct statvfs disk;
    return statvfs(folder, &disk) < 0 || check_room(&disk, file, size, error);
}

bool file_check_room(const struct file *file, uint64_t size, struct rp_error *error)
{
    struct stat status;
    struct statvfs disk;
    return fstat(file->descriptor, &status) < 0 || !S_ISREG(status.st_mode) ||
           fstatvfs(file->descriptor, &disk) < 0 || check_room(&disk, file, size, error);
}

const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

bool file_open_spool(struct file *file, uint64_t size, struct rp_error *error)
{
    char text[PATH_MAX];
    snprintf(text, sizeof text, "a temporary file in %s (TMPDIR)", temporary_folder());
    *file = file_named(text);

    snprintf(text, sizeof text, "%s/rowpipe-XXXXXX", temporary_folder());
    const sigset_t signals = hold_signals();
    file->descriptor = mkostemp(text, O_CLOEXEC);
    const bool opened = (file->descriptor >= 0 && unlink(text) == 0) || file_fail(file, "make", error);
    release_signals(&signals);
    return opened && file_check_room(file, size, error);
}

sigset_t hold_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

void release_signals(const sigset_t *before)
{
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

struct file_path file_path(const struct file *file)
{
    struct file_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", file->descriptor);
    return path;
}
