/* What a picture shows of a result: its panels, and the axes that they share. */
#pragma once

#include "client/cli/array/format.h"

enum { MOST_PANELS = 32 };

struct axis {
    uint64_t count, stride; /* in samples; one that the result lacks has a count of 1 */
    double start, step;
    bool is_index; /* it has no coordinates of its own */
    char label[32];
};

enum part { PART_REAL, PART_MAGNITUDE, PART_PHASE };

struct figure_panel {
    uint64_t first; /* its first sample's place in the result */
    enum part part;
    char name[96];
    struct picture_options options;
};

struct figure {
    enum { FIGURE_NUMBER, FIGURE_LINE, FIGURE_MAP } kind; /* by how many axes a panel has */
    enum rp_type type;
    uint64_t sample_count;
    struct axis across, down;
    struct figure_panel panels[MOST_PANELS];
    unsigned panel_count;
    struct picture_options options;

    /* The caller sets the rest. */
    const struct file *samples;  /* the whole result */
    const void *memory;          /* the same, if there is no such file */
    const char *heading;         /* may be NULL; it stands over each panel, whose name then goes beside it */
    const struct figure *fitted; /* may be NULL; a curve of the same shape, to draw over a line */
};

/* Fails, with advice, for a result that no picture can show. */
bool figure_plan(struct figure *figure, const struct output *output, struct rp_error *error);

/* How many of these named columns get panels: all, unless they are so many that a fit's errors must give way.
 */
size_t figure_shown_columns(const char *const *columns, size_t count);

/* One of the result's axes. */
struct axis figure_axis(const struct output *output, unsigned number);

/* A lone map of part of the result, which the caller has put in C order from the sample `first` on. */
void figure_plan_map(struct figure *figure, const struct output *output, struct axis down, struct axis across,
                     uint64_t first);

bool figure_is_of_integers(const struct figure *figure);

/* Of a map. One that is much longer than it is wide is stretched instead. */
bool figure_has_square_samples(const struct figure *figure);

/* Cuts a panel into `width` by `height` cells, numbered along each line from the top, and calls `visit` with
 * every value and its cell. A cell's top left value comes first. */
typedef void figure_visitor(void *context, size_t cell, double value);
bool figure_scan(const struct figure *figure, const struct figure_panel *panel, unsigned width,
                 unsigned height, figure_visitor *visit, void *context, struct rp_error *error);
