/* Opening and closing a connection. */
#include <stdlib.h>
#include <string.h>

#include "client/lib/boundary.h"
#include "client/lib/connection.h"
#include "client/lib/crew.h"
#include "client/lib/job.h"

#define DEFAULT_GREETING_MS 30000
#define MOST_STRIPES_BY_DEFAULT 8

static bool take_token(rowpipe_connection *connection, const char *option, struct rp_error *error)
{
    const char *token = rp_option_or(option, "ROWPIPE_TOKEN");
    if (!token)
        return true;
    if (!rp_check_token(token, error)) {
        rp_error_prefix(error, "%s: ", option ? "rowpipe_connect_options.token" : "ROWPIPE_TOKEN");
        return false;
    }
    memcpy(connection->token, token, strlen(token));
    return true;
}

/* By default half the cores, since a local daemon needs as many, and the same number for each daemon. */
static bool take_stripes(rowpipe_connection *connection, unsigned option, struct rp_error *error)
{
    if (option > ROWPIPE_MAX_STRIPES)
        return rp_fail(error, RP_LIMIT, "%u stripes are too many; ROWPIPE_MAX_STRIPES is %d", option,
                       ROWPIPE_MAX_STRIPES);
    const uint64_t by_cores = rp_min(rp_max(rp_core_count() / 2, 1), MOST_STRIPES_BY_DEFAULT);
    connection->stripes = option ? option : (unsigned)rp_round_up(by_cores, connection->endpoints.count);
    return true;
}

/* A daemon that turns the call away is full or restarting, which passes. One that is absent or silent is
 * reported at once. */
static bool greet(rowpipe_connection *connection)
{
    for (unsigned retries = 0;; retries++) {
        rp_connection_begin_dialling(connection);
        rp_connection_advance(connection);
        while (rp_connection_is_connecting(connection))
            if (!rp_connection_run_patiently(connection, &connection->loss))
                return false;
        if (connection->state == RP_READY)
            return true;
        if (retries == RP_RETRIES || !connection->socket.answered ||
            !rp_code_is_retryable(connection->loss.code) || rp_now_ns() >= connection->greeting_deadline_ns)
            return false;
        connection->exchanges.retries++;
        const uint64_t due_ns = rp_now_ns() + rp_retry_pause_ms(retries) * RP_NS_PER_MS;
        while (rp_now_ns() < due_ns)
            rp_connection_run_once(connection, due_ns);
    }
}

static bool establish(rowpipe_connection *connection, const rowpipe_connect_options *given,
                      struct rp_error *error)
{
    rowpipe_connect_options options;
    if (!rp_import_options(given, &options, sizeof options, "rowpipe_connect_options", error) ||
        !take_token(connection, options.token, error) ||
        !rp_endpoints_init(&connection->endpoints, &options, error) ||
        !take_stripes(connection, options.stripes, error))
        return false;
    connection->socket.endpoint = connection->endpoints.each;
    connection->greeting_ms = options.timeout_ms ? options.timeout_ms : DEFAULT_GREETING_MS;
    connection->should_stop = options.should_stop;
    connection->stop_context = options.stop_context;
    if (greet(connection))
        return true;
    *error = connection->loss;
    return false;
}

rowpipe_connection *rp_connection_create(struct rp_error *error)
{
    rowpipe_connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        rp_out_of_memory(error);
        return NULL;
    }
    connection->socket.descriptor = -1;
    connection->next_deadline_ns = UINT64_MAX;
    rp_exchanges_init(&connection->exchanges);
    rp_list_init(&connection->jobs);
    rp_list_init(&connection->regions);
    rp_keeper_init(&connection->keeper, connection);
    if (rp_outbox_init(&connection->outbox, error))
        return connection;
    rowpipe_close(connection);
    return NULL;
}

rowpipe_connection *rowpipe_connect(const rowpipe_connect_options *options, rowpipe_error *error)
{
    struct rp_error failure;
    rowpipe_connection *connection = rp_connection_create(&failure);
    if (connection && establish(connection, options, &failure)) {
        rp_spinner_init(&connection->spinner);
        return connection;
    }
    rowpipe_close(connection);
    return rp_export_error(&failure, error);
}

void rowpipe_close(rowpipe_connection *connection)
{
    if (!connection)
        return;
    rp_crew_dismiss(connection);
    rp_socket_close(&connection->socket);
    rp_jobs_destroy(connection);
    rp_regions_destroy(connection);
    free(connection->driver);
    rp_keeper_destroy(&connection->keeper);
    rp_decoder_destroy(&connection->decoder);
    rp_outbox_destroy(&connection->outbox);
    rp_endpoints_destroy(&connection->endpoints);
    explicit_bzero(connection->token, sizeof connection->token);
    free(connection);
}
