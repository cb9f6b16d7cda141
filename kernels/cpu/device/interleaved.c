#include "kernels/cpu/device/interleaved.h"

#include <string.h>

#include "common/util.h"

#define FEWEST_NEIGHBOURS 4
/* The cache holds the lines of smaller items until their neighbours come. */
#define FEWEST_SAMPLES 256
/* Samples a power of two apart share a set of the cache, which has at least so many ways. */
#define BLOCK_SAMPLES 8

bool rp_are_interleaved(uint64_t inner, uint64_t items, uint64_t samples)
{
    return rp_min(inner, items) >= FEWEST_NEIGHBOURS && samples >= FEWEST_SAMPLES;
}

static inline __attribute__((always_inline)) void move_samples(const struct rp_view *view, size_t size,
                                                               uint64_t first, uint64_t end, char *dense,
                                                               bool to_dense)
{
    const struct rp_span span = view->span;
    for (uint64_t item = 0; item < span.count;) {
        const struct rp_row_place place = rp_span_locate(&span, item);
        char *const spread = (char *)view->data + place.offset * size;
        for (uint64_t block = first; block < end; block += BLOCK_SAMPLES) {
            const uint64_t stop = rp_min(block + BLOCK_SAMPLES, end);
            for (uint64_t k = 0; k < place.neighbours; k++) {
                for (uint64_t j = block; j < stop; j++) {
                    char *far = spread + (j * place.stride + k) * size,
                         *near = dense + ((item + k) * span.length + j) * size;
                    memcpy(to_dense ? near : far, to_dense ? far : near, size);
                }
            }
        }
        item += place.neighbours;
    }
}

static inline __attribute__((always_inline)) void
move(const struct rp_view *view, enum rp_type type, uint64_t first, uint64_t end, char *dense, bool to_dense)
{
    switch (rp_type_size(type)) {
    case 1:
        move_samples(view, 1, first, end, dense, to_dense);
        break;
    case 2:
        move_samples(view, 2, first, end, dense, to_dense);
        break;
    case 4:
        move_samples(view, 4, first, end, dense, to_dense);
        break;
    case 8:
        move_samples(view, 8, first, end, dense, to_dense);
        break;
    default:
        move_samples(view, 16, first, end, dense, to_dense);
    }
}

void rp_deinterleave(const struct rp_view *view, enum rp_type type, uint64_t first, uint64_t count, char *to)
{
    move(view, type, first, first + count, to, true);
}

void rp_interleave(const struct rp_view *view, enum rp_type type, uint64_t first, uint64_t count, char *from)
{
    move(view, type, first, first + count, from, false);
}
