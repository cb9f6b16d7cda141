/* The pages of TIFF files, as one stack. */
#pragma once

#include "client/cli/array/format.h"
#include "client/cli/formats/folder/frames.h"
#include "client/cli/formats/tiff/series.h"

/* From now on the reader owns the files, even if this fails. */
bool tiff_begin_stack(struct reader *reader, struct frame_files files, struct rp_error *error);

/* A series of the reader's file, which has no fault. Both check every page, and reorder the runs. */
bool tiff_begin_series(struct reader *reader, struct series *series, struct rp_error *error);
bool tiff_describe_series(struct reader *reader, struct series *series, rowpipe_array *array,
                          struct rp_error *error);
