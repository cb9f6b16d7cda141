/* The arrays that --with names, and those found in the input's own file, open for a job. */
#pragma once

#include "client/cli/command/arguments.h"
#include "client/cli/command/scan_parts.h"
#include "client/cli/formats/reader.h"

struct operands {
    /* Set these or not, and leave the rest zero. */
    struct progress_counter *counter;
    bool reused; /* by several jobs, so one from a pipe is copied first */

    size_t count, bound_count;                  /* those of --with come first */
    rowpipe_operand list[ROWPIPE_MAX_OPERANDS]; /* with data once loaded */
    struct reader *readers[ROWPIPE_MAX_OPERANDS];
    struct input_spec inputs[ROWPIPE_MAX_OPERANDS];
    struct source *copies[ROWPIPE_MAX_OPERANDS];
    struct found_operand {
        char name[RP_MAX_NAME + 1];
        struct index_text index;
        char path[sizeof "-#" + RP_MAX_NAME + sizeof(struct index_text)];
    } found[ROWPIPE_MAX_OPERANDS];
    struct rp_notes notes_on_copies;
    bool prepared[ROWPIPE_MAX_OPERANDS]; /* a reader is prepared only once */
};

/* Reads their headers alone. Close the operands even if this fails. */
bool operands_open(struct operands *operands, const struct arguments *arguments, struct rp_error *error);

/* Whether the daemon refused a job for want of an operand, and if so its name. Only the daemon can tell,
 * since a preset may be what names it. */
bool operands_is_missing(const rowpipe_error *refusal, char name[RP_MAX_NAME + 1]);

/* Adds the array of that name in the input's own file, as if by --with NAME=FILE#NAME, with any index that
 * scan_parts.h gives it. Drop it before the input is closed. */
bool operands_find(struct operands *operands, const char *name, const struct reader *input,
                   struct rp_axes axes, struct rp_error *error);
void operands_drop_found(struct operands *operands);

/* Harmless on a zeroed struct. */
void operands_close(struct operands *operands);

/* A reader of one, not yet prepared. The operand has no data from now on. */
struct reader *operands_stream(struct operands *operands, size_t index, struct rp_error *error);

/* Reads all of one into memory, in its own order, unless it is there. */
bool operands_load(struct operands *operands, size_t index, struct rp_error *error);

/* Fails if the file of a streamed one has changed. The others were checked as they were loaded. */
bool operands_check_streamed(const struct operands *operands, struct rp_error *error);

/* The options of a job that has these operands and the command's precision. */
rowpipe_job_options operands_job_options(const struct operands *operands, const struct arguments *arguments);

/* Adds the notes on the operands' files, and then the plan's. */
void operands_add_notes(const struct operands *operands, const rowpipe_result *plan, struct rp_notes *notes);
