#include "client/cli/run/coordinates.h"

#include <math.h>
#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/table/number.h"
#include "common/text.h"
#include "common/util.h"

/* The axes that a list of coordinates may belong to. Those of a plane are shaped to tell which; those of a
 * row have only their length. */
static unsigned axes_of_list(const rowpipe_array *list, uint64_t count, const struct rp_shape *whole,
                             bool is_shaped)
{
    unsigned axes = 0;
    for (unsigned axis = 0; axis < whole->rank; axis++)
        if (whole->extents[axis] == count &&
            (!is_shaped || (axis < list->rank && list->shape[axis] == count)))
            axes |= 1u << axis;
    return axes;
}

/* From the array beside the reader's, which lists them all. Leaves them alone if there is no such array. */
static bool read_listed(const struct reader *reader, bool is_shaped, struct file_coordinates *found,
                        struct rp_error *error)
{
    char path[RP_MAX_NAME + sizeof "-#"];
    snprintf(path, sizeof path, "-#%s", found->listed_in);
    const struct input_spec input = {.path = path, .copy = &reader->source.file, .limit = reader->limit};
    struct reader *list = reader_open(&input, &(struct rp_error){0});
    const uint64_t count = list && list->array.type == ROWPIPE_F64 ? samples_in(&list->array) : 0;
    const struct pieces singly = {.layout = {count, 1, 1}, .rows = 1, .scattered = true};
    double first = 0, second = 0, last = 0;
    const bool done =
        !count ||
        (list->prepare(list, &singly, error) && list->read(list, 0, 1, &first, error) &&
         list->read(list, count > 1, 1, &second, error) && list->read(list, count - 1, 1, &last, error));
    if (count)
        found->axes = axes_of_list(&list->array, count, &reader->part.whole, is_shaped);
    reader_close(list);
    if (!done || !count)
        return done;

    found->start = first;
    found->step = count > 1 ? second - first : 1;
    /* Far from 0, neighbours have too few digits of the step between them. */
    if (first + (double)(count - 1) * found->step != last)
        found->step = (last - first) / (double)(count - 1);
    return true;
}

static bool complete(const struct reader *reader, bool is_shaped, struct file_coordinates *found,
                     struct rp_error *error)
{
    if (found->listed_in && !read_listed(reader, is_shaped, found, error))
        return false;
    if (!isfinite(found->start) || !isfinite(found->step) || found->step == 0)
        found->axes = 0;
    return true;
}

struct exact_text {
    char text[NUMBER_TEXT_SIZE + 1];
};

/* The shortest that reads back the same. A rate is best known as itself: 1/48000. */
static struct exact_text exact_text(double value)
{
    struct exact_text out;
    const double rate = round(1 / value);
    if (rate >= 100 && rate < 1e9 && 1 / rate == value) {
        snprintf(out.text, sizeof out.text, "1/%.0f", rate);
        return out;
    }
    *number_print(out.text, value) = '\0';
    return out;
}

/* From the axes of the file's array to those of the part that is read. */
static unsigned axes_in_part(const struct array_part *part, unsigned axes)
{
    unsigned kept = 0;
    for (unsigned axis = 0; axis < part->shape.rank; axis++)
        kept |= (axes >> part->source_axes[axis] & 1) << axis;
    return kept;
}

/* What the file has for one of the job's axes. Each of its own serves only once. */
static struct file_coordinates take(struct file_coordinates found[2], const struct array_part *part,
                                    unsigned axis)
{
    const unsigned source_axis = part->source_axes[axis];
    for (struct file_coordinates *each = found; each < found + 2; each++) {
        if (each->axes >> source_axis & 1) {
            const struct progression positions = part->taken[source_axis];
            const struct file_coordinates taken = {each->axes,
                                                   each->start + (double)positions.first * each->step,
                                                   (double)positions.step * each->step};
            each->axes = 0;
            return taken;
        }
    }
    return (struct file_coordinates){.step = 1};
}

static void note_absence(const char *name, struct rp_axes job, unsigned axes, struct rp_notes *notes)
{
    if (!axes)
        rp_note(notes, "%s has no coordinates for --coords to take, so they are 0, 1, 2, ...", name);
    else if (job.count == 2)
        rp_note(notes, "%s has coordinates along axis %d, but planes lie along axes %u and %u", name,
                __builtin_ctz(axes), job.down, job.across);
    else
        rp_note(notes,
                "%s has coordinates along axis %d, but rows run along axis %u; did you mean --axis %d?", name,
                __builtin_ctz(axes), job.across, __builtin_ctz(axes));
}

static void note_ambiguity(const char *name, unsigned axis, unsigned axes, struct rp_notes *notes)
{
    if (axes & ~(1u << axis))
        rp_note(notes,
                "%s does not say which of its axes of equal length has the coordinates; they were taken for "
                "axis %u",
                name, axis);
}

/* Adds " NAME=ACROSS", or for planes " NAME=DOWN,ACROSS". */
static void append_setting(char *text, size_t size, const char *name, struct rp_axes axes, double down,
                           double across)
{
    rp_append(text, size, " %s=", name);
    if (axes.count == 2)
        rp_append(text, size, "%s,", exact_text(down).text);
    rp_append(text, size, "%s", exact_text(across).text);
}

bool coordinates_prepend(const struct reader *reader, struct rp_axes axes, const char *chain,
                         char **prepended, struct rp_notes *notes, struct rp_error *error)
{
    struct file_coordinates found[2] = {reader->coordinates, reader->down_coordinates};
    *prepended = NULL;
    if (!complete(reader, true, &found[1], error) || !complete(reader, found[1].axes, &found[0], error))
        return false;
    const struct file_coordinates across = take(found, &reader->part, axes.across);
    const struct file_coordinates down =
        axes.count == 2 ? take(found, &reader->part, axes.down) : (struct file_coordinates){.step = 1};
    if (notes) {
        const char *name = reader->source.file.name;
        if (!across.axes && !down.axes)
            note_absence(name, axes, axes_in_part(&reader->part, found[0].axes | found[1].axes), notes);
        note_ambiguity(name, reader->part.source_axes[axes.down], down.axes, notes);
        note_ambiguity(name, reader->part.source_axes[axes.across], across.axes, notes);
    }

    const bool has_start = across.start != 0 || down.start != 0;
    if (!has_start && across.step == 1 && down.step == 1)
        return true;
    char step[5 * sizeof(struct exact_text)] = "coords";
    append_setting(step, sizeof step, "step", axes, down.step, across.step);
    if (has_start)
        append_setting(step, sizeof step, "start", axes, down.start, across.start);
    if (asprintf(prepended, "%s | %s", step, chain) >= 0)
        return true;
    *prepended = NULL;
    return rp_out_of_memory(error);
}

static bool is_position(const char *column)
{
    static const char *const names[] = {"position", "delay", "x", "y"};
    for (size_t each = 0; each < RP_COUNT(names); each++)
        if (!strcmp(column, names[each]))
            return true;
    return false;
}

size_t coordinates_first_position(const rowpipe_result *plan)
{
    for (size_t each = 0; each < plan->step_count; each++) {
        const rowpipe_step *step = plan->steps[each];
        for (size_t column = 0; column < step->column_count; column++)
            if (is_position(step->columns[column]))
                return each + 1;
    }
    return 0;
}

void coordinates_note_unused(const struct reader *reader, const rowpipe_result *plan,
                             const rowpipe_result *prepended, struct rp_notes *notes)
{
    const size_t number = coordinates_first_position(plan);
    /* A chain that sets its own coordinates gives that step the same ones either way. */
    if (number > 1 && prepended && prepended->step_count > number) {
        const rowpipe_step *without = plan->steps[number - 2], *with = prepended->steps[number - 1];
        if (without->start == with->start && without->step == with->step &&
            without->down_start == with->down_start && without->down_step == with->down_step)
            return;
    }
    rp_note(notes, "\"%.60s\" gives positions that ignore the coordinates in %s; to use those, add --coords",
            plan->steps[number - 1]->text, reader->source.file.name);
}
