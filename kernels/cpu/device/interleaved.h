/* Planes whose samples lie far apart, between those of their neighbours, as along axes 0,1 of a stack. Taken
 * one at a time, each sample would cost a cache line. So a chunk's planes are moved all together, to lie end
 * to end while the passes run. */
#pragma once

#include "kernels/device.h"

/* Whether that pays for a view of so many items. */
bool rp_are_interleaved(uint64_t inner, uint64_t items, uint64_t samples);

/* Both copy `count` samples of each of the view's items, from `first` on. */
void rp_deinterleave(const struct rp_view *view, enum rp_type type, uint64_t first, uint64_t count, char *to);
void rp_interleave(const struct rp_view *view, enum rp_type type, uint64_t first, uint64_t count, char *from);
