#include "client/cli/picture/figure.h"

#include <inttypes.h>
#include <math.h>

#include "client/cli/array/api_types.h"
#include "common/text.h"
#include "common/util.h"
#include "common/value.h"

enum {
    MOST_COLUMNS = MOST_PANELS / 2,
    FEW_ROWS = 4, /* so few rows, if they are long, read better as lines than as stripes */
    LONG_ROW = 64,
    MOST_ASPECT = 3,
    FEW_PLANES = 8, /* so few get a map each, as the channels of a spectrogram do */
    WINDOW_BYTES = 64 * 1024,
};

struct axis figure_axis(const struct output *output, unsigned number)
{
    const rowpipe_result *result = output->result;
    const rowpipe_array *array = &result->array;
    struct axis axis = {.count = array->shape[number], .stride = 1, .step = 1, .is_index = true};
    for (unsigned other = 0; other < array->rank; other++)
        if (array->fortran ? other < number : other > number)
            axis.stride *= array->shape[other];
    snprintf(axis.label, sizeof axis.label, "index on axis %u", number);

    const bool is_down = result->height && number == result->axes.down;
    const double start = is_down ? result->down_start : result->start;
    const double step = is_down ? result->down_step : result->step;
    const double end = start + step * (double)axis.count;
    const bool has_coordinates = rp_axes_include(axes_of(result->axes), number) && (start != 0 || step != 1);
    if (has_coordinates && isfinite(end) && end != start) {
        axis.start = start;
        axis.step = step;
        axis.is_index = false;
        snprintf(axis.label, sizeof axis.label, result->height ? "coordinate on axis %u" : "coordinate",
                 number);
    }
    return axis;
}

static void add_panel(struct figure *figure, uint64_t first, enum part part, const char *name)
{
    static const char *const part_names[] = {"value", "magnitude", "phase (rad)"};
    struct figure_panel *panel = &figure->panels[figure->panel_count++];
    *panel = (struct figure_panel){.first = first, .part = part, .options = figure->options};
    if (part == PART_PHASE) /* the scale that was asked for is the magnitude's */
        panel->options = (struct picture_options){.grey = figure->options.grey};
    rp_escape(panel->name, RP_MAX_NAME, name);
    if (!*name || part != PART_REAL)
        rp_append(panel->name, sizeof panel->name, "%s%s", *name ? ", " : "", part_names[part]);
}

static void add_panels(struct figure *figure, uint64_t first, const char *name)
{
    const bool is_complex = rp_type_is_complex(figure->type);
    add_panel(figure, first, is_complex ? PART_MAGNITUDE : PART_REAL, name);
    if (is_complex)
        add_panel(figure, first, PART_PHASE, name);
}

static bool refuse_axes(const struct output *output, struct rp_error *error)
{
    const rowpipe_result *result = output->result;
    const char *advice = "write it as data, or give it fewer";
    if (result->gathers)
        advice = "write it as data, such as a .tif, or ask for no more than 8 views";
    else if (output->chain && result->height)
        advice = "end the chain with total mean, or reduce each plane as with mean or peak2";
    else if (output->chain && result->axes.count && !result->column_count && result->row_length > 1)
        advice = "keep one column with slice, reduce each row as with mean or peak, or end with total mean";
    else if (output->chain)
        advice = "end the chain with total mean, or write the result as data";
    return rp_fail(error, RP_INVALID, "a picture has two axes, and %s has more; %s",
                   array_text(&result->array).text, advice);
}

/* A panel, or two, for each index along the axis. */
static void add_panels_along(struct figure *figure, struct axis axis, const char *noun)
{
    for (uint64_t each = 0; each < axis.count; each++) {
        char name[32];
        snprintf(name, sizeof name, "%s %" PRIu64, noun, each);
        add_panels(figure, each * axis.stride, name);
    }
}

/* For a result with three long axes. Returns whether it is a few planes. */
static bool plan_few_planes(struct figure *figure, const struct output *output)
{
    const rowpipe_result *result = output->result;
    if (!result->height || result->column_count)
        return false;
    struct axis planes = {0};
    for (unsigned number = 0; number < result->array.rank; number++)
        if (!rp_axes_include(axes_of(result->axes), number) && result->array.shape[number] > 1)
            planes = figure_axis(output, number);
    if (planes.count > FEW_PLANES || planes.count * result->row_length != figure->sample_count)
        return false;
    figure->kind = FIGURE_MAP;
    figure->down = figure_axis(output, rp_min(result->axes.down, result->axes.across));
    figure->across = figure_axis(output, rp_max(result->axes.down, result->axes.across));
    add_panels_along(figure, planes, "plane");
    return true;
}

static bool is_shown(const char *const *columns, size_t count, size_t column)
{
    const char *suffix = count > MOST_COLUMNS ? strrchr(columns[column], '_') : NULL;
    return !suffix || strcmp(suffix, "_error") != 0;
}

size_t figure_shown_columns(const char *const *columns, size_t count)
{
    size_t shown = 0;
    for (size_t column = 0; column < count; column++)
        shown += is_shown(columns, count, column);
    return shown;
}

bool figure_plan(struct figure *figure, const struct output *output, struct rp_error *error)
{
    const rowpipe_result *result = output->result;
    const rowpipe_array *array = &result->array;
    *figure = (struct figure){
        .type = type_of(array), .across.count = 1, .down.count = 1, .options = output->picture};
    figure->sample_count = samples_in(array);
    if (figure->sample_count == 0)
        return rp_fail(error, RP_INVALID, "%s is empty, so there is nothing to draw", array_text(array).text);
    const size_t shown = figure_shown_columns(result->columns, result->column_count);
    if (shown > MOST_COLUMNS || (result->column_count && !shown))
        return rp_fail(error, RP_LIMIT, "a picture shows up to %d columns; choose some with pick",
                       MOST_COLUMNS);

    uint64_t column_stride = 0;
    unsigned axis_count = 0;
    bool rows_run_across = false, rows_run_down = false;
    for (unsigned number = 0; number < array->rank; number++) {
        const struct axis axis = figure_axis(output, number);
        const bool is_row_axis = result->axes.count && number == result->axes.across;
        if (is_row_axis && has_named_axis(result)) {
            column_stride = axis.stride;
        } else if (axis.count > 1) {
            figure->down = figure->across;
            figure->across = axis;
            rows_run_down = rows_run_across;
            rows_run_across = is_row_axis;
            axis_count++;
        }
    }
    if (axis_count > 2)
        return plan_few_planes(figure, output) || refuse_axes(output, error);
    figure->kind = axis_count;

    const struct axis along = rows_run_down ? figure->down : figure->across;
    const struct axis rows = rows_run_down ? figure->across : figure->down;
    if (!result->height && (rows_run_across || rows_run_down) && rows.count > 1 && rows.count <= FEW_ROWS &&
        along.count >= LONG_ROW) {
        figure->kind = FIGURE_LINE;
        figure->across = along;
        figure->down = (struct axis){.count = 1};
        add_panels_along(figure, rows, "row");
        return true;
    }
    for (size_t column = 0; column < rp_max(result->column_count, 1); column++)
        if (is_shown(result->columns, result->column_count, column))
            add_panels(figure, column * column_stride, result->column_count ? result->columns[column] : "");
    return true;
}

void figure_plan_map(struct figure *figure, const struct output *output, struct axis down, struct axis across,
                     uint64_t first)
{
    down.stride = across.count;
    across.stride = 1;
    *figure = (struct figure){
        .kind = FIGURE_MAP,
        .type = type_of(&output->result->array),
        .sample_count = first + down.count * across.count,
        .across = across,
        .down = down,
        .options = output->picture,
    };
    add_panel(figure, first, rp_type_is_complex(figure->type) ? PART_MAGNITUDE : PART_REAL, "");
}

bool figure_is_of_integers(const struct figure *figure)
{
    return !strchr("fc", rp_type_info(figure->type)->kind);
}

bool figure_has_square_samples(const struct figure *figure)
{
    const uint64_t width = figure->across.count, height = figure->down.count;
    return rp_max(width, height) <= MOST_ASPECT * rp_min(width, height);
}

/* The part of the result that is in memory. */
struct sample_window {
    uint64_t first, count;
    _Alignas(double) char bytes[WINDOW_BYTES];
};

static bool move_window(struct sample_window *window, const struct figure *figure, uint64_t first,
                        struct rp_error *error)
{
    const unsigned size = rp_type_size(figure->type);
    window->first = first;
    window->count = rp_min(WINDOW_BYTES / size, figure->sample_count - first);
    if (figure->samples)
        return file_read_at(figure->samples, first * size, window->bytes, window->count * size, error);
    memcpy(window->bytes, (const char *)figure->memory + first * size, window->count * size);
    return true;
}

static double value_at(const struct sample_window *window, size_t at, enum rp_type type, enum part part)
{
    if (part == PART_REAL)
        return rp_value_at(window->bytes, type, at);
    const double real = rp_value_at(window->bytes, type, 2 * at);
    const double imaginary = rp_value_at(window->bytes, type, 2 * at + 1);
    /* Adding 0 clears a zero's sign, so that the phase of -1 is always pi, as in a chain. */
    return part == PART_PHASE ? atan2(imaginary + 0.0, real + 0.0) : hypot(real, imaginary);
}

/* How one of a panel's axes runs through the file and through the cells. */
struct axis_mapping {
    uint64_t count, stride;
    double cells_per_sample;
    size_t cell_stride;
};

static struct axis_mapping map_axis(const struct axis *axis, unsigned cells, size_t cell_stride)
{
    return (struct axis_mapping){axis->count, axis->stride, cells / (double)axis->count, cell_stride};
}

static size_t cell_at(const struct axis_mapping *mapping, uint64_t index)
{
    return (size_t)(((double)index + 0.5) * mapping->cells_per_sample) * mapping->cell_stride;
}

bool figure_scan(const struct figure *figure, const struct figure_panel *panel, unsigned width,
                 unsigned height, figure_visitor *visit, void *context, struct rp_error *error)
{
    const struct axis_mapping across = map_axis(&figure->across, width, 1);
    const struct axis_mapping down = map_axis(&figure->down, height, width);
    const bool by_lines = down.count == 1 || down.stride > across.stride; /* so the file is read in order */
    const struct axis_mapping slow = by_lines ? down : across, fast = by_lines ? across : down;

    struct sample_window window = {0};
    for (uint64_t run = 0; run < slow.count; run++) {
        const size_t first_cell = cell_at(&slow, run);
        for (uint64_t each = 0; each < fast.count; each++) {
            const uint64_t at = panel->first + run * slow.stride + each * fast.stride;
            if (at - window.first >= window.count && !move_window(&window, figure, at, error))
                return false;
            visit(context, first_cell + cell_at(&fast, each),
                  value_at(&window, at - window.first, figure->type, panel->part));
        }
    }
    return true;
}
