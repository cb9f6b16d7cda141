/* A panel with one axis, which is a line, or with none, which is a number. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "client/cli/picture/canvas.h"
#include "client/cli/picture/colour.h"
#include "client/cli/picture/scale.h"
#include "common/text.h"
#include "common/util.h"

enum {
    WIDTH = 1000,
    INSET = 14,       /* between the frame and the line */
    FEW_POINTS = 100, /* up to so many, each gets a dot */
};

static struct rectangle measure_line(const struct figure *figure, unsigned *per_row)
{
    const unsigned panels = figure->panel_count;
    *per_row = panels <= 4 ? 1 : 2;
    return (struct rectangle){0, 0, panels <= 4 ? WIDTH : 700, panels == 1 ? 520 : 260};
}

/* The finite samples at one place along the line. There are several if they outnumber the pixels. */
struct line_point {
    double first, least, most, last;
    bool present;
};

struct polyline {
    struct line_point points[WIDTH];
    unsigned count;
    const struct picture_options *options;
    uint64_t nans, infinities, not_positive; /* left out */
    double least, most;
};

static void add_value(void *context, size_t number, double value)
{
    struct polyline *line = context;
    struct line_point *point = &line->points[number];
    if (!isfinite(value)) {
        ++*(isnan(value) ? &line->nans : &line->infinities);
        return;
    }
    if (isinf(value = scale_apply(line->options, value))) {
        line->not_positive++;
        return;
    }
    if (!point->present)
        *point = (struct line_point){value, value, value, .present = true};
    point->least = fmin(point->least, value);
    point->most = fmax(point->most, value);
    point->last = value;
    line->least = fmin(line->least, value);
    line->most = fmax(line->most, value);
}

/* Extends a range that spans the line to the frame, whose side has this length. */
static struct range with_inset(struct range range, int length)
{
    const long double inset = (range.to - range.from) * INSET / (length - 2 * INSET);
    return (struct range){range.from - inset, range.to + inset};
}

static void draw_grid(cairo_t *cairo, struct rectangle box, const struct ticks *across,
                      const struct ticks *up)
{
    for (unsigned each = 0; each < across->count; each++)
        cairo_rectangle(cairo, floor(box.x + across->all[each].place * box.width), box.y, 1, box.height);
    for (unsigned each = 0; each < up->count; each++)
        cairo_rectangle(cairo, box.x, floor(box.y + box.height - up->all[each].place * box.height), box.width,
                        1);
    canvas_colour(cairo, COLOUR_GRID);
    cairo_fill(cairo);
}

/* A value may lie any way beyond the limits, but cairo's numbers have only 24 bits. */
static double height_of(struct rectangle box, struct range range, double value)
{
    const double farthest = 1000;
    return box.y + box.height * (1 - fmin(fmax(range_place(range, value), -farthest), farthest));
}

/* Each piece is stroked alone: one path that crosses itself a thousand times is slow to fill. */
static void stroke_piece(cairo_t *cairo, double from_x, double from_y, double to_x, double to_y, double width)
{
    cairo_set_line_width(cairo, width);
    cairo_move_to(cairo, from_x, from_y);
    cairo_line_to(cairo, to_x, to_y);
    cairo_stroke(cairo);
}

struct pen {
    uint32_t colour;
    double thickness;
    bool dots;
};

static void draw_points(cairo_t *cairo, struct rectangle box, struct range range, const struct polyline *line,
                        struct pen pen)
{
    const double pitch = (box.width - 2.0 * INSET) / (line->count - 1), dot = 7;
    cairo_save(cairo);
    cairo_rectangle(cairo, box.x, box.y, box.width, box.height);
    cairo_clip(cairo);
    canvas_colour(cairo, pen.colour);
    cairo_set_line_cap(cairo, CAIRO_LINE_CAP_ROUND);
    for (unsigned each = 0; each < line->count; each++) {
        const struct line_point *point = &line->points[each];
        if (!point->present)
            continue;
        const bool joined = each > 0 && point[-1].present;
        const bool alone = !joined && !(each + 1 < line->count && point[1].present);
        const double x = box.x + INSET + each * pitch;
        if (joined)
            stroke_piece(cairo, x - pitch, height_of(box, range, point[-1].last), x,
                         height_of(box, range, point->first), pen.thickness);
        stroke_piece(cairo, x, height_of(box, range, point->least), x, height_of(box, range, point->most),
                     pen.dots ? dot : (1 + alone) * pen.thickness);
    }
    cairo_restore(cairo);
}

/* Returns the width that it takes. */
static int draw_gap_legend(cairo_t *cairo, struct rectangle box, const struct polyline *line)
{
    const uint64_t counts[] = {line->nans, line->infinities, line->not_positive};
    static const char *const kinds[] = {"NaN", "infinite", "at or below 0"};
    char text[128] = "";
    for (size_t each = 0; each < RP_COUNT(counts); each++)
        if (counts[each])
            rp_append(text, sizeof text, "%s%" PRIu64 " %s ", *text ? "and " : "", counts[each], kinds[each]);
    if (!*text)
        return 0;
    rp_append(text, sizeof text, "left out");
    canvas_text(cairo, box.x + box.width, box.y - TEXT_SIZE, 1, text);
    return (int)canvas_text_width(cairo, text) + TEXT_SIZE;
}

/* The inset keeps a line off the frame. Where the user has set an end, the frame is that end. */
static struct range range_of_values(const struct polyline *line, int height)
{
    const struct range values =
        isnan(line->least) ? range_between(0, 0) : range_between(line->least, line->most);
    const struct range limited = scale_range(line->options, values, values),
                       inset = with_inset(limited, height);
    return (struct range){line->options->low.kind == LIMIT_GIVEN ? limited.from : inset.from,
                          line->options->high.kind == LIMIT_GIVEN ? limited.to : inset.to};
}

static bool draw_line(cairo_t *cairo, struct rectangle box, const struct figure *figure,
                      const struct figure_panel *panel, struct rp_error *error)
{
    const struct axis *axis = &figure->across;
    struct polyline line = {.count = rp_min(axis->count, box.width - 2 * INSET),
                            .options = &panel->options,
                            .least = NAN,
                            .most = NAN};
    struct polyline fitted = line;
    if (!figure_scan(figure, panel, line.count, 1, add_value, &line, error) ||
        (figure->fitted && !figure_scan(figure->fitted, panel, line.count, 1, add_value, &fitted, error)))
        return false;
    line.least = fmin(line.least, fitted.least);
    line.most = fmax(line.most, fitted.most);

    const struct range range = range_of_values(&line, box.height);
    const struct ticks up =
        scale_ticks(line.options, range, canvas_tick_room(box, SIDE_LEFT) + (box.height < 300),
                    figure_is_of_integers(figure));
    const struct ticks across = ticks_along(with_inset(range_of_axis(axis, 0), box.width),
                                            canvas_tick_room(box, SIDE_BOTTOM), axis->is_index);
    draw_grid(cairo, box, &across, &up);
    const uint32_t colour = panel->part == PART_PHASE ? COLOUR_PHASE_LINE : COLOUR_LINE;
    const uint32_t grey = figure->fitted ? COLOUR_NAN : COLOUR_INK;
    draw_points(cairo, box, range, &line,
                (struct pen){panel->options.grey ? grey : colour, 2, line.count <= FEW_POINTS});
    draw_points(cairo, box, range, &fitted,
                (struct pen){panel->options.grey ? COLOUR_INK : COLOUR_FITTED_LINE, 3});
    canvas_frame(cairo, box);
    canvas_ruler(cairo, box, SIDE_BOTTOM, &across, axis->label);
    const bool name_is_heading = !figure->heading && figure->panel_count > 1;
    canvas_ruler(cairo, box, SIDE_LEFT, &up, name_is_heading ? "" : panel->name);
    box.width -= draw_gap_legend(cairo, box, &line);
    if (name_is_heading || figure->heading)
        canvas_heading(cairo, box, name_is_heading ? panel->name : figure->heading);
    return true;
}

const struct plot line_plot = {.margin_right = 48, .measure = measure_line, .draw = draw_line};

static struct rectangle measure_number(const struct figure *figure, unsigned *per_row)
{
    *per_row = rp_min(figure->panel_count, 3);
    return (struct rectangle){0, 0, 380, 64};
}

static void keep_value(void *context, size_t cell, double value)
{
    *(double *)context = value;
}

static bool draw_number(cairo_t *cairo, struct rectangle box, const struct figure *figure,
                        const struct figure_panel *panel, struct rp_error *error)
{
    double value = NAN;
    if (!figure_scan(figure, panel, 1, 1, keep_value, &value, error))
        return false;
    canvas_heading(cairo, box, panel->name);
    canvas_frame(cairo, box);
    cairo_save(cairo);
    cairo_set_font_size(cairo, 1.4 * TEXT_SIZE);
    canvas_text(cairo, box.x + box.width / 2.0, box.y + box.height / 2.0, 0.5,
                number_text(value, figure->type).text);
    cairo_restore(cairo);
    return true;
}

const struct plot number_plot = {.margin_right = MARGIN_LEFT, .measure = measure_number, .draw = draw_number};
