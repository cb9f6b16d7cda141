/* MATLAB v7.3 keeps a cell as a dataset of references, and a struct array as a group of such datasets. */
#pragma once

#include "client/cli/formats/hdf5/file.h"

/* Adds the members of `object`, to any depth, if it is a cell or a struct array. `visited` counts those of
 * the whole file. */
bool cells_list(struct reader *reader, hid_t object, const char *name, size_t *visited,
                struct rp_error *error);

bool cells_is_struct_array(hid_t group);

/* True of a struct array of labels and the like. */
bool cells_hold_no_numbers(hid_t group);

/* Opens what a name with subscripts leads to. If there is nothing, it sets the error only for a subscript
 * that is out of range. */
hid_t cells_open(hid_t file, const char *name, struct rp_error *error);
