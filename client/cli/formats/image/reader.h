/* A PNG or JPEG file, or a folder of them as one stack. */
#pragma once

#include "client/cli/array/format.h"
#include "client/cli/formats/folder/frames.h"

/* From now on the reader owns the files, even if this fails. */
bool image_begin_stack(struct reader *reader, struct frame_files files, struct rp_error *error);
