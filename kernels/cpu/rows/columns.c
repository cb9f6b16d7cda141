/* The operations that choose or move columns, or their parts. */
#include "kernels/cpu/tile/tile.h"

/* Where few columns go from the front, the tile just begins later. */
static bool skips(const struct rp_slice *kept)
{
    return kept->stride == 1 && kept->first <= kept->count;
}

static void prepare_slice(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const struct rp_step *step = stage->step;
    if (skips(&step->slice))
        program->slack += step->slice.first * parts_of(&step->in);
}

static void slice(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_slice kept = stage->step->slice;
    if (skips(&kept)) {
        tile->data += kept.first * parts_of(&stage->step->in);
    } else if (stage->step->in.is_complex) {
        cvec *z = (cvec *)tile->data;
        for (size_t j = 0; j < kept.count; j++)
            z[j] = z[kept.first + j * kept.stride];
    } else {
        vec *x = tile->data;
        for (size_t j = 0; j < kept.count; j++)
            x[j] = x[kept.first + j * kept.stride];
    }
}

static void pick(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const size_t parts = parts_of(&step->in);
    for (size_t j = 0; j < step->out.length; j++)
        for (size_t part = 0; part < parts; part++)
            tile->spare[j * parts + part] = tile->data[step->pick.columns[j] * parts + part];
    swap_buffers(tile);
}

static void keep(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const size_t parts = parts_of(&step->in), end = step->slice.first + step->slice.count;
    memset(tile->data, 0, step->slice.first * parts * sizeof(vec));
    memset(tile->data + end * parts, 0, (step->in.length - end) * parts * sizeof(vec));
}

static void fftshift(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_form *in = &stage->step->in;
    const size_t moved = stage->step->shift * parts_of(in), rest = rp_form_values(in) - moved;
    memcpy(tile->spare, tile->data + rest, moved * sizeof(vec));
    memcpy(tile->spare + moved, tile->data, rest * sizeof(vec));
    swap_buffers(tile);
}

static void flip(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t parts = parts_of(&stage->step->in), last = stage->step->in.length - 1;
    for (size_t part = 0; part < parts; part++) {
        for (vec *low = tile->data + part, *high = low + last * parts; low < high;
             low += parts, high -= parts) {
            const vec first = *low;
            *low = *high;
            *high = first;
        }
    }
}

static void real_part(const struct rp_stage *stage, struct rp_tile *tile)
{
    vec *x = tile->data;
    for (size_t j = 0; j < stage->step->in.length; j++)
        x[j] = x[2 * j];
}

static void imaginary_part(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_form *in = &stage->step->in;
    vec *x = tile->data;
    for (size_t j = 0; j < in->length; j++)
        x[j] = in->is_complex ? x[2 * j + 1] : splat(0);
}

static void conjugates(const struct rp_stage *stage, struct rp_tile *tile)
{
    cvec *z = (cvec *)tile->data;
    for (size_t j = 0; j < stage->step->in.length; j++)
        z[j].im = -z[j].im;
}

const struct rp_cpu_kernel KERNEL(slice) = {prepare_slice, slice};
const struct rp_cpu_kernel KERNEL(pick) = {.run = pick};
const struct rp_cpu_kernel KERNEL(keep) = {.run = keep};
const struct rp_cpu_kernel KERNEL(fftshift) = {.run = fftshift};
const struct rp_cpu_kernel KERNEL(flip) = {.run = flip};
const struct rp_cpu_kernel KERNEL(real) = {.run = real_part};
const struct rp_cpu_kernel KERNEL(imag) = {.run = imaginary_part};
const struct rp_cpu_kernel KERNEL(conj) = {.run = conjugates};
