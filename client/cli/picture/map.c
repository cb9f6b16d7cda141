/* A panel with two axes: a map, with its first line at the top, and a colour bar. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/picture/canvas.h"
#include "client/cli/picture/colour.h"
#include "client/cli/picture/scale.h"
#include "common/util.h"

enum {
    LONE_SIDE = 800, /* about the longer side of a map that stands alone */
    SHARED_SIDE = 440,
    BAR_GAP = 24,
    BAR_WIDTH = 24,
    BAR_TIP = 18,
};

static const double outlying_share = 0.01; /* of the cells, at each end */
static const double near_enough = 0.25;    /* an extreme this near, as a part of the range, is no outlier */

double map_pixels_per_sample(uint64_t count, double wanted)
{
    const double pixels = wanted / (double)count;
    return pixels >= 0.75 ? round(pixels) : pixels;
}

static struct rectangle measure(const struct figure *figure, unsigned *per_row)
{
    const unsigned panels = figure->panel_count;
    *per_row = panels <= 3 ? panels : (unsigned)ceil(sqrt(panels));

    const uint64_t width = figure->across.count, height = figure->down.count;
    const double side = panels == 1 ? LONE_SIDE : SHARED_SIDE;
    const bool square = figure_has_square_samples(figure);
    const double across = map_pixels_per_sample(square ? rp_max(width, height) : width, side);
    const double down = square ? across : map_pixels_per_sample(height, 0.75 * side);
    return (struct rectangle){0, 0, (int)lround(across * (double)width), (int)lround(down * (double)height)};
}

/* The samples that share a pixel, or one sample that has pixels to itself. */
struct map_cell {
    long double sum; /* of the finite ones */
    uint32_t finite, nans, above, below;
};

/* The cells of one panel, or of several that share their colours. */
struct map {
    struct map_cell *cells;
    size_t cell_count, first_cell; /* the second is that of the panel at hand */
    const struct picture_options *options;
    bool of_angles;
    uint64_t nans;
    double least, most; /* of the samples */
    struct range range;
    bool reaches_below, reaches_above;
    struct colour_scale colours;
};

static struct rectangle cells_in(struct rectangle box, const struct figure *figure)
{
    return (struct rectangle){0, 0, (int)rp_min(figure->across.count, box.width),
                              (int)rp_min(figure->down.count, box.height)};
}

static void add_value(void *context, size_t number, double value)
{
    struct map *map = context;
    struct map_cell *cell = &map->cells[map->first_cell + number];
    map->nans += isnan(value) != 0;
    map->least = value < map->least ? value : map->least;
    map->most = value > map->most ? value : map->most;
    if (map->of_angles && (cell->finite || cell->nans))
        return; /* one angle stands for all, since the mean of those either side of pi would be 0 */
    if (isnan(value)) {
        cell->nans++;
    } else if (isinf(value)) {
        ++*(value > 0 ? &cell->above : &cell->below);
    } else {
        cell->sum += value;
        cell->finite++;
    }
}

/* A cell shows whichever kind of value most of its samples have. */
static double mean_of(const struct map_cell *cell)
{
    if (cell->nans > cell->finite + cell->above + cell->below)
        return NAN;
    if (cell->above + cell->below > cell->finite)
        return cell->above >= cell->below ? INFINITY : -INFINITY;
    return (double)(cell->sum / cell->finite);
}

static double value_of(const struct map *map, size_t number)
{
    return scale_apply(map->options, mean_of(&map->cells[number]));
}

static int compare_values(const void *a, const void *b)
{
    const double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static struct range robust_range(const double *sorted, size_t count)
{
    const size_t outliers = lround(outlying_share * (double)count);
    const double least = sorted[0], most = sorted[count - 1];
    const double low = sorted[outliers], high = sorted[count - 1 - outliers];
    if (low == high) /* nearly all cells are equal, so the outliers set the range */
        return range_between(least, most);
    const long double slack = near_enough * ((long double)high - low);
    return range_between(least >= low - slack ? least : low, most <= high + slack ? most : high);
}

/* A logarithm has room for the largest values, and they are what it is asked for: a radar's few targets. */
static struct range choose_range(const struct picture_options *options, const double *sorted, size_t count)
{
    const struct range extremes = count ? range_between(sorted[0], sorted[count - 1]) : range_between(0, 0);
    struct range automatic = count ? robust_range(sorted, count) : extremes;
    if (options->log)
        automatic.to = extremes.to;
    return scale_range(options, automatic, extremes);
}

static bool find_range(struct map *map, struct rp_error *error)
{
    double *finite = malloc((map->cell_count + 1) * sizeof *finite);
    if (!finite)
        return rp_out_of_memory(error);
    size_t count = 0;
    double least = INFINITY, most = -INFINITY;
    for (size_t each = 0; each < map->cell_count; each++) {
        const double value = value_of(map, each);
        least = fmin(least, value);
        most = fmax(most, value);
        if (isfinite(value))
            finite[count++] = value;
    }
    qsort(finite, count, sizeof *finite, compare_values);
    map->range = choose_range(map->options, finite, count);
    map->reaches_below = least < map->range.from;
    map->reaches_above = most > map->range.to;
    free(finite);
    return true;
}

static void paint_cells(cairo_t *cairo, struct rectangle box, struct rectangle cells, const struct map *map)
{
    cairo_surface_t *surface = cairo_get_target(cairo);
    cairo_surface_flush(surface);
    uint32_t *pixels = (uint32_t *)cairo_image_surface_get_data(surface);
    const size_t stride = cairo_image_surface_get_stride(surface) / sizeof *pixels;
    for (size_t y = 0; y < (size_t)box.height; y++) {
        for (size_t x = 0; x < (size_t)box.width; x++) {
            const size_t cell =
                map->first_cell + y * cells.height / box.height * cells.width + x * cells.width / box.width;
            pixels[(box.y + y) * stride + box.x + x] =
                colour_at(&map->colours, range_place(map->range, value_of(map, cell)));
        }
    }
    cairo_surface_mark_dirty(surface);
}

/* A pointed end says that values lie beyond it, and how far. */
static void draw_tip(cairo_t *cairo, struct rectangle bar, bool at_top, uint32_t colour, double extreme)
{
    const double base = at_top ? bar.y - 0.5 : bar.y + bar.height + 0.5;
    cairo_move_to(cairo, bar.x - 0.5, base);
    cairo_line_to(cairo, bar.x + bar.width / 2.0, base + (at_top ? -BAR_TIP : BAR_TIP));
    cairo_line_to(cairo, bar.x + bar.width + 0.5, base);
    canvas_colour(cairo, colour);
    cairo_fill_preserve(cairo);
    canvas_colour(cairo, COLOUR_INK);
    cairo_stroke(cairo);

    char text[32];
    snprintf(text, sizeof text, "%s %s%.4g", at_top ? "max" : "min", extreme < 0 ? "−" : "", fabs(extreme));
    cairo_save(cairo);
    cairo_set_font_size(cairo, 0.8 * TEXT_SIZE);
    canvas_text(cairo, bar.x + bar.width, base + (at_top ? -1.3 : 1.3) * BAR_TIP, 0, text);
    cairo_restore(cairo);
}

static void draw_bar(cairo_t *cairo, struct rectangle box, const struct map *map, bool whole,
                     const char *label)
{
    const int top = BAR_TIP * map->reaches_above, bottom = BAR_TIP * map->reaches_below;
    const struct rectangle bar = {box.x + box.width + BAR_GAP, box.y + top, BAR_WIDTH,
                                  box.height - top - bottom};
    for (int y = 0; y < bar.height; y++)
        canvas_fill(cairo, (struct rectangle){bar.x, bar.y + y, bar.width, 1},
                    colour_at(&map->colours, 1 - (y + 0.5) / bar.height));
    if (map->reaches_above)
        draw_tip(cairo, bar, true, colour_at(&map->colours, 1), map->most);
    if (map->reaches_below)
        draw_tip(cairo, bar, false, colour_at(&map->colours, 0), map->least);
    canvas_frame(cairo, bar);
    const struct ticks ticks =
        map->of_angles ? ticks_of_angles()
                       : scale_ticks(map->options, map->range, canvas_tick_room(bar, SIDE_RIGHT), whole);
    canvas_ruler(cairo, bar, SIDE_RIGHT, &ticks, label);
}

static void draw_nan_legend(cairo_t *cairo, struct rectangle box, uint64_t nans, uint32_t colour)
{
    const struct rectangle swatch = {box.x + box.width + BAR_GAP, box.y + box.height + 38, BAR_WIDTH,
                                     BAR_WIDTH};
    char text[32];
    snprintf(text, sizeof text, nans < 1000000 ? "%" PRIu64 " NaN" : "NaN", nans);
    canvas_fill(cairo, swatch, colour);
    canvas_frame(cairo, swatch);
    canvas_text(cairo, swatch.x + BAR_WIDTH + 10, swatch.y + BAR_WIDTH / 2.0, 0, text);
}

static void draw_axis(cairo_t *cairo, struct rectangle box, enum side side, const struct axis *axis)
{
    const struct range range = range_of_axis(axis, 0.5), downwards = {range.to, range.from};
    const struct ticks ticks =
        ticks_along(side == SIDE_LEFT ? downwards : range, canvas_tick_room(box, side), axis->is_index);
    canvas_ruler(cairo, box, side, &ticks, axis->label);
}

static size_t area_of(struct rectangle cells)
{
    return (size_t)cells.width * cells.height;
}

/* Draws that panel of each figure. */
static bool draw_panels(cairo_t *cairo, const struct rectangle *boxes, const struct figure *figures,
                        size_t count, size_t number, struct rp_error *error)
{
    const struct figure_panel *panel = &figures->panels[number];
    struct map map = {
        .options = &panel->options,
        .of_angles = panel->part == PART_PHASE,
        .least = INFINITY,
        .most = -INFINITY,
        .range = {-M_PI, M_PI},
    };
    struct rectangle all = boxes[0];
    uint64_t samples = 0;
    for (size_t each = 0; each < count; each++) {
        map.cell_count += area_of(cells_in(boxes[each], &figures[each]));
        samples += figures[each].across.count * figures[each].down.count;
        all.width = (int)rp_max(all.width, boxes[each].x + boxes[each].width - all.x);
        all.height = (int)rp_max(all.height, boxes[each].y + boxes[each].height - all.y);
    }
    bool ready = (map.cells = calloc(map.cell_count + 1, sizeof *map.cells)) || rp_out_of_memory(error);
    for (size_t each = 0; ready && each < count; each++) {
        const struct figure *figure = &figures[each];
        const struct rectangle cells = cells_in(boxes[each], figure);
        ready =
            figure_scan(figure, &figure->panels[number], cells.width, cells.height, add_value, &map, error);
        map.first_cell += area_of(cells);
    }
    ready = ready && (map.of_angles || find_range(&map, error));

    colour_scale_init(&map.colours, panel->options.grey ? PALETTE_GREY
                                    : map.of_angles     ? PALETTE_CIRCLING
                                                        : PALETTE_RISING);
    map.first_cell = 0;
    for (size_t each = 0; ready && each < count; each++) {
        const struct rectangle box = boxes[each], cells = cells_in(box, &figures[each]);
        paint_cells(cairo, box, cells, &map);
        canvas_frame(cairo, box);
        draw_axis(cairo, box, SIDE_BOTTOM, &figures[each].across);
        draw_axis(cairo, box, SIDE_LEFT, &figures[each].down);
        map.first_cell += area_of(cells);
    }
    if (ready && map.nans < samples)
        draw_bar(cairo, all, &map, figure_is_of_integers(figures), panel->name);
    if (ready && map.nans)
        draw_nan_legend(cairo, all, map.nans, map.colours.nan);
    free(map.cells);
    return ready;
}

bool map_draw_together(cairo_t *cairo, const struct rectangle *boxes, const struct figure *figures,
                       size_t count, struct rp_error *error)
{
    return draw_panels(cairo, boxes, figures, count, 0, error);
}

static bool draw(cairo_t *cairo, struct rectangle box, const struct figure *figure,
                 const struct figure_panel *panel, struct rp_error *error)
{
    if (figure->panel_count > 1 && !figure->heading)
        canvas_heading(cairo, box, panel->name);
    return draw_panels(cairo, &box, figure, 1, (size_t)(panel - figure->panels), error);
}

const struct plot map_plot = {.margin_right = 184, .measure = measure, .draw = draw};
