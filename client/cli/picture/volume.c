#include "client/cli/picture/volume.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/picture/paper.h"
#include "common/util.h"

enum {
    LONGEST_SIDE = 512, /* about */
    SHORTEST_SIDE = 48, /* so that a few slices still show */
    CUT_GAP = 16,
};

/* A cut is named by the axis that it crosses. */
enum { SLICE, ROW, COLUMN, CUTS };

struct cuts {
    struct file spool;
    struct figure figures[CUTS]; /* each is a map whose samples lie in the spool, in C order */
    char column[];               /* room for one of a slice */
};

static bool keep_line(const struct cuts *cuts, unsigned cut, uint64_t line, const void *samples, size_t size,
                      struct rp_error *error)
{
    const struct figure *figure = &cuts->figures[cut];
    const uint64_t first = figure->panels[0].first + line * figure->across.count;
    return file_write_at(&cuts->spool, first * rp_type_size(figure->type), samples, size, error);
}

static bool keep_cuts(struct writer *writer, uint64_t first_slice, uint64_t slices, const void *piece,
                      struct rp_error *error)
{
    struct cuts *cuts = writer->state;
    const rowpipe_array *array = &writer->output.result->array;
    const uint64_t height = array->shape[ROW], width = array->shape[COLUMN];
    const size_t size = rp_type_size(type_of(array)), row_size = width * size;
    const char *samples = piece;
    for (uint64_t slice = first_slice; slice < first_slice + slices; slice++, samples += height * row_size) {
        for (uint64_t row = 0; row < height; row++)
            memcpy(cuts->column + row * size, samples + row * row_size + width / 2 * size, size);
        if (!keep_line(cuts, ROW, slice, samples + height / 2 * row_size, row_size, error) ||
            !keep_line(cuts, COLUMN, slice, cuts->column, height * size, error) ||
            (slice == array->shape[SLICE] / 2 &&
             !keep_line(cuts, SLICE, 0, samples, height * row_size, error)))
            return false;
    }
    return true;
}

/* In pixels, in the volume's own proportions. */
static void measure(const rowpipe_result *result, int sides[CUTS])
{
    const double steps[] = {result->slice_step, result->down_step, result->step};
    const uint64_t *counts = result->array.shape;
    double lengths[CUTS];
    unsigned longest = 0;
    for (unsigned axis = 0; axis < CUTS; axis++) {
        lengths[axis] = fabs(steps[axis]) * (double)counts[axis];
        longest = lengths[axis] > lengths[longest] ? axis : longest;
    }
    const double pixels = map_pixels_per_sample(counts[longest], LONGEST_SIDE) * (double)counts[longest];
    for (unsigned axis = 0; axis < CUTS; axis++)
        sides[axis] = (int)lround(fmax(pixels * (lengths[axis] / lengths[longest]), SHORTEST_SIDE));
}

static bool draw(struct writer *writer, struct rp_error *error)
{
    static const char *const nouns[] = {"slice", "row", "column"};
    const struct cuts *cuts = writer->state;
    const rowpipe_result *result = writer->output.result;
    int sides[CUTS];
    measure(result, sides);
    struct rectangle boxes[] = {
        [SLICE] = {.width = sides[COLUMN], .height = sides[ROW]},
        [ROW] = {.width = sides[COLUMN], .height = sides[SLICE]},
        [COLUMN] = {.width = sides[ROW], .height = sides[SLICE]},
    };
    /* A few slices make two strips, and one goes under the other. */
    const int lower = MARGIN_BOTTOM + MARGIN_TOP + sides[SLICE];
    const bool are_strips = lower + sides[SLICE] <= sides[ROW];
    boxes[SLICE].x = MARGIN_LEFT;
    boxes[ROW].x = boxes[SLICE].x + sides[COLUMN] + CUT_GAP + MARGIN_LEFT;
    boxes[COLUMN].x = boxes[ROW].x + (are_strips ? 0 : sides[COLUMN] + CUT_GAP + MARGIN_LEFT);
    boxes[COLUMN].y = are_strips ? lower : 0;
    const int right = (int)rp_max(boxes[ROW].x + sides[COLUMN], boxes[COLUMN].x + sides[ROW]);
    const struct paper_layout layout = {
        .title = writer->output.chain,
        .width = right + map_plot.margin_right,
        .height = HEADING_GAP + MARGIN_TOP + (int)rp_max(sides[ROW], sides[SLICE]) + MARGIN_BOTTOM,
    };

    struct paper paper;
    bool drawn = paper_begin(&paper, &layout, &writer->sink, error);
    for (unsigned cut = 0; drawn && cut < CUTS; cut++) {
        char heading[32];
        snprintf(heading, sizeof heading, "%s %" PRIu64, nouns[cut], result->array.shape[cut] / 2);
        boxes[cut].y += paper.top + HEADING_GAP + MARGIN_TOP;
        struct rectangle room = boxes[cut];
        room.width += MARGIN_LEFT;
        canvas_heading(paper.cairo, room, heading);
    }
    drawn = drawn && map_draw_together(paper.cairo, boxes, cuts->figures, CUTS, error) &&
            paper_save(&paper, error);
    paper_close(&paper);
    return drawn;
}

static void release(void *state)
{
    struct cuts *cuts = state;
    file_close(&cuts->spool);
    free(cuts);
}

/* Returns the count of their samples. */
static uint64_t plan_cuts(struct cuts *cuts, const struct output *output)
{
    static const char *const labels[] = {"slice", "down", "across"};
    struct axis axes[CUTS];
    for (unsigned axis = 0; axis < CUTS; axis++) {
        axes[axis] = figure_axis(output, axis);
        snprintf(axes[axis].label, sizeof axes[axis].label, "%s", labels[axis]);
    }
    uint64_t samples = 0;
    for (unsigned cut = 0; cut < CUTS; cut++) {
        struct figure *figure = &cuts->figures[cut];
        figure_plan_map(figure, output, axes[cut == SLICE ? ROW : SLICE], axes[cut == COLUMN ? ROW : COLUMN],
                        samples);
        figure->samples = &cuts->spool;
        samples = figure->sample_count;
    }
    return samples;
}

bool volume_begin_drawing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    const size_t size = rp_type_size(type_of(array));
    struct cuts *cuts = malloc(sizeof *cuts + array->shape[ROW] * size);
    if (!cuts)
        return rp_out_of_memory(error);
    writer->state = cuts;
    writer->write = keep_cuts;
    writer->finish = draw;
    writer->release = release;
    writer->repeatable = true;
    return file_open_spool(&cuts->spool, plan_cuts(cuts, &writer->output) * size, error);
}
