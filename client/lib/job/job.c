#include "client/lib/job/job.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/transport/convert.h"
#include "common/text.h"

bool rp_job_abandon(rowpipe_job *job)
{
    job->failed = true;
    if (job->exchange.phase != RP_DELEGATED)
        rp_exchange_want_turn(&job->exchange);
    return false;
}

bool rp_job_abandon_for_callback(rowpipe_job *job, const char *callback, const rowpipe_error *error)
{
    rp_import_error(error, callback, &job->failure);
    return rp_job_abandon(job);
}

bool rp_scratch_reserve(struct rp_scratch *scratch, size_t size, struct rp_error *error)
{
    if (scratch->data && size <= scratch->size)
        return true;
    free(scratch->data);
    *scratch = (struct rp_scratch){malloc(rp_max(size, 1)), size};
    return scratch->data ||
           rp_fail(error, RP_FAILED, "out of memory for a piece of %s", rp_bytes_text(size).text);
}

bool rp_job_reserve(rowpipe_job *job, struct rp_scratch *scratch, size_t size)
{
    return rp_scratch_reserve(scratch, size, &job->failure) || rp_job_abandon(job);
}

/* The daemon ends its own messages with the same words. */
static const char spent_note[] = "; the job ran in place, so its data is spent";

void rp_job_note_spent(rowpipe_job *job)
{
    struct rp_error *error = &job->exchange.error;
    if (job->in_place && job->spent && error->code != RP_OK && !strstr(error->message, spent_note)) {
        const size_t kept = strnlen(error->message, sizeof error->message - sizeof spent_note);
        memcpy(error->message + kept, spent_note, sizeof spent_note);
    }
}
