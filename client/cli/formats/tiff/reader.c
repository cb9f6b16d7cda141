/* A stack of TIFF frames: the pages of one file, or the files of a folder.
 *
 * Every page is checked first. Where each frame's samples lie in the file as they do in the array, which is
 * how cameras write them, they are then read from there in any order. Otherwise libtiff decodes them in turn.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/formats/tiff/frames.h"
#include "client/cli/formats/tiff/metadata.h"
#include "client/cli/formats/tiff/writer.h"
#include "common/util.h"

/* Strips stay as they are stored. */
#define READ_MODE "rc"

struct stack {
    struct decoder decoder;
    struct frame_files files;
    struct page first;
    char first_place[sizeof(struct file)]; /* for messages */
    uint64_t frames;
    uint64_t *starts; /* of each frame's samples, within its file */
    bool compressed;
    uint64_t largest_block;

    struct tiff_file current;
    struct page_decoder pages;
};

static bool recognise(const struct source *source)
{
    return source->is_folder || tiff_has_magic(source->head, source->head_size);
}

static bool is_folder(const struct stack *stack)
{
    return stack->files.source->is_folder;
}

/* Goes to the first frame of a file. */
static bool open_file(struct stack *stack, size_t index, struct rp_error *error)
{
    struct tiff_file *current = &stack->current;
    tiff_close(current);
    const struct file *file = frame_files_open(&stack->files, index, error);
    bool found;
    return file && tiff_open(current, file, READ_MODE, error) && page_find(current, false, &found, error) &&
           (found || rp_fail(error, RP_INVALID, "%s holds only thumbnails", file->name));
}

static bool check_like_first(const struct stack *stack, const struct page *page, struct rp_error *error)
{
    const rowpipe_array *array = &page->array, *first = &stack->first.array;
    if (array->type == first->type && !memcmp(array->shape, first->shape, sizeof array->shape))
        return true;
    rp_error_set(error, RP_INVALID, "it is %s, but %s is %s; all frames must be of one size and type",
                 array_text(array).text, stack->first_place, array_text(first).text);
    return tiff_blame_page(&stack->current, error);
}

static bool add_frame(struct stack *stack, struct rp_error *error)
{
    struct page page;
    if (!page_describe(&stack->current, &page, error))
        return false;
    if (stack->frames == 0) {
        stack->first = page;
        if (is_folder(stack))
            snprintf(stack->first_place, sizeof stack->first_place, "%s", stack->current.file.name);
        else
            snprintf(stack->first_place, sizeof stack->first_place, "page %u", stack->current.page);
    }
    if (!check_like_first(stack, &page, error))
        return false;

    const bool full = (stack->frames & (stack->frames - 1)) == 0; /* the room doubles at each power of two */
    uint64_t *starts =
        full ? reallocarray(stack->starts, 2 * stack->frames + 1, sizeof *starts) : stack->starts;
    if (!starts)
        return rp_out_of_memory(error);
    stack->starts = starts;
    starts[stack->frames++] = page.start;
    stack->decoder.any_order &= page.start && page.swapped == stack->first.swapped;
    stack->compressed |= page.compressed;
    stack->largest_block = rp_max(stack->largest_block, page.block_bytes);
    return true;
}

static bool scan_folder(struct stack *stack, struct rp_shape *shape, struct rp_error *error)
{
    struct tiff_file *current = &stack->current;
    for (size_t index = 0; index < stack->files.count; index++) {
        if (!open_file(stack, index, error) || !add_frame(stack, error))
            return false;
        const struct metadata metadata = metadata_read(current->tiff, &stack->first);
        bool more;
        if (!page_find(current, true, &more, error))
            return false;
        /* A frame that was split from a stack may keep the stack's metadata. */
        if (more || (metadata.frames > 1 && current->size / stack->first.bytes > 1 && metadata.one_directory))
            return rp_fail(error, RP_INVALID, "%s is a stack, but each file of a folder must be one frame",
                           current->file.name);
    }
    *shape = metadata_stack_shape(&stack->first, &(uint64_t){2}, 1);
    shape->extents[0] = stack->frames; /* even if that is 1 */
    return true;
}

static bool scan_file(struct stack *stack, struct rp_shape *shape, struct rp_error *error)
{
    struct tiff_file *current = &stack->current;
    struct page *first = &stack->first;
    if (!open_file(stack, 0, error) || !add_frame(stack, error))
        return false;
    const struct metadata metadata = metadata_read(current->tiff, first);
    for (bool more = true; more;)
        if (!page_find(current, true, &more, error) || (more && !add_frame(stack, error)))
            return false;

    uint64_t held = stack->frames;
    if (held == 1 && metadata.frames > 1 && metadata.one_directory && first->start) {
        held = rp_min(metadata.frames, (current->size - first->start) / first->bytes);
        first->bytes *= held; /* they are read as one long frame */
    }
    if (held < metadata.frames)
        return rp_fail(error, RP_INVALID, "%s is cut off: it claims %" PRIu64 " frames, but holds %" PRIu64,
                       current->file.name, metadata.frames, held);
    *shape = held == metadata.frames ? metadata.shape : metadata_stack_shape(first, &held, 1);
    return true;
}

static bool read_in_place(struct stack *stack, uint64_t frame, uint64_t offset, void *data, size_t size,
                          struct rp_error *error)
{
    const struct file *file = frame_files_open(&stack->files, frame, error);
    return file && file_read_at(file, stack->starts[frame] + offset, data, size, error);
}

static bool begin_frame(struct stack *stack, uint64_t frame, struct rp_error *error)
{
    struct tiff_file *current = &stack->current;
    bool found = true;
    if (frame == 0 || is_folder(stack) ? !open_file(stack, frame, error)
                                       : !page_find(current, true, &found, error))
        return false;
    if (!found)
        return rp_fail(error, RP_INVALID, "%s was cut off while it was being read", current->file.name);
    struct page page;
    return page_describe(current, &page, error) && check_like_first(stack, &page, error) &&
           page_begin(&stack->pages, &page, error);
}

static bool decode(struct stack *stack, uint64_t frame, uint64_t offset, void *data, size_t size,
                   struct rp_error *error)
{
    return (offset > 0 || begin_frame(stack, frame, error)) &&
           page_read(&stack->pages, &stack->current, data, size, error);
}

static bool read_samples(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                         struct rp_error *error)
{
    struct stack *stack = RP_CONTAINER(decoder, struct stack, decoder);
    const uint64_t frame_bytes = stack->first.bytes;
    for (size_t done = 0, part; done < size; done += part) {
        const uint64_t frame = (offset + done) / frame_bytes, within = (offset + done) % frame_bytes;
        part = rp_min(size - done, frame_bytes - within);
        if (!(decoder->any_order ? read_in_place : decode)(stack, frame, within, (char *)data + done, part,
                                                           error))
            return false;
    }
    return true;
}

static bool check_frames(struct decoder *decoder, struct rp_error *error)
{
    return frame_files_check_unchanged(&RP_CONTAINER(decoder, struct stack, decoder)->files, error);
}

static void release(struct decoder *decoder)
{
    struct stack *stack = RP_CONTAINER(decoder, struct stack, decoder);
    page_decoder_free(&stack->pages);
    tiff_close(&stack->current);
    frame_files_close(&stack->files);
    free(stack->starts);
    free(stack);
}

static bool scan(struct reader *reader, struct stack *stack, struct rp_error *error)
{
    struct rp_shape shape;
    if (!frame_files_find(&stack->files, &reader->source, &reader->notes, error) ||
        !(is_folder(stack) ? scan_folder : scan_file)(stack, &shape, error) || !open_file(stack, 0, error))
        return false;
    metadata_note_unapplied(&stack->current, &stack->first, is_folder(stack) ? 1 : stack->frames,
                            &reader->notes);
    tiff_close(&stack->current);
    reader->array = array_of(type_of(&stack->first.array), &shape);
    stack->decoder.swapped = stack->decoder.any_order && stack->first.swapped;
    stack->decoder.concurrent = !is_folder(stack); /* whose files are opened and closed as it is read */
    const uint64_t bytes = rp_max(rowpipe_array_bytes(&reader->array), stack->largest_block);
    return !stack->compressed || reader_check_limit(reader, bytes, "compressed", error);
}

static bool begin_reading(struct reader *reader, const struct array_entry *entry, struct rp_error *error)
{
    struct stack *stack = calloc(1, sizeof *stack);
    if (!stack)
        return rp_out_of_memory(error);
    stack->decoder = (struct decoder){
        .read = read_samples, .check_other_files = check_frames, .release = release, .any_order = true};
    if (scan(reader, stack, error))
        return flat_begin_decoding(reader, &stack->decoder, error);
    release(&stack->decoder);
    return false;
}

const struct format tiff_format = {
    .name = "TIFF",
    .extensions = {".tif", ".tiff"},
    .needs_seeking = true,
    .recognise = recognise,
    .begin_reading = begin_reading,
    .begin_writing = tiff_begin_writing,
};
