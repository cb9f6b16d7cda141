#include "kernels/chain/rows/butterworth.h"

#include <complex.h>
#include <math.h>
#include <string.h>

#define MOST_STATES (2 * RP_MOST_SECTIONS)

struct numerator {
    double high, band, low;
};

/* The bilinear transform of (high s^2 + band g s + low g^2) / (s^2 + damping g s + g^2). */
static struct rp_section section_of(double g, double damping, struct numerator mix)
{
    const double scale = 1 / (1 + g * (g + damping));
    return (struct rp_section){
        .band_kept = 2 * scale - 1,
        .coupling = 2 * scale * g,
        .low_taken = 2 * scale * g * g,
        .of_input = scale * (mix.high + g * (mix.band + g * mix.low)),
        .of_band = scale * (mix.band + g * mix.low - (g + damping) * mix.high),
        .dc_gain = mix.low,
    };
}

/* One of the prototype's pair of complex poles. The most damped pair is the first. */
static double complex prototype_pole(unsigned order, unsigned pair)
{
    return -cexp(I * (M_PI_2 * (2 * pair + 1 + order % 2) / order));
}

/* An odd order's real pole is doubled, and a zero cancels the second. */
static struct rp_section *one_edge(unsigned order, double edge, bool passes_low, struct rp_section *next)
{
    if (order % 2)
        *next++ = section_of(edge, 2, (struct numerator){!passes_low, 1, passes_low});
    for (unsigned pair = 0; pair < order / 2; pair++)
        *next++ = section_of(edge, -2 * creal(prototype_pole(order, pair)),
                             (struct numerator){!passes_low, 0, passes_low});
    return next;
}

/* Each pair of poles becomes a section below the band's centre and one above it, equally damped. */
static struct rp_section *two_edges(unsigned order, double low, double high, bool stops,
                                    struct rp_section *next)
{
    const double centre = sqrt(low * high), width = (high - low) / centre;
    if (order % 2)
        *next++ = section_of(centre, width, (struct numerator){stops, stops ? 0 : width, stops});
    for (unsigned pair = 0; pair < order / 2; pair++) {
        const double complex half = prototype_pole(order, pair) * width / 2, root = csqrt(half * half - 1);
        const double complex pole = cabs(half + root) > cabs(half - root) ? half + root : half - root;
        const double ratio = cabs(pole), damping = -2 * creal(pole) / ratio, square = ratio * ratio;
        *next++ = section_of(centre / ratio, damping, (struct numerator){1, 0, stops ? square : 0});
        *next++ = section_of(centre * ratio, damping,
                             (struct numerator){stops, 0, (stops ? 1 : width * width) / square});
    }
    return next;
}

unsigned rp_butterworth(unsigned order, double low, double high, bool stops,
                        struct rp_section sections[RP_MOST_SECTIONS])
{
    const double warped_low = tan(M_PI * low), warped_high = tan(M_PI * high);
    const struct rp_section *end = low == 0      ? one_edge(order, warped_high, !stops, sections)
                                   : high == 0.5 ? one_edge(order, warped_low, stops, sections)
                                                 : two_edges(order, warped_low, warped_high, stops, sections);
    return (unsigned)(end - sections);
}

/* `by` may be `matrix` itself. */
static void multiply(double *matrix, const double *by, size_t size)
{
    double product[MOST_STATES * MOST_STATES];
    memset(product, 0, size * size * sizeof *product);
    for (size_t i = 0; i < size; i++)
        for (size_t k = 0; k < size; k++)
            for (size_t j = 0; j < size; j++)
                product[i * size + j] += matrix[i * size + k] * by[k * size + j];
    memcpy(matrix, product, size * size * sizeof *matrix);
}

void rp_sections_transition(const struct rp_section *sections, unsigned count, uint64_t samples,
                            double *matrix)
{
    const size_t size = 2 * (size_t)count;
    double power[MOST_STATES * MOST_STATES] = {0};
    for (size_t column = 0; column < size; column++) {
        double x = 0;
        for (size_t row = 0; row < size; row += 2) {
            struct rp_section_state state = {column == row, column == row + 1};
            matrix[row * size + column] = state.band;
            matrix[(row + 1) * size + column] = state.low;
            RP_SECTION_ADVANCE(double, RP_MULTIPLY_ADD, sections[row / 2], state, x);
            power[row * size + column] = state.band;
            power[(row + 1) * size + column] = state.low;
        }
    }
    for (; samples; samples /= 2) {
        if (samples % 2)
            multiply(matrix, power, size);
        multiply(power, power, size);
    }
}
