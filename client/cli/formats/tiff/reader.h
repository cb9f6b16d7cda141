/* The pages of TIFF files, as one stack. */
#pragma once

#include "client/cli/array/format.h"
#include "client/cli/formats/folder/frames.h"

/* From now on the reader owns the files, even if this fails. */
bool tiff_begin_stack(struct reader *reader, struct frame_files files, struct rp_error *error);
