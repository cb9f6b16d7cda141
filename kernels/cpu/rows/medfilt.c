/* medfilt. The window starts full of the row's first sample, and then takes one sample in and lets one out at
 * each column. A NaN goes in as an infinity, and the results that it reaches are made NaN afterwards. */
#include "kernels/cpu/tile/tile.h"

/* A sorted window costs each column its whole size, but serves all the lanes. Past this, heaps
 * are quicker. */
#define WIDEST_SORTED (48 * LANES)
#define SORTED_NS 0.6 /* for each place in the window */
#define HEAPS_NS 40.0 /* for each sample */

/* Held at the row's end. */
INLINE size_t entering_column(size_t j, size_t length)
{
    return rp_min(j, length - 1);
}

static void medfilt_by_sorting(const vec *x, size_t length, size_t size, vec *out, vec *sorted)
{
    const vec infinity = splat(REAL_INFINITY);
    const size_t half = size / 2;
    for (size_t i = 0; i < size; i++)
        sorted[i] = smaller(x[0], infinity);
    for (size_t j = 0; j < length + half; j++) {
        const vec entering = smaller(x[entering_column(j, length)], infinity);
        const vec leaving = smaller(x[j < size ? 0 : j - size], infinity);
        vec before = -infinity, here = sorted[0];
        for (size_t i = 0; i + 1 < size; i++) {
            const vec next = sorted[i + 1], kept = choose_if_less(here, leaving, here, next);
            sorted[i] = larger(before, smaller(kept, entering));
            before = kept;
            here = next;
        }
        sorted[size - 1] = larger(before, entering);
        if (j >= half)
            out[j - half] = sorted[half];
        rp_checkpoint(SORTED_NS * (double)size);
    }
}

struct heap_node {
    real value;
    uint32_t slot; /* its column, modulo the window's size */
};

/* One row's window, as two heaps with their least values on top. The first has the upper half and the median.
 * The second has the lower half, negated. */
struct heaps {
    struct heap_node *nodes;
    uint32_t *places; /* of each slot, among the nodes */
    size_t second;    /* where that heap begins */
};

INLINE void put_node(const struct heaps *heaps, size_t place, struct heap_node node)
{
    heaps->nodes[place] = node;
    heaps->places[node.slot] = (uint32_t)place;
}

/* Puts the node in place of another, and moves it up or down that heap to where it belongs. */
static void sift(const struct heaps *heaps, size_t place, struct heap_node node)
{
    const size_t top = place < heaps->second ? 0 : heaps->second, count = heaps->second - (top > 0);
    const struct heap_node *heap = heaps->nodes + top;
    size_t at = place - top;
    for (; at > 0 && node.value < heap[(at - 1) / 2].value; at = (at - 1) / 2)
        put_node(heaps, top + at, heap[(at - 1) / 2]);
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += heap[rp_min(child + 1, count - 1)].value < heap[child].value;
        if (node.value <= heap[child].value)
            break;
        put_node(heaps, top + at, heap[child]);
    }
    put_node(heaps, top + at, node);
}

static void replace_slot(const struct heaps *heaps, uint32_t slot, real value)
{
    const size_t place = heaps->places[slot];
    sift(heaps, place, (struct heap_node){place < heaps->second ? value : -value, slot});
    const struct heap_node upper = heaps->nodes[0], lower = heaps->nodes[heaps->second];
    if (upper.value < -lower.value) {
        sift(heaps, 0, (struct heap_node){-lower.value, lower.slot});
        sift(heaps, heaps->second, (struct heap_node){-upper.value, upper.slot});
    }
}

INLINE real without_nan(real x)
{
    return isnan(x) ? REAL_INFINITY : x;
}

/* Of one lane, so columns lie LANES apart. */
static void medfilt_by_heaps(const real *x, size_t length, size_t size, real *out, void *work)
{
    const size_t half = size / 2;
    const struct heaps heaps = {work, (uint32_t *)((struct heap_node *)work + size), half + 1};
    for (uint32_t i = 0; i < size; i++)
        put_node(&heaps, i, (struct heap_node){i <= half ? without_nan(x[0]) : -without_nan(x[0]), i});
    uint32_t slot = 0;
    for (size_t j = 0; j < length + half; j++, slot = slot + 1 < size ? slot + 1 : 0) {
        replace_slot(&heaps, slot, without_nan(x[entering_column(j, length) * LANES]));
        if (j >= half)
            out[(j - half) * LANES] = heaps.nodes[0].value;
        rp_checkpoint(HEAPS_NS);
    }
}

static void spread_nans(const vec *x, size_t length, size_t half, vec *out)
{
    mask spoiled = {0};
    for (size_t j = 0; j < length; j++)
        spoiled |= is_nan(x[j]);
    for (size_t lane = 0; lane < LANES; lane++) {
        for (size_t j = 0, next = 0; LANE(spoiled, lane) && j < length; j++) {
            if (!isnan(LANE(x[j], lane)))
                continue;
            for (next = rp_max(next, j - rp_min(j, half)); next < rp_min(j + half + 1, length); next++)
                LANE(out[next], lane) = NAN;
        }
    }
}

/* The window lies in the spare buffer, after the output. A node and its place take at most three values. */
static void prepare_medfilt(struct rp_cpu_program *program, struct rp_stage *stage)
{
    program->room = rp_max(program->room, stage->step->in.length + 3 * stage->step->median_size);
}

static void medfilt(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t length = stage->step->in.length, size = stage->step->median_size;
    vec *x = tile->data, *out = tile->spare;
    if (size <= WIDEST_SORTED)
        medfilt_by_sorting(x, length, size, out, out + length);
    else
        for (size_t lane = 0; lane < LANES; lane++)
            medfilt_by_heaps(lanes_of(x) + lane, length, size, lanes_of(out) + lane, out + length);
    spread_nans(x, length, size / 2, out);
    for (size_t j = 0; stage->step->gives_residual && j < length; j++)
        out[j] = x[j] - out[j];
    swap_buffers(tile);
}

const struct rp_cpu_kernel KERNEL(medfilt) = {prepare_medfilt, medfilt};
