#include "client/lib/connection.h"

#include "client/lib/job/lifecycle.h"
#include "client/lib/job/session_events.h"

/* How long the daemon may be silent before should_stop is asked. */
#define SILENCE_MS 1000

void rp_connection_advance(rowpipe_connection *connection)
{
    do {
        rp_channel_advance(&connection->session.channel);
        rp_striping_advance(&connection->striping);
    } while (rp_sequencer_advance(&connection->sequencer));
}

static bool await_and_handle(rowpipe_connection *connection, int wakeup, uint64_t deadline_ns)
{
    deadline_ns = rp_min(deadline_ns, rp_sequencer_due_ns(&connection->sequencer));
    const int events = rp_session_await(&connection->session, wakeup, deadline_ns);
    if (events < 0)
        return false;
    rp_session_handle(&connection->session, events);
    rp_striping_advance(&connection->striping);
    if (rp_sequencer_advance(&connection->sequencer))
        rp_connection_advance(connection);
    return true;
}

bool rp_connection_run_once(rowpipe_connection *connection, uint64_t deadline_ns)
{
    struct rp_striping *striping = &connection->striping;
    const bool had_pool = striping->pool;
    const int wakeup = rp_striping_wakeup(striping);
    /* A fork has ended the striped jobs, and there may be nothing left to wait for. */
    if (had_pool && !striping->pool)
        deadline_ns = 0;
    return await_and_handle(connection, wakeup, deadline_ns);
}

/* A wait has one wakeup, so striped jobs, which have their own, are looked in on. */
bool rp_connection_run_until_woken(rowpipe_connection *connection, int wakeup, uint64_t deadline_ns)
{
    if (rp_striping_wakeup(&connection->striping) >= 0)
        deadline_ns = rp_min(deadline_ns, rp_now_ns() + RP_NS_PER_MS);
    return await_and_handle(connection, wakeup, deadline_ns);
}

bool rp_connection_poll(rowpipe_connection *connection, struct rp_exchange *exchange, int timeout_ms)
{
    const uint64_t deadline_ns = timeout_ms < 0 ? UINT64_MAX : rp_now_ns() + timeout_ms * RP_NS_PER_MS;
    while (exchange->phase != RP_IDLE && rp_connection_run_once(connection, deadline_ns) &&
           rp_now_ns() < deadline_ns)
        continue;
    return exchange->phase == RP_IDLE;
}

bool rp_connection_run_or_give_up(rowpipe_connection *connection, struct rp_error *error)
{
    const uint64_t until_ns = connection->should_stop ? rp_now_ns() + SILENCE_MS * RP_NS_PER_MS : UINT64_MAX;
    rp_connection_run_once(connection, until_ns);
    return !connection->should_stop || rp_now_ns() < until_ns ||
           !connection->should_stop(connection->stop_context) ||
           rp_fail(error, RP_UNAVAILABLE, "the daemon at %s is silent, and the caller gave up",
                   rowpipe_connection_address(connection));
}

static void give_up(rowpipe_connection *connection, struct rp_exchange *exchange,
                    const struct rp_error *error)
{
    exchange->retries = RP_RETRIES;
    if (exchange->phase == RP_DELEGATED)
        rp_job_cancel(RP_CONTAINER(exchange, rowpipe_job, exchange));
    else if (exchange->opened)
        rp_channel_lose(&connection->session.channel, error);
    else
        rp_exchange_end(exchange, error);
}

void rp_connection_wait(rowpipe_connection *connection, struct rp_exchange *exchange)
{
    struct rp_error error;
    while (exchange->phase != RP_IDLE)
        if (!rp_connection_run_or_give_up(connection, &error) && exchange->phase != RP_IDLE)
            give_up(connection, exchange, &error);
}

rowpipe_interest rowpipe_connection_interest(const rowpipe_connection *connection)
{
    const struct rp_session *session = &connection->session;
    /* With no job to poll, the caller could not clear an event, and would spin on a hang-up. */
    if (rp_list_empty(&session->jobs))
        return (rowpipe_interest){.descriptor = -1, .timeout_ms = -1};
    const uint64_t due_ns = rp_min(session->next_deadline_ns, rp_sequencer_due_ns(&connection->sequencer));
    return rp_striping_interest(&connection->striping, rp_channel_interest(&session->channel, due_ns));
}

const char *rowpipe_connection_address(const rowpipe_connection *connection)
{
    return connection->session.channel.socket.endpoint->address.text;
}

uint64_t rowpipe_connection_retries(const rowpipe_connection *connection)
{
    return connection->session.channel.exchanges.retries;
}
