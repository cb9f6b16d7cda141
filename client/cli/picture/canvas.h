/* What all panels draw with: text, frames and rulers. Lengths are in pixels. */
#pragma once

#include <cairo.h>

#include "client/cli/picture/figure.h"
#include "client/cli/picture/ticks.h"

enum {
    TEXT_SIZE = 18,
    /* The room that a panel's lettering takes, around the box that holds its data. */
    MARGIN_LEFT = 136,
    MARGIN_TOP = 48,
    MARGIN_BOTTOM = 76,
};

struct rectangle {
    int x, y, width, height;
};

/* One way to draw a panel. */
struct plot {
    int margin_right;
    /* Gives the size of each panel's box, and how many stand side by side. */
    struct rectangle (*measure)(const struct figure *figure, unsigned *per_row);
    bool (*draw)(cairo_t *cairo, struct rectangle box, const struct figure *figure,
                 const struct figure_panel *panel, struct rp_error *error);
};

extern const struct plot map_plot, line_plot, number_plot;

/* Near `wanted`, and a whole number of pixels for each sample if the samples fit. */
double map_pixels_per_sample(uint64_t count, double wanted);

/* The first panel of each figure, with one colour bar to the right of them all. The first box is at the top
 * left. */
bool map_draw_together(cairo_t *cairo, const struct rectangle *boxes, const struct figure *figures,
                       size_t count, struct rp_error *error);

void canvas_colour(cairo_t *cairo, uint32_t colour);
void canvas_fill(cairo_t *cairo, struct rectangle box, uint32_t colour);

double canvas_text_width(cairo_t *cairo, const char *text);

/* The text's middle is at the height `y`. `anchor` is the part of it that lies left of `x`. */
void canvas_text(cairo_t *cairo, double x, double y, double anchor, const char *text);

/* ASCII text from `x` on, cut short with an ellipsis if it is wider than `room`. */
void canvas_fitted_text(cairo_t *cairo, double x, double y, double room, const char *text);

/* Outlines the box from outside, so that no data is hidden. */
void canvas_frame(cairo_t *cairo, struct rectangle box);

/* The panel's name, above the box and no wider. */
void canvas_heading(cairo_t *cairo, struct rectangle box, const char *name);

struct number_text {
    char text[64];
};

/* With the digits that the type holds. The text lasts to the end of the full expression. */
struct number_text number_text(double value, enum rp_type type);

enum side { SIDE_BOTTOM, SIDE_LEFT, SIDE_RIGHT };

/* Ticks and a label along one side of the box. Places count from the left, or from the bottom. */
void canvas_ruler(cairo_t *cairo, struct rectangle box, enum side side, const struct ticks *ticks,
                  const char *label);

/* How many ticks suit that side. */
unsigned canvas_tick_room(struct rectangle box, enum side side);

/* The coordinates from `margin` samples before the axis's first to as many after its last. */
struct range range_of_axis(const struct axis *axis, double margin);
