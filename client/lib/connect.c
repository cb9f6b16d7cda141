/* Opening and closing a connection. */
#include <stdlib.h>
#include <string.h>

#include "client/lib/connection.h"
#include "client/lib/job/lifecycle.h"
#include "client/lib/transport/convert.h"

#define DEFAULT_HANDSHAKE_MS 30000
#define MOST_STRIPES_BY_DEFAULT 8

static bool take_token(struct rp_client_channel *channel, const char *option, struct rp_error *error)
{
    const char *token = rp_option_or(option, "ROWPIPE_TOKEN");
    if (!token)
        return true;
    if (!rp_check_token(token, error)) {
        rp_error_prefix(error, "%s: ", option ? "rowpipe_connect_options.token" : "ROWPIPE_TOKEN");
        return false;
    }
    memcpy(channel->token, token, strlen(token));
    return true;
}

/* By default half the cores, since a local daemon needs as many, and the same number for each daemon. */
static bool take_stripes(rowpipe_connection *connection, unsigned option, struct rp_error *error)
{
    if (option > ROWPIPE_MAX_STRIPES)
        return rp_fail(error, RP_LIMIT, "%u stripes are too many; ROWPIPE_MAX_STRIPES is %d", option,
                       ROWPIPE_MAX_STRIPES);
    const uint64_t by_cores = rp_min(rp_max(rp_core_count() / 2, 1), MOST_STRIPES_BY_DEFAULT);
    const size_t daemons = connection->session.channel.endpoints.count;
    rp_striping_init(&connection->striping, option ? option : (unsigned)rp_round_up(by_cores, daemons));
    return true;
}

/* A daemon that rejects the connection is full or restarting, so it is tried again. One that is absent or
 * silent is reported at once. */
static bool shake_hands(rowpipe_connection *connection)
{
    struct rp_client_channel *channel = &connection->session.channel;
    for (unsigned retries = 0;; retries++) {
        rp_channel_begin_dialling(channel);
        rp_connection_advance(connection);
        while (rp_channel_is_connecting(channel))
            if (!rp_connection_run_or_give_up(connection, &channel->loss))
                return false;
        if (channel->state == RP_READY)
            return true;
        if (retries == RP_RETRIES || !channel->socket.answered || !rp_code_is_retryable(channel->loss.code) ||
            rp_now_ns() >= channel->handshake_deadline_ns)
            return false;
        channel->exchanges.retries++;
        const uint64_t due_ns = rp_now_ns() + rp_retry_pause_ms(retries) * RP_NS_PER_MS;
        while (rp_now_ns() < due_ns)
            rp_connection_run_once(connection, due_ns);
    }
}

static bool establish(rowpipe_connection *connection, const rowpipe_connect_options *given,
                      struct rp_error *error)
{
    struct rp_client_channel *channel = &connection->session.channel;
    rowpipe_connect_options options;
    rp_sequencer_init(&connection->sequencer, &connection->session, &connection->striping);
    if (!rp_session_init(&connection->session, error) ||
        !rp_import_options(given, &options, sizeof options, "rowpipe_connect_options", error) ||
        !take_token(channel, options.token, error) ||
        !rp_endpoints_init(&channel->endpoints, &options, error) ||
        !take_stripes(connection, options.stripes, error))
        return false;
    channel->socket.endpoint = channel->endpoints.each;
    channel->handshake_ms = options.timeout_ms ? options.timeout_ms : DEFAULT_HANDSHAKE_MS;
    connection->should_stop = options.should_stop;
    connection->stop_context = options.stop_context;
    if (!shake_hands(connection)) {
        *error = channel->loss;
        return false;
    }
    rp_spinner_init(&channel->spinner);
    return true;
}

rowpipe_connection *rowpipe_connect(const rowpipe_connect_options *options, rowpipe_error *error)
{
    struct rp_error failure;
    rowpipe_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        rp_out_of_memory(&failure);
    else if (establish(connection, options, &failure))
        return connection;
    rowpipe_close(connection);
    return rp_export_error(&failure, error);
}

void rowpipe_close(rowpipe_connection *connection)
{
    if (!connection)
        return;
    rp_striping_destroy(&connection->striping);
    rp_jobs_destroy(&connection->session);
    rp_sequencer_destroy(&connection->sequencer);
    rp_session_destroy(&connection->session);
    rp_kept_set_drop(connection->kept);
    free(connection);
}
