#include "client/cli/formats/tiff/page.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "common/util.h"

/* Each takes a tag of its own width, and gives TIFF's default, or else 0, if the page lacks it. */
static uint16_t short_tag(TIFF *tiff, uint32_t tag)
{
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static uint32_t long_tag(TIFF *tiff, uint32_t tag)
{
    uint32_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

bool page_find(struct tiff_file *file, bool skip_current, bool *found, struct rp_error *error)
{
    for (bool skip = skip_current;
         skip || long_tag(file->tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK);
         skip = false) {
        if (TIFFLastDirectory(file->tiff)) {
            *found = false;
            return true;
        }
        file->page++;
        if (!tiff_check(file, TIFFReadDirectory(file->tiff), error))
            return false;
    }
    return *found = true;
}

static bool is_packed(const struct page *page)
{
    return page->bits % 8 != 0;
}

static bool find_type(TIFF *tiff, const struct page *page, enum rp_type *type, struct rp_error *error)
{
    static const struct {
        char kind;
        const char *name;
    } formats[] = {
        [0] = {'?', "unknown"},
        [SAMPLEFORMAT_UINT] = {'u', "unsigned"},
        [SAMPLEFORMAT_INT] = {'i', "signed"},
        [SAMPLEFORMAT_IEEEFP] = {'f', "floating-point"},
        [SAMPLEFORMAT_VOID] = {'u', "untyped"},
        [SAMPLEFORMAT_COMPLEXINT] = {'?', "complex integer"},
        [SAMPLEFORMAT_COMPLEXIEEEFP] = {'c', "complex"},
    };
    const uint16_t tag = short_tag(tiff, TIFFTAG_SAMPLEFORMAT), format = tag < RP_COUNT(formats) ? tag : 0;
    const char kind = formats[format].kind;
    const unsigned bits = kind == 'u' && page->bits < 16 ? rp_round_up(page->bits, 8) : page->bits;
    for (*type = RP_BOOL; *type < RP_TYPE_END; ++*type)
        if (rp_type_info(*type)->kind == kind && 8 * rp_type_size(*type) == bits)
            return true;
    return rp_fail(error, RP_INVALID, "it has %u-bit %s samples, which rowpipe does not read", page->bits,
                   formats[format].name);
}

static bool check_encoding(TIFF *tiff, struct rp_error *error)
{
    const uint16_t colour = short_tag(tiff, TIFFTAG_PHOTOMETRIC);
    const uint16_t compression = short_tag(tiff, TIFFTAG_COMPRESSION);
    if (colour == PHOTOMETRIC_YCBCR || colour == PHOTOMETRIC_LOGL || colour == PHOTOMETRIC_LOGLUV)
        return rp_fail(error, RP_INVALID, "its colours are stored as %s; save it as grey or RGB",
                       colour == PHOTOMETRIC_YCBCR ? "YCbCr" : "LogLuv");
    if (long_tag(tiff, TIFFTAG_IMAGEDEPTH) > 1)
        return rp_fail(error, RP_INVALID, "it is a volume in one page; save it with a page for each frame");
    return TIFFIsCODECConfigured(compression) ||
           rp_fail(error, RP_INVALID, "it uses compression scheme %u, which libtiff cannot decode",
                   compression);
}

static bool measure(TIFF *tiff, struct page *page, struct rp_error *error)
{
    const uint16_t channels = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL);
    const bool separate = short_tag(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const bool tiled = TIFFIsTiled(tiff);
    *page = (struct page){
        .swapped = TIFFIsByteSwapped(tiff),
        .compressed = short_tag(tiff, TIFFTAG_COMPRESSION) != COMPRESSION_NONE,
        .width = long_tag(tiff, TIFFTAG_IMAGEWIDTH),
        .height = long_tag(tiff, TIFFTAG_IMAGELENGTH),
        .block_width = long_tag(tiff, tiled ? TIFFTAG_TILEWIDTH : TIFFTAG_IMAGEWIDTH),
        .block_height = long_tag(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP),
        .planes = separate ? channels : 1,
        .interleaved = separate ? 1 : channels,
        .bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE),
        .block_bytes = tiled ? TIFFTileSize64(tiff) : TIFFStripSize64(tiff),
    };
    struct rp_shape shape = {0};
    if (page->planes > 1)
        shape.extents[shape.rank++] = page->planes;
    shape.extents[shape.rank++] = page->height;
    shape.extents[shape.rank++] = page->width;
    if (page->interleaved > 1)
        shape.extents[shape.rank++] = page->interleaved;

    enum rp_type type;
    if (!find_type(tiff, page, &type, error) || !rp_shape_bytes(&shape, type, &page->bytes, error))
        return false;
    page->array = array_of(type, &shape);
    return (page->bytes && page->block_bytes && page->block_height) ||
           rp_fail(error, RP_INVALID, "it has no pixels");
}

/* A stored line of a block begins on a whole byte. */
static uint64_t block_pitch(const struct page *page)
{
    return rp_divide_up((uint64_t)page->block_width * page->interleaved * page->bits, 8);
}

static bool locate(struct tiff_file *file, struct page *page, struct rp_error *error)
{
    TIFF *tiff = file->tiff;
    const bool tiled = TIFFIsTiled(tiff);
    const char *block_name = tiled ? "tile" : "strip";
    const uint32_t blocks = tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    const uint64_t bands = rp_divide_up(page->height, page->block_height),
                   start = TIFFGetStrileOffset(tiff, 0);
    bool as_array = !page->compressed && !tiled && !is_packed(page) &&
                    short_tag(tiff, TIFFTAG_FILLORDER) == FILLORDER_MSB2LSB;
    uint64_t total = 0;
    for (uint32_t block = 0; block < blocks; block++) {
        const uint64_t offset = TIFFGetStrileOffset(tiff, block),
                       stored = TIFFGetStrileByteCount(tiff, block);
        const uint64_t lines =
            tiled ? page->block_height
                  : rp_min(page->block_height, page->height - block % bands * page->block_height);
        const uint64_t needed = page->compressed ? stored : lines * block_pitch(page);
        if (offset == 0 || stored == 0 || stored < needed)
            return rp_fail(error, RP_INVALID, "%s is damaged at page %u: %s %u is missing or too short",
                           file->file.name, file->page, block_name, block + 1);
        as_array = as_array && offset == start + total;
        total += page->compressed ? 0 : needed;
        if (offset > file->size || needed > file->size - offset || total > file->size)
            return rp_fail(error, RP_INVALID,
                           "%s is cut off at page %u: %s %u needs %" PRIu64 " bytes from byte %" PRIu64
                           ", but the file has %" PRIu64 " in all",
                           file->file.name, file->page, block_name, block + 1, needed, offset, file->size);
    }
    page->start = as_array && total == page->bytes ? start : 0;
    return true;
}

bool page_measure(TIFF *tiff, struct page *page, struct rp_error *error)
{
    return check_encoding(tiff, error) && measure(tiff, page, error);
}

bool page_describe(struct tiff_file *file, struct page *page, struct rp_error *error)
{
    if (!page_measure(file->tiff, page, error))
        return tiff_blame_page(file, error);
    return locate(file, page, error);
}

static size_t pixel_size(const struct page *page)
{
    return (size_t)page->interleaved * rp_type_size(type_of(&page->array));
}

bool page_begin(struct page_decoder *decoder, const struct page *page, struct rp_error *error)
{
    page_decoder_free(decoder);
    *decoder = (struct page_decoder){
        .page = *page,
        .band = malloc(rp_min(page->block_height, page->height) * page->width * pixel_size(page)),
        .block = malloc(page->block_bytes),
    };
    return (decoder->band && decoder->block) || rp_out_of_memory(error);
}

void page_decoder_free(struct page_decoder *decoder)
{
    free(decoder->band);
    free(decoder->block);
}

/* Packed samples have their highest bit first, whatever the file's byte order. */
static void unpack(uint8_t *to, const uint8_t *from, size_t count, unsigned bits)
{
    uint32_t window = 0;
    unsigned waiting = 0;
    for (size_t each = 0; each < count; each++) {
        for (; waiting < bits; waiting += 8)
            window = window << 8 | *from++;
        waiting -= bits;
        const unsigned sample = window >> waiting & ((1u << bits) - 1);
        *to++ = (uint8_t)sample;
        if (bits > 8)
            *to++ = (uint8_t)(sample >> 8);
    }
}

static bool decode_band(struct page_decoder *decoder, struct tiff_file *file, uint32_t lines, uint8_t *band,
                        struct rp_error *error)
{
    const struct page *page = &decoder->page;
    TIFF *tiff = file->tiff;
    const bool tiled = TIFFIsTiled(tiff), direct = !tiled && !is_packed(page);
    const size_t pixel = pixel_size(page), pitch = block_pitch(page);
    for (uint64_t x = 0; x < page->width; x += page->block_width) {
        const tmsize_t size = (tmsize_t)(tiled ? page->block_bytes : lines * pitch);
        const tmsize_t got =
            tiled ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, x, decoder->line, 0, decoder->plane),
                                        decoder->block, size)
                  : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, decoder->line, decoder->plane),
                                         direct ? band : decoder->block, size);
        if (!tiff_check(file, got == size, error))
            return false;

        const size_t pixels = rp_min(page->block_width, page->width - x);
        for (size_t y = 0; !direct && y < lines; y++) {
            uint8_t *to = band + (y * page->width + x) * pixel;
            if (is_packed(page))
                unpack(to, decoder->block + y * pitch, pixels * page->interleaved, page->bits);
            else
                memcpy(to, decoder->block + y * pitch, pixels * pixel);
        }
    }
    decoder->line += lines;
    if (decoder->line == page->height) {
        decoder->line = 0;
        decoder->plane++;
    }
    return true;
}

bool page_read(struct page_decoder *decoder, struct tiff_file *file, void *data, size_t size,
               struct rp_error *error)
{
    const struct page *page = &decoder->page;
    for (size_t done = 0, part; done < size; done += part) {
        uint8_t *to = (uint8_t *)data + done;
        if (decoder->band_used < decoder->band_size) {
            part = rp_min(size - done, decoder->band_size - decoder->band_used);
            memcpy(to, decoder->band + decoder->band_used, part);
            decoder->band_used += part;
            continue;
        }
        /* A band that is wanted whole is decoded where it is wanted. */
        const uint32_t lines = rp_min(page->block_height, page->height - decoder->line);
        decoder->band_size = (size_t)lines * page->width * pixel_size(page);
        decoder->band_used = part = decoder->band_size <= size - done ? decoder->band_size : 0;
        if (!decode_band(decoder, file, lines, part ? to : decoder->band, error))
            return false;
    }
    return true;
}
