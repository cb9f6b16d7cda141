/* Brings a run of rows, of any type and layout, into one tile after another. */
#pragma once

#include "kernels/cpu/tile/tile.h"

/* A value is a real sample, or one part of a complex one. Sizes are in bytes. */
struct rp_loader {
    const struct rp_view *before, *view, *after; /* the outer two are empty unless the halo is a copy */
    int64_t view_first;                          /* the middle one's first row, as tiles count */
    const struct rp_lines *lines;                /* see lines.h */
    const struct rp_slice *slice;
    bool rebase, is_flat, stops_at_end;
    enum rp_type value_type;
    size_t parts, value_size, sample_size;
    uint64_t end; /* the row after the run's last; this and what follows count the view's rows */
    size_t steps, prefetched_lines;

    /* A copy of frame-major rows [strip_first, strip_end), in RP_CPU_STRIP_BYTES; or NULL. */
    char *strip;
    uint64_t strip_first, strip_end;

    struct rp_lookahead ahead;
};

#define rp_loader_of PER_VARIANT(rp_loader_of)
#define rp_loader_fill PER_VARIANT(rp_loader_fill)
#define rp_load_values PER_VARIANT(rp_load_values)
#define rp_load_streamed PER_VARIANT(rp_load_streamed)
#define rp_load_streamed_doubles PER_VARIANT(rp_load_streamed_doubles)

/* Of the input, for the run that begins with this tile. */
struct rp_loader rp_loader_of(const struct rp_tile *tile, void *strip);
/* Some lane's row must be held. The others get values of no meaning. */
void rp_loader_fill(struct rp_loader *loader, int64_t first, vec *to);
/* Converts real values that lie `stride` apart. */
void rp_load_values(enum rp_type type, const void *from, size_t stride, size_t count, real *to);
/* The operand's rows that go with the tile's. */
void rp_load_streamed(const struct rp_tile *tile, const struct rp_use *use, vec *to);
/* The same for a use that is in_double, as `columns` runs of LANES doubles. */
void rp_load_streamed_doubles(const struct rp_tile *tile, const struct rp_use *use, size_t columns, void *to);
