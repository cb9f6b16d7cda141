/* The small values that say what a dataset means. */
#pragma once

#include "client/cli/formats/hdf5/file.h"

/* Empty unless there is just one string. A longer one is cut. */
struct hdf5_word {
    char text[32];
};

struct hdf5_word hdf5_attribute_word(hid_t object, const char *name);
struct hdf5_word hdf5_dataset_word(hid_t dataset);

/* Gives the reader the dataset's coordinates, and a note if its values are packed. */
void hdf5_read_attributes(struct reader *reader, const char *name, hid_t dataset);
