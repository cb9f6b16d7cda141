#include "client/cli/formats/tiff/ome.h"

#include <expat.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"

enum { AXES = 3, LONGEST_ID = 128 };

#define AXIS_LETTERS "ZCT"
#define MOST_FRAMES UINT32_MAX

/* An annotation that folds one more axis, such as a lifetime or an angle, into each of Z, C and T. */
struct modulo {
    char id[LONGEST_ID];
    uint64_t sizes[AXES]; /* or 0 */
};

/* What is needed of an image only until the annotations, which come last, have been read. */
struct draft {
    struct modulo reference; /* with only an id */
    unsigned order[AXES];    /* into AXIS_LETTERS, the slowest first */
    uint64_t sizes[AXES];    /* in pages */
};

struct ome_parser {
    XML_Parser xml;
    struct rp_error *error;
    bool has_failed;
    const char *file_name;
    char own_uuid[LONGEST_ID], uuid[LONGEST_ID];
    struct series_list *list;
    struct draft *drafts; /* one for each image */
    struct modulo *modulos;
    size_t modulo_count;
    uint64_t *counted_labels; /* the size that Label elements add to */
    bool in_image, in_run, in_uuid, has_channel;
};

bool ome_recognise(const char *text)
{
    return text[strspn(text, " \t\r\n")] == '<' && strstr(text, "openmicroscopy.org");
}

static void stop(struct ome_parser *parser)
{
    parser->has_failed = true;
    XML_StopParser(parser->xml, XML_FALSE);
}

static void *grow(struct ome_parser *parser, void *items, size_t count, size_t size)
{
    void *larger = grow_by_one(items, count, size);
    if (!larger) {
        rp_out_of_memory(parser->error);
        stop(parser);
    }
    return larger;
}

static struct series *current_image(const struct ome_parser *parser)
{
    return &parser->list->all[parser->list->count - 1];
}

static struct draft *current_draft(const struct ome_parser *parser)
{
    return &parser->drafts[parser->list->count - 1];
}

static void set_fault(struct series *image, const char *what, const char *name)
{
    if (!image->fault[0])
        snprintf(image->fault, sizeof image->fault, "has %s %s in its OME metadata", what, name);
}

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (!strcmp(attributes[0], name))
            return attributes[1];
    return NULL;
}

static uint64_t count_attribute(const struct ome_parser *parser, const char **attributes, const char *name,
                                uint64_t otherwise)
{
    const char *text = attribute(attributes, name);
    uint64_t count = otherwise;
    if (!text || (rp_parse_count(text, &count) && count <= MOST_FRAMES))
        return count;
    set_fault(current_image(parser), "a wrong", name);
    return otherwise;
}

static void begin_image(struct ome_parser *parser)
{
    struct series_list *list = parser->list;
    struct series *images = grow(parser, list->all, list->count, sizeof *images);
    if (!images)
        return;
    list->all = images;
    struct draft *drafts = grow(parser, parser->drafts, list->count, sizeof *drafts);
    if (!drafts)
        return;
    parser->drafts = drafts;
    list->count++;
    parser->in_image = true;
    parser->in_run = parser->in_uuid = parser->has_channel = false;
}

static void read_pixels(struct ome_parser *parser, const char **attributes)
{
    struct series *image = current_image(parser);
    struct draft *draft = current_draft(parser);
    image->width = count_attribute(parser, attributes, "SizeX", 0);
    image->height = count_attribute(parser, attributes, "SizeY", 0);
    draft->sizes[0] = image->slices = count_attribute(parser, attributes, "SizeZ", 0);
    draft->sizes[1] = image->channels = count_attribute(parser, attributes, "SizeC", 0);
    draft->sizes[2] = image->times = count_attribute(parser, attributes, "SizeT", 0);
    const char *order = attribute(attributes, "DimensionOrder");
    for (unsigned axis = 0; axis < AXES; axis++) {
        const bool is_whole = order && strlen(order) == 2 + AXES && !strncmp(order, "XY", 2);
        const char *letter = is_whole ? strchr(order, AXIS_LETTERS[axis]) : NULL;
        if (letter)
            draft->order[order + 1 + AXES - letter] = axis;
        else
            set_fault(image, "a wrong", "DimensionOrder");
    }
}

/* The colours of RGB count as channels, but share a page. */
static void read_channel(struct ome_parser *parser, const char **attributes)
{
    if (!parser->has_channel)
        current_draft(parser)->sizes[1] /=
            rp_max(1, count_attribute(parser, attributes, "SamplesPerPixel", 1));
    parser->has_channel = true;
}

/* A count of 0 stands for all the frames that are left. */
static void begin_run(struct ome_parser *parser, const char **attributes)
{
    static const char *const firsts[AXES] = {"FirstZ", "FirstC", "FirstT"};
    struct series *image = current_image(parser);
    const struct draft *draft = current_draft(parser);
    struct page_run *runs = grow(parser, image->runs, image->run_count, sizeof *runs);
    if (!runs)
        return;
    image->runs = runs;
    struct page_run *run = &runs[image->run_count++];
    for (unsigned each = 0; each < AXES; each++) {
        const unsigned axis = draft->order[each];
        const uint64_t first = count_attribute(parser, attributes, firsts[axis], 0);
        if (first >= draft->sizes[axis])
            set_fault(image, "a page beyond its size, by", firsts[axis]);
        run->frame = run->frame * draft->sizes[axis] + first;
    }
    run->page = count_attribute(parser, attributes, "IFD", 0);
    run->count = count_attribute(parser, attributes, "NumPlanes", attribute(attributes, "IFD") != NULL);
    run->count = count_attribute(parser, attributes, "PlaneCount", run->count);
    parser->in_run = true;
}

static struct page_run *current_run(const struct ome_parser *parser)
{
    return &current_image(parser)->runs[current_image(parser)->run_count - 1];
}

static void begin_uuid(struct ome_parser *parser, const char **attributes)
{
    const char *name = attribute(attributes, "FileName");
    struct page_run *run = current_run(parser);
    free(run->file);
    if (!(run->file = strdup(name ? name : ""))) {
        rp_out_of_memory(parser->error);
        stop(parser);
    }
    parser->uuid[0] = '\0';
    parser->in_uuid = true;
}

/* A file that was renamed still knows itself by its UUID. */
static void end_uuid(struct ome_parser *parser)
{
    struct page_run *run = current_run(parser);
    if ((parser->own_uuid[0] && strstr(parser->uuid, parser->own_uuid)) ||
        !strcmp(run->file, parser->file_name)) {
        free(run->file);
        run->file = NULL;
    } else if (!run->file[0] || strchr(run->file, '/')) {
        set_fault(current_image(parser), "a file that is not beside it, or no", "FileName");
    }
    parser->in_uuid = false;
}

static void copy_id(char id[LONGEST_ID], const char **attributes, const char *name)
{
    const char *text = attribute(attributes, name);
    snprintf(id, LONGEST_ID, "%s", text ? text : "");
}

static void begin_annotation(struct ome_parser *parser, const char **attributes)
{
    parser->counted_labels = NULL;
    struct modulo *modulos = grow(parser, parser->modulos, parser->modulo_count, sizeof *modulos);
    if (!modulos)
        return;
    parser->modulos = modulos;
    copy_id(modulos[parser->modulo_count++].id, attributes, "ID");
}

/* Its length is given by a range, or else by labels. */
static void read_modulo(struct ome_parser *parser, const char *letter, const char **attributes)
{
    const size_t axis = strcspn(AXIS_LETTERS, letter);
    if (axis == AXES || !parser->modulo_count)
        return;
    uint64_t *size = &parser->modulos[parser->modulo_count - 1].sizes[axis];
    const char *start = attribute(attributes, "Start"), *end = attribute(attributes, "End"),
               *step = attribute(attributes, "Step");
    parser->counted_labels = start && end ? NULL : size;
    if (!start || !end)
        return;
    const double steps = round((strtod(end, NULL) - strtod(start, NULL)) / (step ? strtod(step, NULL) : 1));
    *size = steps >= 0 && steps < MOST_FRAMES ? (uint64_t)steps + 1 : 0;
}

static const char *without_prefix(const char *name)
{
    const char *colon = strrchr(name, ':');
    return colon ? colon + 1 : name;
}

static void begin_in_image(struct ome_parser *parser, const char *name, const char **attributes)
{
    const bool has_runs = current_image(parser)->run_count > 0; /* which the sizes have placed */
    if (!strcmp(name, "Pixels") && !has_runs)
        read_pixels(parser, attributes);
    else if (!strcmp(name, "Channel") && !has_runs)
        read_channel(parser, attributes);
    else if (!strcmp(name, "TiffData") && !parser->in_run)
        begin_run(parser, attributes);
    else if (!strcmp(name, "UUID") && parser->in_run)
        begin_uuid(parser, attributes);
    else if (!strcmp(name, "AnnotationRef") && !current_draft(parser)->reference.id[0])
        copy_id(current_draft(parser)->reference.id, attributes, "ID");
}

static void on_start(void *context, const char *name, const char **attributes)
{
    struct ome_parser *parser = context;
    name = without_prefix(name);
    if (parser->has_failed)
        return;
    if (parser->in_image)
        begin_in_image(parser, name, attributes);
    else if (!strcmp(name, "OME"))
        copy_id(parser->own_uuid, attributes, "UUID");
    else if (!strcmp(name, "Image"))
        begin_image(parser);
    else if (!strcmp(name, "XMLAnnotation"))
        begin_annotation(parser, attributes);
    else if (!strncmp(name, "ModuloAlong", strlen("ModuloAlong")))
        read_modulo(parser, name + strlen("ModuloAlong"), attributes);
    else if (!strcmp(name, "Label") && parser->counted_labels)
        ++*parser->counted_labels;
}

static void on_end(void *context, const char *name)
{
    struct ome_parser *parser = context;
    name = without_prefix(name);
    if (parser->has_failed)
        return;
    if (!strcmp(name, "UUID") && parser->in_uuid)
        end_uuid(parser);
    else if (!strcmp(name, "TiffData"))
        parser->in_run = parser->in_uuid = false;
    else if (!strcmp(name, "Image"))
        parser->in_image = parser->in_run = parser->in_uuid = false;
}

static void on_text(void *context, const char *text, int size)
{
    struct ome_parser *parser = context;
    const size_t used = strlen(parser->uuid);
    if (parser->in_uuid)
        *(char *)mempcpy(parser->uuid + used, text, rp_min((size_t)size, sizeof parser->uuid - 1 - used)) =
            '\0';
}

/* OME has no use for entities, and they can expand without bound. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    struct ome_parser *parser = context;
    rp_error_set(parser->error, RP_INVALID, "its OME metadata has a DOCTYPE, which is not read");
    stop(parser);
}

static int compare_ids(const void *left, const void *right)
{
    return strcmp(((const struct modulo *)left)->id, ((const struct modulo *)right)->id);
}

static int compare_frames(const void *left, const void *right)
{
    const struct page_run *one = left, *other = right;
    return (one->frame > other->frame) - (one->frame < other->frame);
}

static void find_axes(struct series *image, const struct draft *draft, const struct modulo *modulo)
{
    image->frames = 1;
    for (unsigned each = 0; each < AXES; each++) {
        const uint64_t size = draft->sizes[draft->order[each]],
                       folded = modulo ? modulo->sizes[draft->order[each]] : 0;
        const uint64_t inner = folded && size % folded == 0 ? folded : 1;
        if (size / inner > 1)
            image->axes.extents[image->axes.rank++] = size / inner;
        if (inner > 1)
            image->axes.extents[image->axes.rank++] = inner;
        image->frames = rp_min(image->frames * size, (uint64_t)MOST_FRAMES + 1);
    }
    if (!image->frames || image->frames > MOST_FRAMES)
        set_fault(image, "a wrong", "size");
}

/* A frame that is missing, as after an acquisition was stopped, is never made up. */
static void check_runs(struct series *image)
{
    qsort(image->runs, image->run_count, sizeof *image->runs, compare_frames);
    uint64_t next = 0;
    struct page_run *run = image->runs, *const end = run + image->run_count;
    for (; run < end && run->frame == next; next += run++->count)
        run->count = rp_min(run->count ? run->count : UINT64_MAX, image->frames - next);
    if (run < end && run->frame < next)
        snprintf(image->fault, sizeof image->fault, "has two pages for frame %" PRIu64, run->frame + 1);
    else if (next < image->frames)
        snprintf(image->fault, sizeof image->fault, "has no page for frame %" PRIu64 " of %" PRIu64, next + 1,
                 image->frames);
}

static void finish(const struct ome_parser *parser)
{
    struct series_list *list = parser->list;
    if (parser->modulo_count)
        qsort(parser->modulos, parser->modulo_count, sizeof *parser->modulos, compare_ids);
    size_t kept = 0;
    for (size_t each = 0; each < list->count; each++) {
        struct series image = list->all[each];
        const struct draft *draft = &parser->drafts[each];
        if (!image.run_count)
            continue;
        find_axes(&image, draft,
                  parser->modulo_count ? bsearch(&draft->reference, parser->modulos, parser->modulo_count,
                                                 sizeof *parser->modulos, compare_ids)
                                       : NULL);
        if (!image.fault[0])
            check_runs(&image);
        list->all[kept++] = image;
    }
    list->count = kept;
}

bool ome_parse(const char *text, const char *file_name, struct series_list *list, struct rp_error *error)
{
    *list = (struct series_list){0};
    struct ome_parser parser = {XML_ParserCreate(NULL), error, .file_name = file_name, .list = list};
    if (!parser.xml)
        return rp_out_of_memory(error);
    XML_SetUserData(parser.xml, &parser);
    XML_SetElementHandler(parser.xml, on_start, on_end);
    XML_SetCharacterDataHandler(parser.xml, on_text);
    XML_SetStartDoctypeDeclHandler(parser.xml, on_doctype);
    const bool parsed = XML_Parse(parser.xml, text, (int)strnlen(text, INT32_MAX), XML_TRUE) == XML_STATUS_OK;
    if (parsed)
        finish(&parser);
    else if (!parser.has_failed)
        rp_error_set(error, RP_INVALID, "its OME metadata is damaged at byte %ld: %s",
                     (long)XML_GetCurrentByteIndex(parser.xml),
                     XML_ErrorString(XML_GetErrorCode(parser.xml)));
    XML_ParserFree(parser.xml);
    free(parser.drafts);
    free(parser.modulos);
    return parsed;
}
