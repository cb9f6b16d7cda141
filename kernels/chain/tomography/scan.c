/* Completes a scan: checks its angles, and gives each view its share of the circle. */
#include "kernels/chain/tomography/scan.h"

#include <inttypes.h>
#include <stdlib.h>

#define RADIANS_PER_DEGREE (M_PI / 180)
#define ANGLE_RESOLUTION 1e-6 /* in degrees: views that lie closer count as one direction */

/* A view's direction, from 0 up to the period: half a turn or a whole one. */
struct direction {
    double degrees;
    uint64_t view;
};

/* What the views cover of the period, in degrees. */
struct coverage {
    double period;
    double first, arc; /* the arc is the period itself unless they leave a gap */
    double step;       /* the widest between neighbours, but for that gap */
};

static double wrapped(double degrees, double period)
{
    return degrees - period * floor(degrees / period);
}

static double angle_of(const struct rp_scan *scan, const double *angles, uint64_t view)
{
    return angles ? angles[view] : (double)view * scan->arc / (double)scan->views;
}

static int compare_directions(const void *a, const void *b)
{
    const double x = ((const struct direction *)a)->degrees, y = ((const struct direction *)b)->degrees;
    return (x > y) - (x < y);
}

static bool check_angles(const struct rp_scan *scan, const double *angles, struct rp_error *error)
{
    double lowest = INFINITY, highest = -INFINITY;
    for (uint64_t view = 0; view < scan->views; view++) {
        const double angle = angle_of(scan, angles, view);
        if (!isfinite(angle))
            return rp_fail(error, RP_INVALID, "needs finite angles, but that of view %" PRIu64 " is %g", view,
                           angle);
        lowest = fmin(lowest, angle);
        highest = fmax(highest, angle);
    }
    if (highest - lowest < ANGLE_RESOLUTION)
        return rp_fail(error, RP_INVALID, "needs views from several directions, but all are at %g degrees",
                       lowest);
    const double two_turns = 4 * M_PI + 0.01;
    if (highest - lowest > two_turns)
        return true;
    if (!angles)
        return rp_fail(error, RP_INVALID,
                       "needs its arc in degrees, but %g looks like radians; write arc=%.4g", scan->arc,
                       scan->arc / RADIANS_PER_DEGREE);
    return rp_fail(error, RP_INVALID,
                   "needs its angles in degrees, but they run from %.4g to %.4g, which looks like radians; "
                   "multiply them by 180/pi",
                   lowest, highest);
}

/* From direction i to the next one round the circle. */
static double gap_after(const struct direction *sorted, uint64_t count, uint64_t i, double period)
{
    return (i + 1 < count ? sorted[i + 1].degrees : sorted[0].degrees + period) - sorted[i].degrees;
}

/* Each direction's share reaches half way to its neighbours, and its views divide it. A gap that is far wider
 * than any other belongs to nobody. */
static struct coverage share_out(const struct direction *sorted, uint64_t count, double period,
                                 struct rp_view_angle *views)
{
    uint64_t widest_at = 0;
    double widest = 0, second = 0;
    for (uint64_t i = 0; i < count; i++) {
        const double gap = gap_after(sorted, count, i, period);
        second = fmax(second, fmin(gap, widest));
        if (gap > widest) {
            widest = gap;
            widest_at = i;
        }
    }
    const bool is_open = widest > fmax(4 * second, period / 18);
    double before = is_open && widest_at == count - 1 ? 0 : gap_after(sorted, count, count - 1, period);
    for (uint64_t first = 0, last = 0; first < count; first = ++last) {
        while (gap_after(sorted, count, last, period) == 0)
            last++;
        const double after = is_open && last == widest_at ? 0 : gap_after(sorted, count, last, period);
        for (uint64_t i = first; i <= last; i++)
            views[sorted[i].view].share =
                (before + after) / 2 / (double)(last + 1 - first) * RADIANS_PER_DEGREE;
        before = after;
    }
    return (struct coverage){period, sorted[(widest_at + 1) % count].degrees,
                             is_open ? period - widest : period, is_open ? second : widest};
}

static bool find_coverage(const struct rp_scan *scan, const double *angles, struct rp_view_angle *views,
                          struct coverage *coverage, struct rp_error *error)
{
    const double period = scan->inverse_sod != 0 || scan->is_displaced ? 360 : 180;
    struct direction *sorted = malloc(scan->views * sizeof *sorted);
    if (!sorted)
        return rp_out_of_memory(error);
    for (uint64_t view = 0; view < scan->views; view++) {
        const double ticks = nearbyint(wrapped(angle_of(scan, angles, view), period) / ANGLE_RESOLUTION);
        sorted[view] =
            (struct direction){wrapped(ticks, nearbyint(period / ANGLE_RESOLUTION)) * ANGLE_RESOLUTION, view};
    }
    qsort(sorted, scan->views, sizeof *sorted, compare_directions);
    *coverage = share_out(sorted, scan->views, period, views);
    free(sorted);
    return true;
}

/* A parallel beam may miss some directions, as a tilt series does. A cone's weights cannot make up
 * for that. */
static bool check_coverage(const struct rp_scan *scan, const struct coverage *coverage,
                           struct rp_error *error)
{
    if (coverage->arc == 0)
        return rp_fail(error, RP_INVALID, "needs views from several directions, but all lie along %g degrees",
                       coverage->first);
    if (coverage->arc == coverage->period || coverage->period == 180)
        return true;
    if (scan->is_displaced)
        return rp_fail(error, RP_INVALID,
                       "needs a full turn for displaced=yes, but the views cover %.4g degrees",
                       coverage->arc);
    const double reach = fmax(scan->center, (double)scan->columns - 1 - scan->center),
                 fan = 2 * atan(reach * scan->across * scan->inverse_sod) / RADIANS_PER_DEGREE;
    /* The views' arc leaves out its end. */
    return coverage->arc + coverage->step + ANGLE_RESOLUTION * 10 >= 180 + fan ||
           rp_fail(
               error, RP_INVALID,
               "needs an arc of %.4g degrees, which is 180 and its fan of %.3g, but the views cover %.4g; "
               "if they should be enough, check that pixel, sod and sdd are in one unit",
               180 + fan, fan, coverage->arc + coverage->step);
}

bool rp_geometry_make(const struct rp_scan *scan, const double *angles, struct rp_geometry *geometry,
                      struct rp_error *error)
{
    *geometry = (struct rp_geometry){*scan};
    struct rp_view_angle *views = (struct rp_view_angle *)(geometry + 1);
    struct coverage coverage;
    if (!check_angles(scan, angles, error) || !find_coverage(scan, angles, views, &coverage, error) ||
        !check_coverage(scan, &coverage, error))
        return false;

    const bool is_plain_cone = scan->inverse_sod != 0 && !scan->is_displaced;
    const double slack = 10 * ANGLE_RESOLUTION; /* the first direction was rounded */
    for (uint64_t i = 0; i < scan->views; i++) {
        struct rp_view_angle *view = &views[i];
        view->degrees = angle_of(scan, angles, i);
        const double degrees = wrapped(view->degrees, 360);
        view->cos = cos(degrees * RADIANS_PER_DEGREE);
        view->sin = sin(degrees * RADIANS_PER_DEGREE);
        view->turned = 0;
        if (is_plain_cone && coverage.arc == 360) {
            view->share /= 2;
        } else if (is_plain_cone) {
            view->turned =
                fmax(wrapped(degrees - coverage.first + slack, 360) - slack, 0) * RADIANS_PER_DEGREE;
            geometry->short_arc = fmax(geometry->short_arc, view->turned);
        }
    }
    return true;
}

struct rp_detector_rows rp_rows_seen(const struct rp_scan *scan)
{
    if (rp_rows_are_slices(scan))
        return (struct rp_detector_rows){scan->first_slice, scan->slices};
    const double radius = rp_volume_radius(scan), lean = radius * fabs(scan->tilt_sin),
                 top = rp_voxel_z(scan, 0) * scan->tilt_cos,
                 bottom = rp_voxel_z(scan, (double)scan->slices - 1) * scan->tilt_cos,
                 high = fmax(top, bottom) + lean, low = fmin(top, bottom) - lean,
                 nearest = 1 / (1 - radius * scan->inverse_sod),
                 farthest = 1 / (1 + radius * scan->inverse_sod);
    const double rows = (double)scan->rows,
                 first = floor(scan->middle - fmax(high * nearest, high * farthest) / scan->down),
                 end = floor(scan->middle - fmin(low * nearest, low * farthest) / scan->down) + 2;
    const uint64_t from = (uint64_t)fmin(fmax(first, 0), rows), to = (uint64_t)fmin(fmax(end, 0), rows);
    return (struct rp_detector_rows){from, to - from};
}
