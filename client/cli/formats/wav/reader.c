/* WAV, as (channels, samples). Interleaved channels are that array in Fortran order, so libsndfile finds the
 * samples, and they are read where they lie, unscaled. */
#include <endian.h>
#include <inttypes.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/cli/array/flat.h"
#include "client/cli/formats/wav/writer.h"
#include "common/util.h"

struct encoding {
    int subtype;
    enum rp_type type;
    unsigned size; /* in the file */
};

static const struct encoding encodings[] = {
    {SF_FORMAT_PCM_U8, RP_U8, 1},  {SF_FORMAT_PCM_16, RP_I16, 2}, {SF_FORMAT_PCM_24, RP_I32, 3},
    {SF_FORMAT_PCM_32, RP_I32, 4}, {SF_FORMAT_FLOAT, RP_F32, 4},  {SF_FORMAT_DOUBLE, RP_F64, 8},
};

struct wav {
    struct decoder decoder;
    const struct file *file;
    uint64_t start; /* of the first sample */
    bool big_endian;
};

static bool begins_with(const struct source *source, const char *magic)
{
    return !memcmp(source->head, magic, 4);
}

static bool recognise(const struct source *source)
{
    return source->head_size >= 12 && !memcmp(source->head + 8, "WAVE", 4) &&
           (begins_with(source, "RIFF") || begins_with(source, "RIFX") || begins_with(source, "RF64"));
}

enum { BATCH = 16384 }; /* of 24-bit samples */

/* Each sample is loaded with the byte after it, which there must be room for. */
static void widen_24_bits(void *data, uint8_t *packed, size_t count, bool big_endian)
{
    packed[3 * count] = 0;
    for (size_t each = 0; each < count; each++) {
        uint32_t word;
        memcpy(&word, packed + 3 * each, sizeof word);
        const int32_t sample = (int32_t)(big_endian ? be32toh(word) : word << 8) >> 8;
        memcpy((char *)data + 4 * each, &sample, sizeof sample);
    }
}

static bool read_24_bits(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                         struct rp_error *error)
{
    const struct wav *wav = RP_CONTAINER(decoder, struct wav, decoder);
    uint8_t packed[3 * BATCH + 1];
    for (size_t done = 0, count; (count = rp_min(BATCH, size / 4 - done)); done += count) {
        if (!file_read_at(wav->file, wav->start + 3 * (offset / 4 + done), packed, 3 * count, error))
            return false;
        widen_24_bits((char *)data + 4 * done, packed, count, wav->big_endian);
    }
    return true;
}

static void release(struct decoder *decoder)
{
    free(RP_CONTAINER(decoder, struct wav, decoder));
}

static bool read_header(struct wav *wav, SF_INFO *info, struct rp_error *error)
{
    const struct file *file = wav->file;
    /* libsndfile closes its descriptor on failure. A duplicate shares the position. */
    const int duplicate = lseek(file->descriptor, 0, SEEK_SET) < 0 ? -1 : dup(file->descriptor);
    if (duplicate < 0)
        return file_fail(file, "read", error);
    SNDFILE *sound = sf_open_fd(duplicate, SFM_READ, info, SF_TRUE);
    if (!sound)
        return rp_fail(error, RP_INVALID, "%s has a WAV header that cannot be read: %s", file->name,
                       sf_strerror(NULL));
    sf_seek(sound, 0, SEEK_SET);
    wav->start = (uint64_t)lseek(file->descriptor, 0, SEEK_CUR);
    sf_close(sound);
    return true;
}

static const struct encoding *find_encoding(const SF_INFO *info, const char *name, struct rp_error *error)
{
    SF_FORMAT_INFO subtype = {.format = info->format & SF_FORMAT_SUBMASK, .name = "an unknown encoding"};
    for (size_t each = 0; each < RP_COUNT(encodings); each++)
        if (encodings[each].subtype == subtype.format)
            return &encodings[each];
    sf_command(NULL, SFC_GET_FORMAT_INFO, &subtype, sizeof subtype);
    rp_error_set(error, RP_INVALID, "%s is compressed as %s; save it as PCM or floating point", name,
                 subtype.name ? subtype.name : "an unknown encoding");
    return NULL;
}

static bool fail_cut_off(const char *name, uint64_t held, uint64_t claimed, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID,
                   "%s is cut off: it holds %" PRIu64 " bytes of samples, but its header claims %" PRIu64,
                   name, held, claimed);
}

static bool fail_wrong_header(const char *name, uint64_t held, uint64_t claimed, uint64_t start,
                              struct rp_error *error)
{
    return rp_fail(error, RP_INVALID,
                   "%s has a wrong header: it claims %" PRIu64 " bytes of samples, but %" PRIu64
                   " follow; read them as raw data, with --offset %" PRIu64,
                   name, claimed, held, start);
}

enum { RF64_LENGTH_AT = 28 };

/* A program that writes to a pipe puts the most that it believes a header can hold: about 2 GiB, or 4. */
static bool is_placeholder(uint64_t length)
{
    enum { SLACK = 8192 }; /* sox stays a page below, and rounds down to whole frames */
    return length == UINT32_MAX || (length >= 2 * RP_GIB - SLACK && length <= 2 * RP_GIB);
}

/* libsndfile makes do with whatever part of the samples is there, so the header's own count is fetched. */
static bool check_length(struct reader *reader, const struct wav *wav, uint64_t found, struct rp_error *error)
{
    const struct source *source = &reader->source;
    const char *name = source->file.name;
    const uint64_t held = source->size - rp_min(wav->start, source->size);
    struct {
        char name[4];
        uint32_t length;
    } chunk = {0};
    if (!file_read_at(wav->file, wav->start - sizeof chunk, &chunk, sizeof chunk, error))
        return false;
    if (memcmp(chunk.name, "data", sizeof chunk.name) != 0)
        return rp_fail(error, RP_INVALID, "%s is cut off or damaged in its header", name);

    uint64_t claimed = wav->big_endian ? be32toh(chunk.length) : chunk.length;
    if (begins_with(source, "RF64"))
        memcpy(&claimed, source->head + RF64_LENGTH_AT, sizeof claimed);
    else if (claimed == UINT32_MAX || (is_placeholder(claimed) && claimed > held))
        claimed = held - (held == found + 1 && found % 2); /* a byte pads an odd length */
    else if (is_placeholder(claimed) && held > claimed + RP_MIB)
        rp_note(&reader->notes,
                "%s: its header's length may be a placeholder, and %" PRIu64
                " more bytes follow; all can be read as raw data, with --offset %" PRIu64,
                name, held - claimed, wav->start);

    if (claimed > held)
        return fail_cut_off(name, held, claimed, error);
    /* A recorder that was stopped leaves a count of 0, and one that passes 4 GiB wraps round. */
    if ((claimed == 0 && held > 0) || held - claimed > UINT32_MAX)
        return fail_wrong_header(name, held, claimed, wav->start, error);
    return claimed == found ||
           rp_fail(error, RP_INVALID,
                   "%s is damaged: its %" PRIu64 " bytes of samples do not fill every channel", name,
                   claimed);
}

static void describe(struct reader *reader, const SF_INFO *info, const struct encoding *encoding,
                     uint64_t frames)
{
    reader->array = (rowpipe_array){.type = (rowpipe_type)encoding->type,
                                    .rank = 2,
                                    .shape = {(uint64_t)info->channels, frames},
                                    .fortran = true};
    reader->coordinates = (struct file_coordinates){.axes = 1 << 1, .step = 1.0 / info->samplerate};
}

static bool begin_reading(struct reader *reader, const struct array_entry *entry, struct rp_error *error)
{
    const struct source *source = &reader->source;
    struct wav found = {.file = &source->file, .big_endian = begins_with(source, "RIFX")};
    SF_INFO info = {0};
    if (!read_header(&found, &info, error))
        return false;
    const struct encoding *encoding = find_encoding(&info, source->file.name, error);
    if (!encoding ||
        !check_length(reader, &found, (uint64_t)info.frames * info.channels * encoding->size, error))
        return false;

    describe(reader, &info, encoding, (uint64_t)info.frames);
    if (encoding->size == rp_type_size(encoding->type))
        return source_skip(&reader->source, found.start, error) &&
               flat_begin_reading(reader, (struct flat_options){.swapped = found.big_endian}, error);

    struct wav *wav = malloc(sizeof *wav);
    if (!wav)
        return rp_out_of_memory(error);
    *wav = found;
    wav->decoder = (struct decoder){.read = read_24_bits, .release = release, .any_order = true};
    return flat_begin_decoding(reader, &wav->decoder, error);
}

/* ---- From a pipe, as it comes ---- */

struct piped_wav {
    uint64_t start;
    uint64_t claimed; /* bytes of samples; UINT64_MAX if its writer could not know */
    bool has_24_bits;
};

static bool check_piped_end(struct source *source, const struct piped_wav *wav, struct rp_error *error)
{
    if (wav->claimed == UINT64_MAX)
        return true;
    if (!source_skip(source, UINT64_C(1) << 32, error))
        return false;
    const uint64_t held = source->position - wav->start;
    if (held < wav->claimed)
        return fail_cut_off(source->file.name, held, wav->claimed, error);
    return held - wav->claimed <= UINT32_MAX ||
           fail_wrong_header(source->file.name, held, wav->claimed, wav->start, error);
}

static bool read_some_24_bits(struct source *source, void *data, size_t most, size_t *got,
                              struct rp_error *error)
{
    uint8_t packed[3 * BATCH + 1];
    size_t some, rest;
    if (!source_read_some(source, packed, rp_min(most, sizeof packed - 1), &some, error) ||
        !source_read(source, packed + some, rp_round_up(some, 3) - some, &rest, error))
        return false;
    widen_24_bits(data, packed, (some + rest) / 3, false);
    *got = (some + rest) / 3 * 4;
    return true;
}

static bool read_some(struct reader *reader, void *data, size_t size, size_t *got, struct rp_error *error)
{
    const struct piped_wav *wav = reader->state;
    struct source *source = &reader->source;
    if (!source->position && !source_skip(source, wav->start, error))
        return false;
    const uint64_t left = wav->claimed - (source->position - wav->start);
    if (wav->has_24_bits ? !read_some_24_bits(source, data, rp_min(left, size / 4 * 3), got, error)
                         : !source_read_some(source, data, rp_min(left, size), got, error))
        return false;
    return *got || check_piped_end(source, wav, error);
}

static uint64_t claimed_by_head(const struct source *source, uint64_t start)
{
    uint32_t length;
    uint64_t claimed;
    memcpy(&length, source->head + start - sizeof length, sizeof length);
    memcpy(&claimed, source->head + RF64_LENGTH_AT, sizeof claimed);
    if (begins_with(source, "RF64"))
        return claimed ? claimed : UINT64_MAX;
    return is_placeholder(length) ? UINT64_MAX : length;
}

/* libsndfile seeks, so it gets the head as a file. Whatever is amiss is left for begin_reading to tell. */
static bool begin_endless(struct reader *reader)
{
    enum { CHUNK_HEADER_BYTES = 8 };
    const struct source *source = &reader->source;
    struct rp_error ignored;
    struct file head = {.descriptor = memfd_create("head", MFD_CLOEXEC)};
    struct wav found = {.file = &head};
    SF_INFO info = {0};
    const bool has_header = !begins_with(source, "RIFX") && head.descriptor >= 0 &&
                            file_write(&head, source->head, source->head_size, &ignored) &&
                            read_header(&found, &info, &ignored) && found.start >= CHUNK_HEADER_BYTES &&
                            found.start <= source->head_size &&
                            !memcmp(source->head + found.start - CHUNK_HEADER_BYTES, "data", 4);
    file_close(&head);
    const struct encoding *encoding = has_header ? find_encoding(&info, "", &ignored) : NULL;
    const uint64_t claimed = encoding ? claimed_by_head(source, found.start) : 0;
    struct piped_wav *wav = claimed ? malloc(sizeof *wav) : NULL;
    if (!wav)
        return false;
    *wav = (struct piped_wav){found.start, claimed, encoding->size == 3};
    describe(reader, &info, encoding, ENDLESS_LENGTH);
    reader->state = wav;
    reader->release = free;
    reader->read_some = read_some;
    reader->endless_axis = 1;
    return true;
}

const struct format wav_format = {
    .name = "WAV",
    .extensions = {".wav"},
    .needs_seeking = true,
    .recognise = recognise,
    .begin_reading = begin_reading,
    .begin_endless = begin_endless,
    .begin_writing = wav_begin_writing,
    .check_endless = wav_check_endless,
};
