/* Rules of fbp and fdk, which turn their options into a scan. */
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "common/text.h"
#include "kernels/chain/gather.h"
#include "kernels/chain/planner/operand.h"
#include "kernels/chain/rules.h"
#include "kernels/chain/tomography/centering.h"
#include "kernels/chain/tomography/ramp.h"

/* A longer batch passes over the volume less often, but the store holds two. */
#define LEAST_BATCH_VIEWS 16
#define MOST_BATCH_SAMPLES (UINT64_C(1) << 27)

/* For one view and one voxel, and to emit that voxel. */
#define UPDATE_NS 0.3
#define EMIT_NS 0.3

/* Single precision must hold lengths, and their ratios. */
#define LEAST_LENGTH 1e-15
#define MOST_LENGTH 1e15

static bool is_length(double value)
{
    return value >= LEAST_LENGTH && value <= MOST_LENGTH;
}

static bool read_length(const struct rp_draft *draft, const char *key, double *value, struct rp_error *error)
{
    return rp_option_number(draft, key, value, error) &&
           (!rp_option(draft, key)->text || is_length(*value) ||
            rp_fail(error, RP_INVALID, "needs %s to be a length above 0 (from %g to %g), not %g", key,
                    LEAST_LENGTH, MOST_LENGTH, *value));
}

static bool check_views(const struct rp_step *step, struct rp_error *error)
{
    const struct rp_form *in = &step->in;
    if (in->step < 0 || in->down_step < 0)
        return rp_fail(
            error, RP_INVALID,
            "needs rising coordinates, but they fall %s the views; \"coords step=1,1\" counts them "
            "afresh",
            in->step < 0 ? "across" : "down");
    if (in->length < 2 || step->gather.planes < 2)
        return rp_fail(
            error, RP_INVALID,
            "needs at least 2 views of 2 columns, as (view, row, column) or (view, column), but gets "
            "%" PRIu64 " of %" PRIu64 " x %" PRIu64,
            step->gather.planes, in->height, in->length);
    if (rp_max(in->length, in->height) > RP_MAX_DETECTOR_SIDE)
        return rp_fail(error, RP_LIMIT,
                       "takes views of up to %d a side, not %" PRIu64 " x %" PRIu64
                       "; \"bin 2,2\" halves them",
                       RP_MAX_DETECTOR_SIDE, in->height, in->length);
    return step->gather.planes <= RP_MAX_VIEWS ||
           rp_fail(error, RP_LIMIT, "takes up to %d views, not %" PRIu64, RP_MAX_VIEWS, step->gather.planes);
}

static bool read_pitches(const struct rp_draft *draft, bool is_cone, struct rp_scan *scan,
                         struct rp_error *error)
{
    double pixel = 1, sod = 1, sdd = 1;
    if (!read_length(draft, "pixel", &pixel, error) ||
        (is_cone && !(read_length(draft, "sod", &sod, error) && read_length(draft, "sdd", &sdd, error))))
        return false;
    if (sdd < sod)
        return rp_fail(
            error, RP_INVALID,
            "needs sdd to be at least sod, since both are measured from the source; if %g is from the "
            "axis to the detector, write sdd=%g",
            sdd, sod + sdd);
    scan->inverse_sod = is_cone ? 1 / sod : 0;
    scan->across = pixel * draft->step->in.step * (sod / sdd);
    scan->down = pixel * draft->step->in.down_step * (sod / sdd);
    return (is_length(scan->across) && is_length(scan->down)) ||
           rp_fail(error, RP_INVALID, "needs pixels from %g to %g wide at the axis, not %g x %g",
                   LEAST_LENGTH, MOST_LENGTH, scan->down, scan->across);
}

static bool read_angles(struct rp_draft *draft, struct rp_scan *scan, struct rp_error *error)
{
    const char *word = rp_option(draft, "angles")->text;
    if (!word) {
        scan->arc = scan->inverse_sod != 0 || scan->is_displaced ? 360 : 180;
        return rp_option_number(draft, "arc", &scan->arc, error);
    }
    if (rp_option(draft, "arc")->text)
        return rp_fail(error, RP_INVALID, "takes angles or arc, not both");
    if (*word != '@')
        return rp_fail(error, RP_INVALID,
                       "needs angles to be @NAME, not \"%.60s\"; for even steps, write arc=DEGREES", word);
    struct rp_use *angles = &draft->step->operand;
    if (!rp_use_table(draft, word, angles, error))
        return false;
    if (angles->length == scan->views)
        return true;
    rp_error_set(error, RP_INVALID, "needs an angle for each of its %" PRIu64 " views, but %s has %" PRIu64,
                 scan->views, word, angles->length);
    if (angles->length == scan->rows || angles->length == scan->columns)
        rp_append(error->message, sizeof error->message,
                  "; a view has that many %s, so name a view's own axes with --axis (axis=)",
                  angles->length == scan->rows ? "rows" : "columns");
    return false;
}

static bool read_axis(const struct rp_draft *draft, struct rp_scan *scan, struct rp_error *error)
{
    const struct rp_form *in = &draft->step->in;
    double middle = NAN, tilt = 0;
    if (!rp_option_number(draft, "middle", &middle, error) || !rp_option_number(draft, "tilt", &tilt, error))
        return false;
    scan->middle = isnan(middle) ? (double)(scan->rows - 1) / 2 : (middle - in->down_start) / in->down_step;
    scan->tilt_cos = cos(fmod(tilt, 360) * M_PI / 180);
    scan->tilt_sin = sin(fmod(tilt, 360) * M_PI / 180);
    return fabs(scan->middle) <= 2 * RP_MAX_DETECTOR_SIDE ||
           rp_fail(error, RP_INVALID,
                   "needs middle to be within %d rows of the first, which is at %g, not %g",
                   2 * RP_MAX_DETECTOR_SIDE, in->down_start, middle);
}

bool rp_read_detector(struct rp_draft *draft, bool is_cone, struct rp_scan *scan, struct rp_error *error)
{
    const struct rp_step *step = draft->step;
    *scan = (struct rp_scan){
        .views = step->gather.planes,
        .rows = step->in.height,
        .columns = step->in.length,
        .column_start = step->in.start,
        .column_step = step->in.step,
        .center = (double)(step->in.length - 1) / 2,
        .is_displaced = rp_option(draft, "displaced")->choice == 1,
    };
    return check_views(step, error) && read_pitches(draft, is_cone, scan, error) &&
           read_angles(draft, scan, error) && read_axis(draft, scan, error);
}

/* Until a first look has found it, the middle column stands in. No other centre is refused less often. */
static bool read_center(struct rp_draft *draft, struct rp_scan *scan, struct rp_error *error)
{
    const char *text = rp_option(draft, "center")->text;
    if (!text || !strcasecmp(text, "auto")) {
        draft->plan->looks_set_shape = scan->is_displaced && !rp_option(draft, "size")->text;
        return rp_need_center(draft, error);
    }
    double center;
    if (!rp_parse_real(text, &center))
        return rp_fail(error, RP_INVALID, "needs center to be auto or a finite number, not \"%.60s\"", text);
    scan->center = (center - scan->column_start) / scan->column_step;
    const double last = (double)scan->columns - 1;
    /* A displaced axis needs some columns that both halves of the turn see. */
    return (scan->is_displaced ? scan->center > 0 && scan->center < last
                               : scan->center >= -0.5 && scan->center <= last + 0.5) ||
           rp_fail(
               error, RP_INVALID,
               "needs the axis to fall within the detector, whose columns run from %g to %g, but center is "
               "%g; it is a column, not a shift from the middle",
               scan->column_start, scan->column_start + last * scan->column_step, center);
}

static void read_filter(const struct rp_draft *draft, struct rp_scan *scan)
{
    scan->window = (enum rp_ramp_window)rp_option(draft, "filter")->choice;
    scan->taper = rp_option(draft, "pad")->choice == 0 ? scan->columns / 2 : 0;
    /* The filter spreads a displaced view past its short side, and voxels there need that. */
    scan->margin = scan->is_displaced ? scan->columns : 0;
}

static double voxels_to_cover(double length, double voxel)
{
    return fmax(ceil(length / voxel - 1e-6), 1);
}

static bool read_grid(const struct rp_draft *draft, struct rp_scan *scan, struct rp_error *error)
{
    scan->voxel = scan->across;
    if (!read_length(draft, "voxel", &scan->voxel, error))
        return false;
    /* Within this, the column on which any voxel falls fits in an int. */
    if (scan->voxel > RP_MAX_DETECTOR_SIDE * scan->across)
        return rp_fail(error, RP_LIMIT,
                       "takes voxels of up to %d pixels, but a voxel is %g, and a pixel is %g at the axis",
                       RP_MAX_DETECTOR_SIDE, scan->voxel, scan->across);
    scan->thickness = rp_option(draft, "voxel")->text ? scan->voxel : scan->down;
    scan->is_masked = rp_option(draft, "mask")->choice == 0;

    const uint64_t asked = rp_option(draft, "size")->count;
    const double columns = (double)scan->columns,
                 field = scan->is_displaced ? 2 * fmax(scan->center + 0.5, columns - 0.5 - scan->center)
                                            : columns,
                 size = asked ? (double)asked : voxels_to_cover(field * scan->across, scan->voxel),
                 slices = voxels_to_cover((double)scan->rows * scan->down, scan->thickness);
    if (fmax(size, slices) > RP_MAX_VOLUME_SIDE)
        return rp_fail(
            error, RP_LIMIT,
            "makes volumes of up to %d a side, not %.6g slices of %.6g x %.6g; a voxel is %g, and a "
            "pixel is %g at the axis",
            RP_MAX_VOLUME_SIDE, slices, size, size, scan->voxel, scan->across);
    scan->size = (uint64_t)size;
    scan->all_slices = (uint64_t)slices;
    return rp_volume_radius(scan) * scan->inverse_sod < 0.99 ||
           rp_fail(
               error, RP_INVALID,
               "would reach the source, with voxels %.4g from the axis; check that pixel, voxel, sod and sdd "
               "are in one unit, or give a smaller size",
               rp_volume_radius(scan));
}

static bool read_slices(const struct rp_draft *draft, struct rp_scan *scan, struct rp_error *error)
{
    char *text = rp_option(draft, "slices")->text;
    uint64_t end = scan->all_slices;
    if (text && (!rp_parse_ends(&text, scan->all_slices, &scan->first_slice, &end) || text))
        return rp_fail(error, RP_INVALID, "needs slices to be A:B in whole numbers");
    if (scan->first_slice >= end)
        return rp_fail(error, RP_INVALID, "makes no slice: the volume's run from 0 to %" PRIu64,
                       scan->all_slices - 1);
    scan->slices = end - scan->first_slice;
    return rp_narrow_to_slab(draft, &scan->first_slice, &scan->slices, error);
}

/* An arc can be judged at once. Angles that are an operand must wait for the job's setup. */
static bool check_arc(const struct rp_step *step, const struct rp_scan *scan, struct rp_error *error)
{
    if (step->operand.source != RP_ABSENT)
        return true;
    struct rp_geometry *geometry = malloc(rp_geometry_bytes(scan));
    const bool is_sound = geometry ? rp_geometry_make(scan, NULL, geometry, error) : rp_out_of_memory(error);
    free(geometry);
    return is_sound;
}

static void plan_gathering(const struct rp_scan *scan, bool is_double, struct rp_gather *gather)
{
    uint64_t batch = RP_MOST_BATCH_VIEWS;
    while (batch > LEAST_BATCH_VIEWS && batch * scan->rows * rp_filtered_columns(scan) > MOST_BATCH_SAMPLES)
        batch /= 2;
    const double slice = (double)(scan->size * scan->size) * (is_double ? 2 : 1);
    gather->batch_planes = rp_min(batch, scan->views);
    gather->fold_units = rp_divide_up(scan->slices, RP_FOLD_SLICES);
    gather->fold_cost =
        UPDATE_NS * slice * (double)(rp_min(scan->slices, RP_FOLD_SLICES) * gather->batch_planes);
    gather->emit_cost = EMIT_NS * slice;
    gather->setup_bytes = rp_geometry_bytes(scan);
    gather->sample_bytes = scan->views * rp_sample_bins_of(scan).count * sizeof(float);
}

static bool plan_scan(struct rp_draft *draft, bool is_cone, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    struct rp_scan *scan = rp_plan_alloc(draft->plan, sizeof *scan, error);
    if (!scan || !rp_read_detector(draft, is_cone, scan, error) || !read_center(draft, scan, error) ||
        !read_grid(draft, scan, error) || !read_slices(draft, scan, error) || !check_arc(step, scan, error))
        return false;
    read_filter(draft, scan);
    plan_gathering(scan, draft->plan->is_double, &step->gather);
    step->scan = scan;
    step->out = (struct rp_form){
        .length = scan->size,
        .start = rp_voxel_x(scan, 0),
        .step = scan->voxel,
        .height = scan->size,
        .down_start = rp_voxel_x(scan, 0),
        .down_step = scan->voxel,
        .stacked = scan->slices,
    };
    return true;
}

bool rp_rule_fbp(struct rp_draft *draft, struct rp_error *error)
{
    return plan_scan(draft, false, error);
}

bool rp_rule_fdk(struct rp_draft *draft, struct rp_error *error)
{
    return plan_scan(draft, true, error);
}

bool rp_set_up_scan(const struct rp_step *step, const double *angles, const double *weights, void *geometry,
                    struct rp_error *error)
{
    (void)weights;
    return rp_geometry_make(step->scan, angles, geometry, error);
}
