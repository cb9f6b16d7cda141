/* Colour scales, as paths through Oklab: a space in which equal distances look equally different. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A colour is 0xRRGGBB. Those of the scales are never grey. */
enum {
    COLOUR_PAPER = 0xffffff,
    COLOUR_INK = 0x222222,
    COLOUR_GRID = 0xe8e8e8,
    COLOUR_NAN = 0xbdbdbd,
    COLOUR_LINE = 0x1d5fa8,
};

enum { SCALE_LEVELS = 256 };

struct colour_scale {
    uint32_t levels[SCALE_LEVELS];
};

/* From dark violet to light yellow, rising evenly in lightness. For angles, a circle of hues instead. */
void colour_scale_init(struct colour_scale *scale, bool for_angles);

/* The scale runs from 0 to 1, and keeps its end colours beyond. */
uint32_t colour_at(const struct colour_scale *scale, double place);
