/* What all panels draw with: text, frames and rulers. Lengths are in pixels. */
#pragma once

#include <cairo.h>

#include "client/cli/picture/scene.h"
#include "client/cli/picture/ticks.h"

enum {
    TEXT_SIZE = 18,
    /* The room that a panel's lettering takes, around the box that holds its data. */
    MARGIN_LEFT = 136,
    MARGIN_TOP = 48,
    MARGIN_BOTTOM = 76,
};

struct box {
    int x, y, width, height;
};

/* One way to draw a panel. */
struct plot {
    int margin_right;
    /* Gives the size of each panel's box, and how many stand side by side. */
    struct box (*measure)(const struct scene *scene, unsigned *abreast);
    bool (*draw)(cairo_t *cairo, struct box box, const struct scene *scene, const struct panel *panel,
                 struct rp_error *error);
};

extern const struct plot map_plot, line_plot, number_plot;

void canvas_colour(cairo_t *cairo, uint32_t colour);

/* The text's middle is at the height `y`. `anchor` is the part of it that lies left of `x`. */
void canvas_text(cairo_t *cairo, double x, double y, double anchor, const char *text);

/* Outlines the box from outside, so that no data is hidden. */
void canvas_frame(cairo_t *cairo, struct box box);

/* The panel's name, above the box. */
void canvas_heading(cairo_t *cairo, struct box box, const char *name);

enum side { SIDE_BOTTOM, SIDE_LEFT, SIDE_RIGHT };

/* Ticks and a label along one side of the box. Places count from the left, or from the bottom. */
void canvas_ruler(cairo_t *cairo, struct box box, enum side side, const struct ticks *ticks,
                  const char *label);

/* How many ticks suit that side. */
unsigned canvas_tick_room(struct box box, enum side side);

/* The coordinates from `margin` samples before the axis's first to as many after its last. */
struct range range_of_axis(const struct axis *axis, double margin);
