#include "client/cli/formats/hdf5/tomography.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/hdf5/attributes.h"
#include "client/cli/formats/hdf5/dataset.h"
#include "client/cli/formats/hdf5/objects.h"
#include "common/util.h"

enum { MOST_SCANS = 256, MOST_FRAMES = 1 << 24, LONGEST_PATH = 256 };

/* The first three are also the values of image_key. It has 3 for a frame that is no use. */
enum scan_part { SCAN_PROJECTIONS, SCAN_FLATS, SCAN_DARKS, SCAN_ANGLES, SCAN_KEYS, SCAN_PARTS };

static const char *const part_names[] = {"projections", "flats", "darks", "angles"};

/* Where each part may lie in a scan's group. The first that exists is taken. */
typedef const char *const scan_places[SCAN_PARTS][2];
static scan_places dxchange = {{"data"}, {"data_white"}, {"data_dark"}, {"theta"}, {"image_key"}};
static scan_places nxtomo = {
    [SCAN_PROJECTIONS] = {"instrument/detector/data", "data/data"},
    [SCAN_ANGLES] = {"sample/rotation_angle", "data/rotation_angle"},
    [SCAN_KEYS] = {"instrument/detector/image_key", "data/image_key"},
};

struct scan {
    char group[LONGEST_PATH];
    scan_places *places;
};

struct scans {
    struct reader *reader;
    struct hdf5_links *links;
    hid_t file;
    struct scan found[MOST_SCANS];
    size_t count;
    const char *parent; /* of the groups that are being searched */
};

static struct hdf5_target follow_in(const struct scans *scans, const char *group, const char *place)
{
    char path[2 * LONGEST_PATH];
    snprintf(path, sizeof path, "%s/%s", group, place);
    struct hdf5_target target = hdf5_follow(scans->links, scans->file, path);
    if (target.object >= 0 && (*target.rest || H5Iget_type(target.object) != H5I_DATASET)) {
        hdf5_close_target(&target);
        return (struct hdf5_target){HDF5_ABSENT, H5I_INVALID_HID};
    }
    return target;
}

static struct hdf5_target follow_part(const struct scans *scans, const struct scan *scan, enum scan_part part)
{
    struct hdf5_target target = {HDF5_ABSENT, H5I_INVALID_HID};
    for (size_t each = 0; target.state == HDF5_ABSENT && each < 2 && (*scan->places)[part][each]; each++)
        target = follow_in(scans, scan->group, (*scan->places)[part][each]);
    return target;
}

static bool has_part(const struct scans *scans, const struct scan *scan, enum scan_part part)
{
    SCOPED_TARGET target = follow_part(scans, scan, part);
    return target.state != HDF5_ABSENT;
}

/* ---- Finding scans ---- */

static bool is_nxtomo(const struct scans *scans, const struct scan *scan)
{
    SCOPED_TARGET definition = follow_in(scans, scan->group, "definition");
    return (!strcmp(hdf5_dataset_word(definition.object).text, "NXtomo") ||
            has_part(scans, scan, SCAN_KEYS)) &&
           has_part(scans, scan, SCAN_PROJECTIONS);
}

/* An NXtomo scan is an entry at the top of the file, or a subentry of one. */
static herr_t visit_entry(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    struct scans *scans = context;
    const char *parent = scans->parent;
    struct scan scan = {.places = &nxtomo};
    if (snprintf(scan.group, sizeof scan.group, "%s/%s", parent, name) >= LONGEST_PATH)
        return 0;
    SCOPED_TARGET entry = hdf5_follow(scans->links, group, name);
    if (H5Iget_type(entry.object) != H5I_GROUP)
        return 0;
    if (is_nxtomo(scans, &scan)) {
        scans->found[scans->count++] = scan;
    } else if (!*parent && !strcmp(hdf5_attribute_word(entry.object, "NX_class").text, "NXentry")) {
        scans->parent = scan.group;
        H5Literate(entry.object, H5_INDEX_NAME, H5_ITER_INC, NULL, visit_entry, scans);
        scans->parent = parent;
    }
    return scans->count == MOST_SCANS;
}

static void find_scans(struct scans *scans)
{
    const struct scan exchange = {"/exchange", &dxchange};
    if (has_part(scans, &exchange, SCAN_PROJECTIONS)) {
        scans->found[scans->count++] = exchange;
        return;
    }
    scans->parent = "";
    H5Literate(scans->file, H5_INDEX_NAME, H5_ITER_INC, NULL, visit_entry, scans);
}

/* ---- One part ---- */

/* A failure's message is what the part is instead of an array, or empty if there is no such part. */
static bool is_absent(struct rp_error *error)
{
    *error = (struct rp_error){0};
    return false;
}

static bool view_whole(const struct scans *scans, const struct scan *scan, enum scan_part part,
                       struct hdf5_view *view, struct rp_error *error)
{
    const struct hdf5_target target = follow_part(scans, scan, part);
    *view = (struct hdf5_view){target.object, .is_linked = target.left_file};
    if (target.state == HDF5_ABSENT)
        return is_absent(error);
    if (target.object < 0)
        return rp_fail(error, RP_INVALID, target.state == HDF5_DAMAGED ? "damaged (%s)" : "%s", target.what);
    const char *unreadable = hdf5_describe_dataset(view->dataset, HDF5_PLAIN, &view->array);
    if (unreadable)
        return rp_fail(error, RP_INVALID, "%s", unreadable);
    view->type = hdf5_memory_type(view->dataset, type_of(&view->array));
    struct hdf5_dataset *sound = hdf5_dataset_open(scans->links, view->dataset, error);
    hdf5_dataset_close(sound);
    return sound;
}

/* A value for each frame, for the caller to free. */
static double *read_list(const struct scans *scans, const struct hdf5_view *view, struct rp_error *error)
{
    const uint64_t count = view->array.shape[0];
    if (view->array.rank != 1 || count > MOST_FRAMES || rp_type_is_complex(type_of(&view->array))) {
        rp_error_set(error, RP_INVALID, "%s, and no list of frames' values", array_text(&view->array).text);
        return NULL;
    }
    SCOPED_HID space = H5Screate_simple(1, &(hsize_t){count}, NULL);
    SCOPED_HID in_file = H5Dget_space(view->dataset);
    H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &(hsize_t){0}, NULL, &(hsize_t){count}, NULL);
    double *values = calloc(count + 1, sizeof *values);
    struct hdf5_dataset *dataset = NULL;
    if (!(values || rp_out_of_memory(error)) ||
        !(dataset = hdf5_dataset_open(scans->links, view->dataset, error)) ||
        (count && !hdf5_dataset_read(dataset, H5T_NATIVE_DOUBLE, space, in_file, values, error))) {
        free(values);
        values = NULL;
    }
    hdf5_dataset_close(dataset);
    return values;
}

/* Angles may be listed for every frame, or for the projections alone. */
static bool take_frames(const double *keys, uint64_t count, enum scan_part part, struct hdf5_view *view,
                        struct rp_error *error)
{
    if (!(view->frames = calloc(count + 1, sizeof *view->frames)))
        return rp_out_of_memory(error);
    uint64_t taken = 0;
    for (uint64_t frame = 0; frame < count; frame++)
        if (keys[frame] == (part == SCAN_ANGLES ? SCAN_PROJECTIONS : part))
            view->frames[taken++] = frame;
    const uint64_t held = view->array.rank ? view->array.shape[0] : 0;
    if (part == SCAN_ANGLES && held == taken) {
        free(view->frames);
        view->frames = NULL;
    } else if (held != count) {
        return rp_fail(error, RP_INVALID, "of %" PRIu64 " frames, with an image_key for %" PRIu64, held,
                       count);
    }
    view->array.shape[0] = taken;
    return taken || is_absent(error);
}

static bool select_by_key(const struct scans *scans, const struct scan *scan, enum scan_part part,
                          struct hdf5_view *view, struct rp_error *error)
{
    struct hdf5_view list;
    struct rp_error inner;
    double *keys = view_whole(scans, scan, SCAN_KEYS, &list, &inner) ? read_list(scans, &list, &inner) : NULL;
    const bool selected =
        keys ? take_frames(keys, list.array.shape[0], part, view, error)
             : rp_fail(error, RP_INVALID, "chosen by an image_key that is %.400s", inner.message);
    free(keys);
    hdf5_view_free(&list);
    return selected;
}

static bool convert_to_degrees(const struct scans *scans, struct hdf5_view *view, struct rp_error *error)
{
    const struct hdf5_word units = hdf5_attribute_word(view->dataset, "units");
    if (!strncasecmp(units.text, "rad", 3))
        view->factor = 180 / M_PI;
    else if (*units.text && strncasecmp(units.text, "deg", 3) != 0 && strcmp(units.text, "°") != 0)
        return rp_fail(error, RP_INVALID, "in units other than degrees or radians");
    double *angles = read_list(scans, view, error), largest = 0;
    if (!angles)
        return false;
    for (uint64_t each = 0; each < view->array.shape[0]; each++)
        largest = fmax(largest, fabs(angles[each]));
    free(angles);
    if (!*units.text && largest > 0 && largest < 7)
        rp_note(&scans->reader->notes,
                "%s gives its angles no units, so they are taken as degrees, but they reach only %.4g",
                scans->reader->source.file.name, largest);
    hdf5_close(&view->type);
    view->type = H5Tcopy(H5T_NATIVE_DOUBLE);
    view->array.type = (rowpipe_type)RP_F64;
    return true;
}

static bool view_part(const struct scans *scans, const struct scan *scan, enum scan_part part,
                      struct hdf5_view *view, struct rp_error *error)
{
    const bool has_keys = has_part(scans, scan, SCAN_KEYS);
    if (part == SCAN_FLATS || part == SCAN_DARKS) {
        if (!has_keys || has_part(scans, scan, part))
            return view_whole(scans, scan, part, view, error);
    }
    if (!view_whole(scans, scan, part == SCAN_ANGLES ? part : SCAN_PROJECTIONS, view, error) ||
        (part == SCAN_ANGLES && !convert_to_degrees(scans, view, error)))
        return false;
    const struct hdf5_word axes = hdf5_attribute_word(view->dataset, "axes");
    if (part == SCAN_PROJECTIONS && strstr(axes.text, ":theta"))
        rp_note(&scans->reader->notes, "%s has its projections in the order %s, and they are read that way",
                scans->reader->source.file.name, axes.text);
    return !has_keys || select_by_key(scans, scan, part, view, error);
}

/* ---- Names ---- */

struct part_name {
    char text[LONGEST_PATH + 16];
};

/* Several scans are told apart by their groups. The name is empty if the file has a use of its own for it. */
static struct part_name name_of(const struct scans *scans, const struct scan *scan, enum scan_part part)
{
    struct part_name name;
    const bool is_alone = scans->count == 1;
    snprintf(name.text, sizeof name.text, "%.*s%s%s", is_alone ? 0 : LONGEST_PATH - 1, scan->group,
             is_alone ? "" : "/", part_names[part]);
    SCOPED_TARGET own = follow_in(scans, "", name.text);
    return own.state == HDF5_ABSENT ? name : (struct part_name){""};
}

static bool is_called(const struct part_name *own, const char *name)
{
    return *own->text && (!name || !strcmp(own->text + (own->text[0] == '/'), name + (name[0] == '/')));
}

/* A search of every scan for the parts that are called `name`, or if that is NULL, for all of them. */
struct part_search {
    const char *name;
    size_t tried;
    const struct scan *scan;
    enum scan_part part;
    struct part_name found;
};

static bool find_next_part(const struct scans *scans, struct part_search *search)
{
    while (search->tried < scans->count * RP_COUNT(part_names)) {
        search->scan = &scans->found[search->tried / RP_COUNT(part_names)];
        search->part = search->tried++ % RP_COUNT(part_names);
        search->found = name_of(scans, search->scan, search->part);
        if (is_called(&search->found, search->name))
            return true;
    }
    return false;
}

static bool add_part(const struct scans *scans, const struct scan *scan, enum scan_part part,
                     const char *name, struct rp_error *error)
{
    struct hdf5_view view;
    struct rp_error cause;
    const bool is_readable = view_part(scans, scan, part, &view, &cause);
    hdf5_view_free(&view);
    if (!is_readable && !cause.message[0])
        return true;
    struct array_entry *entry = contents_add(&scans->reader->contents, name, is_readable ? &view.array : NULL,
                                             is_readable ? NULL : cause.message, error);
    if (entry) {
        entry->is_indirect = entry->is_auxiliary = true; /* its dataset is listed too */
        entry->is_default = part == SCAN_PROJECTIONS && scans->count == 1;
    }
    return entry;
}

bool tomography_list(struct reader *reader, struct hdf5_links *links, hid_t file, const char *name,
                     struct rp_error *error)
{
    struct scans scans = {reader, links, file};
    find_scans(&scans);
    for (struct part_search search = {name}; find_next_part(&scans, &search);)
        if (!add_part(&scans, search.scan, search.part, search.found.text, error))
            return false;
    return true;
}

bool tomography_view(struct reader *reader, struct hdf5_links *links, hid_t file, const char *name,
                     struct hdf5_view *view)
{
    struct scans scans = {reader, links, file};
    find_scans(&scans);
    struct part_search search = {name};
    return find_next_part(&scans, &search) &&
           view_part(&scans, search.scan, search.part, view, &(struct rp_error){0});
}
