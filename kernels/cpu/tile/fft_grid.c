/* The transform of one long row on all of a vector's lanes. The row is read as a grid: its columns are
 * transformed, a tile of them at a time, then twiddled, and then its lines. So memory is crossed twice. */
#include "kernels/cpu/tile/fft.h"
#include "kernels/cpu/tile/shuffle.h"

/* Where a tile of columns or of lines begins. The last may overlap its neighbour. */
static size_t tile_start(size_t tile, size_t count)
{
    return rp_min(tile * LANES, count - LANES);
}

/* Leaves the lines in tiles, one after another. */
static void transform_columns(const struct rp_fft_grid *grid, const real *row, cvec *column, cvec *lines)
{
    const size_t height = grid->column->length, width = grid->line->length;
    const uint32_t *places = grid->column->places;
    const struct factor *of_tile = grid->tile_twiddles;
    for (size_t tile = 0; tile * LANES < width; tile++, of_tile += height) {
        const size_t j = tile_start(tile, width);
        for (size_t i = 0; i < height; i++) {
            const real *from = row + 2 * (i * width + j);
            column[i] = split_parts(load_unaligned(from), load_unaligned(from + LANES));
        }
        rp_fft_run(grid->column, column, NULL);
        for (size_t k = 0; k < height; k++) {
            const real *of_lanes = grid->lane_twiddles + 2 * LANES * k;
            const cvec twiddle = {load_unaligned(of_lanes), load_unaligned(of_lanes + LANES)};
            column[places[k]] = product(column[places[k]], times(twiddle, of_tile[k]));
        }
        for (size_t part = 0; part < 2 * rp_divide_up(height, LANES); part++) {
            const uint32_t *from = places + tile_start(part / 2, height);
            vec square[LANES], *to = (vec *)(lines + part / 2 * width + j) + part % 2;
            UNROLL
            for (size_t lane = 0; lane < LANES; lane++)
                square[lane] = ((const vec *)(column + from[lane]))[part % 2];
            transpose(square);
            UNROLL
            for (size_t lane = 0; lane < LANES; lane++)
                to[2 * lane] = square[lane];
        }
    }
}

static void transform_lines(const struct rp_fft_grid *grid, cvec *lines, real *row)
{
    const size_t height = grid->column->length, width = grid->line->length;
    for (size_t tile = 0; tile * LANES < height; tile++, lines += width) {
        real *to = row + 2 * tile_start(tile, height);
        rp_fft_run(grid->line, lines, NULL);
        for (size_t k = 0; k < width; k++)
            store_joined(to + 2 * k * height, lines[grid->line->places[k]]);
    }
}

void rp_fft_run_grid(const struct rp_fft_grid *grid, void *row, void *spare)
{
    cvec *column = (cvec *)((char *)spare + -(uintptr_t)spare % CACHE_LINE);
    cvec *lines = column + grid->column->length;
    transform_columns(grid, row, column, lines);
    transform_lines(grid, lines, row);
}
