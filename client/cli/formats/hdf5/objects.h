/* What a dataset or a group holds, in rowpipe's terms. */
#pragma once

#include "client/cli/formats/hdf5/file.h"

/* Each returns NULL, or what the object is instead: of a numeric array, or of a group of named ones. */
const char *hdf5_describe_dataset(hid_t dataset, enum hdf5_dialect dialect, rowpipe_array *array);
const char *hdf5_describe_group(hid_t group, enum hdf5_dialect dialect);
const char *hdf5_describe_variable(hid_t object, rowpipe_array *array); /* MATLAB's, of either kind */
const char *hdf5_describe_storage(hid_t dataset);                       /* whatever its type */

/* The same for a field of a dataset's records, whose `stored` type may add axes. */
const char *hdf5_describe_field(hid_t dataset, hid_t stored, rowpipe_array *array);

/* A complex number is none. */
bool hdf5_is_record(hid_t stored);

/* True of labels and the like, which cannot be a file's data. */
bool hdf5_holds_no_numbers(hid_t dataset, enum hdf5_dialect dialect);

/* The type to read the dataset's samples as. The caller closes it. */
hid_t hdf5_memory_type(hid_t dataset, enum rp_type type);
hid_t hdf5_field_type(hid_t stored, enum rp_type type);
