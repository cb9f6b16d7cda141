/* The files that one command writes side by side, and that appear together or not at all. */
#pragma once

#include "client/cli/command/arguments.h"
#include "client/cli/formats/writer.h"

struct outputs {
    size_t count;
    struct writer *writers[MOST_OUTPUTS + 1]; /* gen has --delays too */
    bool repeatable, use_standard_output, use_terminal;
};

/* Starts from a zeroed struct. The same file twice is refused. */
bool outputs_add(struct outputs *outputs, const char *path, const struct output *output,
                 const struct pieces *pieces, struct rp_error *error);

/* Gives the piece to each output of that result. */
bool outputs_write(const struct outputs *outputs, const rowpipe_result *result, uint64_t first_row,
                   uint64_t rows, const void *piece, struct rp_error *error);

/* For outputs that were added with no pieces: whether some cannot append, and the call that begins those. */
bool outputs_are_waiting(const struct outputs *outputs);
bool outputs_begin(const struct outputs *outputs, const struct pieces *pieces, struct rp_error *error);

/* For those that append, which outputs_write passes over. The first replaces their older files. */
bool outputs_publish(const struct outputs *outputs, struct rp_error *error);
bool outputs_append(const struct outputs *outputs, const void *samples, uint64_t count,
                    struct rp_error *error);

/* Finishes them all, and only then gives each its name. */
bool outputs_commit(const struct outputs *outputs, struct rp_error *error);

/* Says on standard error what each file holds. The first line ends with `remark`. */
void outputs_announce(const struct outputs *outputs, const char *remark);

void outputs_close(struct outputs *outputs);
