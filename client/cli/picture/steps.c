#include "client/cli/picture/steps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/picture/colour.h"
#include "client/cli/picture/paper.h"
#include "common/text.h"
#include "common/util.h"
#include "common/value.h"

enum {
    BOX_WIDTH = 560,
    BOX_HEIGHT = 220,
    CELL_WIDTH = MARGIN_LEFT + BOX_WIDTH + 24,
    MAP_SIDE = 400, /* the most, which leaves the rest of a cell's width to the colour bar */
    PAPER_MARGIN = 24,
    TABLE_LINES = 7, /* in one cell */
    TABLE_LEADING = 29,
    TABLE_INSET = 24,
};

/* The paper is a grid of cells. A step takes one for each panel, or for each part of its table. */
struct sheet {
    struct paper paper;
    const struct picture_options *options;
    unsigned per_row, cells_used;
    int top, next_top; /* of the present row of cells, and of the next */
};

static uint64_t value_count(const rowpipe_step *step)
{
    return samples_in(&step->array);
}

static bool is_table(const rowpipe_step *step)
{
    return value_count(step) == rp_max(step->column_count, 1);
}

/* How many of the first columns are a fit's parameters, whose errors follow them in the same order. */
static uint64_t parameter_count(const rowpipe_step *step)
{
    const uint64_t count =
        step->column_count > 2 ? step->column_count / 2 - 1 : 0; /* less rms and converged */
    for (uint64_t each = 0; each < count; each++) {
        const char *name = step->columns[each], *later = step->columns[count + each];
        if (strncmp(later, name, strlen(name)) != 0 || strcmp(later + strlen(name), "_error") != 0)
            return 0;
    }
    return count;
}

/* A parameter and its error share one. */
static uint64_t line_count(const rowpipe_step *step)
{
    return value_count(step) - parameter_count(step);
}

static unsigned cell_count(const rowpipe_step *step)
{
    if (is_table(step))
        return (unsigned)rp_divide_up(line_count(step), TABLE_LINES);
    const size_t shown = figure_shown_columns(step->columns, step->column_count);
    return (unsigned)rp_max(shown, 1) * (rp_type_is_complex(type_of(&step->array)) ? 2 : 1);
}

static bool is_map(const rowpipe_step *step)
{
    return step->height > 1 && value_count(step) > step->height && !step->column_count;
}

static struct rectangle map_box(const rowpipe_step *step)
{
    const struct figure figure = {.across.count = step->array.shape[1], .down.count = step->height};
    const uint64_t longer = rp_max(figure.across.count, figure.down.count);
    if (!figure_has_square_samples(&figure))
        return (struct rectangle){0, 0, MAP_SIDE, BOX_HEIGHT};
    return (struct rectangle){0, 0, (int)(MAP_SIDE * figure.across.count / longer),
                              (int)(MAP_SIDE * figure.down.count / longer)};
}

/* Of the step's cell of this number. */
static int box_height(const rowpipe_step *step, unsigned cell)
{
    if (is_map(step))
        return map_box(step).height;
    const uint64_t lines = is_table(step) ? line_count(step) - (uint64_t)cell * TABLE_LINES : TABLE_LINES;
    return BOX_HEIGHT - (TABLE_LINES - (int)rp_min(lines, TABLE_LINES)) * TABLE_LEADING;
}

/* A row of cells is as tall as its tallest box. `y` counts from the top of the grid. */
static struct rectangle place_box(struct sheet *sheet, int height)
{
    const unsigned column = sheet->cells_used++ % sheet->per_row;
    if (column == 0)
        sheet->top = sheet->next_top;
    sheet->next_top =
        (int)rp_max(sheet->next_top, sheet->top + MARGIN_TOP + rp_max(height, BOX_HEIGHT) + MARGIN_BOTTOM);
    return (struct rectangle){(int)column * CELL_WIDTH + MARGIN_LEFT, sheet->top + MARGIN_TOP, BOX_WIDTH,
                              height};
}

static struct rectangle next_box(struct sheet *sheet, const rowpipe_step *step, unsigned cell)
{
    struct rectangle box = place_box(sheet, box_height(step, cell));
    box.y += sheet->paper.top;
    return box;
}

/* ---- Named columns, and single values ---- */

static struct number_text value_text(const rowpipe_step *step, uint64_t column)
{
    const enum rp_type type = type_of(&step->array);
    const void *values = step->array.data;
    if (!rp_type_is_complex(type))
        return number_text(rp_value_at(values, type, column), type);
    const double imaginary = rp_value_at(values, type, 2 * column + 1);
    struct number_text out = number_text(rp_value_at(values, type, 2 * column), RP_F32);
    rp_append(out.text, sizeof out.text, " %s %sj", imaginary < 0 ? "−" : "+",
              number_text(fabs(imaginary), RP_F32).text);
    return out;
}

static void draw_entry(cairo_t *cairo, struct rectangle box, double y, const rowpipe_step *step,
                       uint64_t line)
{
    const uint64_t parameters = parameter_count(step), column = line < parameters ? line : line + parameters;
    char name[RP_MAX_NAME + 1] = "value";
    if (step->column_count)
        rp_escape(name, sizeof name, step->columns[column]);
    struct number_text value = value_text(step, column);
    const double spread =
        line < parameters ? rp_value_at(step->array.data, type_of(&step->array), parameters + line) : NAN;
    if (isfinite(spread))
        rp_append(value.text, sizeof value.text, " ± %.3g", spread);
    const double room = box.width - 3 * TABLE_INSET - canvas_text_width(cairo, value.text);
    canvas_fitted_text(cairo, box.x + TABLE_INSET, y, room, name);
    canvas_text(cairo, box.x + box.width - TABLE_INSET, y, 1, value.text);
}

static void draw_table(struct sheet *sheet, const rowpipe_step *step, const char *heading)
{
    cairo_t *cairo = sheet->paper.cairo;
    for (uint64_t first = 0; first < line_count(step); first += TABLE_LINES) {
        const int lines = (int)rp_min(line_count(step) - first, TABLE_LINES);
        const int padding = (BOX_HEIGHT - TABLE_LINES * TABLE_LEADING) / 2;
        const struct rectangle box = next_box(sheet, step, (unsigned)(first / TABLE_LINES));
        for (int line = 0; line < lines; line++) {
            const int top = box.y + padding + line * TABLE_LEADING;
            if (line)
                canvas_fill(cairo,
                            (struct rectangle){box.x + TABLE_INSET, top, box.width - 2 * TABLE_INSET, 1},
                            COLOUR_GRID);
            draw_entry(cairo, box, top + TABLE_LEADING / 2.0, step, first + line);
        }
        canvas_frame(cairo, box);
        canvas_heading(cairo, box, heading);
    }
}

/* ---- Rows and planes of samples ---- */

static bool has_negative_values(const rowpipe_step *step)
{
    const enum rp_type type = type_of(&step->array);
    const uint64_t count = rp_type_is_complex(type) ? 0 : value_count(step);
    for (uint64_t each = 0; each < count; each++)
        if (rp_value_at(step->array.data, type, each) < 0)
            return true;
    return false;
}

static bool draw_panel(struct sheet *sheet, const rowpipe_step *step, const struct figure *figure,
                       unsigned number, struct rp_error *error)
{
    cairo_t *cairo = sheet->paper.cairo;
    struct rectangle box = next_box(sheet, step, number);
    if (!is_map(step))
        return line_plot.draw(cairo, box, figure, &figure->panels[number], error);
    canvas_heading(cairo, box, figure->heading);
    box.width = map_box(step).width;
    return map_plot.draw(cairo, box, figure, &figure->panels[number], error);
}

/* The item's axes are not the array's, so they go unnumbered. */
static void relabel(struct axis *axis)
{
    snprintf(axis->label, sizeof axis->label, "%s", axis->is_index ? "index" : "coordinate");
}

/* `curve` may be NULL. */
static bool draw_samples(struct sheet *sheet, const rowpipe_step *step, const rowpipe_array *curve,
                         const char *heading, struct rp_error *error)
{
    const rowpipe_result result = {
        .array = step->array,
        .start = step->start,
        .step = step->step,
        .columns = step->columns,
        .column_count = step->column_count,
        .height = step->height,
        .down_start = step->down_start,
        .down_step = step->down_step,
        .axes = {step->array.rank, 0, step->array.rank - 1},
    };
    struct output output = {.result = &result, .picture = *sheet->options};
    /* One flag serves all the steps, and a logarithm would hide half of a wave. */
    output.picture.log &= !has_negative_values(step);
    struct figure figure;
    if (!figure_plan(&figure, &output, error))
        return false;
    figure.memory = step->array.data;
    figure.heading = heading;
    relabel(&figure.across);
    relabel(&figure.down);
    struct figure fitted = figure;
    if (curve) {
        fitted.type = type_of(curve);
        fitted.memory = curve->data;
        figure.fitted = &fitted;
    }
    for (unsigned each = 0; each < figure.panel_count; each++)
        if (!draw_panel(sheet, step, &figure, each, error))
            return false;
    return true;
}

/* ---- Fits ---- */

/* A fit's step begins with its curve over the samples. Maps cannot lie over one another, so a plane gets one
 * of the curve, and one of what that leaves. */
static unsigned curve_cell_count(const rowpipe_inspection *inspection, size_t number)
{
    if (!inspection->steps[number]->curve)
        return 0;
    const rowpipe_step *samples = inspection->steps[number - 1];
    return is_table(samples) || samples->column_count ? 0 : is_map(samples) ? 2 : 1;
}

/* With curve=yes, that is all there is to show. */
static unsigned own_cell_count(const rowpipe_inspection *inspection, size_t number)
{
    const rowpipe_step *step = inspection->steps[number];
    return curve_cell_count(inspection, number) && !step->column_count ? 0 : cell_count(step);
}

static bool draw_residual(struct sheet *sheet, const rowpipe_step *samples, const rowpipe_array *curve,
                          struct rp_error *error)
{
    double *left = malloc(value_count(samples) * sizeof *left);
    if (!left)
        return rp_out_of_memory(error);
    for (uint64_t each = 0; each < value_count(samples); each++)
        left[each] = rp_value_at(samples->array.data, type_of(&samples->array), each) -
                     rp_value_at(curve->data, type_of(curve), each);
    rowpipe_step residual = *samples;
    residual.array.type = ROWPIPE_F64;
    residual.array.data = left;
    const bool drawn = draw_samples(sheet, &residual, NULL, "the samples less the fit", error);
    free(left);
    return drawn;
}

static bool draw_curve(struct sheet *sheet, const rowpipe_step *samples, const rowpipe_array *curve,
                       const char *heading, struct rp_error *error)
{
    if (!is_map(samples))
        return draw_samples(sheet, samples, curve, heading, error);
    rowpipe_step fitted = *samples;
    fitted.array = *curve;
    return draw_samples(sheet, &fitted, NULL, heading, error) && draw_residual(sheet, samples, curve, error);
}

/* ---- The paper ---- */

static bool draw_step(struct sheet *sheet, const rowpipe_inspection *inspection, size_t number,
                      struct rp_error *error)
{
    const rowpipe_step *step = inspection->steps[number];
    char text[128], heading[192] = "";
    rp_escape(text, sizeof text, step->text);
    if (number)
        rp_append(heading, sizeof heading, "%zu   ", number);
    rp_append(heading, sizeof heading, "%s", text);
    if (step->is_total)
        rp_append(heading, sizeof heading, "   (all %ss)", item_noun(inspection->plan));
    if (curve_cell_count(inspection, number) &&
        !draw_curve(sheet, inspection->steps[number - 1], step->curve, heading, error))
        return false;
    if (own_cell_count(inspection, number) == 0)
        return true;
    if (!is_table(step))
        return draw_samples(sheet, step, NULL, heading, error);
    draw_table(sheet, step, heading);
    return true;
}

/* The last row of cells may hold only short tables. */
static int grid_height(const rowpipe_inspection *inspection, unsigned per_row)
{
    struct sheet sheet = {.per_row = per_row};
    int height = 0;
    for (unsigned number = 0; number < inspection->step_count; number++) {
        const unsigned curve_cells = curve_cell_count(inspection, number);
        for (unsigned cell = 0; cell < curve_cells + own_cell_count(inspection, number); cell++) {
            const rowpipe_step *step = inspection->steps[number - (cell < curve_cells)];
            const struct rectangle box =
                place_box(&sheet, box_height(step, cell < curve_cells ? 0 : cell - curve_cells));
            height =
                (int)rp_max(height, box.y + box.height + (is_table(step) ? PAPER_MARGIN : MARGIN_BOTTOM));
        }
    }
    return height;
}

bool steps_draw(const rowpipe_inspection *inspection, const char *chain, const char *caption,
                const struct picture_options *options, const struct sink *sink, struct rp_error *error)
{
    unsigned cells = 0;
    for (size_t each = 0; each < inspection->step_count; each++)
        cells += curve_cell_count(inspection, each) + own_cell_count(inspection, each);
    struct sheet sheet = {.options = options, .per_row = cells == 3 || cells > 8 ? 3 : 2};
    const struct paper_layout layout = {
        .title = chain,
        .caption = caption,
        .width = (int)sheet.per_row * CELL_WIDTH + PAPER_MARGIN,
        .height = grid_height(inspection, sheet.per_row),
    };
    bool drawn = paper_begin(&sheet.paper, &layout, sink, error);
    for (size_t each = 0; drawn && each < inspection->step_count; each++)
        drawn = draw_step(&sheet, inspection, each, error);
    drawn = drawn && paper_save(&sheet.paper, error);
    paper_close(&sheet.paper);
    return drawn;
}
