/* Butterworth filters, as cascades of second-order sections.
 *
 * A section is a state-variable filter with trapezoidal integrators. It has the response of SciPy's section,
 * but its rounding grows only with the inverse of a narrow band's width, and not with the square of that. */
#pragma once

#include "common/array.h"

#define RP_MOST_FILTER_ORDER 16
#define RP_MOST_SECTIONS RP_MOST_FILTER_ORDER

/* What its two integrators hold. Under a constant input x, that settles at {0, x}. */
struct rp_section_state {
    double band, low;
};

struct rp_section {
    double band_kept, coupling, low_taken;
    double of_input, of_band, dc_gain;
};

/* Takes a section one sample on, and replaces the sample x by its output. A Value is a double, or a vector.
 * FMA(a, b, c) is a * b + c. */
#define RP_SECTION_ADVANCE(Value, FMA, section, state, x)                                              \
    do {                                                                                               \
        const Value rest_ = (x) - (state).low, band_ = (state).band, low_ = (state).low;               \
        (x) = FMA((section).of_input, rest_, FMA((section).of_band, band_, (section).dc_gain * low_)); \
        (state).band = FMA((section).coupling, rest_, (section).band_kept * band_);                    \
        (state).low = FMA((section).low_taken, rest_, FMA((section).coupling, band_, low_));           \
    } while (0)

#define RP_MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))

struct rp_filter {
    const struct rp_section *sections;
    unsigned count;
    /* As in sosfiltfilt, the row gains so many samples at each end, by odd reflection. It is filtered
     * forwards and then backwards, each time from the state in which the first sample would have settled. A
     * causal filter has no padding, and goes forwards alone, from rest. */
    unsigned padding;
};

/* Passes the band, or stops it. Its edges are in cycles a sample, and one of them may be open: a `low` of 0
 * or a `high` of 0.5. Returns the number of sections. */
unsigned rp_butterworth(unsigned order, double low, double high, bool stops,
                        struct rp_section sections[RP_MOST_SECTIONS]);

/* The matrix that takes the states of `count` sections past so many samples of 0. It has 2 * count rows, in C
 * order. With it, the pieces of a row can be filtered side by side. */
void rp_sections_transition(const struct rp_section *sections, unsigned count, uint64_t samples,
                            double *matrix);
