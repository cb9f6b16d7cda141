#include "client/cli/run/coordinates.h"

#include <math.h>
#include <stdlib.h>

#include "client/cli/array/api_types.h"

/* From the array beside the reader's, which lists them all. Leaves them alone if there is no such array. */
static bool read_listed(const struct reader *reader, struct file_coordinates *found, struct rp_error *error)
{
    char path[RP_MAX_NAME + sizeof "-#"];
    snprintf(path, sizeof path, "-#%s", found->listed_in);
    const struct input_spec input = {.path = path, .copy = &reader->source.file, .limit = reader->limit};
    struct reader *list = reader_open(&input, &(struct rp_error){0});
    const uint64_t count =
        list && list->array.type == ROWPIPE_F64 ? rowpipe_array_bytes(&list->array) / 8 : 0;
    const struct pieces singly = {.layout = {count, 1, 1}, .rows = 1, .scattered = true};
    double first = 0, second = 0, last = 0;
    const bool done =
        !count ||
        (list->prepare(list, &singly, error) && list->read(list, 0, 1, &first, error) &&
         list->read(list, count > 1, 1, &second, error) && list->read(list, count - 1, 1, &last, error));
    reader_close(list);
    if (!done || !count)
        return done;

    found->start = first;
    found->step = count > 1 ? second - first : 1;
    /* Far from 0, neighbours have too few digits of the step between them. */
    if (first + (double)(count - 1) * found->step != last)
        found->step = (last - first) / (double)(count - 1);
    for (unsigned axis = 0; axis < reader->array.rank; axis++)
        found->axes |= (unsigned)(reader->array.shape[axis] == count) << axis;
    return true;
}

struct exact_text {
    char text[32];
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
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, value);
        if (strtod(out.text, NULL) == value)
            break;
    }
    return out;
}

static void note_doubts(const struct reader *reader, unsigned axis, unsigned axes, struct rp_notes *notes)
{
    const char *name = reader->source.file.name;
    if (!axes)
        rp_note(notes, "%s has no coordinates for --coords to take, so they are 0, 1, 2, ...", name);
    else if (!(axes >> axis & 1))
        rp_note(notes,
                "%s has coordinates along axis %d, but rows run along axis %u; did you mean --axis %d?", name,
                __builtin_ctz(axes), axis, __builtin_ctz(axes));
    else if (axes != 1u << axis)
        rp_note(notes,
                "%s does not say which of its axes of equal length has the coordinates; they were taken for "
                "axis %u",
                name, axis);
}

bool coordinates_prepend(const struct reader *reader, unsigned axis, const char *chain, char **prepended,
                         struct rp_notes *notes, struct rp_error *error)
{
    struct file_coordinates found = reader->coordinates;
    *prepended = NULL;
    if (found.listed_in && !read_listed(reader, &found, error))
        return false;
    if (!isfinite(found.start) || !isfinite(found.step) || found.step == 0)
        found.axes = 0;
    if (notes)
        note_doubts(reader, axis, found.axes, notes);
    if (!(found.axes >> axis & 1) || (found.start == 0 && found.step == 1))
        return true;
    if (asprintf(prepended, "coords step=%s%s%s | %s", exact_text(found.step).text,
                 found.start != 0 ? " start=" : "", found.start != 0 ? exact_text(found.start).text : "",
                 chain) >= 0)
        return true;
    *prepended = NULL;
    return rp_out_of_memory(error);
}

size_t coordinates_first_position(const rowpipe_result *plan)
{
    for (size_t each = 0; each < plan->step_count; each++) {
        const rowpipe_step *step = plan->steps[each];
        for (size_t column = 0; column < step->column_count; column++)
            if (!strcmp(step->columns[column], "position") || !strcmp(step->columns[column], "delay"))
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
        if (without->start == with->start && without->step == with->step)
            return;
    }
    rp_note(notes, "\"%.60s\" gives positions that ignore the coordinates in %s; to use those, add --coords",
            plan->steps[number - 1]->text, reader->source.file.name);
}
