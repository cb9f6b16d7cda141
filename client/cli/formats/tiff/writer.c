#include "client/cli/formats/tiff/writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/array/levels.h"
#include "client/cli/array/reorder.h"
#include "client/cli/array/store.h"
#include "client/cli/formats/tiff/file.h"
#include "common/text.h"
#include "common/util.h"
#include "common/value.h"

enum {
    STRIP_BYTES = 256 * RP_KIB, /* or one line, if that is longer */
    PAGE_OVERHEAD = 1024,       /* more than a directory takes, without its list of strips */
    STRIP_OVERHEAD = 16,
    HEADER_BYTES = 8,
    BIG_HEADER_BYTES = 16,
    MOST_PAGES = 1000000, /* libtiff follows few more */
};

struct pages {
    uint64_t count, height, width, strip_height;
    unsigned sample_size;
    uint64_t most_bytes; /* of the file */
};

static struct pages pages_of(const struct writer *writer)
{
    const rowpipe_array *array = &writer->output.result->array;
    struct pages pages = {
        .count = 1,
        .sample_size = rp_type_size((enum rp_type)writer->stored_type),
        .height = array->rank > 1 ? array->shape[array->rank - 2] : 1,
        .width = array->rank > 0 ? array->shape[array->rank - 1] : 1,
    };
    for (unsigned axis = 0; axis + 2 < array->rank; axis++)
        pages.count *= array->shape[axis];
    const uint64_t line_bytes = pages.width * pages.sample_size;
    pages.strip_height = rp_max(1, rp_min(pages.height, STRIP_BYTES / rp_max(1, line_bytes)));
    pages.most_bytes = pages.count * (PAGE_OVERHEAD + pages.height * line_bytes +
                                      rp_divide_up(pages.height, pages.strip_height) * STRIP_OVERHEAD);
    return pages;
}

static bool is_big(const struct pages *pages)
{
    return pages->most_bytes > UINT32_MAX;
}

static uint64_t header_bytes(const struct pages *pages)
{
    return is_big(pages) ? BIG_HEADER_BYTES : HEADER_BYTES;
}

static void to_floats(float *to, const void *from, enum rp_type type, size_t count)
{
    if (type == RP_F32)
        memcpy(to, from, count * sizeof *to);
    else
        for (size_t each = 0; each < count; each++)
            to[each] = (float)rp_value_at(from, type, each);
}

static bool check_range(const float *floats, const double *doubles, size_t count, const struct writer *writer,
                        struct rp_error *error)
{
    for (size_t each = 0; each < count; each++)
        if (isinf(floats[each]) && !isinf(doubles[each]))
            return rp_fail(error, RP_INVALID, "cannot write %s: %g is too large for its float32; use .npy",
                           writer->sink.output.name, doubles[each]);
    return true;
}

static bool set_tags(TIFF *tiff, const struct pages *pages)
{
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)pages->width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)pages->height) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)pages->strip_height) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * pages->sample_size) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 1) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                        pages->sample_size == sizeof(float) ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
}

/* In tifffile's way, so that it and rowpipe give the array back in its own shape. */
static bool note_shape(TIFF *tiff, const rowpipe_array *array)
{
    char text[sizeof(struct rp_shape_text) + 16] = "{\"shape\": [";
    for (unsigned axis = 0; axis < array->rank; axis++)
        rp_append(text, sizeof text, "%s%" PRIu64, axis ? ", " : "", array->shape[axis]);
    rp_append(text, sizeof text, "]}");
    return TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, text);
}

/* In ImageJ's way, which tifffile and rowpipe read too. "unit" is its word for one that it was not told. */
static bool note_volume(TIFF *tiff, const struct output *output)
{
    const uint64_t slices = output->result->array.shape[0];
    char text[160];
    snprintf(text, sizeof text,
             "ImageJ=1.11a\nimages=%" PRIu64 "\nslices=%" PRIu64 "\nunit=%s\nspacing=%.15g\nloop=false\n",
             slices, slices, output->storage.unit.name ? output->storage.unit.name : "unit",
             output->result->slice_step);
    return TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, text);
}

/* A resolution is a fraction of two 32-bit numbers. */
static bool has_resolution(const rowpipe_result *result)
{
    const double across = fabs(result->step), down = fabs(result->down_step);
    return is_volume(result) && fmin(across, down) >= 1.0 / UINT32_MAX && fmax(across, down) <= UINT32_MAX;
}

static bool set_resolution(TIFF *tiff, const rowpipe_result *result)
{
    return !has_resolution(result) || (TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 1 / fabs(result->step)) &&
                                       TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 1 / fabs(result->down_step)) &&
                                       TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_NONE));
}

struct encoder {
    const struct writer *writer;
    const struct file *samples; /* in C order; NULL if they lie in their places already */
    struct pages pages;
    struct tiff_file file;
    void *given, *stored; /* a strip, before and after its conversion */
    struct levels levels; /* with no types, for float32 */
    struct progress_counter *counter;
};

static bool convert_strip(struct encoder *encoder, size_t count, struct rp_error *error)
{
    const enum rp_type type = type_of(&encoder->writer->output.result->array);
    if (encoder->levels.to) {
        levels_convert(&encoder->levels, encoder->stored, encoder->given, count);
        return true;
    }
    to_floats(encoder->stored, encoder->given, type, count);
    return type != RP_F64 || check_range(encoder->stored, encoder->given, count, encoder->writer, error);
}

static bool write_strips(struct encoder *encoder, uint64_t page, struct rp_error *error)
{
    const struct pages *pages = &encoder->pages;
    const enum rp_type type = type_of(&encoder->writer->output.result->array);
    const size_t sample_size = rp_type_size(type);
    for (uint64_t y = 0; y < pages->height; y += pages->strip_height) {
        const uint64_t first = (page * pages->height + y) * pages->width;
        const size_t count = rp_min(pages->strip_height, pages->height - y) * pages->width;
        if (encoder->samples && (!file_read_at(encoder->samples, first * sample_size, encoder->given,
                                               count * sample_size, error) ||
                                 !convert_strip(encoder, count, error)))
            return false;
        const tmsize_t size = (tmsize_t)(count * pages->sample_size);
        encoder->file.skips_writing = !encoder->samples;
        const tmsize_t written =
            TIFFWriteRawStrip(encoder->file.tiff, y / pages->strip_height, encoder->stored, size);
        encoder->file.skips_writing = false;
        if (!tiff_check(&encoder->file, written == size, error))
            return false;
        counter_add(encoder->counter, count * sample_size);
    }
    return true;
}

/* All the samples come first, end to end, and then the directories: a reader that sees the noted shape may
 * take that for granted. libtiff appends each thing at what it is told is the file's size. */
static bool write_pages(struct encoder *encoder, struct rp_error *error)
{
    const struct pages *pages = &encoder->pages;
    struct tiff_file *file = &encoder->file;
    const struct output *output = &encoder->writer->output;
    const uint64_t start = header_bytes(pages),
                   page_bytes = pages->height * pages->width * pages->sample_size;
    uint64_t directories_end = start + pages->count * page_bytes;
    const bool noted = has_resolution(output->result) ? note_volume(file->tiff, output)
                                                      : note_shape(file->tiff, &output->result->array);
    if (!tiff_check(file, noted, error))
        return false;
    for (uint64_t page = 0; page < pages->count; page++, file->page++) {
        file->size = start + page * page_bytes;
        if (!tiff_check(file, set_tags(file->tiff, pages) && set_resolution(file->tiff, output->result),
                        error) ||
            !write_strips(encoder, page, error))
            return false;
        file->size = directories_end;
        if (!tiff_check(file, TIFFWriteDirectory(file->tiff), error))
            return false;
        directories_end = file->size;
    }
    return true;
}

static bool write_file(struct writer *writer, const struct file *samples, const struct file *to,
                       struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    const struct pages pages = pages_of(writer);
    struct encoder encoder = {
        .writer = writer,
        .samples = samples,
        .pages = pages,
        .counter = counter_start(writer->output.counter, "writing", rowpipe_array_bytes(array)),
        .given = malloc(pages.strip_height * pages.width * rp_type_size(type_of(array))),
        .stored = malloc(pages.strip_height * pages.width * pages.sample_size),
    };
    const bool written =
        ((encoder.given && encoder.stored) || rp_out_of_memory(error)) &&
        (!writer->output.storage.level_type || levels_find(&encoder.levels, writer, samples, error)) &&
        tiff_open(&encoder.file, to, is_big(&pages) ? "w8" : "w", error) && write_pages(&encoder, error);
    tiff_close(&encoder.file);
    free(encoder.given);
    free(encoder.stored);
    if (encoder.levels.to)
        levels_remark(&encoder.levels, writer);
    return written;
}

/* libtiff goes back to link each page to the next. */
static bool encode(struct writer *writer, const struct file *samples, struct rp_error *error)
{
    return encode_in_order(writer, samples, false, pages_of(writer).most_bytes, write_file, error);
}

static bool add_directories(struct writer *writer, struct rp_error *error)
{
    return write_file(writer, NULL, &writer->sink.file, error);
}

/* Samples that are stored as they come go straight to their places, which spares a volume a copy in TMPDIR.
 */
static bool begin_samples(struct writer *writer, const struct pages *pages, struct rp_error *error)
{
    static const char room_for_header[BIG_HEADER_BYTES];
    const rowpipe_array *array = &writer->output.result->array;
    if (array->type != ROWPIPE_F32 || writer->stored_type != ROWPIPE_F32 ||
        writer->sink.kind == SINK_STREAM || needs_reordering(array, false) ||
        pieces_need_transposing(&writer->pieces, pages->sample_size))
        return flat_begin_encoding(writer, encode, error);
    const bool begun = flat_begin_writing(writer, room_for_header, header_bytes(pages), error);
    writer->finish = add_directories;
    return begun;
}

bool tiff_begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    const char *name = writer->sink.output.name;
    const enum rp_type level_type = writer->output.storage.level_type;
    writer->stored_type = level_type ? (rowpipe_type)level_type : ROWPIPE_F32;
    const struct pages pages = pages_of(writer);
    if (!writer_check_real(writer, error))
        return false;
    if (pages.count == 0 || pages.height == 0 || pages.width == 0)
        return rp_fail(error, RP_INVALID, "cannot write %s: the result, %s, has no pixels; use .npy", name,
                       array_text(array).text);
    if (pages.count > MOST_PAGES || rp_max(pages.height, pages.width) > INT32_MAX)
        return rp_fail(
            error, RP_LIMIT,
            "cannot write %s: the result is %s, and the limit is %d pages of %d pixels a side; use .npy",
            name, array_text(array).text, MOST_PAGES, INT32_MAX);
    if (is_volume(writer->output.result) && !has_resolution(writer->output.result))
        snprintf(writer->remark, sizeof writer->remark,
                 "the voxel's size is left out, since TIFF cannot hold it; give pixel in another unit");
    return sink_check_room(&writer->sink, pages.most_bytes, error) && begin_samples(writer, &pages, error);
}
