#include "kernels/chain/tomography/opposite_rays.h"

#include <stdlib.h>

#define SAME_DEGREES 1e-6

/* A half turn leaves out its end, so its opposite rays lie a step past its last view. */
#define REACH_IN_STEPS 1.5
#define MOST_MISSING_DEGREES 10.0

static double on_circle(double degrees)
{
    const double wrapped = degrees - 360 * floor(degrees / 360);
    return wrapped < 360 - SAME_DEGREES ? wrapped : 0;
}

static int compare(const void *a, const void *b)
{
    const struct rp_direction *x = a, *y = b;
    if (x->degrees != y->degrees)
        return x->degrees > y->degrees ? 1 : -1;
    return (x->view > y->view) - (x->view < y->view);
}

static uint64_t after(const struct rp_circle *circle, uint64_t at)
{
    return at + 1 < circle->count ? at + 1 : 0;
}

static double degrees_between(const struct rp_circle *circle, uint64_t from, uint64_t to)
{
    return on_circle(circle->each[to].degrees - circle->each[from].degrees);
}

struct rp_circle rp_circle_of(const struct rp_geometry *geometry, struct rp_direction *room)
{
    const uint64_t views = geometry->scan.views;
    for (uint64_t view = 0; view < views; view++)
        room[view] = (struct rp_direction){on_circle(rp_geometry_views(geometry)[view].degrees), view};
    qsort(room, views, sizeof *room, compare);
    struct rp_circle circle = {room, 1};
    for (uint64_t i = 1; i < views; i++)
        if (room[i].degrees - room[circle.count - 1].degrees > SAME_DEGREES)
            room[circle.count++] = room[i];

    double widest = 0, second = 0;
    for (uint64_t i = 0; i < circle.count; i++) {
        const double gap = degrees_between(&circle, i, after(&circle, i));
        second = fmax(second, fmin(gap, widest));
        circle.gap_after = gap > widest ? i : circle.gap_after;
        widest = fmax(widest, gap);
    }
    if (widest <= fmax(3 * second, MOST_MISSING_DEGREES)) {
        circle.gap_after = circle.count;
        return circle;
    }
    const double step = (360 - widest) / (double)(circle.count - 1), missing = widest - 180 + SAME_DEGREES;
    circle.reach = fmax(REACH_IN_STEPS * step, missing <= MOST_MISSING_DEGREES ? missing : 0);
    return circle;
}

/* The last direction at or before this one, round the circle. */
static uint64_t find_before(const struct rp_circle *circle, double degrees, uint64_t hint)
{
    const struct rp_direction *each = circle->each;
    if (each[hint].degrees <= degrees && (hint + 1 == circle->count || degrees < each[hint + 1].degrees))
        return hint;
    uint64_t low = 0, high = circle->count;
    while (low < high) {
        const uint64_t middle = (low + high) / 2;
        if (each[middle].degrees <= degrees)
            low = middle + 1;
        else
            high = middle;
    }
    return (low ? low : circle->count) - 1;
}

/* From the view at an end of the arc, and one far enough inside that noise is not much amplified. */
static struct rp_blend extrapolate(const struct rp_circle *circle, uint64_t end, bool is_last,
                                   double distance)
{
    uint64_t inner = end;
    double span = 0;
    for (uint64_t steps = 1; steps < circle->count && span * REACH_IN_STEPS <= distance; steps++) {
        inner = (end + (is_last ? circle->count - steps : steps)) % circle->count;
        span = is_last ? degrees_between(circle, inner, end) : degrees_between(circle, end, inner);
    }
    return (struct rp_blend){circle->each[end].view, circle->each[inner].view, -distance / span};
}

bool rp_blend_at(const struct rp_circle *circle, double degrees, uint64_t *hint, struct rp_blend *blend)
{
    if (circle->count < 2)
        return false;
    degrees = on_circle(degrees);
    const uint64_t before = *hint = find_before(circle, degrees, *hint), next = after(circle, before);
    const double past = on_circle(degrees - circle->each[before].degrees),
                 gap = degrees_between(circle, before, next);
    if (before != circle->gap_after)
        *blend = (struct rp_blend){circle->each[before].view, circle->each[next].view, past / gap};
    else if (past <= circle->reach)
        *blend = extrapolate(circle, before, true, past);
    else if (gap - past <= circle->reach)
        *blend = extrapolate(circle, next, false, gap - past);
    else
        return false;
    return true;
}
