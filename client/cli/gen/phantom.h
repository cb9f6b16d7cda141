/* What a CT scanner records of a known object, in the geometry of `fbp` and `fdk` with a pixel of 1. The
 * object is made of ellipsoids, so its line integrals are exact. docs/tomography.md lists them. */
#pragma once

#include "client/cli/command/arguments.h"

enum {
    PHANTOM_BATCH = 2048, /* the most values that one call makes */
    PHANTOM_FRAMES = 4,   /* of flats, and as many of darks */
};

struct phantom {
    uint64_t views, rows, columns;
    double sod, sdd, arc, center;
    double radius; /* the unit of the object's lengths */
    uint64_t key;
};

/* The shape is (views, rows, columns), or a sinogram's. */
bool phantom_init(struct phantom *phantom, const struct rp_shape *shape,
                  const struct phantom_options *options, uint64_t seed, struct rp_error *error);

/* In degrees. */
double phantom_angle(const struct phantom *phantom, uint64_t view);

/* These samples of all the views, in C order. */
void phantom_absorbance(const struct phantom *phantom, uint64_t first, size_t count, double *values);

enum exposure { EXPOSURE_VIEWS, EXPOSURE_FLATS, EXPOSURE_DARKS };

/* The same as a 16-bit detector counts them: with noise, an uneven beam, and pixels whose gain has drifted
 * since the flats were taken, which would make rings. */
void phantom_counts(const struct phantom *phantom, enum exposure exposure, uint64_t first, size_t count,
                    double *values);
