/* A result so small that its values are shown, in place of a summary. */
#pragma once

#include "client/cli/array/format.h"
#include "client/cli/command/print.h"

enum { FEW_VALUES = 32 };

struct values {
    const rowpipe_result *result;
    struct pieces pieces;
    size_t count;               /* 0 if the result has none, or more than a few */
    double all[2 * FEW_VALUES]; /* the samples in their own type, as the result lies */
};

/* The result must outlive the values. */
void values_init(struct values *values, const rowpipe_result *result, const struct pieces *pieces);
void values_add(struct values *values, uint64_t first_row, uint64_t rows, const void *piece);

/* The last axis runs across the page, unless there are named columns: then they do. */
void values_print(const struct values *values, FILE *stream);

/* One list, in C order. A complex value is a pair. */
json_t *values_json(const struct values *values);
