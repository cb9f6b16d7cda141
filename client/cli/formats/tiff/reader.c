/* A stack of TIFF frames: the pages of one file, of all the files of a folder, or of a series.
 *
 * Every page is checked first. Where each frame's samples lie in the file as they do in the array, which is
 * how cameras write them, they are then read from there in any order. Otherwise libtiff decodes them in turn.
 */
#include "client/cli/formats/tiff/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/formats/tiff/metadata.h"
#include "common/util.h"

extern const struct format tiff_format;

/* A page holds one frame, or several that lie end to end behind it. */
struct page_place {
    uint64_t first_frame;
    uint64_t start; /* of its samples, within its file */
    size_t file;
    unsigned number; /* in that file */
    uint64_t directory;
};

struct stack {
    struct decoder decoder;
    struct frame_files files;
    struct source *folder; /* opened here, for a series that has pages in other files */
    struct page first;
    char first_place[sizeof(struct file)]; /* for messages */
    uint64_t frames;
    struct page_place *places;
    size_t place_count;
    bool compressed;
    uint64_t largest_block;

    struct tiff_file current;
    size_t current_file;
    struct page_decoder pages;
    const struct page_place *decoding;
    uint64_t decoded; /* bytes of that page */
};

static bool is_folder(const struct stack *stack)
{
    return stack->files.source->is_folder;
}

/* Goes to the first frame of a file. */
static bool open_file(struct stack *stack, size_t index, struct rp_error *error)
{
    struct tiff_file *current = &stack->current;
    tiff_close(current);
    stack->current_file = index;
    const struct file *file = frame_files_open(&stack->files, index, error);
    bool found;
    return file && tiff_open(current, file, TIFF_READ_MODE, error) &&
           page_find(current, false, &found, error) &&
           (found || rp_fail(error, RP_INVALID, "%s holds only thumbnails", file->name));
}

static bool check_like_first(const struct stack *stack, const struct page *page, struct rp_error *error)
{
    const rowpipe_array *array = &page->array, *first = &stack->first.array;
    if (array->type == first->type && !memcmp(array->shape, first->shape, sizeof array->shape))
        return true;
    rp_error_set(error, RP_INVALID, "it is %s, but %s is %s; all frames must be of one size and type%s",
                 array_text(array).text, stack->first_place, array_text(first).text,
                 is_folder(stack) ? "" : ", but `rowpipe info` lists the file's series, from #series1 on");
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

    struct page_place *places = grow_by_one(stack->places, stack->place_count, sizeof *places);
    if (!places)
        return rp_out_of_memory(error);
    stack->places = places;
    places[stack->place_count++] =
        (struct page_place){stack->frames++, page.start, stack->current_file, stack->current.page,
                            TIFFCurrentDirOffset(stack->current.tiff)};
    stack->decoder.any_order &= page.start && page.swapped == stack->first.swapped;
    stack->compressed |= page.compressed;
    stack->largest_block = rp_max(stack->largest_block, page.block_bytes);
    return true;
}

/* Adds the frames of one file. `metadata` is what it says of them. */
static bool add_file(struct stack *stack, size_t index, struct metadata *metadata, struct rp_error *error)
{
    struct tiff_file *current = &stack->current;
    const uint64_t before = stack->frames;
    if (!open_file(stack, index, error) || !add_frame(stack, error))
        return false;
    *metadata = metadata_read(current->tiff, &stack->first);
    for (bool more = true; more;)
        if (!page_find(current, true, &more, error) || (more && !add_frame(stack, error)))
            return false;

    uint64_t held = stack->frames - before;
    const uint64_t start = stack->places[stack->place_count - 1].start;
    if (held == 1 && metadata->frames > 1 && metadata->one_directory && start)
        held = rp_min(metadata->frames, (current->size - start) / stack->first.bytes);
    stack->frames = before + held;
    /* A frame that was split from a stack may keep the stack's metadata. */
    return held >= metadata->frames || (held == 1 && is_folder(stack)) ||
           rp_fail(error, RP_INVALID, "%s is cut off: it claims %" PRIu64 " frames, but holds %" PRIu64,
                   current->file.name, metadata->frames, held);
}

static bool scan_folder(struct stack *stack, struct rp_shape *shape, struct rp_error *error)
{
    const char *folder = stack->files.source->file.name;
    bool has_more_axes = false;
    for (size_t index = 0; index < stack->files.count; index++) {
        const uint64_t before = stack->frames;
        struct metadata metadata;
        if (!add_file(stack, index, &metadata, error))
            return false;
        has_more_axes |= stack->frames - before > 1 && metadata.frames &&
                         metadata.shape.rank > stack->first.array.rank + 1;
    }
    if (has_more_axes)
        rp_note(stack->files.notes,
                "%s: all %" PRIu64 " pages lie along one axis, though its files give them more", folder,
                stack->frames);
    *shape = metadata_stack_shape(&stack->first, &(uint64_t){2}, 1);
    shape->extents[0] = stack->frames; /* even if that is 1 */
    return stack->decoder.any_order || stack->frames == stack->place_count ||
           rp_fail(error, RP_INVALID,
                   "%s has a file with many frames behind one page, which joins only files that are stored "
                   "alike; choose some as FOLDER#PATTERN",
                   folder);
}

static bool scan_file(struct stack *stack, struct rp_shape *shape, struct rp_error *error)
{
    struct metadata metadata;
    if (!add_file(stack, 0, &metadata, error))
        return false;
    *shape = stack->frames == metadata.frames ? metadata.shape
                                              : metadata_stack_shape(&stack->first, &stack->frames, 1);
    return true;
}

static const struct page_place *place_of(const struct stack *stack, uint64_t frame)
{
    size_t low = 0;
    for (size_t high = stack->place_count; high - low > 1;) {
        const size_t middle = low + (high - low) / 2;
        *(stack->places[middle].first_frame <= frame ? &low : &high) = middle;
    }
    return &stack->places[low];
}

static bool read_in_place(struct stack *stack, const struct page_place *place, uint64_t offset, void *data,
                          size_t size, struct rp_error *error)
{
    const struct file *file = frame_files_open(&stack->files, place->file, error);
    return file && file_read_at(file, place->start + offset, data, size, error);
}

static bool begin_page(struct stack *stack, const struct page_place *place, struct rp_error *error)
{
    struct tiff_file *current = &stack->current;
    if ((!stack->decoding || place->file != stack->current_file) && !open_file(stack, place->file, error))
        return false;
    if (!tiff_go_to(current, place->number, place->directory, error))
        return false;
    stack->decoding = place;
    stack->decoded = 0;
    struct page page;
    return page_describe(current, &page, error) && check_like_first(stack, &page, error) &&
           page_begin(&stack->pages, &page, error);
}

static bool decode(struct stack *stack, const struct page_place *place, uint64_t offset, void *data,
                   size_t size, struct rp_error *error)
{
    if (place != stack->decoding && !begin_page(stack, place, error))
        return false;
    char unwanted[16 * RP_KIB];
    for (size_t some; stack->decoded < offset; stack->decoded += some) {
        some = rp_min(sizeof unwanted, offset - stack->decoded);
        if (!page_read(&stack->pages, &stack->current, unwanted, some, error))
            return false;
    }
    stack->decoded += size;
    return page_read(&stack->pages, &stack->current, data, size, error);
}

static bool read_samples(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                         struct rp_error *error)
{
    struct stack *stack = RP_CONTAINER(decoder, struct stack, decoder);
    const uint64_t frame_bytes = stack->first.bytes;
    for (size_t done = 0, some; done < size; done += some) {
        const uint64_t at = offset + done;
        const struct page_place *place = place_of(stack, at / frame_bytes);
        const uint64_t end =
            place + 1 < stack->places + stack->place_count ? place[1].first_frame : stack->frames;
        some = rp_min(size - done, end * frame_bytes - at);
        if (!(decoder->any_order ? read_in_place : decode)(
                stack, place, at - place->first_frame * frame_bytes, (char *)data + done, some, error))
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
    if (stack->folder)
        source_close(stack->folder);
    free(stack->folder);
    free(stack->places);
    free(stack);
}

static bool scan(struct reader *reader, struct stack *stack, struct rp_error *error)
{
    struct rp_shape shape;
    if (!(is_folder(stack) ? scan_folder : scan_file)(stack, &shape, error) || !open_file(stack, 0, error))
        return false;
    size_t first_pages = 1;
    while (first_pages < stack->place_count && stack->places[first_pages].file == 0)
        first_pages++;
    metadata_note_unapplied(&stack->current, first_pages, &reader->notes);
    reader->array = array_of(type_of(&stack->first.array), &shape);
    return true;
}

/* The reader's array is set. */
static bool finish_scan(struct reader *reader, struct stack *stack, struct rp_error *error)
{
    tiff_close(&stack->current);
    stack->decoder.swapped = stack->decoder.any_order && stack->first.swapped;
    stack->decoder.concurrent = !is_folder(stack); /* whose files are opened and closed as it is read */
    const uint64_t bytes = rp_max(reader_wanted_bytes(reader), stack->largest_block);
    return !stack->compressed || reader_check_limit(reader, bytes, "compressed", error);
}

static struct stack *new_stack(struct frame_files files, struct rp_error *error)
{
    struct stack *stack = calloc(1, sizeof *stack);
    if (!stack) {
        frame_files_close(&files);
        rp_out_of_memory(error);
        return NULL;
    }
    stack->files = files;
    stack->decoder = (struct decoder){.read = read_samples,
                                      .check_other_files = check_frames,
                                      .release = release,
                                      .any_order = true,
                                      .skips = true};
    return stack;
}

static bool begin_decoding(struct reader *reader, struct stack *stack, bool is_scanned,
                           struct rp_error *error)
{
    if (is_scanned && finish_scan(reader, stack, error))
        return flat_begin_decoding(reader, &stack->decoder, error);
    release(&stack->decoder);
    return false;
}

bool tiff_begin_stack(struct reader *reader, struct frame_files files, struct rp_error *error)
{
    reader->format = &tiff_format;
    struct stack *stack = new_stack(files, error);
    return stack && begin_decoding(reader, stack, scan(reader, stack, error), error);
}

/* ---- A series ---- */

static int compare_files(const void *left, const void *right)
{
    const struct page_run *one = left, *other = right;
    return strcmp(one->file ? one->file : "", other->file ? other->file : "");
}

static int compare_places(const void *left, const void *right)
{
    const struct page_place *one = left, *other = right;
    return (one->first_frame > other->first_frame) - (one->first_frame < other->first_frame);
}

/* The runs are in the order of their files. */
static bool open_folder(struct stack *stack, struct reader *reader, const struct series *series,
                        struct rp_error *error)
{
    char path[PATH_MAX];
    if (!realpath(file_path(&reader->source.file).text, path))
        return rp_fail(
            error, RP_INVALID,
            "%s has pages in other files, which cannot be found from a pipe or gzip; name the file itself",
            reader->source.file.name);
    char *slash = strrchr(path, '/');
    *slash = '\0';
    if (!(stack->folder = malloc(sizeof *stack->folder)))
        return rp_out_of_memory(error);
    if (!source_open(stack->folder, *path ? path : "/", &reader->notes, error))
        return false;
    struct frame_files *files = &stack->files;
    *files = (struct frame_files){stack->folder, &reader->notes,
                                  .names = calloc(series->run_count, sizeof *files->names)};
    if (!files->names)
        return rp_out_of_memory(error);
    for (const struct page_run *run = series->runs; run < series->runs + series->run_count; run++)
        if ((run == series->runs || compare_files(run - 1, run)) &&
            !(files->names[files->count++] = strdup(run->file ? run->file : slash + 1)))
            return rp_out_of_memory(error);
    return frame_files_begin(files, error);
}

static bool open_directories(struct stack *stack, size_t index, struct directories *directories,
                             struct rp_error *error)
{
    tiff_close(&stack->current);
    stack->current_file = index;
    const struct file *file = frame_files_open(&stack->files, index, error);
    free(directories->offsets);
    directories->offsets = NULL;
    return file && tiff_open(&stack->current, file, TIFF_READ_MODE, error) &&
           tiff_list_directories(&stack->current, directories, error);
}

static bool add_run(struct stack *stack, const struct page_run *run, const struct directories *directories,
                    struct rp_error *error)
{
    if (run->page + run->count > directories->count)
        return rp_fail(error, RP_INVALID,
                       "%s is cut off: OME metadata names its page %" PRIu64 ", but it has %zu",
                       stack->current.file.name, run->page + run->count, directories->count);
    for (uint64_t each = 0, page = run->page; each < run->count; each++, page++) {
        if (!tiff_go_to(&stack->current, (unsigned)page + 1, directories->offsets[page], error) ||
            !add_frame(stack, error))
            return false;
        stack->places[stack->place_count - 1].first_frame = run->frame + each;
    }
    return true;
}

static bool scan_series(struct reader *reader, struct stack *stack, struct series *series,
                        rowpipe_array *array, struct rp_error *error)
{
    qsort(series->runs, series->run_count, sizeof *series->runs, compare_files);
    struct directories directories = {0};
    bool scanned = series_is_in_one_file(series) || open_folder(stack, reader, series, error);
    for (size_t each = 0, files = 0; scanned && each < series->run_count; each++) {
        const struct page_run *run = &series->runs[each];
        if (!each || compare_files(run - 1, run))
            scanned = open_directories(stack, files++, &directories, error);
        scanned = scanned && add_run(stack, run, &directories, error);
    }
    free(directories.offsets);
    if (!scanned)
        return false;
    qsort(stack->places, stack->place_count, sizeof *stack->places, compare_places);
    if (metadata_series_array(series, &stack->first, array, error))
        return true;
    rp_error_prefix(error, "%s: that series ", reader->source.file.name);
    return false;
}

bool tiff_describe_series(struct reader *reader, struct series *series, rowpipe_array *array,
                          struct rp_error *error)
{
    struct stack *stack = new_stack(frame_files_single(&reader->source), error);
    if (!stack)
        return false;
    const bool scanned = scan_series(reader, stack, series, array, error);
    release(&stack->decoder);
    return scanned;
}

bool tiff_begin_series(struct reader *reader, struct series *series, struct rp_error *error)
{
    struct stack *stack = new_stack(frame_files_single(&reader->source), error);
    return stack &&
           begin_decoding(reader, stack, scan_series(reader, stack, series, &reader->array, error), error);
}
