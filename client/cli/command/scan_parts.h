/* An index on a scan's projections also says which of its flats, darks and angles belong to them. */
#pragma once

#include "client/cli/array/index.h"
#include "common/items.h"

struct index_text {
    char text[3 * (3 * 21 + 4)];
};

/* The index to give the operand of this name and shape, as "[0:181:2]". `axes` are those of the input's
 * items. It is empty if that would take all of it, or if it is none of those three, or its shape is not the
 * scan's. */
struct index_text scan_part_index(const struct array_part *input, struct rp_axes axes, const char *name,
                                  const struct rp_shape *operand);
