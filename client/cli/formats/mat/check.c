/* Checks that each part of a version 4 or 5 file holds what its header claims. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "client/cli/formats/mat/mat.h"
#include "client/cli/io/mapping.h"
#include "common/util.h"

enum { V4_HEADER_SIZE = 20, MOST_DEPTH = 64, BEST_DEFLATE_RATIO = 1032 };

struct bytes {
    const uint8_t *data;
    uint64_t size;
    bool swapped;
};

static uint32_t word_at(struct bytes bytes, size_t index)
{
    uint32_t word;
    memcpy(&word, bytes.data + index * sizeof word, sizeof word);
    return bytes.swapped ? __builtin_bswap32(word) : word;
}

static struct bytes after(struct bytes bytes, uint64_t size)
{
    size = rp_min(size, bytes.size);
    return (struct bytes){bytes.data + size, bytes.size - size, bytes.swapped};
}

/* Stops at a size that no file has. */
static uint64_t times(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : rp_min(product, INT64_MAX);
}

/* ---- Version 4 ---- */

/* With its header, or 0 if there is none. The format has no signature, so every field must make sense. */
static uint64_t v4_variable_size(struct bytes rest)
{
    static const unsigned sample_sizes[] = {8, 4, 4, 2, 2, 1};
    if (rest.size <= V4_HEADER_SIZE)
        return 0;
    rest.swapped = false;
    rest.swapped = word_at(rest, 0) > UINT16_MAX;
    /* The decimal digits tell the byte order, nothing, the precision, and whether it is text or sparse. */
    const uint32_t digits = word_at(rest, 0) - (rest.swapped ? 1000 : 0);
    const uint32_t is_complex = word_at(rest, 3), name_size = word_at(rest, 4);
    const struct bytes name = after(rest, V4_HEADER_SIZE);
    if (digits / 10 >= RP_COUNT(sample_sizes) || digits % 10 > 2 || is_complex > 1 ||
        !isalpha(name.data[0]) || strnlen((const char *)name.data, name.size) + 1 != name_size)
        return 0;
    const uint64_t samples = times(word_at(rest, 1), word_at(rest, 2));
    return V4_HEADER_SIZE + name_size + times(samples, sample_sizes[digits / 10] << is_complex);
}

static bool fail_cut_off(const struct source *source, uint64_t at, uint64_t claimed, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID,
                   "%s is cut off: the variable at byte %" PRIu64 " needs %" PRIu64 " bytes, and %" PRIu64
                   " are left",
                   source->file.name, at, claimed, source->size - at);
}

static bool fail_damaged(const struct source *source, uint64_t at, const char *cause, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "%s is damaged in the variable at byte %" PRIu64 ": %s",
                   source->file.name, at, cause);
}

static bool check_v4(const struct source *source, struct bytes file, struct rp_error *error)
{
    for (uint64_t at = 0, size; at < file.size; at += size) {
        if (!(size = v4_variable_size(after(file, at))))
            return fail_damaged(source, at, "its header makes no sense", error);
        if (size > file.size - at)
            return fail_cut_off(source, at, size, error);
    }
    return true;
}

enum mat_ft mat_version(const struct source *source)
{
    const uint8_t *mark = source->head + MAT_VERSION_AT;
    if (source->head_size >= MAT_HEADER_SIZE) {
        if (!memcmp(mark, "\0\1IM", 4) || !memcmp(mark, "\1\0MI", 4))
            return MAT_FT_MAT5;
        if (!memcmp(mark, "\0\2IM", 4) || !memcmp(mark, "\2\0MI", 4))
            return MAT_FT_MAT73;
    }
    return v4_variable_size((struct bytes){source->head, source->head_size}) ? MAT_FT_MAT4 : MAT_FT_UNDEFINED;
}

/* ---- Version 5. A check returns NULL, or what is wrong. ---- */

struct element {
    uint32_t type; /* 0 if it does not fit */
    struct bytes body;
};

static struct element take(struct bytes *rest)
{
    const struct element none = {.body.data = rest->data};
    if (rest->size < MAT_TAG_SIZE)
        return none;
    const uint32_t first = word_at(*rest, 0);
    const bool is_small = first >> 16; /* then its body is the tag's second word */
    const uint64_t size = is_small ? first >> 16 : word_at(*rest, 1);
    struct element element = {first & UINT16_MAX, after(*rest, is_small ? 4 : MAT_TAG_SIZE)};
    if (size > (is_small ? 4 : element.body.size))
        return none;
    element.body.size = size;
    const uint64_t padded = element.type == MAT_T_COMPRESSED ? size : rp_round_up(size, MAT_TAG_SIZE);
    *rest = after(*rest, MAT_TAG_SIZE + (is_small ? 0 : padded));
    return element;
}

static const char *check_samples(struct bytes *rest, uint64_t count)
{
    const struct element part = take(rest);
    const size_t size = part.type <= MAT_T_UINT64 ? Mat_SizeOf((enum matio_types)part.type) : 0;
    if (!size)
        return "its samples are missing, or of no known type";
    return part.body.size == times(count, size) ? NULL : "its shape does not match the samples that it holds";
}

static const char *check_matrix(struct element matrix, unsigned depth);

static const char *check_members(struct bytes rest, uint64_t count, unsigned depth)
{
    const char *wrong = NULL;
    while (!wrong && count-- > 0)
        wrong = check_matrix(take(&rest), depth + 1);
    return wrong;
}

static const char *check_struct(struct bytes rest, uint64_t count, unsigned depth)
{
    const struct element width = take(&rest), names = take(&rest);
    const uint32_t name_size = width.body.size == 4 ? word_at(width.body, 0) : 0;
    if (width.body.size != 4 || !names.type || (names.body.size && !name_size))
        return "a struct's field names make no sense";
    const uint64_t fields = names.body.size ? names.body.size / name_size : 0;
    return check_members(rest, times(count, fields), depth);
}

static const char *check_matrix(struct element matrix, unsigned depth)
{
    if (matrix.type != MAT_T_MATRIX)
        return "an array is missing, or longer than what holds it";
    if (depth > MOST_DEPTH)
        return "its structs and cells nest more than 64 deep";
    struct bytes rest = matrix.body;
    if (rest.size == 0 && depth > 0) /* a field or cell that was never set */
        return NULL;
    const struct element flags = take(&rest), shape = take(&rest), name = take(&rest);
    if (flags.type != MAT_T_UINT32 || flags.body.size != 8 || !name.type)
        return "an array's header makes no sense";
    const uint8_t class = (uint8_t)word_at(flags.body, 0);
    if (class == MAT_C_OPAQUE) /* it has no shape */
        return NULL;
    if (class == MAT_C_EMPTY || class > MAT_C_OPAQUE || shape.type != MAT_T_INT32 || shape.body.size < 8 ||
        shape.body.size % 4 || name.type != MAT_T_INT8)
        return "an array's class, shape or name makes no sense";

    uint64_t count = 1;
    for (size_t axis = 0; axis < shape.body.size / 4; axis++)
        count = times(count, word_at(shape.body, axis));
    if (class == MAT_C_CELL || class == MAT_C_FUNCTION)
        return check_members(rest, count, depth);
    if (class == MAT_C_STRUCT)
        return check_struct(rest, count, depth);
    if (class < MAT_C_DOUBLE)
        return NULL;
    const char *wrong = check_samples(&rest, count);
    if (!wrong && word_at(flags.body, 0) & MAT_F_COMPLEX)
        wrong = check_samples(&rest, count);
    return wrong ? wrong : rest.size ? "it holds more samples than its header tells of" : NULL;
}

static bool check_variable(struct reader *reader, uint64_t at, struct element variable,
                           struct rp_error *error)
{
    const char *wrong = check_matrix(variable, 0);
    if (wrong)
        return fail_damaged(&reader->source, at, wrong, error);
    const struct element flags = take(&variable.body), second = take(&variable.body);
    if ((uint8_t)word_at(flags.body, 0) != MAT_C_OPAQUE)
        return true;
    char name[64] = "";
    memcpy(name, second.body.data, rp_min(second.body.size, sizeof name - 1));
    take(&variable.body); /* the kind of class */
    const struct bytes class = take(&variable.body).body;
    struct array_entry *entry = contents_add(&reader->contents, name, NULL, "an object", error);
    if (entry)
        entry->is_auxiliary = class.size == strlen("string") && !memcmp(class.data, "string", class.size);
    return entry;
}

/* ---- Compressed variables ---- */

/* The size of what is inside, from its tag; 0 if that cannot be so. */
static uint64_t unpacked_size(struct bytes packed)
{
    uint8_t tag[MAT_TAG_SIZE] = {0};
    uLongf size = sizeof tag;
    uncompress(tag, &size, packed.data, packed.size);
    const uint64_t claimed = MAT_TAG_SIZE + (uint64_t)word_at((struct bytes){tag, size, packed.swapped}, 1);
    return size == sizeof tag && claimed / BEST_DEFLATE_RATIO <= packed.size ? claimed : 0;
}

/* Finds a cut before any work is done. `size` is that of the whole file, or 0 if nothing is compressed. */
static bool measure(const struct source *source, struct bytes file, uint64_t *size, struct rp_error *error)
{
    bool compressed = false;
    *size = MAT_HEADER_SIZE;
    for (struct bytes rest = after(file, MAT_HEADER_SIZE); rest.size > 0;) {
        const uint64_t at = file.size - rest.size;
        const uint64_t claimed = MAT_TAG_SIZE + (rest.size < MAT_TAG_SIZE ? 0 : (uint64_t)word_at(rest, 1));
        if (claimed > rest.size)
            return fail_cut_off(source, at, claimed, error);
        const struct element variable = take(&rest);
        if (variable.type != MAT_T_MATRIX && variable.type != MAT_T_COMPRESSED)
            return fail_damaged(source, at, "its tag makes no sense", error);
        const uint64_t inside = variable.type == MAT_T_MATRIX ? claimed : unpacked_size(variable.body);
        if (!inside)
            return fail_damaged(source, at, "its compressed data is corrupt", error);
        compressed |= variable.type == MAT_T_COMPRESSED;
        *size += inside;
    }
    *size = compressed ? *size : 0;
    return true;
}

static bool inflate_whole(struct bytes packed, uint8_t *out, uint64_t size)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    const bool whole = inflater && libdeflate_zlib_decompress(inflater, packed.data, packed.size, out, size,
                                                              NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return whole;
}

/* With `out`, it also makes a copy there in which nothing is compressed. Only a file that has changed since
 * it was measured needs more than `room` bytes. */
static bool check_variables(struct reader *reader, struct bytes file, uint8_t *out, uint64_t room,
                            struct rp_error *error)
{
    uint64_t used = MAT_HEADER_SIZE;
    if (out)
        memcpy(out, file.data, used);
    for (struct bytes rest = after(file, MAT_HEADER_SIZE); rest.size > 0;) {
        const uint64_t at = file.size - rest.size;
        struct element variable = take(&rest);
        if (out) {
            const bool compressed = variable.type == MAT_T_COMPRESSED;
            const uint64_t size =
                compressed ? unpacked_size(variable.body) : MAT_TAG_SIZE + variable.body.size;
            if (size > room - used || (compressed && !inflate_whole(variable.body, out + used, size)))
                return fail_damaged(&reader->source, at, "its compressed data is corrupt", error);
            if (compressed)
                variable = take(&(struct bytes){out + used, size, file.swapped});
            else
                memcpy(out + used, file.data + at, rp_min(size, file.size - at));
            used += size;
        }
        if (!check_variable(reader, at, variable, error))
            return false;
    }
    return true;
}

static bool unpack(struct reader *reader, struct bytes file, uint64_t size, struct file *spool,
                   struct rp_error *error)
{
    if (!reader_check_limit(reader, size, "compressed", error) || !file_open_spool(spool, size, error))
        return false;
    if ((errno = posix_fallocate(spool->descriptor, 0, (off_t)size))) /* or a full disk would be a signal */
        return file_fail(spool, "write", error);
    uint8_t *out = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, spool->descriptor, 0);
    if (out == MAP_FAILED)
        return file_fail(spool, "write", error);
    const bool checked = check_variables(reader, file, out, size, error);
    munmap(out, size);
    return checked;
}

static bool check_v5(struct reader *reader, struct bytes file, struct rp_error *error)
{
    struct source *source = &reader->source;
    uint64_t size;
    file.swapped = file.data[MAT_HEADER_SIZE - 1] == 'I';
    if (!measure(source, file, &size, error))
        return false;
    if (!size)
        return check_variables(reader, file, NULL, 0, error);
    struct file spool = {.descriptor = -1};
    const bool unpacked = unpack(reader, file, size, &spool, error);
    return source_move_to_spool(source, &spool, size, error) && unpacked;
}

bool mat_check(struct reader *reader, struct rp_error *error)
{
    const struct source *source = &reader->source;
    const void *data = file_map(&source->file, source->size, error);
    if (!data)
        return false;
    const struct bytes file = {data, source->size};
    const bool checked =
        mat_version(source) == MAT_FT_MAT4 ? check_v4(source, file, error) : check_v5(reader, file, error);
    /* A change to the file is the true cause of any damage that was found. */
    return file_unmap(&source->file, error) &&
           fingerprint_check(&source->fingerprint, &source->file, error) && checked;
}
