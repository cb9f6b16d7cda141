#include "client/cli/picture/canvas.h"

#include <math.h>
#include <stdio.h>

#include "client/cli/picture/colour.h"

enum { TICK_LENGTH = 6, LABEL_GAP = 11 };

void canvas_colour(cairo_t *cairo, uint32_t colour)
{
    cairo_set_source_rgb(cairo, (colour >> 16) / 255.0, (colour >> 8 & 255) / 255.0, (colour & 255) / 255.0);
}

static double text_width(cairo_t *cairo, const char *text)
{
    cairo_text_extents_t extents;
    cairo_text_extents(cairo, text, &extents);
    return extents.x_advance;
}

void canvas_text(cairo_t *cairo, double x, double y, double anchor, const char *text)
{
    cairo_text_extents_t digit;
    cairo_text_extents(cairo, "0", &digit);
    canvas_colour(cairo, COLOUR_INK);
    cairo_move_to(cairo, round(x - anchor * text_width(cairo, text)), round(y + digit.height / 2));
    cairo_show_text(cairo, text);
    cairo_new_path(cairo);
}

static void upright_text(cairo_t *cairo, double x, double y, const char *text)
{
    cairo_save(cairo);
    cairo_translate(cairo, round(x), round(y));
    cairo_rotate(cairo, -M_PI / 2);
    canvas_text(cairo, 0, 0, 0.5, text);
    cairo_restore(cairo);
}

void canvas_frame(cairo_t *cairo, struct rectangle box)
{
    canvas_colour(cairo, COLOUR_INK);
    cairo_rectangle(cairo, box.x - 0.5, box.y - 0.5, box.width + 1, box.height + 1);
    cairo_stroke(cairo);
}

void canvas_heading(cairo_t *cairo, struct rectangle box, const char *name)
{
    cairo_save(cairo);
    cairo_select_font_face(cairo, "sans-serif", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_BOLD);
    canvas_text(cairo, box.x, box.y - TEXT_SIZE, 0, name);
    cairo_restore(cairo);
}

static void draw_tick(cairo_t *cairo, struct rectangle box, enum side side, const struct tick *tick)
{
    const int right = box.x + box.width, bottom = box.y + box.height;
    if (side == SIDE_BOTTOM) {
        const double x = floor(box.x + tick->place * box.width);
        canvas_text(cairo, x, bottom + LABEL_GAP + 0.5 * TEXT_SIZE, 0.5, tick->label);
        cairo_rectangle(cairo, x, bottom, 1, TICK_LENGTH);
    } else {
        const bool left = side == SIDE_LEFT;
        const double y = floor(bottom - tick->place * box.height);
        canvas_text(cairo, left ? box.x - LABEL_GAP : right + LABEL_GAP, y, left, tick->label);
        cairo_rectangle(cairo, left ? box.x - TICK_LENGTH : right, y, TICK_LENGTH, 1);
    }
    cairo_fill(cairo);
}

void canvas_ruler(cairo_t *cairo, struct rectangle box, enum side side, const struct ticks *ticks,
                  const char *label)
{
    double widest = 0;
    for (const struct tick *tick = ticks->all; tick < ticks->all + ticks->count; tick++) {
        draw_tick(cairo, box, side, tick);
        widest = fmax(widest, text_width(cairo, tick->label));
    }
    char text[256];
    snprintf(text, sizeof text, *label && *ticks->note ? "%s  (%s)" : "%s%s", label, ticks->note);
    const double reach = LABEL_GAP + widest + TEXT_SIZE;
    if (side == SIDE_BOTTOM)
        canvas_text(cairo, box.x + box.width / 2.0, box.y + box.height + LABEL_GAP + 2.2 * TEXT_SIZE, 0.5,
                    text);
    else
        upright_text(cairo, side == SIDE_LEFT ? box.x - reach : box.x + box.width + reach,
                     box.y + box.height / 2.0, text);
}

unsigned canvas_tick_room(struct rectangle box, enum side side)
{
    return (unsigned)fmin(fmax(side == SIDE_BOTTOM ? box.width / 125.0 : box.height / 70.0, 3), 8);
}

struct range range_of_axis(const struct axis *axis, double margin)
{
    const long double step = axis->step;
    return (struct range){axis->start - margin * step, axis->start + (axis->count - 1.0L + margin) * step};
}
