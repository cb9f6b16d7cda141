/* WAV, as (channels, samples). Interleaved channels are that array in Fortran order, so libsndfile finds the
 * samples, and they are read where they lie, unscaled. */
#include <endian.h>
#include <inttypes.h>
#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/array/flat.h"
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

static bool read_24_bits(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                         struct rp_error *error)
{
    enum { BATCH = 16384 };
    const struct wav *wav = RP_CONTAINER(decoder, struct wav, decoder);
    const bool big_endian = wav->big_endian;
    uint8_t packed[3 * BATCH + 1]; /* each sample is loaded with the byte after it */
    for (size_t done = 0, count; (count = rp_min(BATCH, size / 4 - done)); done += count) {
        if (!file_read_at(wav->file, wav->start + 3 * (offset / 4 + done), packed, 3 * count, error))
            return false;
        packed[3 * count] = 0;
        for (size_t each = 0; each < count; each++) {
            uint32_t word;
            memcpy(&word, packed + 3 * each, sizeof word);
            const int32_t sample = (int32_t)(big_endian ? be32toh(word) : word << 8) >> 8;
            memcpy((char *)data + 4 * (done + each), &sample, sizeof sample);
        }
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

/* libsndfile makes do with whatever part of the samples is there, so the header's own count is fetched. */
static bool check_length(const struct source *source, const struct wav *wav, uint64_t found,
                         struct rp_error *error)
{
    enum { RF64_LENGTH_AT = 28 };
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
    else if (claimed == UINT32_MAX) /* written to a pipe, by a program that could not know */
        claimed = held;

    if (claimed > held)
        return rp_fail(error, RP_INVALID,
                       "%s is cut off: it holds %" PRIu64 " bytes of samples, but its header claims %" PRIu64,
                       name, held, claimed);
    /* A recorder that was stopped leaves a count of 0, and one that passes 4 GiB wraps round. */
    if ((claimed == 0 && held > 0) || held - claimed > UINT32_MAX)
        return rp_fail(error, RP_INVALID,
                       "%s has a wrong header: it claims %" PRIu64 " bytes of samples, but %" PRIu64
                       " follow; read them as raw data, with --offset %" PRIu64,
                       name, claimed, held, wav->start);
    return claimed == found ||
           rp_fail(error, RP_INVALID,
                   "%s is damaged: its %" PRIu64 " bytes of samples do not fill every channel", name,
                   claimed);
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
        !check_length(source, &found, (uint64_t)info.frames * info.channels * encoding->size, error))
        return false;

    reader->array = (rowpipe_array){.type = (rowpipe_type)encoding->type,
                                    .rank = 2,
                                    .shape = {(uint64_t)info.channels, (uint64_t)info.frames},
                                    .fortran = true};
    reader->coordinates = (struct file_coordinates){.axes = 1 << 1, .step = 1.0 / info.samplerate};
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

const struct format wav_format = {
    .name = "WAV",
    .needs_seeking = true,
    .recognise = recognise,
    .begin_reading = begin_reading,
};
