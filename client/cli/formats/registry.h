/* The choice of a format: by content to read, and by extension to write. */
#pragma once

#include "client/cli/array/format.h"

/* NULL if none recognises it. */
const struct format *format_to_read(const struct source *source);
const struct format *format_to_write(const char *path, struct rp_error *error);

extern const struct format hdf5_format, npy_format, png_format, raw_format, tiff_format, wav_format;
