#include "client/cli/command/operands.h"

#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "common/text.h"

static bool copy_if_piped(struct operands *operands, size_t index, struct rp_error *error)
{
    struct input_spec *input = &operands->inputs[index];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", input->path);
    input_split(path);
    struct source *copy = operands->copies[index] = malloc(sizeof *copy);
    if (!copy)
        return rp_out_of_memory(error);
    if (!source_open(copy, path, &operands->notes_on_copies, error))
        return false;
    if (copy->is_folder || (copy->seekable && strcmp(path, "-") != 0))
        return true;
    input->copy = &copy->file;
    copy->file.counter = counter_start(operands->counter, "spooling", 0);
    return source_make_seekable(copy, input->limit ? input->limit : DEFAULT_INPUT_LIMIT, error);
}

bool operands_open(struct operands *operands, const struct arguments *arguments, struct rp_error *error)
{
    operands->count = operands->bound_count = arguments->with_count;
    for (size_t each = 0; each < operands->count; each++) {
        const struct with *with = &arguments->with[each];
        operands->inputs[each] = (struct input_spec){
            .path = with->path,
            .raw = with->raw.type ? &with->raw : NULL,
            .raw_encoding = with->raw_encoding,
            .raw_words = "the :TYPE:SHAPE of --with NAME:TYPE:SHAPE=FILE",
            .limit = arguments->limit,
            .counter = operands->counter,
        };
        if (operands->reused && !copy_if_piped(operands, each, error))
            return false;
        if (!(operands->readers[each] = reader_open(&operands->inputs[each], error)))
            return false;
        operands->list[each] = (rowpipe_operand){with->name, operands->readers[each]->array};
    }
    return true;
}

/* Every release of the daemon has these words. They follow the step's own text, and end at the name. */
bool operands_is_missing(const rowpipe_error *refusal, char name[RP_MAX_NAME + 1])
{
    static const char words[] = " has no operand @";
    const char *place = refusal->code == ROWPIPE_INVALID ? strstr(refusal->message, words) : NULL;
    if (!place)
        return false;
    place += strlen(words);
    snprintf(name, RP_MAX_NAME + 1, "%.*s", (int)strcspn(place, ";"), place);
    return rp_check_name(name, "operand", &(struct rp_error){0});
}

static struct reader *open_found(struct operands *operands, size_t index, struct rp_error *error)
{
    struct found_operand *found = &operands->found[index];
    stpcpy(stpcpy(stpcpy(found->path, "-#"), found->name), found->index.text);
    return reader_open(&operands->inputs[index], error);
}

bool operands_find(struct operands *operands, const char *name, const struct reader *input,
                   struct rp_axes axes, struct rp_error *error)
{
    const size_t index = operands->count;
    if (index == ROWPIPE_MAX_OPERANDS)
        return rp_fail(error, RP_LIMIT, "a job brings at most %d operands", ROWPIPE_MAX_OPERANDS);
    struct found_operand *found = &operands->found[index];
    *found = (struct found_operand){0};
    snprintf(found->name, sizeof found->name, "%s", name);
    operands->inputs[index] = (struct input_spec){.path = found->path,
                                                  .copy = &input->source.file,
                                                  .limit = input->limit,
                                                  .counter = operands->counter};
    struct reader *reader = open_found(operands, index, error);
    if (reader && input->index.count)
        found->index = scan_part_index(&input->part, axes, name, &reader->part.shape);
    if (found->index.text[0]) {
        reader_close(reader);
        reader = open_found(operands, index, error);
    }
    if (!(operands->readers[index] = reader))
        return false;
    operands->list[index] = (rowpipe_operand){found->name, reader->array};
    operands->prepared[index] = false;
    operands->count++;
    return true;
}

void operands_drop_found(struct operands *operands)
{
    for (; operands->count > operands->bound_count; operands->count--) {
        free(operands->list[operands->count - 1].array.data);
        reader_close(operands->readers[operands->count - 1]);
    }
}

void operands_close(struct operands *operands)
{
    for (size_t each = 0; each < operands->count; each++) {
        free(operands->list[each].array.data);
        reader_close(operands->readers[each]);
        if (operands->copies[each])
            source_close(operands->copies[each]);
        free(operands->copies[each]);
    }
}

static bool same_array(const rowpipe_array *a, const rowpipe_array *b)
{
    return a->type == b->type && a->fortran == b->fortran && a->rank == b->rank &&
           !memcmp(a->shape, b->shape, a->rank * sizeof *a->shape);
}

struct reader *operands_stream(struct operands *operands, size_t index, struct rp_error *error)
{
    rowpipe_array *array = &operands->list[index].array;
    struct reader **reader = &operands->readers[index];
    free(array->data);
    array->data = NULL;
    if (operands->prepared[index]) {
        reader_close(*reader);
        *reader = reader_open(&operands->inputs[index], error);
    }
    operands->prepared[index] = true;
    if (!*reader || same_array(&(*reader)->array, array))
        return *reader;
    rp_error_set(error, RP_INVALID, "%s changed while it was in use", (*reader)->source.file.name);
    return NULL;
}

bool operands_load(struct operands *operands, size_t index, struct rp_error *error)
{
    rowpipe_array *array = &operands->list[index].array;
    if (array->data)
        return true;
    struct reader *reader = operands_stream(operands, index, error);
    if (!reader)
        return false;
    const uint64_t bytes = rowpipe_array_bytes(array), samples = samples_in(array);
    const struct pieces whole = {.layout = {samples, 1, 1}, .rows = samples};
    if (!reader->prepare(reader, &whole, error))
        return false;
    if (bytes == 0)
        return true;
    if (!(array->data = malloc(bytes)))
        return rp_fail(error, RP_FAILED, "out of memory for %s", reader->source.file.name);
    const bool loaded = reader->read(reader, 0, samples, array->data, error);
    return reader_check_unchanged(reader, error) && loaded;
}

bool operands_check_streamed(const struct operands *operands, struct rp_error *error)
{
    for (size_t each = 0; each < operands->count; each++)
        if (operands->readers[each] && !operands->list[each].array.data &&
            !reader_check_unchanged(operands->readers[each], error))
            return false;
    return true;
}

rowpipe_job_options operands_job_options(const struct operands *operands, const struct arguments *arguments)
{
    return (rowpipe_job_options){
        .size = sizeof(rowpipe_job_options),
        .precision = arguments->precision,
        .operands = operands->list,
        .operand_count = operands->count,
        .deadline_ms = arguments->deadline_ms,
        .planes = arguments->axis.planes,
        .down_axis = (int)arguments->axis.down,
    };
}

void operands_add_notes(const struct operands *operands, const rowpipe_result *plan, struct rp_notes *notes)
{
    rp_notes_merge(notes, &operands->notes_on_copies);
    for (size_t each = 0; each < operands->count; each++)
        rp_notes_merge(notes, &operands->readers[each]->notes);
    for (size_t each = 0; each < plan->note_count; each++)
        rp_notes_add(notes, plan->notes[each]);
}
