/* Works out where a block falls on each view, and chooses how add_view.h is to read the views there. */
#include "kernels/cpu/tomography/back_projection.h"

#include "kernels/cpu/tomography/add_view.h"

#define WIDE_VOXEL_NS 10.0 /* for each view */
#define MOST_GAIN 8
#define ROUNDING_SLACK 0.05 /* in samples, for positions in single precision */

/* A block's middle in one view: how far it lies across the beam, and along it. */
struct block_middle {
    double cos, sin, t, depth, gain;
};

/* A masked middle may lie anywhere, even at the source. */
INLINE struct shadow_along shadow_along(const struct block *block, const struct projection *projection,
                                        struct block_middle middle)
{
    const double offset = middle.t * projection->per_t + projection->of_slices,
                 origin = (double)sample_near(projection, (real)(projection->axis + middle.gain * offset)),
                 shift = projection->axis - origin, per_depth = shift * block->inverse_sod;
    return (struct shadow_along){{(real)(offset + shift * middle.depth),
                                  (real)(middle.cos * projection->per_t - middle.sin * per_depth),
                                  (real)(middle.sin * projection->per_t + middle.cos * per_depth)},
                                 (real)origin};
}

INLINE struct shadow shadow_of(const struct block *block, const struct rp_view_angle *angle)
{
    const double cos = angle->cos, sin = angle->sin, x = block->middle_x, y = block->middle_y,
                 depth = 1 + (y * cos - x * sin) * block->inverse_sod;
    const struct block_middle middle = {cos, sin, x * cos + y * sin, depth, 1 / depth};
    return (struct shadow){
        block->method == BY_SLICES ? (struct shadow_along){.origin = 0}
                                   : shadow_along(block, &block->row, middle),
        shadow_along(block, &block->column, middle),
        {(real)depth, (real)(-sin * block->inverse_sod), (real)(cos * block->inverse_sod)},
    };
}

/* Of cells that are numbered along the rows of a grid. */
INLINE vec row_in_grid(vec number, size_t width)
{
    return rounded_down(number * (1 / (real)width));
}

INLINE vec column_in_grid(vec number, size_t width)
{
    return number - row_in_grid(number, width) * (real)width;
}

static void place_patches(struct block *block, const struct rp_scan *scan, size_t top, size_t left)
{
    const real voxel = (real)(scan->voxel / scan->across), y = (real)(BLOCK_SIDE - 1) / 2, x = -y;
    block->middle_x = rp_voxel_x(scan, (double)left + (double)y) / scan->across;
    block->middle_y = rp_voxel_y(scan, (double)top + (double)y) / scan->across;
    const vec lane_x = x + column_in_grid(lane_numbers(), PATCH_WIDTH),
              lane_y = y - row_in_grid(lane_numbers(), PATCH_WIDTH);
    for (size_t patch = 0; patch < PATCHES; patch++) {
        const size_t i = patch / PATCHES_ACROSS * PATCH_HEIGHT, j = patch % PATCHES_ACROSS * PATCH_WIDTH;
        block->x[patch] = (lane_x + (real)j) * voxel;
        block->y[patch] = (lane_y - (real)i) * voxel;
    }
    for (size_t at = 0; at < PATCHES / LANES; at++) {
        const vec patch = (real)(at * LANES) + lane_numbers();
        const real half = (real)0.5;
        block->center_x[at] =
            (x - half + (column_in_grid(patch, PATCHES_ACROSS) + half) * (real)PATCH_WIDTH) * voxel;
        block->center_y[at] =
            (y + half - (row_in_grid(patch, PATCHES_ACROSS) + half) * (real)PATCH_HEIGHT) * voxel;
    }
}

/* rp_voxel_hit, with all that no view changes worked out. */
static void set_projections(struct block *block, const struct rp_back_projection *task)
{
    const struct rp_scan *scan = task->scan;
    const double z = rp_voxel_z(scan, (double)task->first_slice),
                 column_per_z = scan->tilt_sin / scan->across, row_per_z = -scan->tilt_cos / scan->down;
    block->inverse_sod = scan->inverse_sod * scan->across;
    block->column.axis = 1 + scan->center + (double)scan->margin;
    block->column.per_t = scan->tilt_cos;
    block->column.of_slices = z * column_per_z;
    block->column.last = (real)(1 + task->layout.columns);
    block->row.axis = 1 + scan->middle - (double)task->layout.rows.first;
    block->row.per_t = scan->tilt_sin * scan->across / scan->down;
    block->row.of_slices = z * row_per_z;
    block->row.last = (real)(1 + task->layout.rows.count);
    for (size_t k = 0; k < RP_FOLD_SLICES; k++) {
        block->column.of_slice.each[k] = (real)(-(double)k * scan->thickness * column_per_z);
        block->row.of_slice.each[k] = (real)(-(double)k * scan->thickness * row_per_z);
    }
}

/* The larger distance from 0 of two ends. */
static double farther(double a, double b)
{
    return fmax(fabs(a), fabs(b));
}

/* From bounds, over all views, on how fast a voxel's image moves as the voxel does. */
static void choose_method(struct block *block, const struct rp_back_projection *task, size_t top, size_t left)
{
    const struct rp_scan *scan = task->scan;
    const double x = farther(rp_voxel_x(scan, (double)left),
                             rp_voxel_x(scan, (double)(left + BLOCK_SIDE - 1))),
                 y = farther(rp_voxel_y(scan, (double)top), rp_voxel_y(scan, (double)(top + BLOCK_SIDE - 1))),
                 z = farther(rp_voxel_z(scan, (double)task->first_slice),
                             rp_voxel_z(scan, (double)(task->first_slice + task->slices - 1))),
                 nearness = sqrt(x * x + y * y) * scan->inverse_sod, gain = 1 / (1 - nearness);
    const double radius = hypot(PATCH_WIDTH - 1, PATCH_HEIGHT - 1) / 2 * scan->voxel,
                 sideways = radius * gain * sqrt(1 + gain * gain * nearness * nearness),
                 upward = radius * gain * gain * z * scan->inverse_sod, upright = fabs(scan->tilt_cos),
                 lean = fabs(scan->tilt_sin),
                 columns = (sideways * upright + upward * lean) / scan->across + ROUNDING_SLACK,
                 rows = (upward * upright + sideways * lean) / scan->down + ROUNDING_SLACK,
                 lines = gain * scan->thickness / scan->down * RP_FOLD_SLICES + MOST_STRADDLED + 4;
    block->method = BY_SAMPLES;
    block->column.reach = block->row.reach = 0;
    block->straddled = 0;
    if (gain < 0 || gain > MOST_GAIN || (CAN_PERMUTE && 2 * columns + 1 >= RP_LANES))
        return;
    block->column.reach = (real)columns;
    if (rp_rows_are_slices(scan)) {
        block->method = BY_SLICES;
    } else if (2 * rows <= MOST_STRADDLED) {
        block->method = lean == 0 && lines <= MOST_LINES ? BY_LINES : BY_WINDOWS;
        block->row.reach = (real)rows;
        block->straddled = (int)ceil(2 * rows);
    }
}

/* For each row of a block, which of its voxels are not masked. False if none is. */
static bool find_unmasked(const struct rp_scan *scan, size_t top, size_t left, real *kept)
{
    bool has_some = false;
    for (size_t at = 0; at < (size_t)BLOCK_SIDE * BLOCK_SIDE; at++) {
        const bool is_kept =
            !rp_voxel_is_masked(scan, (int64_t)(top + at / BLOCK_SIDE), (int64_t)(left + at % BLOCK_SIDE));
        kept[at] = is_kept;
        has_some |= is_kept;
    }
    return has_some;
}

static void add_to_volume(const struct block *block, const struct rp_back_projection *task, size_t top,
                          size_t left, const real *kept)
{
    const size_t size = task->scan->size, height = rp_min(BLOCK_SIDE, size - top),
                 width = rp_min(BLOCK_SIDE, size - left);
    for (size_t k = 0; k < task->slices; k++) {
        real square[BLOCK_SIDE][BLOCK_SIDE];
        for (size_t patch = 0; patch < PATCHES; patch++) {
            UNROLL
            for (size_t i = 0; i < PATCH_HEIGHT; i++)
                memcpy(
                    &square[patch / PATCHES_ACROSS * PATCH_HEIGHT + i][patch % PATCHES_ACROSS * PATCH_WIDTH],
                    (const real *)&block->sums[patch][k] + i * PATCH_WIDTH, PATCH_WIDTH * sizeof(real));
        }
        real *to = task->volume + ((task->first_slice + k) * size + top) * size + left;
        for (size_t i = 0; i < height; i++, to += size) {
            for (size_t j = 0; j < width; j += LANES) {
                const vec before = task->is_first ? splat(0) : load_some(to + j, width - j),
                          sum = before + load_unaligned(&square[i][j]);
                store_some(to + j, choose(load_unaligned(kept + i * BLOCK_SIDE + j) > 0, sum, splat(0)),
                           width - j);
            }
        }
    }
}

static void add_views(struct block *block, const struct rp_back_projection *task)
{
    const real *views = task->views + (block->method == BY_SLICES ? task->first_slice * block->pitch : 0);
    for (size_t view = 0; view < task->view_count; view++)
        block->shadows[view] = shadow_of(block, &task->angles[view]);
    for (size_t view = 0; view < task->view_count; view++) {
        const size_t next = rp_min(view + 1, task->view_count - 1);
        add_view(block, views + view * task->layout.values, &block->shadows[view],
                 footprint_of(block, views + next * task->layout.values, &block->shadows[next]));
    }
    rp_checkpoint((double)(task->view_count * PATCHES * (task->slices + 2)) *
                  (block->method == BY_SAMPLES ? 2 * RP_LANES : 3));
}

/* Bilinearly. The position counts from the corner of the view's border. */
static double view_at(const struct bordered_view *layout, const real *view, double row, double column)
{
    if (!(row > 0 && row < (double)layout->rows.count + 1 && column > 0 &&
          column < (double)layout->columns + 1))
        return 0;
    const real *above = view + (size_t)row * layout->pitch + (size_t)column, *below = above + layout->pitch;
    const double down = row - floor(row), across = column - floor(column);
    return (1 - down) * ((1 - across) * above[0] + across * above[1]) +
           down * ((1 - across) * below[0] + across * below[1]);
}

static double sum_of_views(const struct rp_back_projection *task, size_t k, size_t i, size_t j)
{
    const struct rp_scan *scan = task->scan;
    const double x = rp_voxel_x(scan, (double)j), y = rp_voxel_y(scan, (double)i),
                 z = rp_voxel_z(scan, (double)k);
    double sum = 0;
    for (size_t view = 0; view < task->view_count; view++) {
        const struct rp_hit hit = rp_voxel_hit(scan, &task->angles[view], x, y, z);
        sum += hit.gain * hit.gain *
               view_at(&task->layout, task->views + view * task->layout.values,
                       1 + hit.row - (double)task->layout.rows.first, 1 + hit.column);
    }
    rp_checkpoint(WIDE_VOXEL_NS * (double)task->view_count);
    return sum;
}

/* They are few beside the views' pixels, so they need no vectors. */
static void back_project_wide_voxels(const struct rp_back_projection *task, size_t top, size_t left)
{
    const size_t size = task->scan->size;
    for (size_t k = task->first_slice; k < task->first_slice + task->slices; k++) {
        for (size_t i = top; i < rp_min(top + BLOCK_SIDE, size); i++) {
            for (size_t j = left; j < rp_min(left + BLOCK_SIDE, size); j++) {
                real *voxel = task->volume + (k * size + i) * size + j;
                const bool is_masked = rp_voxel_is_masked(task->scan, (int64_t)i, (int64_t)j);
                *voxel = (task->is_first ? 0 : *voxel) + (is_masked ? 0 : (real)sum_of_views(task, k, i, j));
            }
        }
    }
}

uint64_t rp_back_project_work_bytes(void)
{
    return sizeof(struct block);
}

void rp_back_project(const struct rp_back_projection *task, size_t top, size_t left, void *work)
{
    if (!RP_DOUBLE_PRECISION && rp_voxels_are_wide(task->scan)) {
        back_project_wide_voxels(task, top, left);
        return;
    }
    real kept[BLOCK_SIDE * BLOCK_SIDE];
    const bool is_seen = find_unmasked(task->scan, top, left, kept);
    if (!is_seen && !task->is_first)
        return;
    struct block *block = work;
    block->slices = task->slices;
    block->pitch = task->layout.pitch;
    for (size_t patch = 0; patch < PATCHES; patch++)
        for (size_t k = 0; k < task->slices; k++)
            block->sums[patch][k] = splat(0);
    place_patches(block, task->scan, top, left);
    set_projections(block, task);
    choose_method(block, task, top, left);
    if (is_seen)
        add_views(block, task);
    add_to_volume(block, task, top, left, kept);
}
