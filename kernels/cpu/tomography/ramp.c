#include "kernels/cpu/tomography/ramp.h"

#include "kernels/cpu/planes/planes.h"
#include "kernels/cpu/tile/fft.h"
#include "kernels/cpu/tile/gaps.h"
#include "kernels/cpu/tile/shuffle.h"

struct ramp_tables {
    const struct rp_fft *fft;
    struct ramp_point {
        uint32_t column; /* with `factor`, as in rp_padding */
        real factor;
        real response; /* at the bin of this number */
    } points[];
};

void rp_ramp_prepare(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const struct rp_scan *scan = stage->step->scan;
    const size_t length = rp_ramp_length(scan);
    const struct rp_fft *fft = rp_fft_make(program, length, false);
    struct ramp_tables *tables =
        rp_cpu_program_keep(program, sizeof *tables + length * sizeof *tables->points);
    double *response = program->setup;
    program->setup_bytes = rp_max(program->setup_bytes, (length / 2 + 1) * sizeof *response);
    if (!tables)
        return;
    rp_ramp_response(scan, length, response);
    tables->fft = fft;
    for (size_t j = 0; j < length; j++) {
        const struct rp_padding padding = rp_ramp_padded(scan, length, j);
        tables->points[j] = (struct ramp_point){(uint32_t)padding.column, (real)padding.factor,
                                                (real)(response[rp_min(j, length - j)] / (double)length)};
    }
    stage->tables = tables;
}

uint64_t rp_ramp_work_bytes(const struct rp_scan *scan)
{
    return 2 * rp_ramp_length(scan) * sizeof(cvec);
}

/* Fills the real or the imaginary parts of a tile, and mends dead pixels before they can spread. */
static void load_view_rows(const real *from, size_t count, size_t columns, vec *parts)
{
    mask has_gaps = {0};
    for (size_t j = 0; j < columns; j += LANES) {
        vec square[LANES];
        for (size_t lane = 0; lane < LANES; lane++)
            square[lane] = lane < count ? load_some(from + lane * columns + j, columns - j) : splat(0);
        transpose(square);
        for (size_t at = 0; at < rp_min(LANES, columns - j); at++) {
            parts[2 * (j + at)] = square[at];
            has_gaps |= is_nan(square[at] * 0);
        }
    }
    for (size_t lane = 0; lane < LANES; lane++)
        if (LANE(has_gaps, lane))
            fill_gaps(lanes_of(parts) + lane, columns, 2 * LANES);
}

static void store_view_rows(const vec *parts, size_t count, size_t columns, real *to, size_t pitch)
{
    for (size_t j = 0; count && j < columns; j += LANES) {
        vec square[LANES];
        for (size_t at = 0; at < LANES; at++)
            square[at] = parts[2 * rp_min(j + at, columns - 1)];
        transpose(square);
        for (size_t lane = 0; lane < rp_min(LANES, count); lane++)
            store_some(to + lane * pitch + j, square[lane], columns - j);
    }
}

/* By rp_ray_weight, and by the rays' cosines, for a vector of rows at a time. */
static void weight_rays(const struct rp_geometry *geometry, uint64_t view, size_t views, uint64_t first_row,
                        cvec *tile)
{
    const struct rp_scan *scan = &geometry->scan;
    const struct rp_view_angle *angles = rp_geometry_views(geometry) + view;
    const real per_row = (real)(scan->down * scan->inverse_sod);
    const vec above = (real)(scan->middle - (double)first_row) - (scan->rows > 1 ? lane_numbers() : splat(0)),
              upper = squared(above * per_row), lower = squared((above - RP_LANES) * per_row);
    for (size_t j = 0; j < scan->columns; j++) {
        const real u = (real)(((double)j - scan->center) * scan->across * scan->inverse_sod);
        vec weight = splat((real)rp_ray_weight(geometry, angles, (double)j));
        for (size_t lane = 1; lane < rp_min(LANES, views); lane++)
            lanes_of(&weight)[lane] = (real)rp_ray_weight(geometry, angles + lane, (double)j);
        tile[j].re *= scan->inverse_sod == 0 ? weight : weight / square_root(1 + u * u + upper);
        tile[j].im *= scan->inverse_sod == 0 ? weight : weight / square_root(1 + u * u + lower);
    }
}

/* The forward transform of the bins in reverse is their inverse one, and the response is even. */
static void convolve_with_ramp(const struct ramp_tables *tables, size_t wanted, cvec *tile, cvec *spare)
{
    const struct rp_fft *fft = suited(tables->fft);
    const struct ramp_point *points = tables->points;
    const size_t length = fft->length;
    EACH_POINT (j, 0, length)
        spare[j] = scaled(tile[points[j].column], splat(points[j].factor));
    rp_fft_run(fft, spare, tile);
    EACH_POINT (k, 0, length)
        tile[k] = scaled(spare[fft->places[k ? length - k : 0]], splat(points[k].response));
    rp_fft_run(fft, tile, spare);
    EACH_POINT (j, 0, wanted)
        spare[j] = tile[fft->places[j]];
}

void rp_ramp_filter(const struct rp_plane_part *part, struct rp_detector_rows rows, size_t views, real *to,
                    size_t pitch)
{
    const struct rp_scan *scan = part->stage->step->scan;
    const size_t columns = scan->columns, filtered = rp_filtered_columns(scan), count = rows.count * views,
                 upper = rp_min(count, LANES), lower = count - upper;
    const real *from = (const real *)part->in + rows.first * columns;
    cvec *tile = part->work, *spare = tile + rp_ramp_length(scan);
    load_view_rows(from, upper, columns, (vec *)tile);
    load_view_rows(from + upper * columns, lower, columns, (vec *)tile + 1);
    weight_rays(part->setup, part->number, views, rows.first, tile);
    convolve_with_ramp(part->stage->tables, filtered, tile, spare);
    store_view_rows((const vec *)spare, upper, filtered, to, pitch);
    store_view_rows((const vec *)spare + 1, lower, filtered, to + upper * pitch, pitch);
}
