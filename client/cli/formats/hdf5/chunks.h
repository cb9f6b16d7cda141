/* Unpacks a dataset's chunks on several threads, where the library would use one. */
#pragma once

#include "client/cli/formats/hdf5/file.h"

enum chunks_outcome {
    CHUNKS_READ,
    CHUNKS_DAMAGED,
    CHUNKS_DECLINED, /* for another filter, a conversion, a selection that is no box, or an unwritten chunk */
};

/* As H5Dread. `creation` is the dataset's properties. */
enum chunks_outcome chunks_read(hid_t dataset, hid_t creation, hid_t type, hid_t in_memory, hid_t in_file,
                                void *data);
