#include "client/cli/formats/tiff/metadata.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/tiff/ome.h"
#include "common/util.h"

struct rp_shape metadata_stack_shape(const struct page *page, const uint64_t *axes, size_t count)
{
    struct rp_shape shape = {0};
    for (size_t each = 0; each < count; each++)
        if (axes[each] > 1)
            shape.extents[shape.rank++] = axes[each];
    for (unsigned each = 0; each < page->array.rank; each++)
        shape.extents[shape.rank++] = page->array.shape[each];
    return shape;
}

/* 0 unless the shape is a whole number of pages. */
static uint64_t frames_in(const struct rp_shape *shape, const struct page *page)
{
    uint64_t bytes;
    struct rp_error ignored;
    const bool whole =
        rp_shape_bytes(shape, type_of(&page->array), &bytes, &ignored) && bytes % page->bytes == 0;
    return whole ? bytes / page->bytes : 0;
}

static bool is_imagej(const char *text)
{
    return strncmp(text, "ImageJ=", strlen("ImageJ=")) == 0;
}

static uint64_t count_after(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? strtoull(line + strlen(key), NULL, 10) : 1;
}

static struct metadata from_imagej(const char *text, const struct page *page)
{
    const uint64_t images = count_after(text, "\nimages=");
    const uint64_t axes[] = {count_after(text, "\nframes="), count_after(text, "\nslices="),
                             count_after(text, "\nchannels=")};
    const struct rp_shape hyperstack = metadata_stack_shape(page, axes, RP_COUNT(axes));
    /* Channels that share a page count as an image each. */
    if (page->planes > 1 && axes[2] == page->planes)
        return (struct metadata){images / page->planes, true, metadata_stack_shape(page, axes, 2)};
    return (struct metadata){images, true,
                             frames_in(&hyperstack, page) == images ? hyperstack
                                                                    : metadata_stack_shape(page, &images, 1)};
}

static struct metadata from_tifffile(const char *text, const struct page *page)
{
    json_t *root = json_loads(text, 0, NULL);
    const json_t *extents = json_object_get(root, "shape");
    struct metadata metadata = {.one_directory = json_is_true(json_object_get(root, "truncated"))};
    if (json_is_array(extents) && json_array_size(extents) <= RP_MAX_DIMENSIONS) {
        for (; metadata.shape.rank < json_array_size(extents); metadata.shape.rank++)
            metadata.shape.extents[metadata.shape.rank] =
                (uint64_t)json_integer_value(json_array_get(extents, metadata.shape.rank));
        metadata.frames = frames_in(&metadata.shape, page);
    }
    json_decref(root);
    return metadata;
}

struct metadata metadata_read(TIFF *tiff, const struct page *page)
{
    enum { METAMORPH_PLANES = 33629 }; /* a tag with an item for each frame */
    uint32_t planes;
    const void *items;
    if (TIFFFindField(tiff, METAMORPH_PLANES, TIFF_ANY) &&
        TIFFGetField(tiff, METAMORPH_PLANES, &planes, &items))
        return (struct metadata){planes, true, metadata_stack_shape(page, &(uint64_t){planes}, 1)};

    const char *text;
    if (!TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text))
        return (struct metadata){0};
    return is_imagej(text) ? from_imagej(text, page) : from_tifffile(text, page);
}

/* ImageJ has no signed 16-bit samples. It adds 32768 to them, and calibrates that away with a straight line.
 */
static void note_calibration(const char *text, const char *file_name, struct rp_notes *notes)
{
    enum { STRAIGHT_LINE = 0 };
    if (!strstr(text, "\ncf="))
        return;
    const char *offset_line = strstr(text, "\nc0="), *scale_line = strstr(text, "\nc1=");
    if (count_after(text, "\ncf=") != STRAIGHT_LINE || !offset_line || !scale_line) {
        rp_note(notes, "%s: its values are read as stored, without ImageJ's calibration", file_name);
        return;
    }
    const double offset = strtod(offset_line + strlen("\nc0="), NULL),
                 scale = strtod(scale_line + strlen("\nc1="), NULL);
    if (offset != 0 || scale != 1)
        rp_note(notes,
                "%s: its values are read as stored; 'mul %.15g | add %.15g' applies ImageJ's calibration",
                file_name, scale, offset);
}

static bool lies_in_order(const struct series *series)
{
    for (const struct page_run *run = series->runs; run < series->runs + series->run_count; run++)
        if (run->file || run->page != run->frame)
            return false;
    return true;
}

static void note_ome_series(const char *text, const char *file_name, uint64_t frames, struct rp_notes *notes)
{
    struct series_list images;
    if (ome_parse(text, basename(file_name), &images, &(struct rp_error){0}) && images.count) {
        const struct series *first = images.all;
        if (images.count > 1)
            rp_note(notes,
                    "%s: all %" PRIu64 " pages lie along one axis, but its OME metadata has %zu images; "
                    "#series1 is the first, and `rowpipe info` lists the others",
                    file_name, frames, images.count);
        else if (first->axes.rank > 1 || !lies_in_order(first))
            rp_note(notes,
                    "%s: all %" PRIu64
                    " pages lie along one axis, but by its OME metadata an image has T=%" PRIu64
                    ", Z=%" PRIu64 " and C=%" PRIu64 "; #series1 is that image",
                    file_name, frames, first->times, first->slices, first->channels);
    }
    series_list_free(&images);
}

void metadata_note_unapplied(const struct tiff_file *file, uint64_t frames, struct rp_notes *notes)
{
    const char *text;
    if (!TIFFGetField(file->tiff, TIFFTAG_IMAGEDESCRIPTION, &text))
        return;
    if (is_imagej(text))
        note_calibration(text, file->file.name, notes);
    else if (frames > 1 && ome_recognise(text))
        note_ome_series(text, file->file.name, frames, notes);
}

bool metadata_series_array(const struct series *series, const struct page *page, rowpipe_array *array,
                           struct rp_error *error)
{
    if (series->width && (series->width != page->width || series->height != page->height))
        return rp_fail(error, RP_INVALID,
                       "has pages of %" PRIu32 " x %" PRIu32 ", but %" PRIu64 " x %" PRIu64
                       " in its OME metadata",
                       page->height, page->width, series->height, series->width);
    if (series->axes.rank + page->array.rank > RP_MAX_DIMENSIONS)
        return rp_fail(error, RP_LIMIT, "has more axes than the limit of %d", RP_MAX_DIMENSIONS);
    const struct rp_shape shape = series->whole.rank
                                      ? series->whole
                                      : metadata_stack_shape(page, series->axes.extents, series->axes.rank);
    *array = array_of(type_of(&page->array), &shape);
    return true;
}
