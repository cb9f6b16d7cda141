/* Every header is checked first. Then each frame that is needed is decoded whole, one at a time. */
#include "client/cli/formats/image/reader.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/cli/array/flat.h"
#include "client/cli/formats/image/codecs.h"
#include "common/util.h"

extern const struct format jpeg_image_format, png_image_format;

struct images {
    struct decoder decoder;
    struct frame_files files;
    struct image first;
    uint8_t *samples;
    size_t held; /* which frame those are, counted from 1 */
};

static bool read_image(struct images *images, size_t index, struct image *image, struct rp_error *error)
{
    const struct file *file = frame_files_open(&images->files, index, error);
    if (!file)
        return false;
    struct file copy = *file;
    copy.descriptor = dup(file->descriptor);
    if (copy.descriptor < 0 || !(image->stream = fdopen(copy.descriptor, "r"))) {
        file_fail(file, "read", error);
        file_close(&copy);
        return false;
    }
    rewind(image->stream);
    image->name = file->name;
    const bool read = (images->files.kind == FRAMES_PNG ? image_decode_png : image_decode_jpeg)(image, error);
    fclose(image->stream);
    return read;
}

static bool read_samples(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                         struct rp_error *error)
{
    struct images *images = RP_CONTAINER(decoder, struct images, decoder);
    const uint64_t frame_bytes = rowpipe_array_bytes(&images->first.array);
    for (size_t done = 0, some; done < size; done += some) {
        const uint64_t frame = (offset + done) / frame_bytes, within = (offset + done) % frame_bytes;
        struct image image = {.array = images->first.array, .samples = images->samples};
        if (images->held != frame + 1 && !read_image(images, frame, &image, error))
            return false;
        images->held = frame + 1;
        some = rp_min(size - done, frame_bytes - within);
        memcpy((char *)data + done, images->samples + within, some);
    }
    return true;
}

static bool prepare(struct decoder *decoder, struct rp_error *error)
{
    struct images *images = RP_CONTAINER(decoder, struct images, decoder);
    return (images->samples = malloc(rowpipe_array_bytes(&images->first.array))) || rp_out_of_memory(error);
}

static bool check_frames(struct decoder *decoder, struct rp_error *error)
{
    return frame_files_check_unchanged(&RP_CONTAINER(decoder, struct images, decoder)->files, error);
}

static void release(struct decoder *decoder)
{
    struct images *images = RP_CONTAINER(decoder, struct images, decoder);
    frame_files_close(&images->files);
    free(images->samples);
    free(images);
}

static bool check_like_first(const struct image *image, const struct image *first, struct rp_error *error)
{
    return (image->array.type == first->array.type &&
            !memcmp(image->array.shape, first->array.shape, sizeof image->array.shape)) ||
           rp_fail(error, RP_INVALID,
                   "%s is %s, but %s is %s; all frames must be of one size and type, so choose some as "
                   "FOLDER#PATTERN",
                   image->name, array_text(&image->array).text, first->name, array_text(&first->array).text);
}

static bool scan(struct reader *reader, struct images *images, struct rp_error *error)
{
    if (!read_image(images, 0, &images->first, error))
        return false;
    for (size_t index = 1; index < images->files.count; index++) {
        struct image image = {0};
        if (!read_image(images, index, &image, error) || !check_like_first(&image, &images->first, error))
            return false;
    }
    const rowpipe_array *frame = &images->first.array;
    reader->array = *frame;
    if (reader->source.is_folder) {
        reader->array.rank++;
        reader->array.shape[0] = images->files.count;
        memcpy(reader->array.shape + 1, frame->shape, frame->rank * sizeof *frame->shape);
    }
    return reader_check_limit(reader, rp_max(reader_wanted_bytes(reader), rowpipe_array_bytes(frame)),
                              "compressed", error);
}

bool image_begin_stack(struct reader *reader, struct frame_files files, struct rp_error *error)
{
    reader->format = files.kind == FRAMES_PNG ? &png_image_format : &jpeg_image_format;
    struct images *images = calloc(1, sizeof *images);
    if (!images) {
        frame_files_close(&files);
        return rp_out_of_memory(error);
    }
    images->files = files;
    images->decoder = (struct decoder){.read = read_samples,
                                       .release = release,
                                       .prepare = prepare,
                                       .check_other_files = check_frames,
                                       .skips = true};
    if (scan(reader, images, error))
        return flat_begin_decoding(reader, &images->decoder, error);
    release(&images->decoder);
    return false;
}

static bool recognise_png(const struct source *source)
{
    return image_is_png(source->head, source->head_size);
}

static bool recognise_jpeg(const struct source *source)
{
    return image_is_jpeg(source->head, source->head_size);
}

static bool begin_reading(struct reader *reader, const struct array_entry *entry, struct rp_error *error)
{
    struct frame_files files = frame_files_single(&reader->source);
    files.kind = reader->format == &png_image_format ? FRAMES_PNG : FRAMES_JPEG;
    return image_begin_stack(reader, files, error);
}

const struct format png_image_format = {
    .name = "PNG", .needs_seeking = true, .recognise = recognise_png, .begin_reading = begin_reading};

const struct format jpeg_image_format = {
    .name = "JPEG", .needs_seeking = true, .recognise = recognise_jpeg, .begin_reading = begin_reading};
