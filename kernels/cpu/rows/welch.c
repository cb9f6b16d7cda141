/* welch, as kernels/chain/rows/welch.h describes it. A tile's lanes hold its rows as usual, but a long row
 * that has a narrow variant fills the widest one's lanes with its windows. */
#include "kernels/cpu/rows/welch.h"

#include "kernels/chain/rows/welch.h"
#include "kernels/cpu/rows/baseline.h"
#include "kernels/cpu/tile/fft.h"

struct welch_tables {
    const struct rp_fft *fft;
    size_t fft_room;
    const struct rp_variant *for_one_row; /* NULL unless the row is long */
    real weights[];                       /* the window, times the root of the density's scale */
};

/* In the spare buffer. */
struct periodogram {
    const struct welch_tables *tables;
    const struct rp_fft *fft;
    cvec *points, *fft_spare;
    struct sum *powers; /* one for each bin */
    size_t added;
};

static void prepare_welch(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const struct rp_step *step = stage->step;
    const size_t n = step->transform.n, room = program->room;
    program->room = 0;
    const struct rp_fft *fft = rp_fft_make(program, n, false);
    const size_t fft_room = program->room, work = 2 * fft_room + n * sizeof(struct sum) / sizeof(vec);

    const struct rp_variant *widest = program->widest;
    const size_t wide_work = work * widest->lanes + CACHE_LINE;
    const bool is_long =
        wide_work <= 2 * rp_form_values(&step->in) && work * widest->vector_bytes <= RP_CPU_SCRATCH_BYTES;
    program->room = rp_max(room, is_long ? wide_work : work);

    struct welch_tables *tables = rp_cpu_program_keep(program, sizeof *tables + n * sizeof(real));
    if (!tables)
        return;
    *tables = (struct welch_tables){fft, fft_room, is_long ? widest : NULL};
    const double root = sqrt(rp_welch_scale(step));
    for (size_t j = 0; j < n; j++)
        tables->weights[j] = (real)(root * rp_window_at(&step->welch.window, n, j));
    stage->tables = tables;
}

static struct periodogram start_periodogram(const struct welch_tables *tables, vec *work)
{
    struct sum *powers = (struct sum *)(work + 2 * tables->fft_room);
    memset(powers, 0, tables->fft->length * sizeof *powers);
    return (struct periodogram){tables, suited(tables->fft), (cvec *)work, (cvec *)(work + tables->fft_room),
                                powers};
}

/* Where one part of a transform's points begins among the row's values. A part that is past the last window
 * repeats it, and counts 0 times. */
INLINE size_t part_start(const struct rp_step *step, size_t transform, size_t part, real *times)
{
    const size_t window = step->in.is_complex ? transform : 2 * transform + part;
    const size_t column = rp_min(window, step->welch.windows - 1) * step->welch.hop;
    *times = window < step->welch.windows;
    return step->in.is_complex ? 2 * column + part : column;
}

static void end_blocks(const struct periodogram *sums)
{
    for (size_t k = 0; k < sums->fft->length; k++)
        end_block(&sums->powers[k]);
}

/* Adds the powers of the samples that lie in `points`. Each part counts so many times. */
static void add_periodogram(struct periodogram *sums, const vec times[2])
{
    const size_t n = sums->fft->length;
    const real *weights = sums->tables->weights;
    const cvec counted = {times[0], times[1]};
    cvec *z = sums->points;
    struct sum *powers = sums->powers;
    for (size_t part = 0; part < 2; part++)
        take_off_mean((vec *)z + part, 2, n);
    for (size_t j = 0; j < n; j++)
        z[j] = scaled((cvec){z[j].re * counted.re, z[j].im * counted.im}, splat(weights[j]));
    rp_fft_run(sums->fft, z, sums->fft_spare);
    const uint32_t *places = sums->fft->places;
    EACH_POINT (k, 0, n)
        powers[k].block += squared(z[places[k]].re) + squared(z[places[k]].im);
    if (++sums->added % BLOCK_COLUMNS == 0)
        end_blocks(sums);
}

INLINE vec density_at(const struct rp_step *step, const struct sum *powers, size_t k)
{
    const size_t n = step->transform.n;
    const bool has_mirror = !step->in.is_complex && k > 0 && 2 * k < n;
    return has_mirror ? powers[k].total + powers[n - k].total : powers[k].total;
}

void rp_welch_of_row(const struct rp_stage *stage, void *row, size_t pitch, void *spare)
{
    const struct rp_step *step = stage->step;
    const size_t stride = pitch * parts_of(&step->in), n = step->transform.n;
    real *values = row;
    struct periodogram sums =
        start_periodogram(stage->tables, (vec *)((char *)spare + -(uintptr_t)spare % CACHE_LINE));
    for (size_t first = 0; first < rp_welch_transforms(step); first += LANES) {
        vec times[2];
        const real *from[2 * LANES];
        for (size_t i = 0; i < 2 * LANES; i++)
            from[i] = values + pitch * part_start(step, first + i % LANES, i / LANES, lanes_of(times) + i);
        for (size_t j = 0; j < n; j++) {
            UNROLL
            for (size_t i = 0; i < 2 * LANES; i++)
                ((real *)(sums.points + j))[i] = from[i][j * stride];
        }
        add_periodogram(&sums, times);
    }
    end_blocks(&sums);
    for (size_t k = 0; k < step->out.length; k++) {
        const vec density = density_at(step, sums.powers, k);
        values[k * pitch] = 0;
        for (size_t lane = 0; lane < LANES; lane++)
            values[k * pitch] += LANE(density, lane);
    }
}

static void welch_of_tile(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const size_t stride = parts_of(&step->in), n = step->transform.n;
    struct periodogram sums = start_periodogram(stage->tables, tile->spare);
    for (size_t transform = 0; transform < rp_welch_transforms(step); transform++) {
        real times[2];
        const vec *re = tile->data + part_start(step, transform, 0, &times[0]);
        const vec *im = tile->data + part_start(step, transform, 1, &times[1]);
        for (size_t j = 0; j < n; j++)
            sums.points[j] = (cvec){re[j * stride], im[j * stride]};
        add_periodogram(&sums, (vec[]){splat(times[0]), splat(times[1])});
    }
    end_blocks(&sums);
    for (size_t k = 0; k < step->out.length; k++)
        tile->data[k] = density_at(step, sums.powers, k);
}

static void welch(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_variant *wider = ((const struct welch_tables *)stage->tables)->for_one_row;
    if (wider && wider->lanes > LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            wider->welch_of_row(stage, lanes_of(tile->data) + lane, LANES, tile->spare);
    else
        welch_of_tile(stage, tile);
}

const struct rp_cpu_kernel KERNEL(welch) = {prepare_welch, welch};
