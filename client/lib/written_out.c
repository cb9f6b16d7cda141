#include "client/lib/written_out.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/transport/convert.h"

#define SEPARATOR "|"

size_t rp_written_out_size(const rowpipe_result *plan)
{
    size_t size = 1;
    for (size_t each = 0; each < plan->step_count; each++)
        size += strlen(plan->steps[each]->text) + strlen(SEPARATOR);
    return size;
}

void rp_write_out(char *chain, const rowpipe_result *plan, size_t steps)
{
    *chain = '\0';
    for (size_t each = 0; each < steps; each++)
        chain = stpcpy(stpcpy(chain, each ? SEPARATOR : ""), plan->steps[each]->text);
}

bool rp_check_written_out(rowpipe_connection *connection, struct rp_job_arguments arguments,
                          const rowpipe_result *plan, struct rp_error *error)
{
    char *chain = malloc(rp_written_out_size(plan));
    if (!chain)
        return rp_out_of_memory(error);
    rp_write_out(chain, plan, plan->step_count);
    arguments.chain = chain;
    rowpipe_error cause;
    rowpipe_result *again = rp_run_job(connection, &arguments, &cause);
    const bool same = again && again->digest == plan->digest;
    if (!again && cause.code != ROWPIPE_INVALID)
        rp_import_error(&cause, "explain", error);
    else if (!same)
        rp_error_set(
            error, RP_INVALID,
            "the chain's steps cannot be run one by one: a preset has the name of an operation among "
            "them, or the daemon is too old");
    rowpipe_result_free(again);
    free(chain);
    return same;
}
