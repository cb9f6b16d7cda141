/* What a white-light interferometer records, with the answer known: in each row an offset, a burst and noise.
 * The burst is a carrier under a Gaussian envelope, centred on the row's delay. */
#pragma once

#include "common/items.h"

enum {
    FRINGES_BATCH = 2048, /* the most values that one call makes */
    BURST_REACH = 32,     /* samples on each side of its centre, past which a burst is nothing */
    BURST_STEPS = 128,    /* entries of its table to a sample */
};

/* What real records have besides. Both are parts of the burst's height. */
struct fringes_flaws {
    double drift;        /* how far the offset has moved at either end of a row */
    double second_burst; /* a quarter of a row later, as from a film */
};

struct fringes {
    struct rp_layout layout;
    uint64_t width, height; /* of the surface: the last of the other axes, and all the rest */
    double full_scale;
    double drift, second_burst; /* the first for each sample, as a part of full scale */
    double hill_x, hill_y;
    uint64_t key;
    double burst[BURST_REACH * BURST_STEPS + 2]; /* by the distance from the centre */
};

bool fringes_init(struct fringes *fringes, const struct rp_shape *shape, unsigned axis, enum rp_type type,
                  uint64_t seed, struct fringes_flaws flaws, struct rp_error *error);

/* The delays of these rows, in samples. */
void fringes_delays(const struct fringes *fringes, uint64_t first_row, size_t count, double *delays);

/* These samples of the array, in C order. */
void fringes_samples(const struct fringes *fringes, uint64_t first, size_t count, double *values);
