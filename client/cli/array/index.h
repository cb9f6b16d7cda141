/* An index as in NumPy, such as [10:101, 0], and the part of an array that it chooses. */
#pragma once

#include "common/array.h"

struct index_term {
    enum { TERM_POSITION, TERM_SLICE, TERM_ELLIPSIS, TERM_NEW_AXIS } kind;
    bool has_start, has_stop;
    int64_t start, stop, step; /* a position is its start */
};

/* With no terms it chooses everything. */
struct index {
    unsigned count;
    struct index_term terms[2 * RP_MAX_DIMENSIONS + 1];
};

/* The bracket that opens what may be an index at the end of the text, or NULL. */
const char *index_find(const char *text);

/* `text` has the brackets, and nothing after them. */
bool index_parse(const char *text, struct index *index, struct rp_error *error);

/* The positions that are taken along one axis. */
struct progression {
    uint64_t first, count;
    int64_t step;
};

#define NEW_AXIS RP_MAX_DIMENSIONS

struct array_part {
    struct rp_shape whole, shape;
    struct progression taken[RP_MAX_DIMENSIONS]; /* along each axis of the whole */
    unsigned source_axes[RP_MAX_DIMENSIONS];     /* for each axis of the part: the whole's, or NEW_AXIS */
};

/* As NumPy does, except that a slice which leaves nothing of its axis is refused. */
bool index_resolve(const struct index *index, const struct rp_shape *whole, struct array_part *part,
                   struct rp_error *error);

/* The same positions, from the lowest up. */
struct progression progression_ascending(struct progression taken);
