/* What a name stands for: a dataset, or a field or some frames of one. */
#pragma once

#include <stdlib.h>

#include "client/cli/formats/hdf5/links.h"

struct hdf5_view {
    hid_t dataset;
    hid_t type; /* in memory, of what is taken from each element */
    rowpipe_array array;
    bool is_linked;  /* the dataset is not in the reader's own file */
    hsize_t *frames; /* if not NULL, the rising places on the first axis that are taken */
    double factor;   /* if not 0, the samples are f64, and are multiplied by it */
};

static inline void hdf5_view_free(const struct hdf5_view *view)
{
    hdf5_close(&view->dataset);
    hdf5_close(&view->type);
    free(view->frames);
}

/* Makes the view the reader's array, which is called `name`. It takes over the view and the links, even if it
 * fails. */
bool hdf5_begin_decoding(struct reader *reader, const char *name, const struct hdf5_view *view,
                         struct hdf5_links *links, struct rp_error *error);
