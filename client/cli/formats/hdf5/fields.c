#include "client/cli/formats/hdf5/fields.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/hdf5/objects.h"
#include "client/cli/formats/members.h"

static bool add_field(struct reader *reader, const char *name, const rowpipe_array *array,
                      struct rp_error *error)
{
    struct array_entry *entry = contents_add(&reader->contents, name, array, NULL, error);
    if (entry)
        entry->is_indirect = true;
    return entry;
}

static bool list_within(struct reader *reader, hid_t dataset, hid_t stored, const char *path, size_t *listed,
                        struct rp_error *error)
{
    bool good = true;
    const int count = hdf5_is_record(stored) ? H5Tget_nmembers(stored) : 0;
    for (int each = 0; good && each < count && member_fits(reader, (*listed)++); each++) {
        SCOPED_HID member = H5Tget_member_type(stored, (unsigned)each);
        char *field = H5Tget_member_name(stored, (unsigned)each), *name;
        good = field && asprintf(&name, "%s/%s", path, field) >= 0;
        H5free_memory(field);
        if (!good)
            return rp_out_of_memory(error);
        rowpipe_array array;
        good = hdf5_describe_field(dataset, member, &array)
                   ? list_within(reader, dataset, member, name, listed, error)
                   : add_field(reader, name, &array, error);
        free(name);
    }
    return good;
}

bool fields_list(struct reader *reader, hid_t dataset, const char *path, size_t *listed,
                 struct rp_error *error)
{
    SCOPED_HID stored = H5Dget_type(dataset);
    return list_within(reader, dataset, stored, path, listed, error);
}

/* The library matches fields by name, so a record of one field takes just that. */
static hid_t record_of(const char *field, hid_t type)
{
    const hid_t record = H5Tcreate(H5T_COMPOUND, H5Tget_size(type));
    H5Tinsert(record, field, 0, type);
    return record;
}

/* A field's own name may have a slash, as in "counts/s". */
static hid_t find_within(hid_t dataset, hid_t stored, const char *path, rowpipe_array *array)
{
    hid_t record = H5I_INVALID_HID;
    const int count = hdf5_is_record(stored) ? H5Tget_nmembers(stored) : 0;
    for (int each = 0; record < 0 && each < count; each++) {
        char *field = H5Tget_member_name(stored, (unsigned)each);
        if (field && !strncmp(path, field, strlen(field))) {
            const char *rest = path + strlen(field);
            SCOPED_HID member = H5Tget_member_type(stored, (unsigned)each);
            SCOPED_HID type = *rest == '/' ? find_within(dataset, member, rest + 1, array)
                              : *rest || hdf5_describe_field(dataset, member, array)
                                  ? H5I_INVALID_HID
                                  : hdf5_field_type(member, type_of(array));
            if (type >= 0)
                record = record_of(field, type);
        }
        H5free_memory(field);
    }
    return record;
}

hid_t fields_find(hid_t dataset, const char *field, rowpipe_array *array)
{
    SCOPED_HID stored = H5Dget_type(dataset);
    return find_within(dataset, stored, field, array);
}
