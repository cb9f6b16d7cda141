/* A tile is LANES rows, one in each lane: column j of them all is one vector, or two for complex rows. So an
 * operation reads as if it worked on one row, and no row can touch another. */
#pragma once

#include "kernels/cpu/base/checkpoint.h"
#include "kernels/cpu/base/lines.h"
#include "kernels/cpu/base/lookahead.h"
#include "kernels/cpu/tile/vector.h"

/* Rows count from the chunk's own first, so those of the halo before it are negative. */
struct rp_rows {
    int64_t begin, end;
};

struct rp_tile {
    vec *data, *spare; /* each has the program's room, less its slack */
    const struct rp_chunk *chunk;
    bool is_flat;          /* it holds its rows one after another, as memory does; see rp_cpu_program */
    int64_t first;         /* the first lane's row */
    size_t rows;           /* lanes that reach the result; the rest hold values that are never stored */
    struct rp_rows held;   /* the chunk's rows, and as much halo as the array has */
    struct rp_rows wanted; /* those that the run's result depends on, at this step */
    struct rp_lookahead *ahead;
    vec *carried; /* this step's memory from tile to tile, zero at first */
};

/* How the CPU runs one enum rp_kernel. */
struct rp_cpu_kernel {
    /* Optional. Sets the stage's tables, and may raise the program's room. It is called twice: see
     * rp_cpu_program_keep. */
    void (*prepare)(struct rp_cpu_program *program, struct rp_stage *stage);
    /* Turns the tile's data from the step's input into its output. If that can take milliseconds, its outer
     * loop calls rp_checkpoint. */
    void (*run)(const struct rp_stage *stage, struct rp_tile *tile);
    /* Optional, for a step across rows. How many vectors it keeps from tile to tile, in a run that wants so
     * many rows of its output. */
    uint64_t (*carried)(const struct rp_step *step, uint64_t rows);
    bool delays_rows; /* so it sees every tile, even one that holds no wanted row */

    /* On whole planes, in place of `run`: see planes.h. The first is optional, and is for one plane. */
    uint64_t (*work_bytes)(const struct rp_step *step);
    uint64_t (*parts)(const struct rp_step *step, unsigned phase); /* 0 past the last phase */
    void (*run_part)(const struct rp_plane_part *part);
    /* Optional. The first phase from this one on that a plane needs, given what the earlier ones have left.
     * Its parts may still be run for a phase that only other planes need. */
    unsigned (*needed_phase)(const void *work, unsigned phase);
    struct rp_cpu_gathering gathering;
};

/* Names the kernel of an OPERATION in operations.def, where variant.c will look for it. */
#define KERNEL(name) PER_VARIANT(rp_cpu_kernel_##name)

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

static inline bool overlaps(struct rp_rows rows, int64_t first, int64_t count)
{
    return first < rows.end && first + count > rows.begin;
}

static inline bool is_wanted(const struct rp_tile *tile)
{
    return overlaps(tile->wanted, tile->first, RP_LANES) && overlaps(tile->held, tile->first, RP_LANES);
}

/* Gives the first `count` columns imaginary parts, in place, if rows of this form have none. */
static inline void make_complex(vec *data, const struct rp_form *form, size_t count)
{
    for (size_t j = form->is_complex ? 0 : count; j-- > 0;)
        ((cvec *)data)[j] = (cvec){data[j], splat(0)};
}

/* Where `rows` of the span's rows lie, from `first` on. Lanes past them repeat the last. */
static inline void locate_lanes(const struct rp_span *span, const struct rp_lines *lines, uint64_t first,
                                size_t rows, struct rp_row_place places[LANES])
{
    const bool is_even = are_evenly_spaced(span, lines, first, rows);
    struct rp_row_place place = locate_row(span, lines, first);
    places[0] = place;
    for (size_t lane = 1; lane < LANES; lane++) {
        if (lane < rows && is_even)
            place.offset += row_pitch(span, lines);
        else if (lane < rows && place.neighbours > 1)
            place = (struct rp_row_place){place.offset + 1, place.stride, place.neighbours - 1};
        else if (lane < rows)
            place = locate_row(span, lines, first + lane);
        places[lane] = place;
    }
}
