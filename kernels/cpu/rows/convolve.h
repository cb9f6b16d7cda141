/* The inner loop of convolve and smooth. */
#pragma once

#include "kernels/cpu/tile/tile.h"

#define rp_apply_taps PER_VARIANT(rp_apply_taps)

/* Sets out[i] to the sum of taps[t] * in[i - t * pitch], for so many real values. It does not care which lane
 * holds which, so the widest variant runs it for all, and a row that has a tile to itself fills
 * every lane. */
void rp_apply_taps(const void *taps, size_t tap_count, const void *in, size_t pitch, void *out,
                   size_t values);
