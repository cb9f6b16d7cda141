#include "daemon/engine/client.h"

#include <inttypes.h>

#include "daemon/engine/job.h"
#include "daemon/engine/region.h"

void rp_client_init(struct rp_client *client, struct rp_engine *engine, struct rp_mailbox *mailbox,
                    const struct rp_front *front)
{
    *client = (struct rp_client){
        .engine = engine, .mailbox = mailbox, .front = front, .next_deadline_ns = UINT64_MAX};
    rp_list_init(&client->jobs);
    rp_list_init(&client->regions);
    rp_list_init(&client->kept);
    rp_list_init(&client->over_share);
    rp_queue_init(&client->queue);
}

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

bool rp_client_owes_input(const struct rp_client *client)
{
    return client->jobs_wanting_input && !client->chunk_count;
}

bool rp_client_idle(const struct rp_client *client)
{
    return !client->job_count && !client->regions_preparing;
}

void rp_client_destroy(struct rp_client *client)
{
    rp_operand_drop(client->intake.kept);
    RP_LIST_EACH (link, &client->kept)
        rp_kept_forget(client, RP_CONTAINER(link, struct rp_operand, link));
    RP_LIST_EACH (link, &client->regions)
        rp_region_unshare(client, RP_CONTAINER(link, struct rp_region, link));
}
