#include "client/cli/formats/raw_samples.h"

#include <stdlib.h>
#include <strings.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/formats/registry.h"
#include "common/text.h"
#include "common/util.h"

enum { BATCH_BYTES = 64 * RP_KIB }; /* of stored samples */

/* Cuts an ending off the name, with any underscore before it. */
static bool cut_ending(char *name, const char *ending)
{
    const size_t length = strlen(name), size = strlen(ending);
    if (length <= size || strcasecmp(name + length - size, ending) != 0)
        return false;
    name[length - size - (name[length - size - 1] == '_')] = '\0';
    return true;
}

bool raw_type_parse(const char *name, enum rp_type *type, struct raw_encoding *encoding,
                    struct rp_error *error)
{
    static const struct {
        const char *name;
        enum rp_type type, part_type;
    } pairs[] = {{"ci8", RP_C64, RP_I8},   {"cu8", RP_C64, RP_U8},    {"ci16", RP_C64, RP_I16},
                 {"cu16", RP_C64, RP_U16}, {"ci32", RP_C128, RP_I32}, {"cf32", RP_C64},
                 {"cf64", RP_C128}};
    char stem[32];
    snprintf(stem, sizeof stem, "%s", name);
    *encoding = (struct raw_encoding){.big_endian = cut_ending(stem, "be")};
    if (!encoding->big_endian)
        cut_ending(stem, "le");
    for (size_t each = 0; each < RP_COUNT(pairs); each++) {
        if (!strcasecmp(stem, pairs[each].name)) {
            *type = pairs[each].type;
            encoding->part_type = pairs[each].part_type;
            return true;
        }
    }
    if (rp_type_parse(stem, type, error) || rp_type_parse(name, type, error))
        return true;
    rp_append(error->message, sizeof error->message,
              "; raw input may also be ci8, cu8, ci16, cu16 or ci32, and big-endian, as in i16be");
    return false;
}

static unsigned stored_size(enum rp_type type, struct raw_encoding encoding)
{
    return encoding.part_type ? 2 * rp_type_size(encoding.part_type) : rp_type_size(type);
}

uint64_t raw_bytes(const rowpipe_array *array, struct raw_encoding encoding)
{
    return samples_in(array) * stored_size(type_of(array), encoding);
}

bool raw_check_bare(const struct source *source, const char *words, struct rp_error *error)
{
    const struct format *format = format_to_read(source);
    return !format || format->is_text ||
           rp_fail(error, RP_INVALID, "%s is %s, not raw data; leave out %s", source->file.name, format->name,
                   words);
}

#define WIDEN(Part, Real)                                              \
    for (size_t each = 0; each < size / sizeof(Part); each++) {        \
        Part part;                                                     \
        memcpy(&part, stored + each * sizeof part, sizeof part);       \
        memcpy(to + each * sizeof(Real), &(Real){part}, sizeof(Real)); \
    }

/* Converts `size` bytes of whole samples, and spoils the stored ones. */
static void decode(char *restrict to, char *restrict stored, size_t size, enum rp_type type,
                   struct raw_encoding encoding)
{
    if (encoding.big_endian)
        rp_swap_bytes(stored, size, encoding.part_type ? encoding.part_type : type);
    switch (encoding.part_type) {
    case RP_I8:
        WIDEN(int8_t, float)
        break;
    case RP_U8:
        WIDEN(uint8_t, float)
        break;
    case RP_I16:
        WIDEN(int16_t, float)
        break;
    case RP_U16:
        WIDEN(uint16_t, float)
        break;
    case RP_I32:
        WIDEN(int32_t, double)
        break;
    default:
        memcpy(to, stored, size);
    }
}

/* ---- Of a known length ---- */

struct pair_decoder {
    struct decoder decoder;
    struct decoder *parts;
    enum rp_type type;
    struct raw_encoding encoding;
};

static bool read_pairs(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                       struct rp_error *error)
{
    const struct pair_decoder *pairs = RP_CONTAINER(decoder, struct pair_decoder, decoder);
    const size_t growth = rp_type_size(pairs->type) / stored_size(pairs->type, pairs->encoding);
    _Alignas(double) char stored[BATCH_BYTES];
    for (size_t done = 0, some; (some = rp_min(sizeof stored, size / growth - done)); done += some) {
        if (!pairs->parts->read(pairs->parts, offset / growth + done, stored, some, error))
            return false;
        decode((char *)data + done * growth, stored, some, pairs->type, pairs->encoding);
    }
    return true;
}

static void release(struct decoder *decoder)
{
    struct pair_decoder *pairs = RP_CONTAINER(decoder, struct pair_decoder, decoder);
    pairs->parts->release(pairs->parts);
    free(pairs);
}

/* The integers, as an array of their own. */
static rowpipe_array parts_of(rowpipe_array array, enum rp_type part_type)
{
    array.type = (rowpipe_type)part_type;
    if (array.rank < RP_MAX_DIMENSIONS)
        array.shape[array.rank++] = 1;
    array.shape[array.rank - 1] *= 2;
    return array;
}

bool raw_begin_reading(struct reader *reader, struct raw_encoding encoding, struct rp_error *error)
{
    const rowpipe_array array = reader->array;
    if (!encoding.part_type)
        return flat_begin_reading(
            reader, (struct flat_options){.swapped = encoding.big_endian, .whole_file = true}, error);

    reader->array = parts_of(array, encoding.part_type);
    if (!flat_begin_reading(reader, (struct flat_options){.whole_file = true}, error))
        return false;
    struct pair_decoder *pairs = malloc(sizeof *pairs);
    if (!pairs)
        return rp_out_of_memory(error);
    struct decoder *parts = flat_take_decoder(reader);
    *pairs = (struct pair_decoder){{.read = read_pairs,
                                    .release = release,
                                    .any_order = parts->any_order,
                                    .concurrent = parts->concurrent},
                                   parts,
                                   type_of(&array),
                                   encoding};
    reader->array = array;
    const bool begun = flat_begin_decoding(reader, &pairs->decoder, error);
    reader->follows_source = true;
    return begun;
}

/* ---- As it comes ---- */

/* Fewer first bytes than these may match a format's by chance. */
enum { TELLING_BYTES = 8 };

struct endless_reader {
    struct raw_encoding encoding;
    const char *words;
};

/* A pipe's first bytes were not waited for when it was opened, so they are checked here. */
static bool read_stored(struct reader *reader, void *data, size_t size, size_t *got, struct rp_error *error)
{
    const struct endless_reader *endless = reader->state;
    struct source *source = &reader->source;
    const bool is_first = source->is_pipe && !source->position;
    return source_read_some(source, data, size, got, error) &&
           (!is_first || source->head_size < TELLING_BYTES || raw_check_bare(source, endless->words, error));
}

static bool read_some(struct reader *reader, void *data, size_t size, size_t *got, struct rp_error *error)
{
    const struct raw_encoding encoding = ((const struct endless_reader *)reader->state)->encoding;
    struct source *source = &reader->source;
    if (reader->follows_source)
        return read_stored(reader, data, size, got, error);

    const enum rp_type type = type_of(&reader->array);
    const size_t sample_size = stored_size(type, encoding), growth = rp_type_size(type) / sample_size;
    _Alignas(double) char stored[BATCH_BYTES];
    size_t some, rest;
    if (!read_stored(reader, stored, rp_min(sizeof stored, size / growth), &some, error) ||
        !source_read(source, stored + some, rp_round_up(some, sample_size) - some, &rest, error))
        return false;
    /* A last sample that is cut off stays so, and is reported as for any other type. */
    const size_t stray = (some + rest) % sample_size, whole = some + rest - stray;
    decode(data, stored, whole, type, encoding);
    memset((char *)data + whole * growth, 0, stray * growth);
    *got = (whole + stray) * growth;
    return true;
}

bool raw_begin_endless(struct reader *reader, struct raw_encoding encoding, const char *words,
                       struct rp_error *error)
{
    struct endless_reader *endless = reader->state = malloc(sizeof *endless);
    if (!endless)
        return rp_out_of_memory(error);
    *endless = (struct endless_reader){encoding, words};
    reader->follows_source = !encoding.part_type && !encoding.big_endian;
    reader->release = free;
    reader->read_some = read_some;
    return true;
}
