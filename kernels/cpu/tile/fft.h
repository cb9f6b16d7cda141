/* The forward complex transform of any length, on a tile. It works in place, by decimation in frequency, and
 * leaves the bins out of order: whoever reads them next puts that right for nothing. */
#pragma once

#include "kernels/cpu/tile/tile.h"

#define FFT_MOST_PASSES 32
#define FFT_MIRRORED (UINT32_C(1) << 31)

/* A loop from `first` up to `end`, with checkpoints. One pass over a very long row can take tens of
 * milliseconds. */
#define POINTS_BETWEEN_CHECKPOINTS 8192
#define POINT_NS 4.0
/* NOLINTBEGIN(bugprone-macro-parentheses): `index` is declared */
#define EACH_POINT(index, first, end)                                                         \
    for (size_t index = (first), stop; index < (end) && (stop = end_of_stretch(index, end));) \
        for (; index < stop; index++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline size_t end_of_stretch(size_t first, size_t end)
{
    const size_t points = rp_min(end - first, POINTS_BETWEEN_CHECKPOINTS);
    rp_checkpoint(POINT_NS * (double)points);
    return first + points;
}

/* Turns each block of radix * stride points into `radix` blocks of `stride`, yet to be transformed. */
struct rp_fft_pass {
    size_t radix, stride;
    const struct factor *roots;    /* root j * q of the radix's, for j and then q from 1 to radix / 2 */
    const struct factor *twiddles; /* radix - 1 for each of a block's butterflies */
};

/* A length as a grid, for the variant with one lane to have transformed by the widest. */
struct rp_fft_grid {
    const struct rp_fft *column, *line;
    /* Bin k of a column's transform is twiddled by two factors: its tile's, and its lane's. */
    const struct factor *tile_twiddles; /* a column of them for each tile */
    const real *lane_twiddles;          /* one tile, of the widest variant */
    void (*run)(const struct rp_fft_grid *grid, void *row, void *spare);
};

struct rp_fft {
    size_t length;
    size_t bins;  /* how many are wanted: all, or for real input those up to length / 2 */
    bool is_real; /* the input is, and the length is odd */
    /* Where each bin ends up. With FFT_MIRRORED, which real input alone has, its conjugate lies there. */
    const uint32_t *places;

    size_t pass_count;
    struct rp_fft_pass passes[FFT_MOST_PASSES];

    /* Bluestein's, in place of passes: the transform that convolves, and the spectrum of what it convolves
     * with. */
    const struct rp_fft *padded;
    const struct factor *chirp, *filter;

    const struct rp_fft_grid *grid;   /* in place of passes too */
    const struct rp_fft *on_one_lane; /* the same transform by a grid, or NULL */
};

#define rp_fft_make PER_PRECISION(rp_fft_make)
#define rp_fft_root PER_PRECISION(rp_fft_root)
#define rp_fft_run_grid PER_VARIANT(rp_fft_run_grid)
#define rp_fft_run_real PER_VARIANT(rp_fft_run_real)
#define rp_fft_run PER_VARIANT(rp_fft_run)

/* Raises the program's room to what the transform needs. NULL while the program is being measured. */
const struct rp_fft *rp_fft_make(struct rp_cpu_program *program, size_t length, bool is_real);

/* exp(-2 pi i k / n) */
struct factor rp_fft_root(uint64_t k, uint64_t n);

/* The form of a transform that this variant runs. */
static inline const struct rp_fft *suited(const struct rp_fft *fft)
{
    return LANES == 1 && fft->on_one_lane ? fft->on_one_lane : fft;
}

/* Bin k ends up in data[fft->places[k]]. Only Bluestein's convolution and a grid use `spare`. */
void rp_fft_run(const struct rp_fft *fft, cvec *data, cvec *spare);
/* The same for a transform that is_real. The samples are lost. */
void rp_fft_run_real(const struct rp_fft *fft, vec *samples, cvec *data);
/* Of one row of complex points, whose bins end up in order. */
void rp_fft_run_grid(const struct rp_fft_grid *grid, void *row, void *spare);
