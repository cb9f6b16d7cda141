#include "client/cli/gen/phantom.h"

#include <math.h>

#include "client/cli/gen/samples.h"
#include "common/util.h"

enum {
    OPEN_BEAM = 30000, /* counts, at the middle of the detector */
    DARK_LEVEL = 100,
    READ_NOISE = 3,
    DRIFTING_PIXELS = 32, /* one in so many */
    BEADS = 13,
};

struct vector {
    double x, y, z;
};

/* Lengths are in radii, and densities for each radius. Where ellipsoids overlap, their densities add. */
struct ellipsoid {
    double density;
    struct vector middle, half_axes;
};

static const struct ellipsoid bodies[] = {
    {1.0, {0, 0, 0}, {0.9, 0.75, 1}},           /* the shell */
    {-0.7, {0, 0, 0}, {0.82, 0.67, 0.92}},      /* what it holds */
    {-0.3, {-0.2, 0, 0}, {0.12, 0.2, 0.3}},     /* a void */
    {0.7, {0.15, -0.1, 0}, {0.14, 0.14, 0.14}}, /* a ball */
};

/* The beads lie on a right-handed helix, so that a mirror image shows. */
static struct ellipsoid ellipsoid_at(size_t number)
{
    if (number < RP_COUNT(bodies))
        return bodies[number];
    const size_t bead = number - RP_COUNT(bodies);
    const double place = (double)bead - (BEADS - 1) / 2.0;
    const double angle = M_PI / 2 + place * M_PI / 4;
    return (struct ellipsoid){1.7, {0.42 * cos(angle), 0.42 * sin(angle), 0.1 * place}, {0.07, 0.07, 0.07}};
}

bool phantom_init(struct phantom *phantom, const struct rp_shape *shape,
                  const struct phantom_options *options, uint64_t seed, struct rp_error *error)
{
    if (shape->rank != 2 && shape->rank != 3)
        return rp_fail(error, RP_INVALID, "projections need --shape VIEWSxROWSxCOLUMNS, or VIEWSxCOLUMNS");
    const bool is_cone = options->sod != 0;
    if (is_cone != (options->sdd != 0) || options->sdd < options->sod)
        return rp_fail(error, RP_INVALID,
                       "a cone needs both --sod and --sdd, the source's distances from the axis and from the "
                       "detector, and the second cannot be less");
    const uint64_t columns = shape->extents[shape->rank - 1];
    const double reach = 0.4 * (double)columns; /* of the object's shadow, from the axis */
    *phantom = (struct phantom){
        .views = shape->extents[0],
        .rows = shape->rank == 3 ? shape->extents[1] : 1,
        .columns = columns,
        .sod = options->sod,
        .sdd = options->sdd,
        .arc = options->arc != 0 ? options->arc
               : is_cone         ? 360
                                 : 180,
        .center = options->has_center ? options->center : ((double)columns - 1) / 2,
        .radius = is_cone ? options->sod * reach / hypot(reach, options->sdd) : reach,
        .key = random_bits(seed, 0),
    };
    if (!phantom->views || !phantom->rows || !columns)
        return rp_fail(error, RP_INVALID, "projections need at least one view, row and column");
    return (phantom->center >= 0 && phantom->center <= (double)columns - 1) ||
           rp_fail(error, RP_INVALID, "--center is a column, from 0 to %g, not %g", (double)columns - 1,
                   phantom->center);
}

double phantom_angle(const struct phantom *phantom, uint64_t view)
{
    return (double)view * phantom->arc / (double)phantom->views;
}

static double dot(struct vector a, struct vector b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static struct vector moved(struct vector from, double distance, struct vector along)
{
    return (struct vector){from.x + distance * along.x, from.y + distance * along.y,
                           from.z + distance * along.z};
}

static struct vector divided(struct vector a, struct vector b)
{
    return (struct vector){a.x / b.x, a.y / b.y, a.z / b.z};
}

/* The rays to one row of one view. That to column j passes through `through + j * through_step`, a point of
 * the plane that holds the axis, along `ahead + j * ahead_step`. */
struct rays {
    struct vector through, through_step, ahead, ahead_step;
};

static struct rays rays_to(const struct phantom *phantom, uint64_t line, uint64_t first_column)
{
    const double angle = phantom_angle(phantom, line / phantom->rows) * M_PI / 180;
    const struct vector none = {0}, across = {cos(angle), sin(angle), 0}, ahead = {-across.y, across.x, 0};
    const struct vector up = {0, 0, ((double)phantom->rows - 1) / 2 - (double)(line % phantom->rows)};
    const struct vector hit = moved(up, (double)first_column - phantom->center, across);
    const double spread = phantom->sdd != 0 ? 1 / phantom->sdd : 0;
    const double scale = (phantom->sdd != 0 ? phantom->sod / phantom->sdd : 1) / phantom->radius;
    return (struct rays){moved(none, scale, hit), moved(none, scale, across), moved(ahead, spread, hit),
                         moved(none, spread, across)};
}

/* In the space where the ellipsoid is the unit sphere, a chord follows from a quadratic. */
static void add_chords(const struct ellipsoid *body, const struct rays *rays, size_t count, double *values)
{
    const struct rays scaled = {
        divided(moved(rays->through, -1, body->middle), body->half_axes),
        divided(rays->through_step, body->half_axes),
        divided(rays->ahead, body->half_axes),
        divided(rays->ahead_step, body->half_axes),
    };
    for (size_t column = 0; column < count; column++) {
        const struct vector point = moved(scaled.through, (double)column, scaled.through_step);
        const struct vector way = moved(scaled.ahead, (double)column, scaled.ahead_step);
        const double along = dot(point, way), square = dot(way, way);
        const double discriminant = along * along - square * (dot(point, point) - 1);
        if (discriminant > 0) {
            const struct vector unscaled = moved(rays->ahead, (double)column, rays->ahead_step);
            values[column] += body->density * 2 * sqrt(discriminant * dot(unscaled, unscaled)) / square;
        }
    }
}

void phantom_absorbance(const struct phantom *phantom, uint64_t first, size_t count, double *values)
{
    struct ellipsoid all[RP_COUNT(bodies) + BEADS];
    for (size_t each = 0; each < RP_COUNT(all); each++)
        all[each] = ellipsoid_at(each);
    for (size_t each = 0; each < count; each++)
        values[each] = 0;
    for (size_t done = 0, run; done < count; done += run) {
        const uint64_t column = (first + done) % phantom->columns;
        const struct rays rays = rays_to(phantom, (first + done) / phantom->columns, column);
        run = rp_min(count - done, phantom->columns - column);
        for (size_t each = 0; each < RP_COUNT(all); each++)
            add_chords(&all[each], &rays, run, values + done);
    }
}

/* From -1 to 1. */
static double signed_part(uint64_t bits)
{
    return (double)(bits & UINT16_MAX) / (UINT16_MAX / 2.0) - 1;
}

void phantom_counts(const struct phantom *phantom, enum exposure exposure, uint64_t first, size_t count,
                    double *values)
{
    double noise[PHANTOM_BATCH];
    samples_noise(noise, RP_F64, phantom->key + 1 + exposure, first, count);
    if (exposure == EXPOSURE_VIEWS)
        phantom_absorbance(phantom, first, count, values);
    for (size_t each = 0; each < count; each++) {
        const uint64_t pixel = (first + each) % (phantom->rows * phantom->columns);
        const uint64_t flaws = random_bits(phantom->key, pixel);
        const double aside = (double)(pixel % phantom->columns) / (double)phantom->columns - 0.5;
        double light = OPEN_BEAM * (1 - aside * aside) * (1 + 0.03 * signed_part(flaws));
        if (exposure == EXPOSURE_DARKS)
            light = 0;
        else if (exposure == EXPOSURE_VIEWS)
            light *= exp(-values[each]) * ((flaws >> 32) % DRIFTING_PIXELS ? 1 : 0.98);
        values[each] = DARK_LEVEL * (1 + 0.1 * signed_part(flaws >> 16)) + light +
                       noise[each] * sqrt(light + READ_NOISE * READ_NOISE);
    }
}
