/* The rule of render, and its cameras. */
#include <inttypes.h>

#include "common/text.h"
#include "kernels/chain/gather.h"
#include "kernels/chain/rules.h"
#include "kernels/chain/tomography/render.h"
#include "kernels/chain/tomography/scan.h"

/* For a sample within the volume, for a pixel, and for a row whose largest value is folded. */
#define SAMPLE_NS 5.0
#define PIXEL_NS 3.0
#define ROW_NS 0.3

/* Past this, a blend is as opaque as it gets, and single precision would overflow. */
#define MOST_OPACITY 1e30

static bool read_volume(const struct rp_step *step, struct rp_render *render, struct rp_error *error)
{
    const uint64_t sides[] = {step->gather.planes, step->in.height, step->in.length};
    uint64_t squares = 0;
    for (size_t axis = 0; axis < 3; axis++) {
        if (sides[axis] > RP_MAX_VOLUME_SIDE)
            return rp_fail(error, RP_LIMIT,
                           "takes volumes of up to %d a side, not %" PRIu64 " slices of %" PRIu64
                           " x %" PRIu64,
                           RP_MAX_VOLUME_SIDE, sides[0], sides[1], sides[2]);
        render->sides[axis] = (int)sides[axis];
        squares += sides[axis] * sides[axis];
    }
    render->depth = (int)ceil(sqrt((double)squares));
    return true;
}

/* One number, or FIRST:END[:STEP], as NumPy's arange. */
static bool read_azimuths(const struct rp_draft *draft, struct rp_render *render, bool *is_range,
                          struct rp_error *error)
{
    char *text = rp_option(draft, "azimuth")->text;
    double numbers[] = {0, 0, 1};
    size_t count = 0;
    for (const char *word; (word = strsep(&text, ":")); count++)
        if (count == RP_COUNT(numbers) || !rp_parse_real(word, &numbers[count]))
            return rp_fail(error, RP_INVALID,
                           "needs azimuth to be a number of degrees, or FIRST:END:STEP, as in 0:360:10");
    *is_range = count > 1;
    const double first = numbers[0], end = numbers[1], step = numbers[2],
                 views = *is_range ? ceil((end - first) / step) : 1;
    if (step == 0 || views < 1)
        return rp_fail(error, RP_INVALID, "has no azimuth from %g to %g in steps of %g; the end is left out",
                       first, end, step);
    if (views > RP_MAX_AZIMUTHS)
        return rp_fail(error, RP_LIMIT,
                       "makes up to %d views, not %.6g; in FIRST:END:STEP, the last is a step",
                       RP_MAX_AZIMUTHS, views);
    render->views = (uint64_t)views;
    render->azimuth = fmod(first, 360);
    render->azimuth_step = fmod(step, 360);
    return true;
}

static bool read_size(const struct rp_draft *draft, struct rp_render *render, struct rp_error *error)
{
    const uint64_t size = rp_option_count(draft, "size", (uint64_t)render->depth);
    if (size > RP_MAX_PICTURE_SIDE)
        return rp_fail(error, RP_LIMIT,
                       "makes pictures of up to %d a side, not %" PRIu64 "; give a smaller size=",
                       RP_MAX_PICTURE_SIDE, size);
    render->size = (int)size;
    const double samples = (double)(render->views * size * size) * render->depth;
    return samples <= RP_MAX_RAY_SAMPLES ||
           rp_fail(error, RP_LIMIT,
                   "takes up to %g samples, but %" PRIu64 " views of %d x %d rays, each %d long, have %.3g; "
                   "give fewer azimuths or a smaller size=",
                   RP_MAX_RAY_SAMPLES, render->views, render->size, render->size, render->depth, samples);
}

static bool read_levels(const struct rp_draft *draft, struct rp_render *render, struct rp_error *error)
{
    const bool is_double = draft->plan->is_double;
    const bool has_high = rp_option(draft, "high")->text;
    render->low = rp_option(draft, "low")->real;
    render->opacity = fmin(rp_option(draft, "opacity")->real, MOST_OPACITY);
    render->finds_high = !has_high && render->mode == RP_RENDER_BLEND;
    if (!rp_option_number(draft, "high", &render->high, error))
        return false;
    if (!is_double && fmax(fabs(render->low), fabs(render->high)) > FLT_MAX)
        return rp_fail(error, RP_INVALID, "needs low and high to be within %g in single precision", FLT_MAX);
    if (has_high && rp_level_scale(render->low, render->high, is_double) == 0)
        return rp_fail(error, RP_INVALID, "needs high to differ from low, which is %g", render->low);
    return render->opacity >= 0 ||
           rp_fail(error, RP_INVALID, "needs opacity to be at least 0, not %g", render->opacity);
}

static void plan_pictures(const struct rp_render *render, bool is_double, struct rp_gather *gather)
{
    const double pixels = (double)render->size * render->size, depth = render->depth;
    /* Rays are clipped, so the samples that count are those that fall within the border. */
    double samples = pixels / (depth * depth);
    for (size_t axis = 0; axis < 3; axis++)
        samples *= render->sides[axis] + 2;
    gather->emit_cost = (SAMPLE_NS * samples + PIXEL_NS * pixels) * (is_double ? 2 : 1);
    gather->fold_units = render->finds_high;
    gather->fold_cost = ROW_NS * render->sides[0] * render->sides[1];
    gather->setup_bytes = render->views * sizeof(struct rp_camera);
}

bool rp_rule_render(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    struct rp_render *render = rp_plan_alloc(draft->plan, sizeof *render, error);
    if (!render)
        return false;
    render->mode = (enum rp_render_mode)draft->arguments[0].choice;
    render->elevation = fmod(rp_option(draft, "elevation")->real, 360);
    bool is_range;
    if (!read_volume(step, render, error) || !read_azimuths(draft, render, &is_range, error) ||
        !read_size(draft, render, error) || !read_levels(draft, render, error))
        return false;
    plan_pictures(render, draft->plan->is_double, &step->gather);
    step->render = render;
    step->out = (struct rp_form){
        .length = (uint64_t)render->size,
        .step = 1,
        .height = (uint64_t)render->size,
        .down_step = 1,
        .stacked = is_range ? render->views : 0,
    };
    return true;
}

/* The picture is as wide as a ray is long, and both are centred on the volume. */
static struct rp_camera camera_at(const struct rp_render *render, double azimuth)
{
    const double turn = azimuth * M_PI / 180, rise = render->elevation * M_PI / 180,
                 pitch = (double)render->depth / render->size;
    struct rp_camera camera = {
        .down = {pitch * cos(rise), pitch * cos(turn) * sin(rise), pitch * sin(turn) * sin(rise)},
        .right = {0, -pitch * sin(turn), pitch * cos(turn)},
        .ahead = {sin(rise), -cos(turn) * cos(rise), -sin(turn) * cos(rise)},
    };
    for (size_t axis = 0; axis < 3; axis++)
        camera.corner[axis] = (render->sides[axis] + 1 - (render->depth - 1) * camera.ahead[axis] -
                               (render->size - 1) * (camera.down[axis] + camera.right[axis])) /
                              2;
    return camera;
}

bool rp_set_up_cameras(const struct rp_step *step, const double *operand, const double *weights, void *setup,
                       struct rp_error *error)
{
    (void)operand, (void)weights, (void)error;
    const struct rp_render *render = step->render;
    struct rp_camera *cameras = setup;
    for (uint64_t view = 0; view < render->views; view++)
        cameras[view] = camera_at(render, render->azimuth + (double)view * render->azimuth_step);
    return true;
}
