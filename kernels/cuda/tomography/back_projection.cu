/* Adds a batch of filtered views to some slices. A thread keeps the sums of a column of voxels in registers
 * through all the views, so the volume is read and written once a batch, and what a view's geometry costs is
 * shared by the column. Views come through the cache, not from textures, whose weights have only 8 bits. */
#include "kernels/cuda/tomography/fbp.cuh"

namespace
{

/* A block's voxels and a warp's are nearly square, so that they cast a short shadow at every angle. */
constexpr int WARP_WIDTH = 8, WARP_HEIGHT = 32 / WARP_WIDTH;
constexpr int TILE_WIDTH = 16, TILE_HEIGHT = 16, THREADS = TILE_WIDTH * TILE_HEIGHT;

/* On a multiprocessor. That leaves a thread 64 registers, or 128 in double. A Position is the type of places
 * on a view, which is Real unless rp_voxels_are_wide. */
template <class Position> constexpr int LEAST_BLOCKS = sizeof(Position) == sizeof(float) ? 4 : 2;

template <class Real> struct Fold {
    rp_scan scan;
    ViewLayout layout;
    const rp_view_angle *angles; /* these two begin at the batch's first view */
    const Real *views;
    int view_count;
    bool is_first;
    Real *volume;
    int first_slice;
};

/* A thread's voxels. */
struct Column {
    int down, across; /* within the block's tile */
    int i, j, k;      /* of the top one */

    __device__ explicit Column(int top) : k(top)
    {
        constexpr int WARPS_ACROSS = TILE_WIDTH / WARP_WIDTH;
        const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
        down = warp / WARPS_ACROSS * WARP_HEIGHT + lane / WARP_WIDTH;
        across = warp % WARPS_ACROSS * WARP_WIDTH + lane % WARP_WIDTH;
        i = blockIdx.y * TILE_HEIGHT + down;
        j = blockIdx.x * TILE_WIDTH + across;
    }
};

/* Calls add_view(view, its samples, sums) for each view, unless the column is masked, and adds the sums to
 * the volume. */
template <int DEPTH, class Real, class AddView>
__device__ __forceinline__ void sum_views(const Fold<Real> &fold, const Column &column, AddView add_view)
{
    const int size = int(fold.scan.size);
    if (column.i >= size || column.j >= size)
        return;
    Real sums[DEPTH] = {};
    const int count = rp_voxel_is_masked(&fold.scan, column.i, column.j) ? 0 : fold.view_count;
    const Real *samples = fold.views;
#pragma unroll 1
    for (int view = 0; view < count; view++, samples += fold.layout.samples)
        add_view(view, samples, sums);

    const uint64_t slice = uint64_t(size) * size;
    Real *voxel = fold.volume + column.k * slice + (column.i * size + column.j);
    const int depth = int(fold.scan.slices) - column.k;
    /* No other thread has these voxels. An atomic is only a way not to wait for their old values. */
#pragma unroll
    for (int k = 0; k < DEPTH && k < depth; k++, voxel += slice)
        if (fold.is_first)
            *voxel = sums[k];
        else
            atomicAdd(voxel, sums[k]);
}

/* A position between two samples. */
template <class Position> struct Between {
    int index;
    Position fraction;

    __device__ explicit Between(Position position)
    {
        if constexpr (sizeof(Position) == sizeof(float))
            index = __float2int_rd(position);
        else
            index = __double2int_rd(position);
        fraction = position - Position(index);
    }
};

extern __shared__ double2 shadow_memory[];

/* Where a tile falls on one view of a parallel beam. Its corner is found in double, so single precision has
 * only the few columns from there to carry, however wide the detector. */
template <class Position> struct alignas(16) Shadow {
    Position per_across, per_down, fraction;
    int corner;
};

template <class Real> struct alignas(16) RowGroup {
    Real rows[GROUP_ROWS];
};

/* Each slice has its own row, and all of a column's voxels fall at one place along them. So a voxel takes two
 * products, and half of a 16-byte load. */
template <class Real, class Position, int DEPTH>
__global__
__launch_bounds__(THREADS,
                  LEAST_BLOCKS<Position>) void parallel_kernel(const __grid_constant__ Fold<Real> fold)
{
    const rp_scan &scan = fold.scan;
    auto *shadows = reinterpret_cast<Shadow<Position> *>(shadow_memory);
    for (int view = threadIdx.x; view < fold.view_count; view += THREADS) {
        const rp_view_angle &angle = fold.angles[view];
        const Between<double> corner(rp_voxel_hit(&scan, &angle, rp_voxel_x(&scan, blockIdx.x * TILE_WIDTH),
                                                  rp_voxel_y(&scan, blockIdx.y * TILE_HEIGHT), 0)
                                         .column +
                                     1);
        const double scale = scan.voxel / scan.across;
        shadows[view] = {Position(scale * angle.cos), Position(-scale * angle.sin), Position(corner.fraction),
                         corner.index};
    }
    __syncthreads();

    const Column column(fold.first_slice + blockIdx.z * DEPTH);
    const Position across = Position(column.across), down = Position(column.down);
    const unsigned pitch = fold.layout.pitch, first_group = column.k / GROUP_ROWS * pitch;
    sum_views<DEPTH>(fold, column, [&](int view, const Real *samples, Real *sums) {
        const Shadow<Position> shadow = shadows[view];
        const Between<Position> at(
            fma(across, shadow.per_across, fma(down, shadow.per_down, shadow.fraction)));
        /* To either side, that is the border after the row. */
        const unsigned left = min(unsigned(shadow.corner) + at.index, unsigned(fold.layout.columns + 1));
        const Real fraction = Real(at.fraction);
        const auto *groups = reinterpret_cast<const RowGroup<Real> *>(samples) + (first_group + left);
#pragma unroll
        for (int k = 0; k < DEPTH; k += GROUP_ROWS, groups += pitch) {
            const RowGroup<Real> a = groups[0], b = groups[1];
#pragma unroll
            for (int r = 0; r < GROUP_ROWS; r++)
                sums[k + r] = fma(b.rows[r], fraction, fma(a.rows[r], 1 - fraction, sums[k + r]));
        }
    });
}

/* rp_voxel_hit before its division, which makes it linear. The hit is at column / scale and row / scale,
 * counted from the view's border, and its gain is 1 / scale. */
template <class Position> struct Homogeneous {
    Position column, row, scale;

    __device__ Homogeneous plus(Position count, Homogeneous step) const
    {
        return {fma(count, step.column, column), fma(count, step.row, row), fma(count, step.scale, scale)};
    }
};

/* The same as a Shadow, for any other scan. Positions count from a sample near the hit of the
 * tile's corner. */
template <class Position> struct alignas(16) ConeShadow {
    Homogeneous<Position> corner, per_across, per_down;
    Position origin_column, origin_row;
    unsigned origin;
};

template <class Position, class Real>
__device__ ConeShadow<Position> cone_shadow(const Fold<Real> &fold, const rp_view_angle &angle, int slice)
{
    const rp_scan &scan = fold.scan;
    const ViewLayout &layout = fold.layout;
    /* `unit` is 1 for a point, and 0 for a step between two. */
    const auto project = [&](double x, double y, double z, double unit) {
        const double scale = unit + (y * angle.cos - x * angle.sin) * scan.inverse_sod,
                     t = x * angle.cos + y * angle.sin;
        return Homogeneous<double>{scale * (scan.center + double(scan.margin) + 1) +
                                       (t * scan.tilt_cos + z * scan.tilt_sin) / scan.across,
                                   scale * (scan.middle - layout.first_row + 1) -
                                       (z * scan.tilt_cos - t * scan.tilt_sin) / scan.down,
                                   scale};
    };
    const auto corner = project(rp_voxel_x(&scan, blockIdx.x * TILE_WIDTH),
                                rp_voxel_y(&scan, blockIdx.y * TILE_HEIGHT), rp_voxel_z(&scan, slice), 1);
    /* A masked corner may lie anywhere, even at the source. */
    const double column = rint(fmin(fmax(corner.column / corner.scale, 0.0), double(layout.columns))),
                 row = rint(fmin(fmax(corner.row / corner.scale, 0.0), double(layout.rows)));
    const auto from_origin = [&](Homogeneous<double> each) {
        return Homogeneous<Position>{Position(each.column - column * each.scale),
                                     Position(each.row - row * each.scale), Position(each.scale)};
    };
    return {from_origin(corner),
            from_origin(project(scan.voxel, 0, 0, 0)),
            from_origin(project(0, -scan.voxel, 0, 0)),
            Position(column),
            Position(row),
            unsigned(int(row) * layout.pitch + int(column))};
}

/* Unless the axis is tilted, a column's voxels all fall between the same two of a view's columns. */
template <class Real, class Position, int DEPTH, bool IS_TILTED>
__global__ __launch_bounds__(THREADS,
                             LEAST_BLOCKS<Position>) void cone_kernel(const __grid_constant__ Fold<Real> fold,
                                                                      Homogeneous<Position> per_slice)
{
    const Column column(fold.first_slice + blockIdx.z * DEPTH);
    auto *shadows = reinterpret_cast<ConeShadow<Position> *>(shadow_memory);
    for (int view = threadIdx.x; view < fold.view_count; view += THREADS)
        shadows[view] = cone_shadow<Position>(fold, fold.angles[view], column.k);
    __syncthreads();

    const unsigned pitch = fold.layout.pitch;
    const Position last_column = Position(fold.layout.columns + 1), last_row = Position(fold.layout.rows + 1);
    sum_views<DEPTH>(fold, column, [&](int view, const Real *samples, Real *sums) {
        const ConeShadow<Position> shadow = shadows[view];
        const auto top = shadow.corner.plus(Position(column.across), shadow.per_across)
                             .plus(Position(column.down), shadow.per_down);
        const Position gain = 1 / top.scale;
        const Real weight = Real(gain * gain);
        const auto position = [&](int k, Position first, Position step, Position origin, Position last) {
            return Between<Position>(
                fmin(fmax(k ? fma(Position(k), gain * step, gain * first) : gain * first, -origin),
                     last - origin));
        };
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            const auto u = position(IS_TILTED ? k : 0, top.column, per_slice.column, shadow.origin_column,
                                    last_column),
                       v = position(k, top.row, per_slice.row, shadow.origin_row, last_row);
            const Real right = weight * Real(u.fraction), left = weight - right;
            const unsigned at = v.index * pitch + (shadow.origin + u.index);
            const Real *above = samples + at, *below = samples + (at + pitch);
            const Real upper = fma(__ldg(above + 1), right, __ldg(above) * left),
                       lower = fma(__ldg(below + 1), right, __ldg(below) * left);
            sums[k] = fma(lower - upper, Real(v.fraction), sums[k] + upper);
        }
    });
}

dim3 blocks_for(const rp_scan &scan, uint64_t slices, int depth)
{
    return dim3(rp_divide_up(scan.size, TILE_WIDTH), rp_divide_up(scan.size, TILE_HEIGHT),
                rp_divide_up(slices, depth));
}

template <class Real, class Position, int DEPTH>
void launch_parallel(const Fold<Real> &fold, uint64_t slices, cudaStream_t stream)
{
    parallel_kernel<Real, Position, DEPTH><<<blocks_for(fold.scan, slices, DEPTH), THREADS,
                                             fold.view_count * sizeof(Shadow<Position>), stream>>>(fold);
}

template <class Real, class Position, int DEPTH>
void launch_cone(const Fold<Real> &fold, uint64_t slices, cudaStream_t stream)
{
    const rp_scan &scan = fold.scan;
    const Homogeneous<Position> per_slice = {Position(-scan.thickness * scan.tilt_sin / scan.across),
                                             Position(scan.thickness * scan.tilt_cos / scan.down), 0};
    const auto kernel = scan.tilt_sin == 0 ? cone_kernel<Real, Position, DEPTH, false>
                                           : cone_kernel<Real, Position, DEPTH, true>;
    kernel<<<blocks_for(scan, slices, DEPTH), THREADS, fold.view_count * sizeof(ConeShadow<Position>),
             stream>>>(fold, per_slice);
}

/* With the fewest slices to a thread. A sinogram's one slice should not cost as much as a whole unit. */
template <class Real, class Position>
void launch_thin(const Fold<Real> &fold, uint64_t slices, cudaStream_t stream)
{
    if (fold.layout.is_interleaved)
        launch_parallel<Real, Position, GROUP_ROWS>(fold, slices, stream);
    else
        launch_cone<Real, Position, 1>(fold, slices, stream);
}

template <class Real> bool fold_in(const rp_step &step, const rp_cuda_rows &rows, rp_error *error)
{
    const rp_scan &scan = *step.scan;
    const ViewLayout layout(scan);
    const uint64_t first_view = rows.batch * step.gather.batch_planes,
                   first_slice = rows.first * RP_FOLD_SLICES;
    const Fold<Real> fold = {
        scan,
        layout,
        rp_geometry_views(static_cast<const rp_geometry *>(rows.store->setup)) + first_view,
        static_cast<const Real *>(rows.store->data) +
            rp_place_in_batches(&step.gather, first_view) * layout.samples,
        int(rp_planes_in_batch(&step.gather, rows.batch)),
        rows.batch == 0,
        volume_of<Real>(*rows.store),
        int(first_slice),
    };
    const uint64_t slices = rp_min(rows.count * RP_FOLD_SLICES, scan.slices - first_slice);
    if (sizeof(Real) == sizeof(float) && rp_voxels_are_wide(&scan))
        launch_thin<Real, double>(fold, slices, rows.stream);
    else if (scan.slices <= GROUP_ROWS)
        launch_thin<Real, Real>(fold, slices, rows.stream);
    else if (layout.is_interleaved)
        launch_parallel<Real, Real, RP_FOLD_SLICES>(fold, slices, rows.stream);
    else
        launch_cone<Real, Real, RP_FOLD_SLICES>(fold, slices, rows.stream);
    return rp_cuda_launched(error);
}

} // namespace

bool back_project(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, fold_in, *ready->step, *rows, error);
}
