/* A JPEG image is grey or RGB, as its pixels are stored: Exif's orientation is not applied. */
#include "client/cli/formats/image/codecs.h"

#include <setjmp.h>

/* These need stdio.h first, and one another in this order. */
#include <jpeglib.h>

#include <jerror.h>

struct decoding {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr handlers;
    jmp_buf failure;
    struct image *image;
    struct rp_error *error;
};

/* Three bytes are too easily met in raw data, so the first segment must lead to a second. */
bool image_is_jpeg(const uint8_t *head, size_t size)
{
    enum { MARK = 0xff, START_OF_IMAGE = 0xd8, LOWEST_SEGMENT = 0xc0 };
    if (size < 6 || head[0] != MARK || head[1] != START_OF_IMAGE || head[2] != MARK ||
        head[3] < LOWEST_SEGMENT)
        return false;
    const size_t second = 4 + ((size_t)head[4] << 8 | head[5]);
    return second < size ? head[second] == MARK : (head[3] & 0xf0) == JPEG_APP0;
}

static void on_error(j_common_ptr jpeg)
{
    struct decoding *decoding = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    if (jpeg->err->msg_code != JWRN_JPEG_EOF)
        clearerr(decoding->image->stream); /* libjpeg reads ahead, so the end is no sign of a cut */
    image_blame(decoding->image, message, decoding->error);
    longjmp(decoding->failure, 1);
}

/* After a warning, libjpeg makes up the pixels that it could not decode. */
static void on_message(j_common_ptr jpeg, int level)
{
    if (level < 0 && jpeg->err->msg_code != JWRN_JFIF_MAJOR)
        on_error(jpeg);
}

static bool decode(struct jpeg_decompress_struct *jpeg, struct image *image, struct rp_error *error)
{
    jpeg_create_decompress(jpeg);
    jpeg_stdio_src(jpeg, image->stream);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space != JCS_GRAYSCALE && jpeg->out_color_space != JCS_RGB)
        return rp_fail(error, RP_INVALID, "%s is neither grey nor RGB; save it as one of those", image->name);
    jpeg_calc_output_dimensions(jpeg);
    const unsigned channels = (unsigned)jpeg->output_components;
    if (!image_describe(image, ROWPIPE_U8, jpeg->output_height, jpeg->output_width, channels, error))
        return false;
    if (!image->samples)
        return true;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = image->samples + (size_t)jpeg->output_scanline * jpeg->output_width * channels;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    return jpeg_finish_decompress(jpeg);
}

static bool try_decoding(struct decoding *decoding)
{
    if (setjmp(decoding->failure))
        return false;
    return decode(&decoding->jpeg, decoding->image, decoding->error);
}

bool image_decode_jpeg(struct image *image, struct rp_error *error)
{
    struct decoding decoding = {.jpeg.client_data = &decoding, .image = image, .error = error};
    decoding.jpeg.err = jpeg_std_error(&decoding.handlers);
    decoding.handlers.error_exit = on_error;
    decoding.handlers.emit_message = on_message;
    const bool decoded = try_decoding(&decoding);
    jpeg_destroy_decompress(&decoding.jpeg);
    return decoded;
}
