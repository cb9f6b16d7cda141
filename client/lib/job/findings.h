/* What first looks, and the data themselves, add to a job's result. */
#pragma once

#include "client/lib/job/result.h"
#include "common/notes.h"

/* Copies it, ahead of those that later looks have found, and the notes too. */
bool rp_result_add_finding(struct rp_client_result *result, const rowpipe_finding *finding,
                           const struct rp_notes *notes, struct rp_error *error);

/* Lists those of these notes that are new, after the plan's. */
bool rp_result_add_notes(struct rp_client_result *result, const char *const *notes, size_t count,
                         struct rp_error *error);

/* Makes the result of a settled job speak of the caller's own chain and operands, as its plan does. */
void rp_result_describe_as(rowpipe_result *settled, const rowpipe_result *plan);

/* The settled job's result takes the place of that plan, and keeps it. */
void rp_result_replace(struct rp_client_result **plan, struct rp_client_result *settled);
