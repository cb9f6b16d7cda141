/* The fields of a table of records, which are named as if the table were a group: /events/position/x. */
#pragma once

#include "client/cli/formats/hdf5/file.h"

/* Adds the numeric fields, if the dataset at `path` has any. `listed` counts those of the whole file. */
bool fields_list(struct reader *reader, hid_t dataset, const char *path, size_t *listed,
                 struct rp_error *error);

/* The type that reads just that field, for the caller to close. It is negative unless the field is numeric.
 */
hid_t fields_find(hid_t dataset, const char *field, rowpipe_array *array);
