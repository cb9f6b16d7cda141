/* render. Its store holds the volume within its border, the largest finite value of each row, and that of
 * all.
 *
 * A vector is a bundle of neighbouring rays, and a part is a square of pixels. Its bundles take each step
 * together, so that a cache line serves them all before it is dropped, whichever way they point. */
#include "kernels/chain/tomography/render.h"

#include "kernels/cpu/planes/planes.h"
#include "kernels/cpu/tile/vector_math.h"
#include "kernels/cpu/tomography/trilinear.h"

#define SQUARE_SIDE 16
#define BUNDLE_WIDTH (RP_LANES >= 8 ? 4 : RP_LANES >= 2 ? 2 : 1)
#define BUNDLE_HEIGHT (RP_LANES / BUNDLE_WIDTH)
#define BUNDLE_STEP_NS 50

/* Less light than this counts as none, since subnormal numbers are slow. */
#define LEAST_LIGHT ((real)1e-20)

static struct bordered_volume bordered_volume_of(const struct rp_render *render, void *store)
{
    const int *sides = render->sides;
    const size_t pitch = (size_t)sides[2] + 2;
    return (struct bordered_volume){store,
                                    pitch,
                                    pitch * ((size_t)sides[1] + 2),
                                    {(real)(sides[0] + 1), (real)(sides[1] + 1), (real)(sides[2] + 1)}};
}

static size_t bordered_voxels(const struct rp_render *render)
{
    return bordered_volume_of(render, NULL).slice_pitch * ((size_t)render->sides[0] + 2);
}

static size_t volume_rows(const struct rp_render *render)
{
    return (size_t)render->sides[0] * (size_t)render->sides[1];
}

static uint64_t render_store_bytes(const struct rp_step *step)
{
    return (bordered_voxels(step->render) + volume_rows(step->render) + 1) * sizeof(real);
}

static real *row_maxima(const struct rp_plane_part *part)
{
    return (real *)part->store + bordered_voxels(part->stage->step->render);
}

/* ---- Slices in ---- */

static real largest_finite(const real *values, size_t count)
{
    const vec none = splat(-REAL_INFINITY);
    vec lanes = none;
    EACH_VECTOR(i, 0, count)
    {
        const vec v = load_some(values + i, count - i);
        lanes = larger(lanes, choose(is_finite(v) & (lane_numbers() < (real)(count - i)), v, none));
    }
    real largest = -REAL_INFINITY;
    for (size_t lane = 0; lane < LANES; lane++)
        largest = LANE(lanes, lane) > largest ? LANE(lanes, lane) : largest;
    return largest;
}

static uint64_t slice_bands(const struct rp_step *step, unsigned phase)
{
    return phase ? 0 : band_count(&step->in);
}

/* A band also clears the border beside it. */
static void add_band(const struct rp_plane_part *part)
{
    const struct rp_step *step = part->stage->step;
    const struct bordered_volume volume = bordered_volume_of(step->render, part->store);
    const struct band band = band_of(part);
    const size_t height = step->in.height, length = step->in.length, top = band.first + (band.first > 0),
                 bottom = band.end + 1 + (band.end == height),
                 bytes = (bottom - top) * volume.pitch * sizeof(real);
    real *slice = volume.voxels + (part->number + 1) * volume.slice_pitch;
    if (part->number == 0)
        memset(slice - volume.slice_pitch + top * volume.pitch, 0, bytes);
    if (part->number + 1 == step->gather.planes)
        memset(slice + volume.slice_pitch + top * volume.pitch, 0, bytes);
    if (band.first == 0)
        memset(slice, 0, volume.pitch * sizeof(real));
    if (band.end == height)
        memset(slice + (height + 1) * volume.pitch, 0, volume.pitch * sizeof(real));

    for (size_t i = band.first; i < band.end; i++) {
        const real *from = (const real *)part->in + i * length;
        real *row = slice + (i + 1) * volume.pitch;
        row[0] = row[length + 1] = 0;
        memcpy(row + 1, from, length * sizeof *row);
        if (step->render->finds_high)
            row_maxima(part)[part->number * height + i] = largest_finite(from, length);
    }
}

static uint64_t high_parts(const struct rp_step *step)
{
    (void)step;
    return 1;
}

static void find_high(const struct rp_plane_part *part)
{
    const size_t rows = volume_rows(part->stage->step->render);
    row_maxima(part)[rows] = largest_finite(row_maxima(part), rows);
}

/* ---- Pictures out ---- */

struct shading {
    enum rp_render_mode mode;
    real low, scale, opacity;
};

struct bundle {
    vec start[3];
    vec shade, light; /* the pixels so far, and how much of what lies behind still shows */
    struct rp_ray_bundle rays;
    struct rp_sample_range range;
};

static struct shading shading_of(const struct rp_plane_part *part)
{
    const struct rp_render *render = part->stage->step->render;
    const double high = render->finds_high ? row_maxima(part)[volume_rows(render)] : render->high;
    return (struct shading){render->mode, (real)render->low,
                            (real)rp_level_scale(render->low, high, RP_DOUBLE_PRECISION),
                            (real)render->opacity};
}

/* Takes so many samples of one value. */
INLINE void blend(struct bundle *bundle, const struct shading *shading, vec value, int samples)
{
    const vec level = smaller(splat(1), larger(splat(0), (value - shading->low) * shading->scale)),
              stopped = bundle->light * -vector_expm1(level * (-shading->opacity * (real)samples)),
              light = bundle->light - stopped;
    bundle->shade += stopped * level;
    bundle->light = choose_if_less(light, splat(LEAST_LIGHT), splat(0), light);
}

INLINE void take_sample(struct bundle *bundle, const struct shading *shading, vec value)
{
    if (shading->mode == RP_RENDER_MAX)
        bundle->shade = choose(is_nan(bundle->shade), bundle->shade, larger(bundle->shade, value));
    else if (shading->mode == RP_RENDER_SUM)
        bundle->shade += value;
    else
        blend(bundle, shading, value, 1);
}

/* The zeros around the volume show only in a blend whose `low` is below them. */
static void cross_space(struct bundle *bundle, const struct shading *shading, int samples)
{
    if (shading->mode == RP_RENDER_BLEND)
        blend(bundle, shading, splat(0), samples);
}

static struct bundle aim_bundle(const struct rp_render *render, const struct rp_camera *camera, int top,
                                int left)
{
    struct bundle bundle = {.light = splat(1), .rays = {top, left, BUNDLE_HEIGHT, BUNDLE_WIDTH}};
    const vec rows = rounded_down(lane_numbers() / BUNDLE_WIDTH),
              columns = lane_numbers() - rows * BUNDLE_WIDTH;
    for (int axis = 0; axis < 3; axis++)
        bundle.start[axis] = (real)rp_ray_start(camera, axis, top, left) +
                             (rows * (real)camera->down[axis] + columns * (real)camera->right[axis]);
    bundle.range = rp_clip_rays(render, camera, bundle.rays);
    return bundle;
}

static void march(const struct rp_plane_part *part, const struct rp_camera *camera, struct shading shading,
                  struct bundle *bundles, size_t count, struct rp_sample_range range)
{
    const struct bordered_volume volume = bordered_volume_of(part->stage->step->render, part->store);
    for (int sample = range.first; sample < range.end; sample++) {
        const real z = (real)(sample * camera->ahead[0]), y = (real)(sample * camera->ahead[1]),
                   x = (real)(sample * camera->ahead[2]);
        for (struct bundle *bundle = bundles; bundle < bundles + count; bundle++) {
            if (sample < bundle->range.first || sample >= bundle->range.end)
                continue;
            const vec position[] = {bundle->start[0] + z, bundle->start[1] + y, bundle->start[2] + x};
            take_sample(bundle, &shading, sample_volume(&volume, position));
        }
        rp_checkpoint(BUNDLE_STEP_NS * (double)count);
    }
}

static void store_pixels(const struct bundle *bundle, real *picture, int size)
{
    for (int lane = 0; lane < RP_LANES; lane++) {
        const int row = bundle->rays.top + lane / BUNDLE_WIDTH,
                  column = bundle->rays.left + lane % BUNDLE_WIDTH;
        if (row < size && column < size)
            picture[row * size + column] = LANE(bundle->shade, lane);
    }
}

static uint64_t picture_squares(const struct rp_step *step)
{
    const uint64_t across = rp_divide_up(step->out.length, SQUARE_SIDE);
    return across * across;
}

static void render_square(const struct rp_plane_part *part)
{
    const struct rp_render *render = part->stage->step->render;
    const struct rp_camera *camera = (const struct rp_camera *)part->setup + part->number;
    const struct shading shading = shading_of(part);
    const int size = render->size, across = (size + SQUARE_SIDE - 1) / SQUARE_SIDE,
              top = (int)part->index / across * SQUARE_SIDE, left = (int)part->index % across * SQUARE_SIDE;

    struct bundle bundles[SQUARE_SIDE * SQUARE_SIDE / RP_LANES];
    size_t count = 0;
    for (int row = top; row < top + SQUARE_SIDE && row < size; row += BUNDLE_HEIGHT)
        for (int column = left; column < left + SQUARE_SIDE && column < size; column += BUNDLE_WIDTH)
            bundles[count++] = aim_bundle(render, camera, row, column);

    struct rp_sample_range all = {render->depth, 0};
    for (struct bundle *bundle = bundles; bundle < bundles + count; bundle++) {
        const struct rp_sample_range own = bundle->range;
        cross_space(bundle, &shading, own.first);
        all.first = own.end && own.first < all.first ? own.first : all.first;
        all.end = own.end > all.end ? own.end : all.end;
    }
    march(part, camera, shading, bundles, count, all);
    for (struct bundle *bundle = bundles; bundle < bundles + count; bundle++) {
        cross_space(bundle, &shading, render->depth - bundle->range.end);
        store_pixels(bundle, part->out, size);
    }
}

const struct rp_cpu_kernel KERNEL(render) = {
    .parts = slice_bands,
    .run_part = add_band,
    .gathering =
        {
            .store_bytes = render_store_bytes,
            .fold_parts = high_parts,
            .fold = find_high,
            .emit_parts = picture_squares,
            .emit = render_square,
        },
};
