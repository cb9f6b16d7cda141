/* The public calls for kept operands. */
#include "client/lib/connection.h"
#include "client/lib/transport/convert.h"

/* Queues like a job that has this set, behind the jobs that have older ones, and ends when its turn comes. */
struct barrier {
    struct rp_exchange exchange;
    struct rp_kept_operands *operands;
    struct rp_kept_set *set;
};

static bool barrier_is_ready(struct rp_exchange *exchange)
{
    const struct barrier *barrier = RP_CONTAINER(exchange, struct barrier, exchange);
    return rp_kept_operands_is_settled(barrier->operands, barrier->set);
}

static void end_barrier(struct rp_exchange *exchange)
{
    const struct barrier *barrier = RP_CONTAINER(exchange, struct barrier, exchange);
    struct rp_error outcome = {.code = RP_OK};
    rp_kept_operands_check(barrier->operands, barrier->set, &outcome);
    rp_exchange_end(exchange, &outcome);
}

static void barrier_concluded(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    (void)status;
    rp_exchange_retry(exchange);
}

static bool send_set(rowpipe_connection *connection, struct rp_kept_set *set, unsigned retries,
                     struct rp_error *error)
{
    static const struct rp_exchange_type waiting = {
        .is_ready = barrier_is_ready,
        .send = end_barrier,
        .concluded = barrier_concluded,
    };
    struct barrier barrier = {.operands = &connection->session.kept, .set = set};
    rp_exchange_init(&barrier.exchange, &waiting, &connection->session.channel.exchanges);
    barrier.exchange.retries = RP_RETRIES - retries;
    rp_exchange_start(&barrier.exchange);
    rp_connection_advance(connection);
    rp_connection_wait(connection, &barrier.exchange);
    *error = barrier.exchange.error;
    return error->code == RP_OK;
}

bool rowpipe_keep(rowpipe_connection *connection, const rowpipe_operand *operand, rowpipe_error *error)
{
    struct rp_error failure;
    struct rp_kept_set *set = rp_kept_set_with(connection->kept, operand, &failure);
    if (!set || !send_set(connection, set, RP_RETRIES, &failure)) {
        rp_kept_set_drop(set);
        rp_export_error(&failure, error);
        return false;
    }
    rp_kept_set_drop(connection->kept);
    connection->kept = set;
    return true;
}

bool rowpipe_forget(rowpipe_connection *connection, const char *name, rowpipe_error *error)
{
    struct rp_error failure;
    struct rp_kept_set *set = rp_kept_set_without(connection->kept, name, &failure);
    if (!set) {
        rp_export_error(&failure, error);
        return false;
    }
    rp_kept_set_drop(connection->kept);
    connection->kept = set;
    /* This only gives the daemon its memory back sooner. One that is lost has freed it already. */
    rp_striping_hang_up(&connection->striping);
    if (connection->session.channel.state == RP_READY)
        send_set(connection, set, 0, &failure);
    return true;
}
