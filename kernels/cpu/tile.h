/* A tile is LANES rows, one in each lane: column j of them all is one vector, or two for complex rows. So an
 * operation reads as if it worked on one row, and no row can touch another. */
#pragma once

#include "kernels/cpu/program.h"
#include "kernels/cpu/vector.h"

struct rp_tile {
    vec *data, *spare; /* each has the program's room */
    uint64_t first;    /* among the chunk's rows */
    size_t rows;       /* the lanes past these hold values that are never stored */
};

struct rp_operation {
    /* Optional. Sets the stage's tables, and may raise the program's room. False when memory runs out. */
    bool (*prepare)(struct rp_cpu_program *program, struct rp_stage *stage);
    /* Turns the tile's data from the step's input into its output. */
    void (*run)(const struct rp_stage *stage, struct rp_tile *tile);
};

/* Defines or names an operation, for the table in variant.c. */
#define OPERATION(name) PER_VARIANT(rp_operation_##name)

#define rp_tile_store PER_VARIANT(rp_tile_store)
void rp_tile_store(const struct rp_tile *tile, const struct rp_form *form, const struct rp_view *view);

/* For an operation that has left its output in `spare`. */
static inline void swap_buffers(struct rp_tile *tile)
{
    vec *data = tile->data;
    tile->data = tile->spare;
    tile->spare = data;
}

/* Vectors in a column. */
static inline size_t parts_of(const struct rp_form *form)
{
    return form->is_complex ? 2 : 1;
}

/* Where each of the tile's rows lies. Lanes past them repeat the last. */
static inline void locate_lanes(const struct rp_tile *tile, const struct rp_span *span,
                                struct rp_row_place places[LANES])
{
    struct rp_row_place place = rp_span_locate(span, tile->first);
    places[0] = place;
    for (size_t lane = 1; lane < LANES; lane++) {
        if (lane < tile->rows && span->inner == 1)
            place.offset += span->length;
        else if (lane < tile->rows)
            place = rp_span_locate(span, tile->first + lane);
        places[lane] = place;
    }
}
