#include "daemon/engine/job/teardown.h"

#include <inttypes.h>

#include "daemon/engine/client/region.h"
#include "daemon/engine/job/lifecycle.h"

void rp_client_fail_jobs(struct rp_client *client, const struct rp_error *cause)
{
    RP_LIST_EACH (link, &client->jobs)
        rp_job_fail(RP_CONTAINER(link, struct rp_job, link), cause);
}

void rp_client_expire_jobs(struct rp_client *client, uint64_t now_ns)
{
    client->next_deadline_ns = UINT64_MAX;
    RP_LIST_EACH (link, &client->jobs) {
        struct rp_job *job = RP_CONTAINER(link, struct rp_job, link);
        if (now_ns >= job->deadline_ns)
            rp_job_fail(job, &(struct rp_error){RP_EXPIRED, "the job's deadline passed"});
        else
            client->next_deadline_ns = rp_min(client->next_deadline_ns, job->deadline_ns);
    }
}

void rp_client_end_input(struct rp_client *client)
{
    RP_LIST_EACH (link, &client->jobs) {
        struct rp_job *job = RP_CONTAINER(link, struct rp_job, link);
        if (job->wants_input) {
            struct rp_error cause;
            rp_error_set(&cause, RP_PROTOCOL, "the client stopped sending before row %" PRIu64,
                         job->next_row);
            rp_job_fail(job, &cause);
        }
    }
}

void rp_client_destroy(struct rp_client *client)
{
    rp_operand_drop(client->intake.kept);
    RP_LIST_EACH (link, &client->kept)
        rp_kept_forget(client, RP_CONTAINER(link, struct rp_operand, link));
    RP_LIST_EACH (link, &client->regions)
        rp_region_unshare(client, RP_CONTAINER(link, struct rp_region, link));
}
