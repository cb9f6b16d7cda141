/* One PNG or JPEG image, by libpng or libjpeg. */
#pragma once

#include <stdio.h>

#include "client/cli/array/api_types.h"

struct image {
    FILE *stream;
    const char *name;
    rowpipe_array array; /* (height, width), and then the channels if there are several */
    uint8_t *samples; /* NULL to read only the header. Otherwise `array` is set, and they have room for it */
};

typedef bool image_decoder(struct image *image, struct rp_error *error);
image_decoder image_decode_png, image_decode_jpeg;

bool image_is_png(const uint8_t *head, size_t size);
bool image_is_jpeg(const uint8_t *head, size_t size);

/* For a decoder that has read the header. Fails if the samples would not fit. */
static inline bool image_describe(struct image *image, rowpipe_type type, uint32_t height, uint32_t width,
                                  unsigned channels, struct rp_error *error)
{
    const rowpipe_array array = {
        .type = type, .rank = channels > 1 ? 3 : 2, .shape = {height, width, channels > 1 ? channels : 0}};
    if (image->samples && rowpipe_array_bytes(&array) != rowpipe_array_bytes(&image->array))
        return rp_fail(error, RP_INVALID, "%s was changed while it was being read", image->name);
    image->array = array;
    return true;
}

static inline void image_blame(const struct image *image, const char *cause, struct rp_error *error)
{
    if (feof(image->stream))
        rp_error_set(error, RP_INVALID, "%s is cut off", image->name);
    else
        rp_error_set(error, RP_INVALID, "%s is damaged, or of a kind that cannot be read: %s", image->name,
                     cause);
}
