#include "client/cli/formats/hdf5/attributes.h"

#include <stdio.h>

#include "common/text.h"
#include "common/util.h"

static herr_t read_whole(hid_t object, hid_t type, void *data)
{
    return H5Iget_type(object) == H5I_ATTR ? H5Aread(object, type, data)
                                           : H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data);
}

static struct hdf5_word read_word(hid_t object, hid_t space, hid_t stored)
{
    struct hdf5_word word = {""};
    if (H5Sget_simple_extent_npoints(space) != 1 || H5Tget_class(stored) != H5T_STRING)
        return word;
    SCOPED_HID type = H5Tcopy(stored);
    char *text = NULL;
    if (H5Tis_variable_str(type) > 0) {
        if (read_whole(object, type, (void *)&text) >= 0 && text)
            snprintf(word.text, sizeof word.text, "%s", text);
        H5free_memory(text);
    } else if (H5Tset_size(type, sizeof word.text - 1) >= 0 && H5Tset_strpad(type, H5T_STR_NULLPAD) >= 0) {
        read_whole(object, type, word.text);
    }
    return word;
}

struct hdf5_word hdf5_attribute_word(hid_t object, const char *name)
{
    SCOPED_HID attribute = H5Aopen(object, name, H5P_DEFAULT);
    SCOPED_HID space = H5Aget_space(attribute);
    SCOPED_HID stored = H5Aget_type(attribute);
    return read_word(attribute, space, stored);
}

struct hdf5_word hdf5_dataset_word(hid_t dataset)
{
    SCOPED_HID space = H5Dget_space(dataset);
    SCOPED_HID stored = H5Dget_type(dataset);
    return read_word(dataset, space, stored);
}

static bool read_number(hid_t dataset, const char *prefix, const char *word, double *value)
{
    char name[32];
    snprintf(name, sizeof name, "%s%s", prefix, word);
    SCOPED_HID attribute = H5Aopen(dataset, name, H5P_DEFAULT);
    SCOPED_HID space = H5Aget_space(attribute);
    return H5Sget_simple_extent_npoints(space) == 1 && H5Aread(attribute, H5T_NATIVE_DOUBLE, value) >= 0;
}

/* Only from a result of ours, since another program may mean anything by these names. */
static struct file_coordinates coordinates_of(hid_t dataset, const char *prefix, unsigned rank)
{
    double axis, start, step;
    if (H5Aexists(dataset, "chain") > 0 && read_number(dataset, prefix, "axis", &axis) && axis >= 0 &&
        axis < rank && read_number(dataset, prefix, "start", &start) &&
        read_number(dataset, prefix, "step", &step))
        return (struct file_coordinates){1u << (unsigned)axis, start, step};
    return (struct file_coordinates){0};
}

static void note_packing(struct reader *reader, const char *name, hid_t dataset)
{
    static const struct {
        const char *name;
        double neutral;
    } attributes[] = {
        {"scale_factor", 1}, {"add_offset", 0}, {"scaling_factor", 1}, {"scale", 1}, {"offset", 0}};
    enum { NETCDF_SCALE, NETCDF_OFFSET, NEXUS_SCALE, PLAIN_SCALE, OFFSET };
    double values[RP_COUNT(attributes)], missing;
    bool counts[RP_COUNT(attributes)];
    char found[160] = "", steps[100] = "";
    for (size_t each = 0; each < RP_COUNT(attributes); each++) {
        if (!read_number(dataset, "", attributes[each].name, &values[each]))
            values[each] = attributes[each].neutral;
        if ((counts[each] = values[each] != attributes[each].neutral))
            rp_append(found, sizeof found, "%s%s=%.9g", *found ? ", " : "", attributes[each].name,
                      values[each]);
    }
    if (!*found)
        return;
    if (read_number(dataset, "", "_FillValue", &missing))
        rp_append(found, sizeof found, ", _FillValue=%.9g", missing);
    /* Only a convention tells which comes first. */
    if (counts[NETCDF_SCALE] || counts[NETCDF_OFFSET])
        rp_append(steps, sizeof steps, "; to scale them as netCDF does, begin with 'mul %.9g | add %.9g'",
                  values[NETCDF_SCALE], values[NETCDF_OFFSET]);
    else if (counts[NEXUS_SCALE])
        rp_append(steps, sizeof steps, "; to scale them as NeXus does, begin with 'add %.9g | mul %.9g'",
                  values[OFFSET], values[NEXUS_SCALE]);
    rp_note(&reader->notes, "%s#%.60s has %s, but its values are read as stored%s", reader->source.file.name,
            name, found, steps);
}

void hdf5_read_attributes(struct reader *reader, const char *name, hid_t dataset)
{
    reader->coordinates = coordinates_of(dataset, "", reader->array.rank);
    reader->down_coordinates = coordinates_of(dataset, "down_", reader->array.rank);
    note_packing(reader, name, dataset);
}
