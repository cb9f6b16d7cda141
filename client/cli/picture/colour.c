#include "client/cli/picture/colour.h"

#include <math.h>

static uint32_t srgb_byte(double light)
{
    const double encoded = light <= 0.0031308 ? 12.92 * light : 1.055 * pow(light, 1 / 2.4) - 0.055;
    return (uint32_t)lround(255 * fmin(fmax(encoded, 0), 1));
}

/* The coefficients are those that define Oklab: to the cones' responses, and from them to linear sRGB. */
static uint32_t colour_of(double lightness, double chroma, double hue_degrees)
{
    const double a = chroma * cos(hue_degrees * M_PI / 180), b = chroma * sin(hue_degrees * M_PI / 180);
    const double l = pow(lightness + 0.3963378 * a + 0.2158038 * b, 3);
    const double m = pow(lightness - 0.1055613 * a - 0.0638542 * b, 3);
    const double s = pow(lightness - 0.0894842 * a - 1.2914855 * b, 3);
    return srgb_byte(4.0767417 * l - 3.3077116 * m + 0.2309699 * s) << 16 |
           srgb_byte(-1.2684380 * l + 2.6097574 * m - 0.3413194 * s) << 8 |
           srgb_byte(-0.0041961 * l - 0.7034186 * m + 1.7076147 * s);
}

/* The chroma dips in the middle, where sRGB has no strong cyan. */
static uint32_t rising_colour(double place)
{
    const double chroma = 0.082 + 0.06 * pow(2 * place - 1, 2) + 0.03 * place;
    return colour_of(0.28 + 0.65 * place, chroma, 300 - 198 * place);
}

/* The circle is tilted, light at 0 and dark at pi, since the eye finds detail by lightness. */
static uint32_t circling_colour(double place)
{
    return colour_of(0.66 - 0.2 * cos(2 * M_PI * place), 0.105, 280 + 360 * place);
}

/* Even in sRGB's own numbers, as image viewers show greys. That is nearly even in lightness too. */
static uint32_t grey_colour(double place)
{
    return 0x010101 * (uint32_t)lround(255 * place);
}

void colour_scale_init(struct colour_scale *scale, enum palette palette)
{
    static uint32_t (*const paths[])(double) = {
        [PALETTE_RISING] = rising_colour, [PALETTE_CIRCLING] = circling_colour, [PALETTE_GREY] = grey_colour};
    for (int level = 0; level < SCALE_LEVELS; level++)
        scale->levels[level] = paths[palette](level / (SCALE_LEVELS - 1.0));
    scale->nan = palette == PALETTE_GREY ? COLOUR_NAN_AMONG_GREYS : COLOUR_NAN;
}

uint32_t colour_at(const struct colour_scale *scale, double place)
{
    if (isnan(place))
        return scale->nan;
    return scale->levels[lround(fmin(fmax(place, 0), 1) * (SCALE_LEVELS - 1))];
}
