/* MATLAB's files are three formats. Version 4 is a run of matrices, each after a small header. Version 5,
 * which `save -v6` and `-v7` write, is a tree of tagged elements, and v7 compresses each variable.
 * Version 7.3 is HDF5, behind a header like version 5's. */
#pragma once

#include <matio.h>

#include "client/cli/array/format.h"

enum { MAT_HEADER_SIZE = 128, MAT_VERSION_AT = 124, MAT_TAG_SIZE = 8 };

#define MAT_CREATOR "Created by: rowpipe"
#define MAT_CHAIN "chain"
#define MAT_COORDINATES "coordinates"
#define MAT_DOWN_COORDINATES "down_coordinates"

struct mat_class {
    const char *name; /* NULL if MATLAB has no class for the type */
    enum matio_classes class;
    enum matio_types stored; /* of a sample, or of each part of a complex one */
};

extern const struct mat_class mat_classes[RP_TYPE_END];

/* From the first bytes; MAT_FT_UNDEFINED for any other file. */
enum mat_ft mat_version(const struct source *source);

/* matio trusts every size that it reads, treats a short read as zeros, and skips zlib's checksum. So it
 * gets only files that have passed this. A compressed source is unpacked, and is a spool from then on.
 * Objects, whose names matio misreads, are added to the contents here. */
bool mat_check(struct reader *reader, struct rp_error *error);

bool mat_begin_writing(struct writer *writer, struct rp_error *error);
