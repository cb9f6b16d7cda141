#include "client/cli/command/outputs.h"

#include <inttypes.h>
#include <unistd.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/print.h"
#include "client/cli/formats/registry.h"
#include "common/text.h"

bool outputs_add(struct outputs *outputs, const char *path, const struct output *output,
                 const struct pieces *pieces, struct rp_error *error)
{
    char place[PATH_MAX];
    sink_place(path, place);
    for (size_t each = 0; each < outputs->count; each++) {
        const struct sink *earlier = &outputs->writers[each]->sink;
        char taken[PATH_MAX];
        sink_place(earlier->standard_output ? "-" : earlier->path, taken);
        if (!strcmp(place, taken))
            return rp_fail(error, RP_INVALID, "two outputs both name %s", earlier->output.name);
    }

    struct writer *writer = writer_open(path, output, pieces, error);
    if (!writer)
        return false;
    outputs->writers[outputs->count++] = writer;
    outputs->repeatable = writer->repeatable && (outputs->count == 1 || outputs->repeatable);
    outputs->use_standard_output |= writer->sink.standard_output;
    outputs->use_terminal |= isatty(writer->sink.file.descriptor);
    return true;
}

bool outputs_write(const struct outputs *outputs, const rowpipe_result *result, uint64_t first_row,
                   uint64_t rows, const void *piece, struct rp_error *error)
{
    for (size_t each = 0; each < outputs->count; each++) {
        struct writer *writer = outputs->writers[each];
        if (writer->output.result == result && !writer->appends &&
            !writer->write(writer, first_row, rows, piece, error))
            return false;
    }
    return true;
}

bool outputs_are_waiting(const struct outputs *outputs)
{
    for (size_t each = 0; each < outputs->count; each++)
        if (!outputs->writers[each]->appends)
            return true;
    return false;
}

bool outputs_begin(const struct outputs *outputs, const struct pieces *pieces, struct rp_error *error)
{
    for (size_t each = 0; each < outputs->count; each++)
        if (!writer_begin(outputs->writers[each], pieces, error))
            return false;
    return true;
}

bool outputs_publish(const struct outputs *outputs, struct rp_error *error)
{
    for (size_t each = 0; each < outputs->count; each++)
        if (outputs->writers[each]->appends && !sink_publish(&outputs->writers[each]->sink, error))
            return false;
    return outputs_append(outputs, NULL, 0, error);
}

bool outputs_append(const struct outputs *outputs, const void *samples, uint64_t count,
                    struct rp_error *error)
{
    for (size_t each = 0; each < outputs->count; each++) {
        const struct writer *writer = outputs->writers[each];
        if (writer->appends && !writer->format->append(writer, samples, count, error))
            return false;
    }
    return true;
}

bool outputs_commit(const struct outputs *outputs, struct rp_error *error)
{
    for (size_t each = 0; each < outputs->count; each++)
        if (!writer_finish(outputs->writers[each], error))
            return false;
    return writers_commit(outputs->writers, outputs->count, error);
}

/* Nothing in a raw file tells what it holds. */
static void explain_raw(const rowpipe_array *array)
{
    struct rp_shape_text shape = {""};
    for (unsigned axis = 0; axis < array->rank; axis++)
        rp_append(shape.text, sizeof shape.text, "%s%" PRIu64, axis ? "x" : "", array->shape[axis]);
    print_line(stderr, "rowpipe: it is raw, in C order: read it with --shape %s --dtype %s",
               array->rank ? shape.text : "1", rp_type_info(type_of(array))->name);
}

void outputs_announce(const struct outputs *outputs, const char *remark)
{
    for (size_t each = 0; each < outputs->count; each++) {
        const struct writer *writer = outputs->writers[each];
        rowpipe_array stored = writer->output.result->array;
        if (writer->stored_type)
            stored.type = writer->stored_type;
        if (writer->remark[0])
            print_line(stderr, "rowpipe: in %s, %s", writer->sink.output.name, writer->remark);
        if (writer->sink.standard_output)
            continue;
        char beside[128] = "";
        for (size_t other = 0; other < writer->output.companion_count; other++)
            rp_append(beside, sizeof beside, "%s%s", other ? ", " : ", with ",
                      writer->output.companions[other].path);
        print_line(stderr, "rowpipe: wrote %s to %s%s%s", array_text(&stored).text, writer->sink.output.name,
                   beside, remark);
        if (writer->format == &raw_format)
            explain_raw(&stored);
        remark = "";
    }
}

void outputs_close(struct outputs *outputs)
{
    while (outputs->count > 0)
        writer_close(outputs->writers[--outputs->count]);
}
