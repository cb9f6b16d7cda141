/* What a picture shows of a result: its panels, and the axes that they share. */
#pragma once

#include "client/cli/formats/format.h"

enum { MOST_PANELS = 32 };

struct axis {
    uint64_t count, stride; /* in samples; one that the result lacks has a count of 1 */
    double start, step;
    bool is_index; /* it has no coordinates of its own */
    char label[32];
};

enum part { PART_REAL, PART_MAGNITUDE, PART_PHASE };

struct panel {
    uint64_t first; /* its first sample's place in the result */
    enum part part;
    char name[96];
};

struct scene {
    enum { SCENE_NUMBER, SCENE_LINE, SCENE_MAP } kind; /* by how many axes a panel has */
    enum rp_type type;
    uint64_t sample_count;
    struct axis across, down;
    struct panel panels[MOST_PANELS];
    unsigned panel_count;
    const struct file *samples; /* the whole result, once there is one */
};

/* Fails, with advice, for a result that no picture can show. */
bool scene_plan(struct scene *scene, const struct output *output, struct rp_error *error);

bool scene_is_of_integers(const struct scene *scene);

/* Cuts a panel into `width` by `height` cells, numbered along each line from the top, and calls `visit` with
 * every value and its cell. A cell's top left value comes first. */
typedef void scene_visitor(void *context, size_t cell, double value);
bool scene_scan(const struct scene *scene, const struct panel *panel, unsigned width, unsigned height,
                scene_visitor *visit, void *context, struct rp_error *error);
