/* The names projections, flats, darks and angles, for the scans in DXchange and NXtomo files. */
#pragma once

#include "client/cli/formats/hdf5/view.h"

/* Adds an entry for each of them that the file has, or if `name` is not NULL, just for that one. */
bool tomography_list(struct reader *reader, struct hdf5_links *links, hid_t file, const char *name,
                     struct rp_error *error);

/* Fails unless the name is that of a readable entry. The caller frees the view either way. */
bool tomography_view(struct reader *reader, struct hdf5_links *links, hid_t file, const char *name,
                     struct hdf5_view *view);
