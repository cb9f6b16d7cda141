#include "client/cli/io/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "common/util.h"

struct gunzip {
    z_stream stream;
    bool between_members; /* where a gzip file may end */
    uint8_t input[128 * RP_KIB];
};

static bool read_head(struct source *source, struct rp_error *error)
{
    return file_read(&source->file, source->head, sizeof source->head, &source->head_size, error);
}

bool source_open_unread(struct source *source, const char *path, struct rp_notes *notes,
                        struct rp_error *error)
{
    const bool standard = !strcmp(path, "-");
    *source = (struct source){.file = file_named(standard ? "standard input" : path)};
    struct file *file = &source->file;
    file->descriptor = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) < 0)
        return file_fail(file, "read", error);
    if (isatty(file->descriptor))
        return rp_fail(error, RP_INVALID, "%s is a terminal; name a file, or pipe one in", file->name);

    if ((source->is_folder = S_ISDIR(status.st_mode)))
        return true;
    if (S_ISREG(status.st_mode)) {
        source->seekable = true;
        source->start = rp_min((uint64_t)lseek(file->descriptor, 0, SEEK_CUR), (uint64_t)status.st_size);
        source->size = (uint64_t)status.st_size - source->start;
    }
    source->is_pipe = !source->seekable;
    return fingerprint_take(&source->fingerprint, file, notes, error) &&
           (source->is_pipe || read_head(source, error));
}

bool source_open(struct source *source, const char *path, struct rp_notes *notes, struct rp_error *error)
{
    return source_open_unread(source, path, notes, error) && (!source->is_pipe || read_head(source, error));
}

void source_close(struct source *source)
{
    if (source->gunzip)
        inflateEnd(&source->gunzip->stream);
    free(source->gunzip);
    source->gunzip = NULL;
    file_close(&source->file);
}

static bool read_gzipped(struct source *source, uint8_t *data, size_t size, size_t *got,
                         struct rp_error *error)
{
    struct gunzip *gunzip = source->gunzip;
    z_stream *stream = &gunzip->stream;
    for (*got = 0; *got < size;) {
        if (stream->avail_in == 0) {
            size_t filled;
            if (!file_read(&source->file, gunzip->input, sizeof gunzip->input, &filled, error))
                return false;
            stream->next_in = gunzip->input;
            stream->avail_in = (uInt)filled;
        }
        if (gunzip->between_members && stream->avail_in == 0)
            break;
        if (gunzip->between_members && *stream->next_in == 0) { /* padding, as on a tape */
            stream->next_in++;
            stream->avail_in--;
            continue;
        }

        stream->next_out = data + *got;
        stream->avail_out = (uInt)rp_min(size - *got, RP_GIB);
        const int outcome = inflate(stream, Z_NO_FLUSH);
        *got = (size_t)(stream->next_out - data);
        gunzip->between_members = outcome == Z_STREAM_END;
        if (outcome == Z_STREAM_END)
            inflateReset(stream);
        else if (outcome == Z_MEM_ERROR)
            return rp_out_of_memory(error);
        else if (outcome == Z_BUF_ERROR)
            return rp_fail(error, RP_INVALID, "%s is cut off: its gzip stream has no end", source->file.name);
        else if (outcome != Z_OK)
            return rp_fail(error, RP_INVALID, "%s is a damaged gzip file: %s", source->file.name,
                           stream->msg ? stream->msg : zError(outcome));
    }
    return true;
}

bool source_unwrap(struct source *source, struct rp_error *error)
{
    static const uint8_t magic[] = {0x1f, 0x8b, Z_DEFLATED};
    enum { GZIP_ONLY = 16 };
    if (source->head_size < sizeof magic || memcmp(source->head, magic, sizeof magic) != 0)
        return true;

    struct gunzip *gunzip = source->gunzip = calloc(1, sizeof *gunzip);
    if (!gunzip || inflateInit2(&gunzip->stream, MAX_WBITS + GZIP_ONLY) != Z_OK)
        return rp_out_of_memory(error);
    gunzip->stream.next_in = memcpy(gunzip->input, source->head, source->head_size);
    gunzip->stream.avail_in = (uInt)source->head_size;
    source->seekable = false;
    return read_gzipped(source, source->head, sizeof source->head, &source->head_size, error);
}

bool source_read(struct source *source, void *data, size_t size, size_t *got, struct rp_error *error)
{
    size_t early = 0, late;
    if (source->position < source->head_size) {
        early = rp_min(size, source->head_size - source->position);
        memcpy(data, source->head + source->position, early);
    }
    uint8_t *rest = (uint8_t *)data + early;
    if (source->gunzip ? !read_gzipped(source, rest, size - early, &late, error)
                       : !file_read(&source->file, rest, size - early, &late, error))
        return false;
    *got = early + late;
    source->position += *got;
    return true;
}

static bool read_once(const struct file *file, void *data, size_t size, size_t *got, struct rp_error *error)
{
    const ssize_t moved = read(file->descriptor, data, size);
    *got = moved < 0 ? 0 : (size_t)moved;
    return moved >= 0 || file_fail(file, "read", error);
}

bool source_read_some(struct source *source, void *data, size_t size, size_t *got, struct rp_error *error)
{
    const bool is_unread = source->is_pipe && !source->gunzip && !source->position && !source->head_size;
    if (is_unread &&
        !(read_once(&source->file, source->head, sizeof source->head, &source->head_size, error) &&
          source_unwrap(source, error)))
        return false;
    if (source->position < source->head_size)
        return source_read(source, data, rp_min(size, source->head_size - source->position), got, error);
    if (!source->is_pipe || source->gunzip)
        return source_read(source, data, size, got, error);
    const bool done = read_once(&source->file, data, size, got, error);
    source->position += *got;
    return done;
}

bool source_skip(struct source *source, uint64_t size, struct rp_error *error)
{
    if (source->seekable) {
        source->position += rp_min(size, source->size - rp_min(source->size, source->position));
        const uint64_t next = source->start + rp_max(source->position, source->head_size);
        return lseek(source->file.descriptor, (off_t)next, SEEK_SET) >= 0 ||
               file_fail(&source->file, "read", error);
    }
    char buffer[64 * RP_KIB];
    for (size_t got = 1; size > 0 && got > 0; size -= got)
        if (!source_read(source, buffer, rp_min(size, sizeof buffer), &got, error))
            return false;
    return true;
}

static bool copy_all(struct source *source, const struct file *spool, uint64_t limit, struct rp_error *error)
{
    char buffer[128 * RP_KIB];
    for (size_t got = 1; got > 0;) {
        if (!source_read(source, buffer, sizeof buffer, &got, error))
            return false;
        if (source->position > limit)
            return rp_fail(error, RP_LIMIT,
                           "%s must be copied to a file first, and is longer than the limit of %" PRIu64
                           " bytes, which --limit raises",
                           source->file.name, limit);
        if (!file_write(spool, buffer, got, error))
            return false;
    }
    return lseek(spool->descriptor, (off_t)source->head_size, SEEK_SET) >= 0 ||
           file_fail(spool, "read", error);
}

bool source_move_to_spool(struct source *source, const struct file *spool, uint64_t size,
                          struct rp_error *error)
{
    const bool unchanged = fingerprint_check(&source->fingerprint, &source->file, error);
    source_close(source);
    source->file.descriptor = spool->descriptor;
    source->fingerprint.taken = false;
    source->seekable = true;
    source->is_pipe = false;
    source->size = size;
    source->start = source->position = 0;
    return unchanged;
}

bool source_make_seekable(struct source *source, uint64_t limit, struct rp_error *error)
{
    if (source->is_folder || (source->seekable && source->start == 0))
        return true;
    struct file spool;
    if (!file_open_spool(&spool, 0, error) || !copy_all(source, &spool, limit, error)) {
        file_close(&spool);
        return false;
    }
    return source_move_to_spool(source, &spool, source->position, error);
}
