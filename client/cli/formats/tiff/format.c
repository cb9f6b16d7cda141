/* The arrays of a TIFF file. With no name it is all its pages. series1, series2 and so on are the images of
 * its OME metadata, or else its pages of each size and type. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/tiff/metadata.h"
#include "client/cli/formats/tiff/ome.h"
#include "client/cli/formats/tiff/reader.h"
#include "client/cli/formats/tiff/writer.h"
#include "common/text.h"
#include "common/util.h"

#define SERIES_PREFIX "series"

enum { MOST_SIZES = 4096 };

struct catalogue {
    struct tiff_file file;
    struct directories directories; /* only for OME */
    struct series_list series;
    struct page_kind {
        struct page page;
        struct metadata metadata;
    } * kinds; /* the first page of each series, unless they are OME's */
};

static bool recognise(const struct source *source)
{
    return tiff_has_magic(source->head, source->head_size);
}

/* Pages that cannot be read are set apart by the cause. Returns the series' index, or the count of them. */
static size_t find_size(const struct catalogue *catalogue, const struct page *page, const char *fault)
{
    size_t each = 0;
    for (; each < catalogue->series.count; each++) {
        const rowpipe_array *known = &catalogue->kinds[each].page.array;
        if (known->type == page->array.type &&
            !memcmp(known->shape, page->array.shape, sizeof known->shape) &&
            !strcmp(catalogue->series.all[each].fault, fault))
            break;
    }
    return each;
}

static bool add_size(struct catalogue *catalogue, const struct page *page, const char *fault,
                     struct rp_error *error)
{
    struct series_list *list = &catalogue->series;
    if (list->count == MOST_SIZES)
        return rp_fail(error, RP_LIMIT, "%s has pages of more sizes than the limit of %d",
                       catalogue->file.file.name, MOST_SIZES);
    struct page_kind *kinds = grow_by_one(catalogue->kinds, list->count, sizeof *kinds);
    if (kinds)
        catalogue->kinds = kinds;
    struct series *all = kinds ? grow_by_one(list->all, list->count, sizeof *all) : NULL;
    if (!all)
        return rp_out_of_memory(error);
    list->all = all;
    kinds[list->count].page = *page;
    if (!*fault)
        kinds[list->count].metadata = metadata_read(catalogue->file.tiff, page);
    snprintf(all[list->count++].fault, sizeof all->fault, "%s", fault);
    return true;
}

static bool add_page(struct catalogue *catalogue, struct rp_error *error)
{
    struct page page;
    struct rp_error cause;
    char fault[sizeof catalogue->series.all->fault] = "";
    if (!page_measure(catalogue->file.tiff, &page, &cause)) {
        page = (struct page){0};
        snprintf(fault, sizeof fault, "is refused (%.140s)", cause.message);
    } else if (!page_describe(&catalogue->file, &page, error)) {
        return false;
    }
    const size_t index = find_size(catalogue, &page, fault);
    if (index == catalogue->series.count && !add_size(catalogue, &page, fault, error))
        return false;

    struct series *series = &catalogue->series.all[index];
    struct page_run *runs = grow_by_one(series->runs, series->run_count, sizeof *runs);
    if (!runs)
        return rp_out_of_memory(error);
    series->runs = runs;
    runs[series->run_count++] = (struct page_run){series->frames++, catalogue->file.page - 1, 1};
    return true;
}

static bool sort_by_size(struct catalogue *catalogue, struct rp_error *error)
{
    for (bool found = true, skip = false; found; skip = true)
        if (!page_find(&catalogue->file, skip, &found, error) || (found && !add_page(catalogue, error)))
            return false;
    for (size_t each = 0; each < catalogue->series.count; each++) {
        struct series *series = &catalogue->series.all[each];
        const struct metadata *metadata = &catalogue->kinds[each].metadata;
        series->axes = (struct rp_shape){series->frames > 1, {series->frames}};
        if (metadata->frames == series->frames)
            series->whole = metadata->shape;
        else if (metadata->frames > series->frames)
            snprintf(series->fault, sizeof series->fault,
                     "claims %" PRIu64 " frames, but has pages for %" PRIu64, metadata->frames,
                     series->frames);
    }
    return true;
}

/* Close the catalogue even if this fails. `is_bad_ome` is set if only the metadata is at fault. */
static bool catalogue_open(struct catalogue *catalogue, const struct source *source, bool *is_bad_ome,
                           struct rp_error *error)
{
    *catalogue = (struct catalogue){0};
    *is_bad_ome = false;
    if (!tiff_open(&catalogue->file, &source->file, TIFF_READ_MODE, error))
        return false;
    const char *text;
    if (TIFFGetField(catalogue->file.tiff, TIFFTAG_IMAGEDESCRIPTION, &text) && ome_recognise(text) &&
        !ome_parse(text, basename(source->file.name), &catalogue->series, error)) {
        rp_error_prefix(error, "%s: ", source->file.name);
        *is_bad_ome = true;
        return false;
    }
    return catalogue->series.count || sort_by_size(catalogue, error);
}

static void catalogue_close(struct catalogue *catalogue)
{
    tiff_close(&catalogue->file);
    series_list_free(&catalogue->series);
    free(catalogue->directories.offsets);
    free(catalogue->kinds);
}

/* By its first page alone where that is at hand, since a file may hold thousands of images. */
static bool describe(struct reader *reader, struct catalogue *catalogue, size_t index, rowpipe_array *array,
                     struct rp_error *error)
{
    struct series *series = &catalogue->series.all[index];
    const struct directories *directories = &catalogue->directories;
    if (series->fault[0])
        return rp_fail(error, RP_INVALID, "%s", series->fault);
    if (catalogue->kinds)
        return metadata_series_array(series, &catalogue->kinds[index].page, array, error);
    if (!series_is_in_one_file(series)) {
        if (tiff_describe_series(reader, series, array, error))
            return true;
    } else {
        for (const struct page_run *run = series->runs; run < series->runs + series->run_count; run++)
            if (run->page + run->count > directories->count)
                return rp_fail(error, RP_INVALID, "needs page %" PRIu64 ", of only %zu",
                               run->page + run->count, directories->count);
        struct page page;
        const uint64_t first = series->runs->page;
        if (tiff_go_to(&catalogue->file, (unsigned)first + 1, directories->offsets[first], error) &&
            page_measure(catalogue->file.tiff, &page, error))
            return metadata_series_array(series, &page, array, error);
    }
    rp_error_prefix(error, "is refused (");
    rp_append(error->message, sizeof error->message, ")");
    return false;
}

static bool add_entries(struct reader *reader, struct catalogue *catalogue, struct rp_error *error)
{
    if (catalogue->kinds && catalogue->series.count == 1)
        return true;
    if (!catalogue->kinds && catalogue->series.count &&
        !tiff_list_directories(&catalogue->file, &catalogue->directories, error))
        return false;
    for (size_t each = 0; each < catalogue->series.count; each++) {
        char name[32];
        snprintf(name, sizeof name, SERIES_PREFIX "%zu", each + 1);
        rowpipe_array array;
        struct rp_error cause;
        const bool is_readable = describe(reader, catalogue, each, &array, &cause);
        if (!is_readable)
            rp_error_prefix(&cause, "a series that ");
        if (!contents_add(&reader->contents, name, is_readable ? &array : NULL,
                          is_readable ? NULL : cause.message, error))
            return false;
    }
    return true;
}

static bool list(struct reader *reader, struct rp_error *error)
{
    struct catalogue catalogue;
    bool is_bad_ome;
    const bool listed = catalogue_open(&catalogue, &reader->source, &is_bad_ome, error) &&
                        add_entries(reader, &catalogue, error);
    catalogue_close(&catalogue);
    if (is_bad_ome)
        rp_note(&reader->notes, "%s; its pages can be read only with no name", error->message);
    return listed || is_bad_ome;
}

/* Whether there is such a series shows when it is read. */
static bool find(struct reader *reader, const char *name, struct rp_error *error)
{
    return !number_in_name(name, SERIES_PREFIX) || contents_add(&reader->contents, name, NULL, NULL, error);
}

static bool begin_series(struct reader *reader, const struct series_list *list, const char *name,
                         struct rp_error *error)
{
    const char *file_name = reader->source.file.name;
    const uint64_t index = number_in_name(name, SERIES_PREFIX) - 1;
    if (index >= list->count)
        return rp_fail(error, RP_INVALID,
                       "%s has no array named '%.40s'; it has %zu series, from #series1 on", file_name, name,
                       list->count);
    if (list->all[index].fault[0])
        return rp_fail(error, RP_INVALID, "%s#%.40s %s; with no name, the file's pages are read as they lie",
                       file_name, name, list->all[index].fault);
    return tiff_begin_series(reader, &list->all[index], error);
}

static bool begin_reading(struct reader *reader, const struct array_entry *entry, struct rp_error *error)
{
    if (!entry)
        return tiff_begin_stack(reader, frame_files_single(&reader->source), error);
    struct catalogue catalogue;
    bool is_bad_ome;
    const bool begun = catalogue_open(&catalogue, &reader->source, &is_bad_ome, error) &&
                       begin_series(reader, &catalogue.series, entry->name, error);
    catalogue_close(&catalogue);
    if (is_bad_ome)
        rp_append(error->message, sizeof error->message, "; with no name, its pages are read as they lie");
    return begun;
}

const struct format tiff_format = {
    .name = "TIFF",
    .extensions = {".tif", ".tiff"},
    .needs_seeking = true,
    .reads_unnamed = true,
    .recognise = recognise,
    .list = list,
    .find = find,
    .begin_reading = begin_reading,
    .begin_writing = tiff_begin_writing,
    .check_endless = writer_check_real,
};
