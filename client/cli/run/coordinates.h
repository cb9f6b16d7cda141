/* The coordinates that an input's file gives its items. With --coords they become the chain's first step. */
#pragma once

#include "client/cli/formats/reader.h"
#include "common/items.h"

/* Gives the chain with that step before it, for the caller to free. If the file has no coordinates along the
 * axes, that is NULL. `notes` may be NULL, and otherwise hear of that, and of any doubt. */
bool coordinates_prepend(const struct reader *reader, struct rp_axes axes, const char *chain,
                         char **prepended, struct rp_notes *notes, struct rp_error *error);

/* The number of the plan's first step that reports a position, counted from 1; or 0. */
size_t coordinates_first_position(const rowpipe_result *plan);

/* Notes that step if the file's coordinates would have moved its position. `prepended` is the plan with them,
 * or NULL if that was refused. */
void coordinates_note_unused(const struct reader *reader, const rowpipe_result *plan,
                             const rowpipe_result *prepended, struct rp_notes *notes);
