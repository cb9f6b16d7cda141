/* A plan's steps as a chain again, for jobs that run only some of them. */
#pragma once

#include "client/lib/submit.h"

/* The room that all of the steps take. */
size_t rp_written_out_size(const rowpipe_result *plan);

/* Writes the first so many. */
void rp_write_out(char *chain, const rowpipe_result *plan, size_t steps);

/* Asks the daemon whether they still mean the same, with the arguments that gave the plan. They do not if a
 * preset hides an operation that one of them names, or if a daemon of the first release has cut a long one
 * short. */
bool rp_check_written_out(rowpipe_connection *connection, struct rp_job_arguments arguments,
                          const rowpipe_result *plan, struct rp_error *error);
