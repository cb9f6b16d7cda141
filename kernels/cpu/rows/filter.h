/* What filter lends to the variant that has one lane. */
#pragma once

#include "kernels/cpu/tile/tile.h"

#define rp_filter_in_pieces PER_VARIANT(rp_filter_in_pieces)

/* Filters one row's values in place, with a piece of them in each lane. They lie `pitch` apart. `states` has
 * a struct rp_section_state for each section. Returns how many values it took, and leaves the last few. */
size_t rp_filter_in_pieces(const struct rp_stage *stage, void *states, void *first, ptrdiff_t pitch,
                           size_t length);
