/* bin and cumsum. A complex row is two real ones, interleaved. */
#include "kernels/cpu/tile/sum.h"
#include "kernels/cpu/tile/tile.h"

INLINE vec bin_sum(const vec *x, size_t pitch, size_t size)
{
    if (size > BLOCK_COLUMNS)
        return SUM_OVER(j, size, x[j * pitch]);
    vec sum = x[0];
    for (size_t j = 1; j < size; j++)
        sum += x[j * pitch];
    return sum;
}

static void bin_means(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t parts = parts_of(&stage->step->in), size = stage->step->bin_size;
    const size_t length = stage->step->out.length;
    for (size_t part = 0; part < parts; part++) {
        vec *x = tile->data + part;
        for (size_t j = 0; j < length; j++)
            x[j * parts] = bin_sum(x + j * size * parts, parts, size) / (real)size;
    }
}

static void cumsum(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t parts = parts_of(&stage->step->in), length = stage->step->in.length;
    for (size_t part = 0; part < parts; part++) {
        vec *x = tile->data + part;
        struct sum sum = {0};
        for (size_t j = 0; j < length; end_block(&sum)) {
            for (const size_t end = block_end(j, length); j < end; j++) {
                sum.block += x[j * parts];
                x[j * parts] = sum.total + (sum.block + sum.lost);
            }
        }
    }
}

const struct rp_cpu_kernel KERNEL(bin) = {.run = bin_means};
const struct rp_cpu_kernel KERNEL(cumsum) = {.run = cumsum};
