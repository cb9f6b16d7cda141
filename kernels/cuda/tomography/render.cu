/* render. Its store holds the volume in bricks, the largest finite value of each row, and that of all.
 *
 * A thread follows one ray, and a warp's rays step together. A brick is one cache line of floats, so the
 * warp's load touches only a few lines, whichever way it looks. In C order it would touch one for each ray
 * when it looks along the rows. */
#include "kernels/chain/tomography/render.h"
#include "kernels/cuda/base/checkpoint.h"
#include "kernels/cuda/base/gathering.h"
#include "kernels/cuda/planes/planes.cuh"

namespace
{

constexpr unsigned BRICK_SLICES = 2, BRICK_SIDE = 4, BRICK = BRICK_SLICES * BRICK_SIDE * BRICK_SIDE;
/* The pixels of a block, and of a warp. */
constexpr int SQUARE_SIDE = 16, BUNDLE_WIDTH = 8, BUNDLE_HEIGHT = 4;
static_assert(SQUARE_SIDE * SQUARE_SIDE == BLOCK && BUNDLE_WIDTH * BUNDLE_HEIGHT == 32);
/* Some milliseconds of a large GPU. */
constexpr uint64_t LAUNCH_SAMPLES = uint64_t(1) << 32;

/* Where things lie in the store, in values. A voxel's offset is the sum of one for each of its indices, which
 * count from the border's corner. */
struct Bricks {
    unsigned row_pitch;
    uint64_t slice_pitch, maxima, high;

    explicit Bricks(const rp_render &render)
        : row_pitch(unsigned(rp_divide_up(render.sides[2] + 2, BRICK_SIDE)) * BRICK),
          slice_pitch(rp_divide_up(render.sides[1] + 2, BRICK_SIDE) * row_pitch),
          maxima(rp_divide_up(render.sides[0] + 2, BRICK_SLICES) * slice_pitch),
          high(maxima + uint64_t(render.sides[0]) * render.sides[1])
    {
    }

    __device__ uint64_t of_slice(unsigned slice) const
    {
        return slice / BRICK_SLICES * slice_pitch + slice % BRICK_SLICES * (BRICK_SIDE * BRICK_SIDE);
    }

    __device__ unsigned of_row(unsigned row) const
    {
        return row / BRICK_SIDE * row_pitch + row % BRICK_SIDE * BRICK_SIDE;
    }

    __device__ static unsigned of_column(unsigned column)
    {
        return column / BRICK_SIDE * BRICK + column % BRICK_SIDE;
    }
};

/* All of it is cleared, for the border. */
uint64_t store_bytes(const rp_step *step, bool is_double)
{
    return (Bricks(*step->render).high + 1) * rp_cuda_real_bytes(is_double);
}

/* ---- Slices in ---- */

/* Of value(j) for each j below `count`, which the team calls once each. */
template <class Real, class Value> __device__ Real largest_finite(Team<> team, int count, Value value)
{
    Real largest = -INFINITY;
#pragma unroll 4
    for (int j = team.lane; j < count; j += team.size()) {
        const Real each = value(j);
        largest = isfinite(each) && each > largest ? each : largest;
    }
    return team.reduce(largest, Larger());
}

template <class Real> bool add_slices(const rp_render &render, const rp_cuda_rows &rows, rp_error *error)
{
    const Bricks bricks(render);
    const Matrix<Real> in(rows.data, render.sides[2]);
    Real *store = static_cast<Real *>(rows.store->data);
    const unsigned height = render.sides[1], first = unsigned(rows.first) * height;
    return launch_teams(rows.count * height, in.length, rows.stream, error, [=] __device__(Worker worker) {
        const unsigned row = first + unsigned(worker.number);
        Real *to = store + bricks.of_slice(row / height + 1) + bricks.of_row(row % height + 1);
        const Row<Real> from = in[worker.number];
        const Real largest = largest_finite<Real>(worker.team, in.length, [&](int j) {
            const Real value = from[j];
            if (!worker.is_spare)
                to[Bricks::of_column(j + 1)] = value;
            return value;
        });
        if (worker.stores_sum())
            store[bricks.maxima + row] = largest;
    });
}

template <class Real> __global__ __launch_bounds__(BLOCK) void high_kernel(Real *store, const Bricks bricks)
{
    const Real *maxima = store + bricks.maxima;
    const Real high = largest_finite<Real>(Team<>(BLOCK), int(bricks.high - bricks.maxima),
                                           [&](int row) { return maxima[row]; });
    if (threadIdx.x == 0)
        store[bricks.high] = high;
}

template <class Real> bool find_high(const rp_render &render, const rp_cuda_rows &rows, rp_error *error)
{
    high_kernel<<<1, BLOCK, 0, rows.stream>>>(static_cast<Real *>(rows.store->data), Bricks(render));
    return rp_cuda_launched(error);
}

/* ---- Pictures out ---- */

/* Unlike a + (b - a) * share, this keeps an infinity. */
template <class Real> __device__ Real weighted_mean(Real a, Real b, Real share)
{
    return a * (1 - share) + b * share;
}

template <class Real> struct Scene {
    rp_render render;
    Bricks bricks;
    const Real *store;
    const rp_camera *cameras; /* from the chunk's first view on, as the pictures are */
    Real *pictures;
    Real ends[3]; /* where the far border lies */

    __device__ Real sample(Real z, Real y, Real x) const
    {
        if (!(z > 0 && y > 0 && x > 0 && z < ends[0] && y < ends[1] && x < ends[2]))
            return 0;
        const unsigned slice = unsigned(z), row = unsigned(y), column = unsigned(x),
                       left = Bricks::of_column(column), right = Bricks::of_column(column + 1);
        const auto in_slice = [&](const Real *voxels) {
            const auto in_row = [&](unsigned at) {
                return weighted_mean(__ldg(voxels + (at + left)), __ldg(voxels + (at + right)),
                                     x - Real(column));
            };
            return weighted_mean(in_row(bricks.of_row(row)), in_row(bricks.of_row(row + 1)), y - Real(row));
        };
        return weighted_mean(in_slice(store + bricks.of_slice(slice)),
                             in_slice(store + bricks.of_slice(slice + 1)), z - Real(slice));
    }
};

template <class Real, rp_render_mode MODE> struct Pixel {
    Real low, scale, opacity;
    Real shade = 0, light = 1; /* the pixel so far, and how much of what lies behind still shows */

    __device__ explicit Pixel(const Scene<Real> &scene)
        : low(Real(scene.render.low)), opacity(Real(scene.render.opacity))
    {
        const double high = scene.render.finds_high ? scene.store[scene.bricks.high] : scene.render.high;
        scale = Real(rp_level_scale(scene.render.low, high, sizeof(Real) == sizeof(double)));
    }

    /* Takes so many samples of one value. */
    __device__ void take(Real value, int samples)
    {
        if constexpr (MODE == RP_RENDER_MAX) {
            shade = larger(shade, value);
        } else if constexpr (MODE == RP_RENDER_SUM) {
            shade += value * Real(samples);
        } else {
            const Real scaled = (value - low) * scale;
            const Real level = scaled < 0 ? 0 : scaled > 1 ? 1 : scaled; /* which keeps NaN */
            const Real stopped = light * -expm1(level * (-opacity * Real(samples)));
            shade += stopped * level;
            light -= stopped;
        }
    }
};

/* Squares are numbered along the rows of each picture in turn. */
template <class Real, rp_render_mode MODE>
__global__ __launch_bounds__(BLOCK) void ray_kernel(const __grid_constant__ Scene<Real> scene,
                                                    uint64_t first_square)
{
    const int size = scene.render.size, across = (size + SQUARE_SIDE - 1) / SQUARE_SIDE;
    const uint64_t view = (first_square + blockIdx.x) / (across * across);
    const int square = int((first_square + blockIdx.x) % (across * across)), warp = threadIdx.x / 32,
              lane = threadIdx.x % 32;
    constexpr int BUNDLES_ACROSS = SQUARE_SIDE / BUNDLE_WIDTH;
    const rp_ray_bundle bundle = {square / across * SQUARE_SIDE + warp / BUNDLES_ACROSS * BUNDLE_HEIGHT,
                                  square % across * SQUARE_SIDE + warp % BUNDLES_ACROSS * BUNDLE_WIDTH,
                                  BUNDLE_HEIGHT, BUNDLE_WIDTH};
    const int row = bundle.top + lane / BUNDLE_WIDTH, column = bundle.left + lane % BUNDLE_WIDTH;
    if (row >= size || column >= size)
        return;

    const rp_camera *camera = scene.cameras + view;
    const rp_sample_range range = rp_clip_rays(&scene.render, camera, bundle);
    Real start[3], ahead[3];
    for (int axis = 0; axis < 3; axis++) {
        start[axis] = Real(rp_ray_start(camera, axis, row, column));
        ahead[axis] = Real(camera->ahead[axis]);
    }
    Pixel<Real, MODE> pixel(scene);
    pixel.take(0, range.first);
    for (int sample = range.first; sample < range.end; sample++) {
        const auto along = [&](int axis) { return start[axis] + Real(sample) * ahead[axis]; };
        pixel.take(scene.sample(along(0), along(1), along(2)), 1);
    }
    pixel.take(0, scene.render.depth - range.end);
    scene.pictures[(view * size + row) * size + column] = pixel.shade;
}

template <class Real> bool draw_views(const rp_render &render, const rp_cuda_rows &rows, rp_error *error)
{
    const Scene<Real> scene = {
        render,
        Bricks(render),
        static_cast<const Real *>(rows.source->data),
        static_cast<const rp_camera *>(rows.source->setup) + rows.first,
        static_cast<Real *>(rows.spare),
        {Real(render.sides[0] + 1), Real(render.sides[1] + 1), Real(render.sides[2] + 1)},
    };
    const auto kernel = render.mode == RP_RENDER_MAX   ? ray_kernel<Real, RP_RENDER_MAX>
                        : render.mode == RP_RENDER_SUM ? ray_kernel<Real, RP_RENDER_SUM>
                                                       : ray_kernel<Real, RP_RENDER_BLEND>;
    const uint64_t across = rp_divide_up(render.size, SQUARE_SIDE), squares = rows.count * across * across,
                   at_once = LAUNCH_SAMPLES / BLOCK / render.depth;
    for (uint64_t first = 0; first < squares; first += at_once) {
        kernel<<<rp_min(at_once, squares - first), BLOCK, 0, rows.stream>>>(scene, first);
        if (!rp_cuda_launched(error) || !rp_cuda_checkpoint(&rows, error))
            return false;
    }
    return true;
}

bool add(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, add_slices, *ready->step->render, *rows, error);
}

bool fold(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, find_high, *ready->step->render, *rows, error);
}

bool emit(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, draw_views, *ready->step->render, *rows, error);
}

} // namespace

extern "C" const rp_cuda_gathering rp_cuda_render = {store_bytes, store_bytes, nullptr, nullptr,
                                                     add,         fold,        emit};
