#include "client/cli/operands.h"

#include <stdlib.h>

#include "client/cli/bridge.h"

bool operands_open(struct operands *operands, const struct arguments *arguments, struct rp_error *error)
{
    for (operands->count = 0; operands->count < arguments->with_count; operands->count++) {
        const struct with *with = &arguments->with[operands->count];
        const struct input input = {
            .path = with->path,
            .raw = with->raw.type ? &with->raw : NULL,
            .raw_words = "the :TYPE:SHAPE of --with NAME:TYPE:SHAPE=FILE",
            .limit = arguments->limit,
        };
        struct reader *reader = reader_open(&input, error);
        if (!reader)
            return false;
        operands->readers[operands->count] = reader;
        operands->list[operands->count] = (rowpipe_operand){with->name, reader->array};
    }
    return true;
}

void operands_close(struct operands *operands)
{
    for (size_t each = 0; each < operands->count; each++) {
        free(operands->list[each].array.data);
        reader_close(operands->readers[each]);
    }
}

bool operands_load(struct operands *operands, size_t index, struct rp_error *error)
{
    struct reader *reader = operands->readers[index];
    rowpipe_array *array = &operands->list[index].array;
    const uint64_t bytes = rowpipe_array_bytes(array), samples = bytes / rp_type_size(type_of(array));
    const struct pieces whole = {.layout = {samples, 1, 1}, .rows = samples};
    if (!reader->prepare(reader, &whole, error))
        return false;
    if (bytes == 0)
        return true;
    if (!(array->data = malloc(bytes)))
        return rp_fail(error, RP_FAILED, "out of memory for %s", reader->source.file.name);
    return reader->read(reader, 0, samples, array->data, error);
}

rowpipe_job_options operands_job_options(const struct operands *operands, const struct arguments *arguments)
{
    return (rowpipe_job_options){
        .size = sizeof(rowpipe_job_options),
        .precision = arguments->precision,
        .operands = operands->list,
        .operand_count = operands->count,
        .deadline_ms = arguments->deadline_ms,
    };
}
