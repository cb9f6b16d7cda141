/* The arrays that --with names, open for a job. */
#pragma once

#include "client/cli/arguments.h"
#include "client/cli/formats/format.h"

struct operands {
    size_t count;
    rowpipe_operand list[ROWPIPE_MAX_OPERANDS]; /* with data once loaded */
    struct reader *readers[ROWPIPE_MAX_OPERANDS];
};

/* Reads their headers alone. Close the operands even if this fails. */
bool operands_open(struct operands *operands, const struct arguments *arguments, struct rp_error *error);

/* Harmless on a zeroed struct. */
void operands_close(struct operands *operands);

/* Reads all of one into memory, in its own order. */
bool operands_load(struct operands *operands, size_t index, struct rp_error *error);

/* The options of a job that has these operands and the command's precision. */
rowpipe_job_options operands_job_options(const struct operands *operands, const struct arguments *arguments);
