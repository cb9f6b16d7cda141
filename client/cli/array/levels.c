#include "client/cli/array/levels.h"

#include <inttypes.h>

#include "client/cli/array/api_types.h"
#include "common/text.h"
#include "common/util.h"
#include "common/value.h"

/* Of the values that have a place on the scale. */
static bool find_extremes(struct levels *levels, uint64_t bytes, const struct file *samples,
                          struct rp_error *error)
{
    double buffer[8192], least = INFINITY, greatest = -INFINITY;
    struct file uncounted = *samples;
    uncounted.counter = NULL;
    for (uint64_t done = 0; done < bytes; done += sizeof buffer) {
        const size_t size = rp_min(sizeof buffer, bytes - done), count = size / rp_type_size(levels->from);
        if (!file_read_at(&uncounted, done, buffer, size, error))
            return false;
        for (size_t each = 0; each < count; each++) {
            const double value = rp_value_at(buffer, levels->from, each);
            if (isfinite(value) && (!levels->log || value > 0)) {
                least = value < least ? value : least;
                greatest = value > greatest ? value : greatest;
            }
        }
    }
    levels->low = least <= greatest ? least : levels->log;
    levels->high = least <= greatest ? greatest : levels->log;
    return true;
}

bool levels_find(struct levels *levels, const struct writer *writer, const struct file *samples,
                 struct rp_error *error)
{
    const struct picture_options *picture = &writer->output.picture;
    const rowpipe_array *array = &writer->output.result->array;
    const bool has_low = picture->low.kind == LIMIT_GIVEN, has_high = picture->high.kind == LIMIT_GIVEN;
    *levels = (struct levels){type_of(array), writer->output.storage.level_type, picture->log};
    if (!(has_low && has_high) && !find_extremes(levels, rowpipe_array_bytes(array), samples, error))
        return false;
    if (has_low) {
        levels->low = picture->low.value;
        levels->high = fmax(levels->high, levels->low);
    }
    if (has_high) {
        levels->high = picture->high.value;
        levels->low = fmin(levels->low, levels->high);
    }
    return true;
}

static unsigned top_level(const struct levels *levels)
{
    return levels->to == RP_U8 ? UINT8_MAX : UINT16_MAX;
}

/* Halved, so that the difference of two cannot overflow. */
static double on_scale(const struct levels *levels, double value)
{
    return levels->log ? log(value) : value / 2;
}

void levels_convert(struct levels *levels, void *to, const void *from, size_t count)
{
    const struct levels scale = *levels;
    const unsigned top = top_level(&scale);
    const double start = on_scale(&scale, scale.low), span = on_scale(&scale, scale.high) - start;
    for (size_t each = 0; each < count; each++) {
        const double value = rp_value_at(from, scale.from, each);
        unsigned level = value > scale.low ? top : 0;
        if (value > scale.low && value < scale.high && span > 0)
            level = (unsigned)((on_scale(&scale, value) - start) / span * top + 0.5);
        levels->clipped += value < scale.low || value > scale.high;
        levels->not_numbers += isnan(value) != 0;
        if (scale.to == RP_U8)
            ((uint8_t *)to)[each] = (uint8_t)level;
        else
            ((uint16_t *)to)[each] = (uint16_t)level;
    }
}

void levels_remark(const struct levels *levels, struct writer *writer)
{
    char *text = writer->remark;
    snprintf(text, sizeof writer->remark, "level 0 is %.9g and level %u is %.9g%s", levels->low,
             top_level(levels), levels->high, levels->log ? ", on a logarithmic scale" : "");
    if (levels->clipped)
        rp_append(text, sizeof writer->remark, "; values clipped: %" PRIu64, levels->clipped);
    if (levels->not_numbers)
        rp_append(text, sizeof writer->remark, "; NaN written as 0: %" PRIu64, levels->not_numbers);
}
