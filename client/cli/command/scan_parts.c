#include "client/cli/command/scan_parts.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"

/* Of the whole input. It is the first, unless --axis says otherwise. */
static unsigned axis_of_views(const struct array_part *input, struct rp_axes axes)
{
    for (unsigned axis = 0; rp_axes_include(axes, 0) && axis < input->shape.rank; axis++)
        if (!rp_axes_include(axes, axis))
            return input->source_axes[axis];
    return 0;
}

static bool is_kept(const struct array_part *input, unsigned axis)
{
    for (unsigned each = 0; each < input->shape.rank; each++)
        if (input->source_axes[each] == axis)
            return true;
    return false;
}

/* Returns whether it takes anything but the whole axis, in order. */
static bool append_term(struct index_text *out, const struct array_part *input, unsigned axis)
{
    const struct progression taken = input->taken[axis];
    if (!is_kept(input, axis)) {
        rp_append(out->text, sizeof out->text, "%" PRIu64, taken.first);
        return true;
    }
    if (taken.step == 1 && taken.count == input->whole.extents[axis]) {
        rp_append(out->text, sizeof out->text, ":");
        return false;
    }
    const int64_t stop =
        (int64_t)taken.first + taken.step * (int64_t)(taken.count - 1) + (taken.step > 0 ? 1 : -1);
    rp_append(out->text, sizeof out->text, "%" PRIu64 ":", taken.first);
    if (stop >= 0)
        rp_append(out->text, sizeof out->text, "%" PRId64, stop);
    if (taken.step != 1)
        rp_append(out->text, sizeof out->text, ":%" PRId64, taken.step);
    return true;
}

struct index_text scan_part_index(const struct array_part *input, struct rp_axes axes, const char *name,
                                  const struct rp_shape *operand)
{
    const struct index_text whole = {""};
    const unsigned rank = input->whole.rank, views = axis_of_views(input, axes);
    const bool is_angles = !strcmp(name, "angles") && operand->rank == 1;
    const bool is_frames = !strcmp(name, "flats") || !strcmp(name, "darks");
    const bool is_stack = is_frames && operand->rank == rank,
               is_frame = is_frames && operand->rank + 1 == rank;
    if (rank < 2 || rank > 3 || is_kept(input, NEW_AXIS) || !(is_angles || is_stack || is_frame))
        return whole;

    struct index_text out = {"["};
    bool is_part = false;
    for (unsigned axis = 0, own = 0; axis < rank; axis++) {
        if (is_angles ? axis != views : is_frame && axis == views)
            continue;
        rp_append(out.text, sizeof out.text, "%s", own ? ", " : "");
        if (is_stack && axis == views)
            rp_append(out.text, sizeof out.text, ":");
        else if (operand->extents[own] == input->whole.extents[axis])
            is_part |= append_term(&out, input, axis);
        else
            return whole;
        own++;
    }
    rp_append(out.text, sizeof out.text, "]");
    return is_part ? out : whole;
}
