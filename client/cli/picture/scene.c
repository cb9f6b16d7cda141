#include "client/cli/picture/scene.h"

#include <inttypes.h>
#include <math.h>

#include "client/cli/bridge.h"
#include "common/text.h"
#include "common/util.h"
#include "common/value.h"

enum {
    FEW_ROWS = 4, /* so few rows, if they are long, read better as lines than as stripes */
    LONG_ROW = 64,
    WINDOW_BYTES = 64 * 1024,
};

static struct axis axis_of(const struct output *output, unsigned number)
{
    const rowpipe_result *result = output->result;
    const rowpipe_array *array = &result->array;
    struct axis axis = {.count = array->shape[number], .stride = 1, .step = 1, .is_index = true};
    for (unsigned other = 0; other < array->rank; other++)
        if (array->fortran ? other < number : other > number)
            axis.stride *= array->shape[other];
    snprintf(axis.label, sizeof axis.label, "index on axis %u", number);

    const double end = result->start + result->step * (double)axis.count;
    const bool has_coordinates = (int)number == output->axis && (result->start != 0 || result->step != 1);
    if (has_coordinates && isfinite(end) && end != result->start) {
        axis.start = result->start;
        axis.step = result->step;
        axis.is_index = false;
        strcpy(axis.label, "coordinate");
    }
    return axis;
}

static void add_panel(struct scene *scene, uint64_t first, enum part part, const char *name)
{
    static const char *const part_names[] = {"value", "magnitude", "phase (rad)"};
    struct panel *panel = &scene->panels[scene->panel_count++];
    *panel = (struct panel){.first = first, .part = part};
    rp_escape(panel->name, RP_MAX_NAME, name);
    if (!*name || part != PART_REAL)
        rp_append(panel->name, sizeof panel->name, "%s%s", *name ? ", " : "", part_names[part]);
}

static void add_panels(struct scene *scene, uint64_t first, const char *name)
{
    const bool is_complex = rp_type_is_complex(scene->type);
    add_panel(scene, first, is_complex ? PART_MAGNITUDE : PART_REAL, name);
    if (is_complex)
        add_panel(scene, first, PART_PHASE, name);
}

static bool refuse_axes(const struct output *output, struct rp_error *error)
{
    const rowpipe_result *result = output->result;
    const char *advice = "write it as data, or give it fewer";
    if (output->chain && output->axis >= 0 && !result->column_count && result->row_length > 1)
        advice = "keep one column with slice, reduce each row as with mean or peak, or end with total mean";
    else if (output->chain)
        advice = "end the chain with total mean, or write the result as data";
    return rp_fail(error, RP_INVALID, "a picture has two axes, and %s has more; %s",
                   array_text(&result->array).text, advice);
}

bool scene_plan(struct scene *scene, const struct output *output, struct rp_error *error)
{
    const rowpipe_result *result = output->result;
    const rowpipe_array *array = &result->array;
    *scene = (struct scene){.type = type_of(array), .across.count = 1, .down.count = 1};
    scene->sample_count = rowpipe_array_bytes(array) / rp_type_size(scene->type);
    if (scene->sample_count == 0)
        return rp_fail(error, RP_INVALID, "%s is empty, so there is nothing to draw", array_text(array).text);
    if (result->column_count > MOST_PANELS / 2)
        return rp_fail(error, RP_LIMIT, "a picture shows up to %d columns; choose some with pick",
                       MOST_PANELS / 2);

    uint64_t column_stride = 0;
    unsigned axis_count = 0;
    bool rows_run_across = false, rows_run_down = false;
    for (unsigned number = 0; number < array->rank; number++) {
        const struct axis axis = axis_of(output, number);
        const bool is_row_axis = (int)number == output->axis;
        if (is_row_axis && result->column_count) {
            column_stride = axis.stride;
        } else if (axis.count > 1) {
            scene->down = scene->across;
            scene->across = axis;
            rows_run_down = rows_run_across;
            rows_run_across = is_row_axis;
            axis_count++;
        }
    }
    if (axis_count > 2)
        return refuse_axes(output, error);
    scene->kind = axis_count;

    const struct axis along = rows_run_down ? scene->down : scene->across;
    const struct axis rows = rows_run_down ? scene->across : scene->down;
    if ((rows_run_across || rows_run_down) && rows.count > 1 && rows.count <= FEW_ROWS &&
        along.count >= LONG_ROW) {
        scene->kind = SCENE_LINE;
        scene->across = along;
        scene->down = (struct axis){.count = 1};
        for (uint64_t row = 0; row < rows.count; row++) {
            char name[32];
            snprintf(name, sizeof name, "row %" PRIu64, row);
            add_panels(scene, row * rows.stride, name);
        }
        return true;
    }
    for (size_t column = 0; column < rp_max(result->column_count, 1); column++)
        add_panels(scene, column * column_stride, result->column_count ? result->columns[column] : "");
    return true;
}

bool scene_is_of_integers(const struct scene *scene)
{
    return !strchr("fc", rp_type_info(scene->type)->kind);
}

/* The part of the result that is in memory. */
struct window {
    uint64_t first, count;
    _Alignas(double) char bytes[WINDOW_BYTES];
};

static bool move_window(struct window *window, const struct scene *scene, uint64_t first,
                        struct rp_error *error)
{
    const unsigned size = rp_type_size(scene->type);
    window->first = first;
    window->count = rp_min(WINDOW_BYTES / size, scene->sample_count - first);
    return file_read_at(scene->samples, first * size, window->bytes, window->count * size, error);
}

static double value_at(const struct window *window, size_t at, enum rp_type type, enum part part)
{
    if (part == PART_REAL)
        return rp_value_at(window->bytes, type, at);
    const double real = rp_value_at(window->bytes, type, 2 * at);
    const double imaginary = rp_value_at(window->bytes, type, 2 * at + 1);
    /* Adding 0 clears a zero's sign, so that the phase of -1 is always pi, as in a chain. */
    return part == PART_PHASE ? atan2(imaginary + 0.0, real + 0.0) : hypot(real, imaginary);
}

/* How one of a panel's axes runs through the file and through the cells. */
struct course {
    uint64_t count, stride;
    double cells_per_sample;
    size_t cell_stride;
};

static struct course course_of(const struct axis *axis, unsigned cells, size_t cell_stride)
{
    return (struct course){axis->count, axis->stride, cells / (double)axis->count, cell_stride};
}

static size_t cell_at(const struct course *course, uint64_t index)
{
    return (size_t)(((double)index + 0.5) * course->cells_per_sample) * course->cell_stride;
}

bool scene_scan(const struct scene *scene, const struct panel *panel, unsigned width, unsigned height,
                scene_visitor *visit, void *context, struct rp_error *error)
{
    const struct course across = course_of(&scene->across, width, 1);
    const struct course down = course_of(&scene->down, height, width);
    const bool by_lines = down.count == 1 || down.stride > across.stride; /* so the file is read in order */
    const struct course slow = by_lines ? down : across, fast = by_lines ? across : down;

    struct window window = {0};
    for (uint64_t run = 0; run < slow.count; run++) {
        const size_t first_cell = cell_at(&slow, run);
        for (uint64_t each = 0; each < fast.count; each++) {
            const uint64_t at = panel->first + run * slow.stride + each * fast.stride;
            if (at - window.first >= window.count && !move_window(&window, scene, at, error))
                return false;
            visit(context, first_cell + cell_at(&fast, each),
                  value_at(&window, at - window.first, scene->type, panel->part));
        }
    }
    return true;
}
