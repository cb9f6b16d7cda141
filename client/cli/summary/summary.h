/* What a result holds, gathered piece by piece: for each column if they have names or are few, or else for
 * all samples together. */
#pragma once

#include "client/cli/array/format.h"
#include "client/cli/command/print.h"
#include "common/notes.h"

struct summary;

/* The result must outlive the summary. Medians take as much room in TMPDIR as the result would. */
struct summary *summary_new(const rowpipe_result *result, const struct rp_layout *layout, bool with_medians,
                            struct rp_error *error);
void summary_free(struct summary *summary);

/* Row 0 starts afresh, as a retry needs. */
bool summary_add(struct summary *summary, uint64_t first_row, uint64_t rows, const void *piece,
                 struct rp_error *error);

/* After the last piece, and before printing. */
bool summary_finish(struct summary *summary, struct progress_counter *counter, struct rp_error *error);

/* Whether the result is of a kind that summary_add_notes may have something to say about. */
bool summary_may_have_notes(const rowpipe_result *result);
void summary_add_notes(const struct summary *summary, struct rp_notes *notes);

void summary_print(const struct summary *summary, FILE *stream);
json_t *summary_json(const struct summary *summary);
