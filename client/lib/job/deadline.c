#include "client/lib/job/deadline.h"

/* How long the daemon has to end an expired job, whose chunks must first leave the device. It counts from
 * when the expiry is seen, since the status may have lain unread while the caller was away. */
#define GRACE_MS 1000

static void watch(struct rp_session *session, uint64_t when_ns)
{
    session->next_deadline_ns = rp_min(session->next_deadline_ns, when_ns);
}

void rp_deadline_start(rowpipe_job *job)
{
    if (!job->options.deadline_ms)
        return;
    if (!job->deadline_ns) /* a part and a rest have that of the whole */
        job->deadline_ns = rp_now_ns() + job->options.deadline_ms * RP_NS_PER_MS;
    watch(job->session, job->deadline_ns);
}

void rp_deadline_expire_now(rowpipe_job *job)
{
    job->deadline_ns = rp_now_ns();
    watch(job->session, job->deadline_ns);
}

void rp_deadline_explain(const rowpipe_job *job, struct rp_error *error)
{
    const struct rp_error last = job->exchange.error;
    const bool has_cause = job->exchange.worth_retrying;
    rp_error_set(error, RP_EXPIRED, "the job's deadline passed%s%s", has_cause ? "; " : "",
                 has_cause ? last.message : "");
}

bool rp_deadline_left(const rowpipe_job *job, uint32_t *left_ms, struct rp_error *error)
{
    *left_ms = 0;
    if (!job->deadline_ns)
        return true;
    *left_ms = (uint32_t)rp_divide_up(job->deadline_ns - rp_min(job->deadline_ns, rp_now_ns()), RP_NS_PER_MS);
    if (!*left_ms)
        rp_deadline_explain(job, error);
    return *left_ms > 0;
}

/* False once the grace is over too. */
static bool enforce(rowpipe_job *job, uint64_t now_ns)
{
    struct rp_exchange *exchange = &job->exchange;
    if (now_ns < job->deadline_ns) {
        watch(job->session, job->deadline_ns);
        return true;
    }
    if (!exchange->opened) {
        struct rp_error error;
        rp_deadline_explain(job, &error);
        if (exchange->phase == RP_DELEGATED)
            job->splitter->stop(job->splitter, job, &error);
        else
            rp_exchange_end(exchange, &error);
        return true;
    }
    if (!job->give_up_ns)
        job->give_up_ns = now_ns + GRACE_MS * RP_NS_PER_MS;
    watch(job->session, job->give_up_ns);
    return now_ns < job->give_up_ns;
}

bool rp_deadlines_enforce(struct rp_session *session, struct rp_error *error)
{
    if (session->next_deadline_ns == UINT64_MAX)
        return true;
    const uint64_t now_ns = rp_now_ns();
    if (now_ns < session->next_deadline_ns)
        return true;

    bool in_time = true;
    session->next_deadline_ns = UINT64_MAX;
    RP_LIST_EACH (link, &session->jobs) {
        rowpipe_job *job = RP_CONTAINER(link, rowpipe_job, link);
        if (job->deadline_ns && job->exchange.phase != RP_IDLE)
            in_time &= enforce(job, now_ns);
    }
    return in_time ||
           rp_fail(error, RP_UNAVAILABLE, "the daemon at %s did not end an expired job within %d ms",
                   session->channel.socket.endpoint->address.text, GRACE_MS);
}
