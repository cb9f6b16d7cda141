/* welch on one long row, for a narrow variant to have done by the widest. */
#pragma once

#include "kernels/cpu/tile/tile.h"

#define rp_welch_of_row PER_VARIANT(rp_welch_of_row)

/* Each lane takes other windows. The row's values lie `pitch` apart, and the density takes their place. */
void rp_welch_of_row(const struct rp_stage *stage, void *row, size_t pitch, void *spare);
