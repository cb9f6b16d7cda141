#include "client/cli/formats/writer.h"

#include <stdlib.h>

#include "client/cli/formats/registry.h"

static bool can_append(const struct format *format, const struct output *output)
{
    return output->grows && format->append && !(format->cannot_append && format->cannot_append(output));
}

struct writer *writer_open(const char *path, const struct output *output, const struct pieces *pieces,
                           struct rp_error *error)
{
    const struct format *format = format_to_write(path, error);
    if (!format)
        return NULL;
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer) {
        rp_out_of_memory(error);
        return NULL;
    }
    writer->format = format;
    writer->output = *output;
    if (sink_open(&writer->sink, path, format->is_text, error)) {
        writer->appends = can_append(format, output) && (!pieces || writer->sink.kind == SINK_STREAM);
        if (pieces ? writer_begin(writer, pieces, error)
                   : !format->check_endless || format->check_endless(writer, error))
            return writer;
    }
    writer_close(writer);
    return NULL;
}

bool writer_begin(struct writer *writer, const struct pieces *pieces, struct rp_error *error)
{
    writer->pieces = *pieces;
    return writer->appends || writer->format->begin_writing(writer, error);
}

bool writer_finish(struct writer *writer, struct rp_error *error)
{
    counter_start(writer->output.counter, "writing", 0);
    return writer->appends || (writer->finish(writer, error) && sink_finish(&writer->sink, error));
}

bool writers_commit(struct writer *const *writers, size_t count, struct rp_error *error)
{
    const sigset_t signals = hold_signals();
    bool done = true;
    for (size_t each = 0; done && each < count; each++)
        done = sink_stage(&writers[each]->sink, error);
    for (size_t each = 0; done && each < count; each++)
        done = sink_commit(&writers[each]->sink, error);
    for (size_t each = 0; each < count; each++)
        sink_unstage(&writers[each]->sink);
    release_signals(&signals);
    return done;
}

void writer_close(struct writer *writer)
{
    if (!writer)
        return;
    if (writer->state)
        writer->release(writer->state);
    sink_close(&writer->sink);
    free(writer);
}
