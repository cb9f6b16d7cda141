/* An array that a request brings: its whole body, or one part of its form. */
#pragma once

#include "common/items.h"
#include "common/npy.h"

struct rp_part {
    char name[RP_MAX_NAME + 1]; /* empty for the input */
    struct rp_npy_header header;
    uint64_t header_bytes, sample_bytes;
    const uint8_t *samples; /* NULL unless they have all come */
};

/* Reads the header from the part's first bytes. `wants_more` tells whether it failed only for lack of the
 * rest. */
bool rp_part_begin(struct rp_part *part, const uint8_t *data, size_t size, bool *wants_more,
                   struct rp_error *error);

/* Whether `size` bytes are just the header and the samples that it promises. */
bool rp_part_check_size(const struct rp_part *part, uint64_t size, struct rp_error *error);

/* Puts samples that were copied from the part into the machine's byte order. */
void rp_part_swap(const struct rp_part *part, void *samples, uint64_t bytes);

/* Packs rows as a slot holds them. The span is of the array in the order given, which need not be the
 * part's. */
void rp_part_gather(const struct rp_part *part, struct rp_axes axes, bool fortran, const struct rp_span *span,
                    uint8_t *to);
