/* Reads any part of a dataset, virtual or not. The library reads virtual ones too, but it gives the fill
 * value for a source that it cannot open, and keeps every source open. */
#pragma once

#include "client/cli/formats/hdf5/links.h"

/* How the samples are stored: for a virtual dataset, in its sources. */
struct hdf5_storage {
    bool is_virtual, is_filtered;
    bool has_gaps;  /* a virtual dataset has samples with no source */
    bool is_sparse; /* some chunks were never written */
    unsigned chunk_rank;
    hsize_t chunk[H5S_MAX_RANK]; /* of the first source that has chunks */
};

struct hdf5_dataset;

/* Checks every source, and the filters. The error is what the dataset is instead of a readable one. `links`
 * must outlast it. */
struct hdf5_dataset *hdf5_dataset_open(struct hdf5_links *links, hid_t id, struct rp_error *error);
void hdf5_dataset_close(struct hdf5_dataset *dataset);

const struct hdf5_storage *hdf5_dataset_storage(const struct hdf5_dataset *dataset);

/* As H5Dread. The error is only the cause. */
bool hdf5_dataset_read(struct hdf5_dataset *dataset, hid_t type, hid_t in_memory, hid_t in_file, void *data,
                       struct rp_error *error);
