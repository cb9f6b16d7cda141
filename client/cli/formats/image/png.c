/* Values are as stored, with no gamma or scaling. Only a palette is applied, since programs that shrink PNG
 * files give one to any image with few enough colours. */
#include <png.h>

#include "client/cli/formats/image/codecs.h"

struct decoding {
    struct image *image;
    struct rp_error *error;
};

bool image_is_png(const uint8_t *head, size_t size)
{
    enum { SIGNATURE_BYTES = 8 };
    return size >= SIGNATURE_BYTES && png_sig_cmp(head, 0, SIGNATURE_BYTES) == 0;
}

static void on_error(png_structp png, png_const_charp message)
{
    const struct decoding *decoding = png_get_error_ptr(png);
    image_blame(decoding->image, message, decoding->error);
    png_longjmp(png, 1);
}

/* Warnings are about chunks that hold no samples, such as colour profiles. */
static void on_warning(png_structp png, png_const_charp message)
{
}

static void apply_palette(png_structp png, png_infop info)
{
    png_colorp palette = NULL;
    int count = 0;
    png_get_PLTE(png, info, &palette, &count);
    bool is_grey = true;
    for (int each = 0; each < count; each++)
        is_grey &= palette[each].red == palette[each].green && palette[each].red == palette[each].blue;
    png_set_palette_to_rgb(png);
    png_set_strip_alpha(png);
    if (is_grey)
        png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, -1, -1);
}

static bool decode(png_structp png, png_infop info, struct image *image, struct rp_error *error)
{
    png_init_io(png, image->stream);
    png_read_info(png, info);
    if (png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE)
        apply_palette(png, info);
    png_set_packing(png);
    png_set_swap(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    const uint32_t height = png_get_image_height(png, info);
    if (!image_describe(image, png_get_bit_depth(png, info) == 16 ? ROWPIPE_U16 : ROWPIPE_U8, height,
                        png_get_image_width(png, info), png_get_channels(png, info), error))
        return false;
    if (!image->samples)
        return true;
    for (int pass = 0; pass < passes; pass++)
        for (uint32_t row = 0; row < height; row++)
            png_read_row(png, image->samples + row * png_get_rowbytes(png, info), NULL);
    png_read_end(png, NULL);
    return true;
}

static bool try_decoding(png_structp png, png_infop info, struct image *image, struct rp_error *error)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    return decode(png, info, image, error);
}

bool image_decode_png(struct image *image, struct rp_error *error)
{
    struct decoding decoding = {image, error};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &decoding, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    const bool decoded = info ? try_decoding(png, info, image, error) : rp_out_of_memory(error);
    png_destroy_read_struct(&png, &info, NULL);
    return decoded;
}
