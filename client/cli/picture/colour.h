/* Colour scales, as paths through Oklab: a space in which equal distances look equally different. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A colour is 0xRRGGBB. NaN's is in no scale beside which it stands. */
enum {
    COLOUR_PAPER = 0xffffff,
    COLOUR_INK = 0x222222,
    COLOUR_GRID = 0xe8e8e8,
    COLOUR_NAN = 0xbdbdbd,
    COLOUR_NAN_AMONG_GREYS = 0xd9604c,
    COLOUR_LINE = 0x1d5fa8,
    COLOUR_FITTED_LINE = 0xe8590c,
    COLOUR_PHASE_LINE = 0x1f9fb0,
};

enum { SCALE_LEVELS = 256 };

struct colour_scale {
    uint32_t levels[SCALE_LEVELS];
    uint32_t nan;
};

enum palette {
    PALETTE_RISING,   /* from dark violet to light yellow, evenly in lightness */
    PALETTE_CIRCLING, /* a circle of hues, for angles */
    PALETTE_GREY,     /* from black to white */
};

void colour_scale_init(struct colour_scale *scale, enum palette palette);

/* The scale runs from 0 to 1, and keeps its end colours beyond. */
uint32_t colour_at(const struct colour_scale *scale, double place);
