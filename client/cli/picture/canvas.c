#include "client/cli/picture/canvas.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "client/cli/picture/colour.h"

enum { TICK_LENGTH = 6, LABEL_GAP = 11 };

void canvas_colour(cairo_t *cairo, uint32_t colour)
{
    cairo_set_source_rgb(cairo, (colour >> 16) / 255.0, (colour >> 8 & 255) / 255.0, (colour & 255) / 255.0);
}

void canvas_fill(cairo_t *cairo, struct rectangle box, uint32_t colour)
{
    canvas_colour(cairo, colour);
    cairo_rectangle(cairo, box.x, box.y, box.width, box.height);
    cairo_fill(cairo);
}

double canvas_text_width(cairo_t *cairo, const char *text)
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
    cairo_move_to(cairo, round(x - anchor * canvas_text_width(cairo, text)), round(y + digit.height / 2));
    cairo_show_text(cairo, text);
    cairo_new_path(cairo);
}

void canvas_fitted_text(cairo_t *cairo, double x, double y, double room, const char *text)
{
    char fitted[256];
    snprintf(fitted, sizeof fitted, "%.250s", text);
    for (size_t length = strlen(fitted); length > 0 && canvas_text_width(cairo, fitted) > room;)
        memcpy(fitted + --length, "…", sizeof "…");
    canvas_text(cairo, x, y, 0, fitted);
}

struct number_text number_text(double value, enum rp_type type)
{
    struct number_text out = {"NaN"};
    if (!isnan(value))
        snprintf(out.text, sizeof out.text, "%s%.*g", value < 0 ? "−" : "",
                 rp_type_info(type)->needs_double ? 16 : 7, fabs(value));
    return out;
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
    canvas_fitted_text(cairo, box.x, box.y - TEXT_SIZE, box.width, name);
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
        widest = fmax(widest, canvas_text_width(cairo, tick->label));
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
