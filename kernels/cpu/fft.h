/* The forward complex transform of any length, on a tile. It works in place, by decimation in frequency, and
 * leaves the bins out of order: whoever reads them next puts that right for nothing. */
#pragma once

#include "kernels/cpu/tile.h"

#define FFT_LARGEST_RADIX 61 /* a length with a larger prime factor goes through Bluestein's convolution */
#define FFT_MOST_PASSES 32
#define FFT_MIRRORED (UINT32_C(1) << 31)

/* Turns each block of radix * stride points into `radix` blocks of `stride`, yet to be transformed. */
struct rp_fft_pass {
    size_t radix, stride;
    const struct factor *roots;    /* the radix's roots of unity */
    const struct factor *twiddles; /* radix - 1 for each of a block's butterflies */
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
};

#define rp_fft_make PER_PRECISION(rp_fft_make)
#define rp_fft_root PER_PRECISION(rp_fft_root)
#define rp_fft_run PER_VARIANT(rp_fft_run)

/* Raises the program's room to what the transform needs. NULL when memory runs out. */
const struct rp_fft *rp_fft_make(struct rp_cpu_program *program, size_t length, bool is_real);

/* exp(-2 pi i k / n) */
struct factor rp_fft_root(uint64_t k, uint64_t n);

/* Bin k ends up in data[fft->places[k]]. Only Bluestein's convolution uses `spare`. */
void rp_fft_run(const struct rp_fft *fft, cvec *data, cvec *spare);
