/* fbp and fdk. Their store holds a sample of the views, the filtered views of the open batches, and then the
 * volume in C order. */
#include "kernels/chain/gather.h"
#include "kernels/cpu/planes/planes.h"
#include "kernels/cpu/tomography/back_projection.h"
#include "kernels/cpu/tomography/central_row.h"
#include "kernels/cpu/tomography/ramp.h"

static uint64_t values_before_views(const struct rp_step *step)
{
    return rp_round_up(step->gather.sample_bytes, RP_CPU_ALIGNMENT) / sizeof(real);
}

static real *filtered_view(const struct rp_plane_part *part, const struct bordered_view *layout,
                           uint64_t view)
{
    const struct rp_step *step = part->stage->step;
    return (real *)part->store + values_before_views(step) +
           rp_place_in_batches(&step->gather, view) * layout->values;
}

static uint64_t values_before_volume(const struct rp_step *step)
{
    return values_before_views(step) +
           rp_places_in_batches(&step->gather) * bordered_view_of(step->scan).values;
}

static uint64_t scan_store_bytes(const struct rp_step *step)
{
    return (values_before_volume(step) + step->scan->slices * rp_form_samples(&step->out)) * sizeof(real);
}

static uint64_t filter_parts(const struct rp_step *step, unsigned phase)
{
    return phase ? 0 : rp_max(rp_divide_up(rp_rows_seen(step->scan).count, RAMP_TILE_ROWS), 1);
}

static uint64_t filter_work_bytes(const struct rp_step *step)
{
    return rp_ramp_work_bytes(step->scan);
}

/* A sinogram's view would leave a tile nearly empty. So the first of each run of them takes the whole run. */
static size_t views_in_part(const struct rp_plane_part *part)
{
    const size_t lane = part->number % LANES;
    if (part->stage->step->scan->rows > 1)
        return 1;
    return lane && part->planes_before ? 0 : rp_min(1 + part->planes_after, LANES - lane);
}

static void clear_border(const struct bordered_view *layout, real *view, size_t first, size_t count)
{
    const size_t pitch = layout->pitch;
    if (first == 0) {
        memset(view, 0, pitch * sizeof *view);
        memset(view + (1 + layout->rows.count) * pitch, 0, BORDER_BELOW * pitch * sizeof *view);
    }
    for (real *row = view + (1 + first) * pitch; count--; row += pitch) {
        row[0] = 0;
        memset(row + 1 + layout->columns, 0, (pitch - 1 - layout->columns) * sizeof *row);
    }
}

static void filter_rows_of_view(const struct rp_plane_part *part)
{
    const size_t views = views_in_part(part);
    if (!views)
        return;
    const struct bordered_view layout = bordered_view_of(part->stage->step->scan);
    const size_t first = part->index * RAMP_TILE_ROWS,
                 count = rp_min(RAMP_TILE_ROWS, layout.rows.count - first);
    real *view = filtered_view(part, &layout, part->number);
    for (size_t later = 0; later < views; later++) {
        clear_border(&layout, view + later * layout.values, first, count);
        if (first == 0)
            keep_central_row(part, later, rp_sample_bins_of(part->stage->step->scan));
    }
    rp_ramp_filter(part, (struct rp_detector_rows){layout.rows.first + first, count}, views,
                   view + (1 + first) * layout.pitch + 1, views > 1 ? layout.values : layout.pitch);
}

/* A part is a row of blocks. */
static uint64_t back_projection_parts(const struct rp_step *step)
{
    return rp_divide_up(step->scan->size, BLOCK_SIDE);
}

static uint64_t back_projection_work_bytes(const struct rp_step *step)
{
    (void)step;
    return rp_back_project_work_bytes();
}

static void back_project_batch(const struct rp_plane_part *part)
{
    const struct rp_step *step = part->stage->step;
    const struct rp_scan *scan = step->scan;
    const struct bordered_view layout = bordered_view_of(scan);
    const uint64_t first_view = part->number * step->gather.batch_planes,
                   first_slice = part->unit * RP_FOLD_SLICES;
    const struct rp_back_projection task = {
        .scan = scan,
        .layout = layout,
        .views = filtered_view(part, &layout, first_view),
        .angles = rp_geometry_views(part->setup) + first_view,
        .view_count = rp_planes_in_batch(&step->gather, part->number),
        .volume = (real *)part->store + values_before_volume(step),
        .is_first = part->number == 0,
        .first_slice = first_slice,
        .slices = rp_min(RP_FOLD_SLICES, scan->slices - first_slice),
    };
    for (size_t left = 0; left < scan->size; left += BLOCK_SIDE)
        rp_back_project(&task, part->index * BLOCK_SIDE, left, part->work);
}

static uint64_t slice_parts(const struct rp_step *step)
{
    return rp_divide_up(rp_form_samples(&step->out), PART_VALUES);
}

static void emit_slice(const struct rp_plane_part *part)
{
    const struct rp_step *step = part->stage->step;
    const uint64_t voxels = rp_form_samples(&step->out), first = part->index * PART_VALUES;
    const real *slice = (const real *)part->store + values_before_volume(step) + part->number * voxels;
    memcpy((real *)part->out + first, slice + first, rp_min(PART_VALUES, voxels - first) * sizeof *slice);
}

const struct rp_cpu_kernel KERNEL(fbp) = {
    .prepare = rp_ramp_prepare,
    .parts = filter_parts,
    .run_part = filter_rows_of_view,
    .gathering =
        {
            .store_bytes = scan_store_bytes,
            .add_work_bytes = filter_work_bytes,
            .fold_parts = back_projection_parts,
            .fold_work_bytes = back_projection_work_bytes,
            .fold = back_project_batch,
            .emit_parts = slice_parts,
            .emit = emit_slice,
        },
};
