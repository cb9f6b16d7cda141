/* What a client may ask about the daemon: its report, and its catalogue. */
#include <stdlib.h>

#include "client/lib/connection.h"
#include "client/lib/transport/convert.h"

struct query {
    struct rp_exchange exchange;
    struct rp_client_channel *channel;
    Rowpipe__Request request;
    Rowpipe__Reply__KindCase expected;
    Rowpipe__Reply *answer;
};

/* Each keeps the reply, which holds its strings. */
struct report {
    rowpipe_report exported;
    Rowpipe__Reply *reply;
};

struct catalogue {
    rowpipe_catalogue exported;
    Rowpipe__Reply *reply;
    rowpipe_operation *operations;
    const rowpipe_operation **operation_list;
    rowpipe_preset *presets;
    const rowpipe_preset **preset_list;
};

static struct query *query_of(struct rp_exchange *exchange)
{
    return RP_CONTAINER(exchange, struct query, exchange);
}

static void send_query(struct rp_exchange *exchange)
{
    rp_exchange_open(exchange, &query_of(exchange)->request, NULL);
}

static bool receive_answer(struct rp_exchange *exchange, const Rowpipe__Reply *reply, struct rp_error *error)
{
    struct query *query = query_of(exchange);
    if (reply->kind_case != query->expected)
        return rp_bad_reply(error, "a reply of the wrong kind");
    query->answer = rp_channel_keep_reply(query->channel);
    rp_exchange_end(exchange, &(struct rp_error){.code = RP_OK});
    return true;
}

static void concluded(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    if (status && exchange->error.code == RP_OK)
        rp_bad_reply(&exchange->error, "success, but no answer");
    rp_exchange_retry(exchange);
}

static Rowpipe__Reply *ask(rowpipe_connection *connection, const Rowpipe__Request *request,
                           Rowpipe__Reply__KindCase expected, rowpipe_error *error)
{
    static const struct rp_exchange_type asking = {
        .send = send_query,
        .receive = receive_answer,
        .concluded = concluded,
    };
    struct query query = {.channel = &connection->session.channel, .request = *request, .expected = expected};
    rp_exchange_init(&query.exchange, &asking, &query.channel->exchanges);
    rp_exchange_start(&query.exchange);
    rp_connection_advance(connection);
    rp_connection_wait(connection, &query.exchange);
    return query.answer ? query.answer : rp_export_error(&query.exchange.error, error);
}

static void *drop_for_memory(Rowpipe__Reply *reply, rowpipe_error *error)
{
    rowpipe__reply__free_unpacked(reply, NULL);
    return rp_export_out_of_memory(error);
}

rowpipe_report *rowpipe_get_report(rowpipe_connection *connection, rowpipe_error *error)
{
    Rowpipe__Empty empty = ROWPIPE__EMPTY__INIT;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.kind_case = ROWPIPE__REQUEST__KIND_REPORT;
    request.report = &empty;
    Rowpipe__Reply *reply = ask(connection, &request, ROWPIPE__REPLY__KIND_REPORT, error);
    if (!reply)
        return NULL;
    struct report *report = malloc(sizeof *report);
    if (!report)
        return drop_for_memory(reply, error);

    const Rowpipe__Report *given = reply->report;
    report->reply = reply;
    report->exported = (rowpipe_report){
        .release = given->release,
        .pid = given->pid,
        .uptime_s = given->uptime_s,
        .devices = (const char *const *)given->devices,
        .device_count = given->n_devices,
        .connections = given->connections,
        .jobs_running = given->jobs_running,
        .jobs_done = given->jobs_done,
        .jobs_failed = given->jobs_failed,
        .pool_bytes = given->pool_bytes,
        .pool_used_bytes = given->pool_used_bytes,
        .region_bytes = given->region_bytes,
        .pinned_region_bytes = given->pinned_region_bytes,
        .operand_bytes = given->operand_bytes,
    };
    return &report->exported;
}

void rowpipe_report_free(rowpipe_report *report)
{
    if (!report)
        return;
    struct report *whole = RP_CONTAINER(report, struct report, exported);
    rowpipe__reply__free_unpacked(whole->reply, NULL);
    free(whole);
}

static bool list_operations(struct catalogue *catalogue)
{
    const size_t count = catalogue->reply->catalogue->n_operations;
    catalogue->operations = calloc(count + 1, sizeof *catalogue->operations);
    catalogue->operation_list = calloc(count + 1, sizeof(const rowpipe_operation *));
    if (!catalogue->operations || !catalogue->operation_list)
        return false;
    for (size_t i = 0; i < count; i++) {
        const Rowpipe__Operation *given = catalogue->reply->catalogue->operations[i];
        catalogue->operations[i] =
            (rowpipe_operation){given->name, given->usage, given->takes, given->summary, given->help};
        catalogue->operation_list[i] = &catalogue->operations[i];
    }
    catalogue->exported.operations = catalogue->operation_list;
    catalogue->exported.operation_count = count;
    return true;
}

static bool list_presets(struct catalogue *catalogue)
{
    const size_t count = catalogue->reply->catalogue->n_presets;
    catalogue->presets = calloc(count + 1, sizeof *catalogue->presets);
    catalogue->preset_list = calloc(count + 1, sizeof(const rowpipe_preset *));
    if (!catalogue->presets || !catalogue->preset_list)
        return false;
    for (size_t i = 0; i < count; i++) {
        const Rowpipe__Preset *given = catalogue->reply->catalogue->presets[i];
        catalogue->presets[i] = (rowpipe_preset){given->name, given->chain};
        catalogue->preset_list[i] = &catalogue->presets[i];
    }
    catalogue->exported.presets = catalogue->preset_list;
    catalogue->exported.preset_count = count;
    return true;
}

rowpipe_catalogue *rowpipe_get_catalogue(rowpipe_connection *connection, rowpipe_error *error)
{
    Rowpipe__Empty empty = ROWPIPE__EMPTY__INIT;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.kind_case = ROWPIPE__REQUEST__KIND_CATALOGUE;
    request.catalogue = &empty;
    Rowpipe__Reply *reply = ask(connection, &request, ROWPIPE__REPLY__KIND_CATALOGUE, error);
    if (!reply)
        return NULL;
    struct catalogue *catalogue = calloc(1, sizeof *catalogue);
    if (!catalogue)
        return drop_for_memory(reply, error);
    catalogue->reply = reply;
    if (list_operations(catalogue) && list_presets(catalogue))
        return &catalogue->exported;
    rowpipe_catalogue_free(&catalogue->exported);
    return drop_for_memory(NULL, error);
}

void rowpipe_catalogue_free(rowpipe_catalogue *catalogue)
{
    if (!catalogue)
        return;
    struct catalogue *whole = RP_CONTAINER(catalogue, struct catalogue, exported);
    rowpipe__reply__free_unpacked(whole->reply, NULL);
    free(whole->operations);
    free(whole->operation_list);
    free(whole->presets);
    free(whole->preset_list);
    free(whole);
}
