#include "client/cli/formats/tiff/notes.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bridge.h"
#include "common/util.h"

struct rp_shape notes_stack_shape(const struct page *page, const uint64_t *axes, size_t count)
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

static uint64_t imagej_count(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? strtoull(line + strlen(key), NULL, 10) : 1;
}

static struct notes from_imagej(const char *text, const struct page *page)
{
    const uint64_t images = imagej_count(text, "\nimages=");
    const uint64_t axes[] = {imagej_count(text, "\nframes="), imagej_count(text, "\nslices="),
                             imagej_count(text, "\nchannels=")};
    const struct rp_shape hyperstack = notes_stack_shape(page, axes, RP_COUNT(axes));
    /* Channels that share a page count as an image each. */
    if (page->planes > 1 && axes[2] == page->planes)
        return (struct notes){images / page->planes, true, notes_stack_shape(page, axes, 2)};
    return (struct notes){images, true,
                          frames_in(&hyperstack, page) == images ? hyperstack
                                                                 : notes_stack_shape(page, &images, 1)};
}

static struct notes from_tifffile(const char *text, const struct page *page)
{
    json_t *root = json_loads(text, 0, NULL);
    const json_t *extents = json_object_get(root, "shape");
    struct notes notes = {.one_directory = json_is_true(json_object_get(root, "truncated"))};
    if (json_is_array(extents) && json_array_size(extents) <= RP_MAX_DIMENSIONS) {
        for (; notes.shape.rank < json_array_size(extents); notes.shape.rank++)
            notes.shape.extents[notes.shape.rank] =
                (uint64_t)json_integer_value(json_array_get(extents, notes.shape.rank));
        notes.frames = frames_in(&notes.shape, page);
    }
    json_decref(root);
    return notes;
}

struct notes notes_read(TIFF *tiff, const struct page *page)
{
    enum { METAMORPH_PLANES = 33629 }; /* a tag with an item for each frame */
    uint32_t planes;
    const void *items;
    if (TIFFFindField(tiff, METAMORPH_PLANES, TIFF_ANY) &&
        TIFFGetField(tiff, METAMORPH_PLANES, &planes, &items))
        return (struct notes){planes, true, notes_stack_shape(page, &(uint64_t){planes}, 1)};

    const char *text;
    if (!TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text))
        return (struct notes){0};
    return strncmp(text, "ImageJ=", strlen("ImageJ=")) == 0 ? from_imagej(text, page)
                                                            : from_tifffile(text, page);
}
