#include "client/cli/gen/fringes.h"

#include <math.h>

#include "client/cli/gen/samples.h"
#include "common/util.h"

/* In 128 samples, the burst's spectrum peaks between bins 34 and 35, and fills 30:40. */
static const double carrier = 0.27; /* cycles a sample */
static const double envelope = 6;   /* its standard deviation, in samples */
static const double offset = 0.5;   /* this and the next two as parts of full scale */
static const double amplitude = 0.35;
static const double noise = 0.005;

static double full_scale_of(const struct rp_type_info *type)
{
    const int bits = (int)rp_min(8 * type->size - (type->kind == 'i'), 53);
    return type->kind == 'f' ? 1 : ldexp(1, bits) - 1;
}

bool fringes_init(struct fringes *fringes, const struct rp_shape *shape, unsigned axis, enum rp_type type,
                  uint64_t seed, struct fringes_flaws flaws, struct rp_error *error)
{
    if (type == RP_BOOL || rp_type_is_complex(type))
        return rp_fail(error, RP_INVALID,
                       "fringes are intensities, so they need an integer or real type, not %s",
                       rp_type_info(type)->name);
    const struct rp_layout layout = rp_item_layout(shape, rp_row_axes(axis), false);
    const uint64_t rows = layout.outer * layout.inner;
    const unsigned other_axes = shape->rank - 1;
    const uint64_t key = random_bits(0, seed), place = random_bits(key, UINT64_MAX);
    fringes->layout = layout;
    fringes->width = other_axes ? rp_max(shape->extents[other_axes - (axis == other_axes)], 1) : 1;
    fringes->height = rp_max(rows / fringes->width, 1);
    fringes->full_scale = full_scale_of(rp_type_info(type));
    fringes->hill_x = 0.2 + 0.3 * (double)(uint32_t)place * 0x1p-32;
    fringes->hill_y = 0.1 + 0.3 * (double)(place >> 32) * 0x1p-32;
    fringes->key = key;

    /* The flaws take their room from the burst, so that no sample leaves its type's range. */
    const double height = amplitude / (1 + flaws.drift + flaws.second_burst);
    fringes->drift = 2 * height * flaws.drift / (double)rp_max(layout.length, 1);
    fringes->second_burst = flaws.second_burst;

    const double spread = fmin(envelope, (double)rp_max(layout.length, 1) / 16); /* to fit a short row */
    for (size_t entry = 0; entry < RP_COUNT(fringes->burst); entry++) {
        const double distance = (double)entry / BURST_STEPS;
        fringes->burst[entry] =
            height * exp(-0.5 * pow(distance / spread, 2)) * cos(2 * M_PI * carrier * distance);
    }
    return true;
}

static double bump(double x, double y, double sharpness)
{
    const double fall = 1 + sharpness * (x * x + y * y);
    return 1 / (fall * fall);
}

/* A hill and a hollow on a tilted plain, for x and y from -1 to 1. It keeps to the middle half of a row. */
static double surface(const struct fringes *fringes, double x, double y)
{
    const double hill = bump(x + fringes->hill_x, y + fringes->hill_y, 3);
    const double hollow = bump(x - fringes->hill_x, y - fringes->hill_y, 6);
    return 0.46 + 0.03 * x - 0.02 * y + 0.2 * hill - 0.14 * hollow;
}

void fringes_delays(const struct fringes *fringes, uint64_t first_row, size_t count, double *delays)
{
    const double length = (double)fringes->layout.length;
    const double x_step = 2 / (double)fringes->width, y_step = 2 / (double)fringes->height;
    for (size_t done = 0; done < count;) {
        const uint64_t line = (first_row + done) / fringes->width,
                       column = (first_row + done) % fringes->width;
        const int run = (int)rp_min(count - done, fringes->width - column);
        const double y = ((double)line + 0.5) * y_step - 1;
        for (int each = 0; each < run; each++)
            delays[done + each] = length * surface(fringes, ((double)column + each + 0.5) * x_step - 1, y);
        done += run;
    }
}

/* The sum of four uniform numbers is near enough to normal, and bounded, so no sample leaves its type's
 * range. */
static double unit_noise(uint64_t bits)
{
    const uint64_t pairs =
        (bits & UINT64_C(0x0000ffff0000ffff)) + (bits >> 16 & UINT64_C(0x0000ffff0000ffff));
    const int sum = (int)(pairs >> 32) + (int)(uint32_t)pairs;
    return (sum - 2 * UINT16_MAX) * (sqrt(3) / 65536);
}

static double burst_at(const struct fringes *fringes, double distance)
{
    const double place = fabs(distance) * BURST_STEPS;
    if (place >= BURST_REACH * BURST_STEPS)
        return 0;
    const double *entry = &fringes->burst[(int)place];
    return entry[0] + (entry[1] - entry[0]) * (place - (int)place);
}

/* At a column that lies `distance` after its row's delay. */
static double intensity(const struct fringes *fringes, uint64_t column, double distance, uint64_t index)
{
    const double length = (double)fringes->layout.length;
    double value =
        offset + noise * unit_noise(random_bits(fringes->key, index)) + burst_at(fringes, distance);
    if (fringes->drift > 0)
        value += fringes->drift * ((double)column - length / 2);
    if (fringes->second_burst > 0)
        value += fringes->second_burst * burst_at(fringes, distance - length / 4);
    return value * fringes->full_scale;
}

void fringes_samples(const struct fringes *fringes, uint64_t first, size_t count, double *values)
{
    const uint64_t length = fringes->layout.length, inner = fringes->layout.inner;
    for (const uint64_t end = first + count; first < end;) {
        const uint64_t row = first / inner / length * inner + first % inner, column = first / inner % length;
        /* Memory runs either along one row, or across rows at one column. */
        const bool along = inner == 1;
        const int run = (int)rp_min(end - first, along ? length - column : inner - first % inner);
        fringes_delays(fringes, row, along ? 1 : run, values);
        const double first_delay = values[0];
        for (int each = 0; each < run; each++) {
            const double distance = (double)column - (along ? first_delay - each : values[each]);
            values[each] = intensity(fringes, along ? column + each : column, distance, first + each);
        }
        values += run;
        first += run;
    }
}
