/* NumPy's .npz: a zip archive of .npy files. A compressed member is read in order. A stored one is checked
 * first, and then read where it lies. */
#include <inttypes.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "common/util.h"

#define SUFFIX ".npy"

struct member {
    struct decoder decoder;
    zip_t *archive; /* owned only while the member is a reader's decoder */
    zip_file_t *stream;
    zip_stat_t status;
    struct rp_npy_header header;
    uint64_t position, samples_end;

    const struct file *file;
    struct progress_counter *counter;
    uint64_t start, samples_start; /* in the file, if the member is stored */
    char name[300];                /* FILE#NAME, for messages */
};

static bool recognise(const struct source *source)
{
    return source->head_size >= 4 &&
           (!memcmp(source->head, "PK\3\4", 4) || !memcmp(source->head, "PK\5\6", 4) /* with no members */);
}

static bool fail_zip(const char *name, zip_error_t *cause, struct rp_error *error)
{
    switch (zip_error_code_zip(cause)) {
    case ZIP_ER_MEMORY:
        return rp_out_of_memory(error);
    case ZIP_ER_NOZIP:
        return rp_fail(error, RP_INVALID, "%s is cut off or damaged: it has no list of members at its end",
                       name);
    case ZIP_ER_OPEN:
    case ZIP_ER_READ:
        return rp_fail(error, RP_FAILED, "cannot read %s: %s", name, zip_error_strerror(cause));
    case ZIP_ER_COMPNOTSUPP:
    case ZIP_ER_ENCRNOTSUPP:
    case ZIP_ER_NOPASSWD:
        return rp_fail(error, RP_INVALID, "cannot read %s: %s", name, zip_error_strerror(cause));
    default:
        return rp_fail(error, RP_INVALID, "%s is damaged: %s", name, zip_error_strerror(cause));
    }
}

/* libzip does not tell where a member lies, but the position of an unbuffered stream does. The archive owns
 * the stream. */
static zip_t *open_archive(const struct file *file, FILE **stream, struct rp_error *error)
{
    if (!(*stream = fopen(file_path(file).text, "rbe"))) {
        file_fail(file, "read", error);
        return NULL;
    }
    setbuf(*stream, NULL);
    zip_error_t cause;
    zip_error_init(&cause);
    zip_source_t *source = zip_source_filep_create(*stream, 0, -1, &cause);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &cause) : NULL;
    if (!archive)
        fail_zip(file->name, &cause, error);
    if (!source)
        fclose(*stream);
    else if (!archive)
        zip_source_free(source);
    zip_error_fini(&cause);
    return archive;
}

static bool read_member(void *from, void *data, size_t size, size_t *got, struct rp_error *error)
{
    struct member *member = from;
    *got = 0;
    for (zip_int64_t moved = 1; moved > 0 && *got < size; *got += (size_t)moved)
        if ((moved = zip_fread(member->stream, (char *)data + *got, rp_min(size - *got, RP_GIB))) < 0)
            return fail_zip(member->name, zip_file_get_error(member->stream), error);
    member->position += *got;
    return true;
}

/* Reads as far as the first sample. Close the member even if this fails. */
static bool open_member(struct member *member, const struct file *file, const char *name, zip_uint64_t index,
                        struct rp_error *error)
{
    snprintf(member->name, sizeof member->name, "%s#%.90s", file->name, name);
    if (zip_stat_index(member->archive, index, 0, &member->status) < 0 ||
        !(member->stream = zip_fopen_index(member->archive, index, 0)))
        return fail_zip(member->name, zip_get_error(member->archive), error);
    return rp_npy_read(read_member, member, member->name, &member->header, error);
}

static void close_member(struct member *member)
{
    if (member->stream)
        zip_fclose(member->stream);
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static bool list_member(struct reader *reader, zip_t *archive, zip_uint64_t index, struct rp_error *error)
{
    static const char finder_folder[] = "__MACOSX/";
    const struct file *file = &reader->source.file;
    const char *path = zip_get_name(archive, index, 0);
    if (!path)
        return fail_zip(file->name, zip_get_error(archive), error);
    if (ends_with(path, "/") || !strncmp(path, finder_folder, strlen(finder_folder)))
        return true;
    if (!ends_with(path, SUFFIX)) {
        struct array_entry *entry = contents_add(&reader->contents, path, NULL, "not a .npy file", error);
        if (entry)
            entry->is_auxiliary = true;
        return entry;
    }

    char *name = strndup(path, strlen(path) - strlen(SUFFIX));
    if (!name)
        return rp_out_of_memory(error);
    struct member member = {.archive = archive};
    const struct rp_npy_header *header = &member.header;
    const bool numeric = open_member(&member, file, name, index, error);
    const rowpipe_array array = array_of_npy(header);
    struct array_entry *entry = NULL;
    if (numeric || header->unreadable)
        entry = contents_add(&reader->contents, name, numeric ? &array : NULL, header->unreadable, error);
    if (entry && !numeric)
        entry->is_auxiliary = strstr(header->unreadable, "strings") || strstr(header->unreadable, "dates");
    close_member(&member);
    free(name);
    return entry;
}

static bool list(struct reader *reader, struct rp_error *error)
{
    FILE *stream;
    zip_t *archive = open_archive(&reader->source.file, &stream, error);
    if (!archive)
        return false;
    bool listed = true;
    for (zip_int64_t index = 0; listed && index < zip_get_num_entries(archive, 0); index++)
        listed = list_member(reader, archive, (zip_uint64_t)index, error);
    zip_discard(archive);
    return listed;
}

/* libzip compares the checksum when it is asked for more than the member has. */
static bool read_to_checksum(struct member *member, struct rp_error *error)
{
    char surplus[16 * RP_KIB];
    for (size_t got = 1; got > 0 && member->position <= member->status.size;)
        if (!read_member(member, surplus, sizeof surplus, &got, error))
            return false;
    return member->position == member->status.size ||
           rp_fail(error, RP_INVALID, "%s is damaged: its size is not the one listed", member->name);
}

static bool read_compressed(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                            struct rp_error *error)
{
    struct member *member = RP_CONTAINER(decoder, struct member, decoder);
    size_t got;
    if (!read_member(member, data, size, &got, error))
        return false;
    if (got < size)
        return rp_fail(error, RP_INVALID, "%s is cut off in its samples", member->name);
    return member->position < member->samples_end || read_to_checksum(member, error);
}

/* libdeflate's checksum is several times as fast as the one that libzip uses. */
static bool check_stored(struct decoder *decoder, struct rp_error *error)
{
    const struct member *member = RP_CONTAINER(decoder, struct member, decoder);
    struct progress_counter *counter = counter_start(member->counter, "checking", member->status.size);
    char buffer[128 * RP_KIB];
    uint32_t checksum = 0;
    for (uint64_t done = 0; done < member->status.size; done += sizeof buffer) {
        const size_t size = rp_min(sizeof buffer, member->status.size - done);
        if (!file_read_at(member->file, member->start + done, buffer, size, error))
            return false;
        checksum = libdeflate_crc32(checksum, buffer, size);
        counter_add(counter, size);
    }
    return checksum == member->status.crc ||
           rp_fail(error, RP_INVALID, "%s is damaged: CRC error", member->name);
}

static bool read_stored(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                        struct rp_error *error)
{
    const struct member *member = RP_CONTAINER(decoder, struct member, decoder);
    return file_read_at(member->file, member->samples_start + offset, data, size, error);
}

static void release(struct decoder *decoder)
{
    struct member *member = RP_CONTAINER(decoder, struct member, decoder);
    close_member(member);
    if (member->archive)
        zip_discard(member->archive);
    free(member);
}

static bool check_size(const struct reader *reader, struct member *member, struct rp_error *error)
{
    const zip_stat_t *status = &member->status;
    const rowpipe_array held = array_of_npy(&member->header), *array = &held;
    const struct rp_shape shape = shape_of(array);
    uint64_t bytes;
    if (!rp_shape_bytes(&shape, type_of(array), &bytes, error)) {
        rp_error_prefix(error, "%s: ", member->name);
        return false;
    }
    member->samples_end = member->position + bytes;

    const bool stored = status->comp_method == ZIP_CM_STORE;
    const uint64_t size =
        stored ? rp_min(rp_min(status->size, status->comp_size), reader->source.size) : status->size;
    if (size < member->samples_end)
        return rp_fail(error, RP_INVALID,
                       "%s is cut off: it holds %" PRIu64 " bytes of samples, but %s needs %" PRIu64,
                       member->name, size - rp_min(size, member->position), array_text(array).text, bytes);
    return stored || reader_check_limit(reader, size, "compressed", error);
}

static bool open_named(struct member *member, const struct file *file, const char *name,
                       struct rp_error *error)
{
    char *path;
    if (asprintf(&path, "%s" SUFFIX, name) < 0)
        return rp_out_of_memory(error);
    const zip_int64_t index = zip_name_locate(member->archive, path, 0);
    free(path);
    return index < 0 ? fail_zip(file->name, zip_get_error(member->archive), error)
                     : open_member(member, file, name, (zip_uint64_t)index, error);
}

static bool begin_reading(struct reader *reader, const struct array_entry *entry, struct rp_error *error)
{
    const struct file *file = &reader->source.file;
    struct member *member = calloc(1, sizeof *member);
    if (!member)
        return rp_out_of_memory(error);
    FILE *stream;
    if (!(member->archive = open_archive(file, &stream, error)) ||
        !open_named(member, file, entry->name, error) || !check_size(reader, member, error)) {
        release(&member->decoder);
        return false;
    }
    const bool stored = member->status.comp_method == ZIP_CM_STORE;
    member->decoder = (struct decoder){
        .prepare = stored ? check_stored : NULL,
        .read = stored ? read_stored : read_compressed,
        .release = release,
        .any_order = stored,
        .concurrent = true,
        .swapped = member->header.big_endian,
    };
    member->file = file;
    member->counter = reader->counter;
    member->samples_start = (uint64_t)ftello(stream);
    member->start = member->samples_start - member->position;
    reader->array = array_of_npy(&member->header);
    return flat_begin_decoding(reader, &member->decoder, error);
}

const struct format npz_format = {
    .name = ".npz",
    .needs_seeking = true,
    .recognise = recognise,
    .list = list,
    .begin_reading = begin_reading,
};
