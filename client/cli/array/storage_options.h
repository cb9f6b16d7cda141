/* What a user may say about how a result is stored. Zero keeps it as it is. */
#pragma once

#include "common/array.h"

enum { MOST_SAMPLE_RATE = 1000000000 };

struct length_unit {
    const char *name; /* NULL if it is not known */
    double micrometres;
};

struct storage_options {
    enum rp_type level_type; /* u8 or u16, for TIFF and .npy: see levels.h */
    int sample_rate;         /* for WAV, in place of what the coordinates say */
    struct length_unit unit; /* of a volume's lengths, for TIFF and HDF5 */
};
