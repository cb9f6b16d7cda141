/* What a result holds, gathered piece by piece: for each named column, or else for all samples together. */
#pragma once

#include "client/cli/formats/format.h"
#include "client/cli/print.h"

struct summary;

/* The result must outlive the summary, which the caller frees with free. */
struct summary *summary_new(const rowpipe_result *result, const struct rp_layout *layout,
                            struct rp_error *error);

/* Row 0 starts afresh, as a retry needs. */
void summary_add(struct summary *summary, uint64_t first_row, uint64_t rows, const void *piece);

void summary_print(const struct summary *summary, FILE *stream);
json_t *summary_json(const struct summary *summary);
