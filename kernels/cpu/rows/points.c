/* It works in double whatever the precision, since x may be as far from 0 as a Unix time is. */
#include "kernels/cpu/rows/points.h"

#include "kernels/cpu/tile/load.h"
#include "kernels/cpu/tile/operand.h"
#include "kernels/cpu/tile/sum.h"
#include "kernels/cpu/tile/wide.h"

/* The lanes of a tile that one wide vector holds. */
struct point_lanes {
    size_t count, part;
    const wide *x;
    struct rp_columns y, weights;
};

INLINE wide part_at(struct rp_columns columns, size_t j, size_t part)
{
    return load_wide(columns.values, j * columns.pitch * WIDES_PER_COLUMN + part);
}

#define X_AT(points, j) ((points)->x[(j)*WIDES_PER_COLUMN + (points)->part])
#define Y_AT(points, j) part_at((points)->y, j, (points)->part)

/* Of an expression in `j`. Summing by blocks keeps the error of a long row small. */
#define WEIGHTED_SUM(points, j, term)                                                  \
    __extension__({                                                                    \
        wide total_ = {0};                                                             \
        for (size_t j = 0; (j) < (points)->count;) {                                   \
            wide block_ = {0};                                                         \
            for (const size_t end_ = block_end(j, (points)->count); (j) < end_; (j)++) \
                block_ += part_at((points)->weights, j, (points)->part) * (term);      \
            total_ += block_;                                                          \
        }                                                                              \
        total_;                                                                        \
    })

static void fit_part(const struct point_lanes *points, bool intercept, vec *result)
{
    const wide weight = WEIGHTED_SUM(points, j, 1.0);
    wide center = {0}, level = {0};
    /* Under a large offset a mean's rounding rivals the spread, so the mean of what is left is added. */
    for (int pass = 0; intercept && pass < 2; pass++) {
        center += WEIGHTED_SUM(points, j, X_AT(points, j) - center) / weight;
        level += WEIGHTED_SUM(points, j, Y_AT(points, j) - level) / weight;
    }
#define DX (X_AT(points, j) - center)
#define DY (Y_AT(points, j) - level)
    const wide slope = WEIGHTED_SUM(points, j, DX * DY) / WEIGHTED_SUM(points, j, DX * DX);
    const wide variance = WEIGHTED_SUM(points, j, (DY - slope * DX) * (DY - slope * DX)) / weight;
#undef DX
#undef DY
    store_wide(&result[RP_LINFIT_SLOPE], points->part, slope);
    store_wide(&result[RP_LINFIT_INTERCEPT], points->part, level - slope * center);
    store_wide(&result[RP_LINFIT_RMS], points->part, variance);
}

static void set_column(wide *x, size_t j, double value)
{
    for (size_t part = 0; part < WIDES_PER_COLUMN; part++)
        x[j * WIDES_PER_COLUMN + part] = value - (wide){0};
}

static void lay_out_x(const struct rp_step *step, const struct rp_tile *tile, wide *x, vec *scratch)
{
    const struct rp_use *use = &step->operand;
    const size_t length = step->in.length;
    if (!use->source) {
        for (size_t j = 0; j < length; j++)
            set_column(x, j, step->linfit.x_start + (double)j * step->linfit.x_step);
    } else if (!use->in_double) {
        const struct rp_columns given = rp_operand_columns(tile, use, scratch);
        for (size_t j = 0; j < length; j++)
            for (size_t part = 0; part < WIDES_PER_COLUMN; part++)
                x[j * WIDES_PER_COLUMN + part] = part_at(given, j, part);
    } else if (use->source == RP_SHARED) {
        const double *given = rp_shared_doubles(shared_values(tile, use), use->length);
        for (size_t j = 0; j < length; j++)
            set_column(x, j, given[use->length > 1 ? j : 0]);
    } else {
        rp_load_streamed_doubles(tile, use, length, x);
    }
}

/* For one column of doubles. */
#define DOUBLE_VECTORS BY_PRECISION(2, 1)

size_t rp_points_room(const struct rp_step *step)
{
    return (DOUBLE_VECTORS + 1) * step->in.length + 1; /* x, aligned for doubles, then the weights */
}

void rp_fit_points(const struct rp_step *step, struct rp_tile *tile)
{
    const vec one = splat(1);
    vec *aligned = tile->spare + ((uintptr_t)tile->spare % sizeof(wide) != 0);
    wide *x = (wide *)aligned;
    vec *rest = aligned + DOUBLE_VECTORS * step->in.length, result[RP_LINFIT_COLUMNS];
    lay_out_x(step, tile, x, rest);
    struct point_lanes points = {
        .count = step->in.length,
        .x = x,
        .y = {tile->data, 1},
        .weights = step->weights.source ? rp_operand_columns(tile, &step->weights, rest)
                                        : (struct rp_columns){&one, 0},
    };
    for (; points.part < WIDES_PER_COLUMN; points.part++)
        fit_part(&points, step->linfit.intercept, result);
    result[RP_LINFIT_RMS] = square_root(result[RP_LINFIT_RMS]);
    memcpy(tile->data, result, sizeof result);
}
