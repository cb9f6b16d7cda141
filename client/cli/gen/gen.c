/* rowpipe gen: writes made-up data, a piece at a time. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/arguments.h"
#include "client/cli/command/outputs.h"
#include "client/cli/command/progress.h"
#include "client/cli/formats/registry.h"
#include "client/cli/gen/fringes.h"
#include "client/cli/gen/phantom.h"
#include "client/cli/gen/samples.h"
#include "common/util.h"

enum { BATCH = FRINGES_BATCH, PIECE_SAMPLES = 64 * BATCH };
_Static_assert((int)BATCH <= (int)PHANTOM_BATCH, "a batch suits every kind");

struct generator {
    rowpipe_array array;
    uint64_t seed;
    struct fringes fringes;
    struct phantom phantom;
};

/* Makes samples [first, first + count) in C order, at most a batch of them. */
typedef void maker(const struct generator *generator, uint64_t first, size_t count, void *samples);

static void make_noise(const struct generator *generator, uint64_t first, size_t count, void *samples)
{
    samples_noise(samples, type_of(&generator->array), generator->seed, first, count);
}

static void make_zeros(const struct generator *generator, uint64_t first, size_t count, void *samples)
{
    memset(samples, 0, count * rp_type_size(type_of(&generator->array)));
}

static double grid_line(uint64_t index, uint64_t count)
{
    return count > 1 ? 3 * (double)index / (double)(count - 1) - 1.5 : 0;
}

static void make_grid(const struct generator *generator, uint64_t first, size_t count, void *samples)
{
    const rowpipe_array *array = &generator->array;
    const uint64_t width = array->shape[array->rank - 1];
    const uint64_t height = array->rank > 1 ? array->shape[array->rank - 2] : 1;
    double values[2 * BATCH];
    for (size_t each = 0; each < count; each++) {
        values[2 * each] = grid_line((first + each) % width, width);
        values[2 * each + 1] = grid_line((first + each) / width % height, height);
    }
    samples_store(samples, type_of(array), values, count);
}

static void make_fringes(const struct generator *generator, uint64_t first, size_t count, void *samples)
{
    double values[BATCH];
    fringes_samples(&generator->fringes, first, count, values);
    samples_store(samples, type_of(&generator->array), values, count);
}

static void make_delays(const struct generator *generator, uint64_t first, size_t count, void *samples)
{
    fringes_delays(&generator->fringes, first, count, samples);
}

static void make_absorbance(const struct generator *generator, uint64_t first, size_t count, void *samples)
{
    double values[BATCH];
    phantom_absorbance(&generator->phantom, first, count, values);
    samples_store(samples, type_of(&generator->array), values, count);
}

static void expose(const struct phantom *phantom, enum exposure exposure, uint64_t first, size_t count,
                   void *samples)
{
    double values[BATCH];
    phantom_counts(phantom, exposure, first, count, values);
    samples_store(samples, RP_U16, values, count);
}

static void make_counts(const struct generator *generator, uint64_t first, size_t count, void *samples)
{
    expose(&generator->phantom, EXPOSURE_VIEWS, first, count, samples);
}

struct product {
    char *const *paths;
    size_t path_count;
    maker *make;
    rowpipe_result result;
    struct output output; /* only what it says of HDF5 */
};

/* Written in C order, any array is a list of rows of one sample. */
static struct pieces pieces_of(const rowpipe_array *array)
{
    return (struct pieces){.layout = {samples_in(array), 1, 1}, .rows = PIECE_SAMPLES};
}

static bool fill(const struct outputs *outputs, const struct product *product,
                 const struct generator *generator, struct progress_counter *counter, struct rp_error *error)
{
    const rowpipe_array *array = &product->result.array;
    const uint64_t total = samples_in(array);
    const size_t sample_size = rp_type_size(type_of(array));
    char *piece = malloc(PIECE_SAMPLES * sample_size);
    bool written = piece || rp_out_of_memory(error);
    counter_start(counter, "making", total * sample_size);
    for (uint64_t first = 0; written && first < total; first += PIECE_SAMPLES) {
        const size_t count = rp_min(PIECE_SAMPLES, total - first);
        for (size_t done = 0; done < count; done += BATCH)
            product->make(generator, first + done, rp_min(BATCH, count - done), piece + done * sample_size);
        written = outputs_write(outputs, &product->result, first, count, piece, error);
        counter_add(counter, count * sample_size);
    }
    free(piece);
    return written;
}

static bool write_all(const struct product *products, size_t count, const struct generator *generator,
                      const struct picture_options *picture, struct rp_error *error)
{
    struct outputs outputs = {0};
    struct progress progress = {0};
    bool done = true;
    for (const struct product *product = products; product < products + count; product++) {
        struct output output = product->output;
        output.result = &product->result;
        output.counter = &progress.counter;
        output.picture = *picture;
        const struct pieces pieces = pieces_of(&product->result.array);
        for (size_t each = 0; done && each < product->path_count; each++)
            done = outputs_add(&outputs, product->paths[each], &output, &pieces, error);
    }
    /* Down a pipe, the bar is left to the next command. */
    if (!outputs.use_standard_output && !outputs.use_terminal)
        progress_show(&progress, "making");
    for (size_t each = 0; done && each < count; each++)
        done = !products[each].path_count ||
               fill(&outputs, &products[each], generator, &progress.counter, error);
    done = done && outputs_commit(&outputs, error);
    progress_hide(&progress);
    if (done)
        outputs_announce(&outputs, "");
    outputs_close(&outputs);
    return done;
}

static maker *maker_of(const char *kind)
{
    static const struct {
        const char *name;
        maker *make;
    } kinds[] = {{"noise", make_noise},
                 {"zeros", make_zeros},
                 {"grid", make_grid},
                 {"fringes", make_fringes},
                 {"projections", make_absorbance}};
    for (size_t each = 0; each < RP_COUNT(kinds); each++)
        if (!strcmp(kind, kinds[each].name))
            return kinds[each].make;
    return NULL;
}

static bool plan_fringes(const struct arguments *arguments, struct generator *generator,
                         rowpipe_array *delays, struct rp_error *error)
{
    struct rp_shape shape = arguments->shape;
    const struct fringes_flaws flaws = {arguments->drift, arguments->second_burst};
    unsigned axis;
    if (arguments->axis.planes)
        return rp_fail(error, RP_INVALID, "fringes run along one axis, not two");
    if (!rp_shape_axis(&shape, arguments->axis.across, &axis, error) ||
        !fringes_init(&generator->fringes, &shape, axis, arguments->type, arguments->seed, flaws, error))
        return false;

    shape.rank--;
    memmove(&shape.extents[axis], &shape.extents[axis + 1], (shape.rank - axis) * sizeof shape.extents[0]);
    *delays = array_of(RP_F64, &shape);
    uint64_t bytes;
    return !arguments->given[FLAG_DELAYS] || rp_shape_bytes(&shape, RP_F64, &bytes, error);
}

static bool make_frames(const struct generator *generator, enum exposure exposure, rowpipe_array *frames,
                        struct rp_error *error)
{
    *frames = generator->array;
    frames->type = ROWPIPE_U16;
    frames->shape[0] = PHANTOM_FRAMES;
    const uint64_t count = samples_in(frames);
    uint16_t *samples = frames->data = count ? malloc(count * sizeof *samples) : NULL;
    for (uint64_t done = 0; samples && done < count; done += BATCH)
        expose(&generator->phantom, exposure, done, rp_min(BATCH, count - done), samples + done);
    return samples || rp_out_of_memory(error);
}

static bool make_angles(const struct phantom *phantom, rowpipe_array *angles, struct rp_error *error)
{
    double *degrees = calloc(phantom->views, sizeof *degrees);
    *angles = (rowpipe_array){degrees, ROWPIPE_F64, 1, {phantom->views}};
    for (uint64_t view = 0; degrees && view < phantom->views; view++)
        degrees[view] = phantom_angle(phantom, view);
    return degrees || rp_out_of_memory(error);
}

/* Counts mean nothing without their flats, so only HDF5 gets them, laid out as DXchange. */
static bool write_projections(const struct arguments *arguments, struct generator *generator,
                              struct rp_error *error)
{
    if (arguments->type != RP_F32 && arguments->type != RP_F64)
        return rp_fail(error, RP_INVALID,
                       "line integrals are f32 or f64; for counts in u16, write a .h5 file with no --dtype");
    if (!phantom_init(&generator->phantom, &arguments->shape, &arguments->phantom, arguments->seed, error))
        return false;
    struct companion companions[] = {
        {"exchange/theta", "degrees"}, {"exchange/data_white"}, {"exchange/data_dark"}};
    char *exact_paths[MOST_OUTPUTS], *scan_paths[MOST_OUTPUTS];
    const rowpipe_result views = {.array = generator->array, .row_length = 1, .step = 1};
    struct product products[] = {
        {exact_paths, 0, make_absorbance, views},
        {scan_paths,
         0,
         make_counts,
         views,
         {.dataset = "exchange/data", .companions = companions, .companion_count = RP_COUNT(companions)}},
    };
    struct product *exact = &products[0], *scan = &products[1];
    scan->result.array.type = ROWPIPE_U16;
    for (size_t each = 0; each < arguments->output_count; each++) {
        char *path = arguments->outputs[each];
        if (format_to_write(path, error) == &hdf5_format)
            scan_paths[scan->path_count++] = path;
        else
            exact_paths[exact->path_count++] = path;
    }
    if (!exact->path_count && arguments->given[FLAG_DTYPE])
        return rp_fail(error, RP_INVALID, "a .h5 file of projections holds counts in u16; leave out --dtype");

    const bool written =
        (!scan->path_count || (make_angles(&generator->phantom, &companions[0].array, error) &&
                               make_frames(generator, EXPOSURE_FLATS, &companions[1].array, error) &&
                               make_frames(generator, EXPOSURE_DARKS, &companions[2].array, error))) &&
        write_all(products, RP_COUNT(products), generator, &arguments->picture, error);
    for (size_t each = 0; each < RP_COUNT(companions); each++)
        free(companions[each].array.data);
    return written;
}

static bool generate(const struct arguments *typed, struct rp_error *error)
{
    struct arguments arguments = *typed;
    maker *make = maker_of(arguments.words[0]);
    if (!make)
        return rp_fail(error, RP_INVALID,
                       "no kind \"%s\"; the kinds are noise, zeros, grid, fringes and projections",
                       arguments.words[0]);
    if (make == make_grid && !arguments.given[FLAG_DTYPE])
        arguments.type = RP_C64;
    if (make == make_grid && !rp_type_is_complex(arguments.type))
        return rp_fail(error, RP_INVALID, "a grid is complex, so its type is c64 or c128, not %s",
                       rp_type_info(arguments.type)->name);
    if (make != make_fringes && (arguments.given[FLAG_AXIS] || arguments.given[FLAG_DELAYS]))
        return rp_fail(error, RP_INVALID, "--axis and --delays are for fringes alone");
    if (make != make_fringes && (arguments.given[FLAG_DRIFT] || arguments.given[FLAG_SECOND_BURST]))
        return rp_fail(error, RP_INVALID, "--drift and --second-burst are for fringes alone");
    if (make != make_absorbance && (arguments.given[FLAG_ARC] || arguments.given[FLAG_CENTER] ||
                                    arguments.given[FLAG_SOD] || arguments.given[FLAG_SDD]))
        return rp_fail(error, RP_INVALID, "--arc, --center, --sod and --sdd are for projections alone");
    if (!arguments.given[FLAG_OUTPUT])
        return rp_fail(error, RP_INVALID, "-o is missing; give a file, or - for standard output");

    struct generator generator = {.seed = arguments.seed};
    if (!arguments_array(&arguments, &generator.array, error))
        return false;
    if (make == make_absorbance)
        return write_projections(&arguments, &generator, error);
    struct product products[] = {
        {arguments.outputs,
         arguments.output_count,
         make,
         {.array = generator.array, .row_length = 1, .step = 1}},
        {&arguments.text[FLAG_DELAYS], 1, make_delays, {.row_length = 1, .step = 1}},
    };
    if (make == make_fringes && !plan_fringes(&arguments, &generator, &products[1].result.array, error))
        return false;
    return write_all(products, arguments.given[FLAG_DELAYS] ? 2 : 1, &generator, &arguments.picture, error);
}

static const struct poptOption flags[] = {
    OUTPUT_FLAG,
    VALUE_FLAG(FLAG_SHAPE, "shape", "AxBx...", "the array's shape"),
    VALUE_FLAG(FLAG_DTYPE, "dtype", "TYPE", "its type (default: f32, or c64 for a grid)"),
    VALUE_FLAG(FLAG_SEED, "seed", "N", "the same seed gives the same data (default: 0)"),
    VALUE_FLAG(FLAG_AXIS, "axis", "N", "the axis that fringes run along (default: -1, the last)"),
    VALUE_FLAG(FLAG_DELAYS, "delays", "FILE", "also write the fringes' delays, in samples"),
    VALUE_FLAG(FLAG_DRIFT, "drift", "PART", "tilt each row's offset, by 0 to 1 of the burst's height"),
    VALUE_FLAG(FLAG_SECOND_BURST, "second-burst", "PART",
               "add a later burst, of 0 to 1 of the first's height"),
    VALUE_FLAG(FLAG_ARC, "arc", "DEGREES",
               "the angle that projections cover (default: 180, or 360 for a cone)"),
    VALUE_FLAG(FLAG_CENTER, "center", "COLUMN",
               "where the axis of rotation falls on the detector (default: the middle)"),
    VALUE_FLAG(FLAG_SOD, "sod", "PIXELS", "for a cone beam, the distance from the source to the axis"),
    VALUE_FLAG(FLAG_SDD, "sdd", "PIXELS", "for a cone beam, the distance from the source to the detector"),
    PICTURE_FLAGS,
    LAST_FLAGS,
};

const struct command gen_command = {
    .name = "gen",
    .usage = "KIND --shape AxBx... -o FILE [FLAG]...",
    .summary = "Make data to try things on",
    .help = "The kinds:\n"
            "  noise        standard normal; integers are uniform over their range\n"
            "  zeros        nothing but 0\n"
            "  grid         the complex plane from -1.5 to 1.5, over the last two axes\n"
            "  fringes      in each row, an interferometer's noisy burst at a known delay\n"
            "  projections  a phantom's exact line integrals, as VIEWSxROWSxCOLUMNS;\n"
            "               in a .h5 file, noisy counts with their flats, darks and angles\n\n"
            "Example:\n"
            "  rowpipe gen fringes --shape 128x400x400 --axis 0 --dtype u8 \\\n"
            "      -o stack.npy --delays truth.npy\n"
            "  rowpipe gen fringes --shape 128x400x400 --axis 0 -o stack.tif -o stack.mat\n"
            "  rowpipe gen projections --shape 180x128x128 --center 66.5 -o scan.h5\n",
    .least_words = 1,
    .most_words = 1,
    .flags = flags,
    .run = generate,
};
