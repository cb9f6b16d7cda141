/* Adds a batch of filtered views to some slices. A thread keeps the sums of a column of voxels in registers
 * through all the views, so the volume is read and written once a batch, and what a view's geometry costs is
 * shared by the column. Views come through the cache, not from textures, whose weights have only 8 bits. */
#include "kernels/cuda/fbp.cuh"

namespace
{

/* A block's voxels and a warp's are nearly square, so that they cast a short shadow at every angle. */
constexpr int WARP_WIDTH = 8, WARP_HEIGHT = 32 / WARP_WIDTH;
constexpr int TILE_WIDTH = 16, TILE_HEIGHT = 16, THREADS = TILE_WIDTH * TILE_HEIGHT;
constexpr int LEAST_BLOCKS = 4;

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
template <class Real> struct Between {
    int index;
    Real fraction;

    __device__ explicit Between(Real position)
    {
        if constexpr (sizeof(Real) == sizeof(float))
            index = __float2int_rd(position);
        else
            index = __double2int_rd(position);
        fraction = position - Real(index);
    }
};

extern __shared__ double2 view_memory[];

/* Where a tile falls on one view of a parallel beam. Its corner is found in double, so single precision has
 * only the few columns from there to carry, however wide the detector. */
template <class Real> struct alignas(16) Shadow {
    Real per_across, per_down, fraction;
    int corner;
};

template <class Real> struct alignas(16) RowGroup {
    Real rows[GROUP_ROWS];
};

/* Each slice has its own row, and all of a column's voxels fall at one place along them. So a voxel takes two
 * products, and half of a 16-byte load. */
template <class Real, int DEPTH>
__global__ __launch_bounds__(THREADS, sizeof(Real) == sizeof(float)
                                          ? LEAST_BLOCKS
                                          : 1) void parallel_kernel(const __grid_constant__ Fold<Real> fold)
{
    const rp_scan &scan = fold.scan;
    auto *shadows = reinterpret_cast<Shadow<Real> *>(view_memory);
    for (int view = threadIdx.x; view < fold.view_count; view += THREADS) {
        const rp_view_angle &angle = fold.angles[view];
        const Between<double> corner(rp_voxel_hit(&scan, &angle, rp_voxel_x(&scan, blockIdx.x * TILE_WIDTH),
                                                  rp_voxel_y(&scan, blockIdx.y * TILE_HEIGHT), 0)
                                         .column +
                                     1);
        const double scale = scan.voxel / scan.across;
        shadows[view] = {Real(scale * angle.cos), Real(-scale * angle.sin), Real(corner.fraction),
                         corner.index};
    }
    __syncthreads();

    const Column column(fold.first_slice + blockIdx.z * DEPTH);
    const Real across = Real(column.across), down = Real(column.down);
    const unsigned pitch = fold.layout.pitch, first_group = column.k / GROUP_ROWS * pitch;
    sum_views<DEPTH>(fold, column, [&](int view, const Real *samples, Real *sums) {
        const Shadow<Real> shadow = shadows[view];
        const Between<Real> at(fma(across, shadow.per_across, fma(down, shadow.per_down, shadow.fraction)));
        /* To either side, that is the border after the row. */
        const unsigned left = min(unsigned(shadow.corner) + at.index, unsigned(fold.layout.columns + 1));
        const auto *groups = reinterpret_cast<const RowGroup<Real> *>(samples) + (first_group + left);
#pragma unroll
        for (int k = 0; k < DEPTH; k += GROUP_ROWS, groups += pitch) {
            const RowGroup<Real> a = groups[0], b = groups[1];
#pragma unroll
            for (int r = 0; r < GROUP_ROWS; r++)
                sums[k + r] = fma(b.rows[r], at.fraction, fma(a.rows[r], 1 - at.fraction, sums[k + r]));
        }
    });
}

/* rp_voxel_hit, in pixels and in the working precision. Columns count from a whole one near the axis, where
 * they have the most digits to spare, and rows from the border. */
template <class Real> struct Cone {
    int origin;
    Real center, middle, bend, aspect, thickness, tilt_cos, tilt_sin;
    Real first_column, last_column, last_row; /* those of the border */

    Cone(const rp_scan &scan, const ViewLayout &layout)
        : origin(int(scan.center) + int(scan.margin)), center(Real(scan.center - int(scan.center))),
          middle(Real(scan.middle - layout.first_row + 1)), bend(Real(scan.across * scan.inverse_sod)),
          aspect(Real(scan.across / scan.down)), thickness(Real(scan.thickness / scan.across)),
          tilt_cos(Real(scan.tilt_cos)), tilt_sin(Real(scan.tilt_sin)), first_column(Real(-1 - origin)),
          last_column(Real(layout.columns - origin)), last_row(Real(layout.rows + 1))
    {
    }
};

/* Any other scan. Unless the axis is tilted, a column's voxels all fall between the same two of a view's
 * columns. */
template <class Real, int DEPTH, bool IS_TILTED>
__global__ __launch_bounds__(THREADS, sizeof(Real) == sizeof(float) ? LEAST_BLOCKS : 1) void cone_kernel(
    const __grid_constant__ Fold<Real> fold, const __grid_constant__ Cone<Real> cone)
{
    const rp_scan &scan = fold.scan;
    auto *turns = reinterpret_cast<Complex<Real> *>(view_memory);
    for (int view = threadIdx.x; view < fold.view_count; view += THREADS)
        turns[view] = {Real(fold.angles[view].cos), Real(-fold.angles[view].sin)};
    __syncthreads();

    const Column column(fold.first_slice + blockIdx.z * DEPTH);
    const Complex<Real> place = {Real(rp_voxel_x(&scan, column.j) / scan.across),
                                 Real(rp_voxel_y(&scan, column.i) / scan.across)};
    const Real z = Real(rp_voxel_z(&scan, column.k) / scan.across);
    const unsigned pitch = fold.layout.pitch;
    sum_views<DEPTH>(fold, column, [&](int view, const Real *samples, Real *sums) {
        const Complex<Real> seen = place * turns[view]; /* along the detector, and away from the source */
        const Real gain = 1 / fma(seen.im, cone.bend, Real(1)), weight = gain * gain,
                   drop = gain * cone.thickness;
        const Real top_column = fma(gain, seen.re * cone.tilt_cos + z * cone.tilt_sin, cone.center),
                   top_row =
                       fma(gain * cone.aspect, seen.re * cone.tilt_sin - z * cone.tilt_cos, cone.middle);
        const Real column_step = -drop * cone.tilt_sin, row_step = drop * cone.aspect * cone.tilt_cos;
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
            const Between<Real> u(
                fmin(fmax(IS_TILTED ? fma(Real(k), column_step, top_column) : top_column, cone.first_column),
                     cone.last_column));
            const Between<Real> v(fmin(fmax(fma(Real(k), row_step, top_row), Real(0)), cone.last_row));
            const Real right = weight * u.fraction, left = weight - right;
            const unsigned at = v.index * pitch + (cone.origin + 1 + u.index);
            const Real *above = samples + at, *below = samples + (at + pitch);
            const Real upper = fma(__ldg(above + 1), right, __ldg(above) * left),
                       lower = fma(__ldg(below + 1), right, __ldg(below) * left);
            sums[k] = fma(lower - upper, v.fraction, sums[k] + upper);
        }
    });
}

template <class Real, int DEPTH> void launch(const Fold<Real> &fold, uint64_t slices, cudaStream_t stream)
{
    const rp_scan &scan = fold.scan;
    const dim3 blocks(rp_divide_up(scan.size, TILE_WIDTH), rp_divide_up(scan.size, TILE_HEIGHT),
                      rp_divide_up(slices, DEPTH));
    if (fold.layout.is_interleaved) {
        const auto kernel = parallel_kernel<Real, (DEPTH > GROUP_ROWS ? DEPTH : GROUP_ROWS)>;
        const dim3 groups(blocks.x, blocks.y, DEPTH > GROUP_ROWS ? blocks.z : 1);
        kernel<<<groups, THREADS, fold.view_count * sizeof(Shadow<Real>), stream>>>(fold);
    } else {
        const auto kernel =
            scan.tilt_sin == 0 ? cone_kernel<Real, DEPTH, false> : cone_kernel<Real, DEPTH, true>;
        kernel<<<blocks, THREADS, fold.view_count * sizeof(Complex<Real>), stream>>>(
            fold, Cone<Real>(scan, fold.layout));
    }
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
    /* A sinogram's one slice should not cost as much as a whole unit. */
    (scan.slices > GROUP_ROWS ? launch<Real, RP_FOLD_SLICES> : launch<Real, 1>)(fold, slices, rows.stream);
    return rp_cuda_launched(error);
}

} // namespace

bool back_project(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, fold_in, *ready->step, *rows, error);
}
