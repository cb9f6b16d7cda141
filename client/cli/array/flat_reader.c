#include "client/cli/array/flat.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/store.h"
#include "common/util.h"

/* A pipe may never end, so its surplus is counted only so far. */
#define MOST_SURPLUS RP_GIB

struct flat_reader {
    struct source *source;
    rowpipe_array array;
    struct flat_options options;
    uint64_t header_size, bytes;
    struct decoder *decoder; /* stands in for the source */
    uint64_t decoded;
    struct store store; /* with no file and no decoder while pieces are read in order */
    struct file spool;
    struct decoder of_source; /* for flat_take_decoder */
};

static bool fail_size(const struct flat_reader *flat, uint64_t held, bool or_more, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "%s %s %s%" PRIu64 " bytes of samples, but %s needs %" PRIu64,
                   flat->source->file.name, flat->options.whole_file ? "holds" : "is cut off: it holds",
                   or_more ? "at least " : "", held, array_text(&flat->array).text, flat->bytes);
}

static bool check_end(const struct flat_reader *flat, struct rp_error *error)
{
    struct source *source = flat->source;
    if (flat->decoder)
        return true;
    if (!flat->options.whole_file)
        return !source->gunzip || source_skip(source, UINT64_MAX, error); /* on to the checksum */
    if (!source_skip(source, MOST_SURPLUS, error))
        return false;
    const uint64_t held = source->position - flat->header_size;
    return held == flat->bytes || fail_size(flat, held, held - flat->bytes == MOST_SURPLUS, error);
}

static bool read_next(struct flat_reader *flat, void *data, size_t size, struct rp_error *error)
{
    if (flat->decoder) {
        flat->decoded += size;
        return flat->decoder->read(flat->decoder, flat->decoded - size, data, size, error);
    }
    size_t got;
    if (!source_read(flat->source, data, size, &got, error))
        return false;
    const uint64_t held = flat->source->position - flat->header_size;
    if (got < size)
        return fail_size(flat, held, false, error);
    return held < flat->bytes || check_end(flat, error);
}

/* For all of the array. Filling it is what the counter measures. */
static bool open_spool(const struct reader *reader, struct file *spool, const char *activity,
                       struct rp_error *error)
{
    const struct flat_reader *flat = reader->state;
    const bool opened = file_open_spool(spool, flat->bytes, error);
    spool->counter = counter_start(reader->counter, activity, flat->bytes);
    return opened;
}

static bool spool(struct reader *reader, struct rp_error *error)
{
    struct flat_reader *flat = reader->state;
    if (!open_spool(reader, &flat->spool, "spooling", error))
        return false;
    char buffer[128 * RP_KIB];
    for (uint64_t done = 0; done < flat->bytes; done += sizeof buffer) {
        const size_t size = rp_min(sizeof buffer, flat->bytes - done);
        if (!read_next(flat, buffer, size, error) || !file_write(&flat->spool, buffer, size, error))
            return false;
    }
    flat->spool.counter = NULL;
    flat->store.file = &flat->spool;
    return true;
}

/* Goes on from a new spool, which holds the array rearranged. */
static void move_to(struct flat_reader *flat, const struct file *spool, const struct store *store)
{
    file_close(&flat->spool);
    flat->spool = *spool;
    flat->spool.counter = NULL;
    flat->store = *store;
    flat->store.file = &flat->spool;
}

static bool transpose(struct reader *reader, struct rp_error *error)
{
    struct flat_reader *flat = reader->state;
    struct file spool;
    const struct store after = {&spool,
                                0,
                                flat->store.sample_size,
                                flat->store.layout,
                                .transposed = true,
                                .apart = flat->store.apart};
    const bool done =
        open_spool(reader, &spool, "transposing", error) && store_transpose(&flat->store, &after, error);
    move_to(flat, &spool, &after);
    return done;
}

static bool reverse(struct reader *reader, const struct rp_shape *shape, struct rp_error *error)
{
    struct flat_reader *flat = reader->state;
    struct file spool;
    const struct store after = {&spool, 0, flat->store.sample_size, flat->store.layout,
                                .apart = flat->store.apart};
    const bool done =
        open_spool(reader, &spool, "reordering", error) && store_reverse(&flat->store, &after, shape, error);
    move_to(flat, &spool, &after);
    return done;
}

static bool prepare(struct reader *reader, const struct pieces *pieces, struct rp_error *error)
{
    struct flat_reader *flat = reader->state;
    const struct source *source = &reader->source;
    flat->store.layout = pieces->layout;
    flat->store.apart = pieces->apart;
    if (flat->bytes == 0)
        return check_end(flat, error);
    if (flat->decoder && flat->decoder->prepare && !flat->decoder->prepare(flat->decoder, error))
        return false;

    const struct rp_shape shape = stored_shape(&reader->array);
    const bool reversed = pieces->reversed && shape.rank > 1;
    if (flat->decoder && flat->decoder->any_order) {
        flat->store.decoder = flat->decoder;
    } else if (!flat->decoder && source->seekable) {
        flat->store.file = &source->file;
        flat->store.start = source->start + flat->header_size;
    } else if ((reversed || pieces->scattered || !pieces_are_in_order(pieces)) && !spool(reader, error)) {
        return false;
    }
    reader->repeatable = flat->store.file || flat->store.decoder;
    if (reversed && !reverse(reader, &shape, error))
        return false;
    const bool reads_in_place = !pieces_need_transposing(pieces, flat->store.sample_size) ||
                                (flat->store.file && pieces_take_few_passes(pieces));
    if (!reads_in_place && !transpose(reader, error))
        return false;
    reader->concurrent = flat->store.file || (flat->store.decoder && flat->store.decoder->concurrent);
    return true;
}

static bool read_piece(struct reader *reader, uint64_t first_row, uint64_t rows, void *piece,
                       struct rp_error *error)
{
    struct flat_reader *flat = reader->state;
    const size_t size = rows * flat->store.layout.length * flat->store.sample_size;
    if (reader->repeatable ? !store_read(&flat->store, first_row, rows, piece, error)
                           : !read_next(flat, piece, size, error))
        return false;
    if (flat->options.swapped)
        rp_swap_bytes(piece, size, type_of(&reader->array));
    return true;
}

static bool check_other_files(const struct reader *reader, struct rp_error *error)
{
    struct decoder *decoder = ((const struct flat_reader *)reader->state)->decoder;
    return !decoder || !decoder->check_other_files || decoder->check_other_files(decoder, error);
}

static void release(void *state)
{
    struct flat_reader *flat = state;
    if (flat->decoder)
        flat->decoder->release(flat->decoder);
    file_close(&flat->spool);
    free(flat);
}

static bool begin(struct reader *reader, struct flat_options options, struct decoder *decoder,
                  struct rp_error *error)
{
    struct flat_reader *flat = malloc(sizeof *flat);
    if (!flat)
        return rp_out_of_memory(error);
    *flat = (struct flat_reader){
        .source = &reader->source,
        .array = reader->array,
        .options = options,
        .header_size = reader->source.position,
        .decoder = decoder,
        .store.sample_size = rp_type_size(type_of(&reader->array)),
        .spool.descriptor = -1,
    };
    reader->state = flat;
    reader->prepare = prepare;
    reader->read = read_piece;
    reader->follows_source = !decoder;
    reader->check_other_files = check_other_files;
    reader->release = release;

    const struct rp_shape shape = shape_of(&reader->array);
    if (rp_shape_bytes(&shape, type_of(&reader->array), &flat->bytes, error))
        return true;
    rp_error_prefix(error, "%s: ", reader->source.file.name);
    return false;
}

bool flat_begin_reading(struct reader *reader, struct flat_options options, struct rp_error *error)
{
    const struct source *source = &reader->source;
    if (!begin(reader, options, NULL, error))
        return false;
    if (!source->seekable)
        return true;
    const struct flat_reader *flat = reader->state;
    const uint64_t held = source->size - rp_min(source->size, flat->header_size);
    const bool fits = options.whole_file ? held == flat->bytes : held >= flat->bytes;
    return fits || fail_size(flat, held, false, error);
}

bool flat_begin_decoding(struct reader *reader, struct decoder *decoder, struct rp_error *error)
{
    const bool begun = begin(reader, (struct flat_options){.swapped = decoder->swapped}, decoder, error);
    if (!reader->state)
        decoder->release(decoder);
    return begun;
}

static bool read_source(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                        struct rp_error *error)
{
    struct flat_reader *flat = RP_CONTAINER(decoder, struct flat_reader, of_source);
    const struct source *source = flat->source;
    return decoder->any_order
               ? file_read_at(&source->file, source->start + flat->header_size + offset, data, size, error)
               : read_next(flat, data, size, error);
}

static void release_source(struct decoder *decoder)
{
    free(RP_CONTAINER(decoder, struct flat_reader, of_source));
}

struct decoder *flat_take_decoder(struct reader *reader)
{
    struct flat_reader *flat = reader->state;
    struct decoder *decoder = flat->decoder;
    reader->state = NULL;
    if (decoder) {
        free(flat);
        return decoder;
    }
    flat->of_source = (struct decoder){.read = read_source,
                                       .release = release_source,
                                       .any_order = flat->source->seekable,
                                       .concurrent = flat->source->seekable,
                                       .swapped = flat->options.swapped};
    return &flat->of_source;
}
