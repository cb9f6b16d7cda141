/* What a client may ask about the daemon: its report, and its catalogue. */
#include <stdlib.h>

#include "client/lib/boundary.h"
#include "client/lib/connection.h"

struct question {
    struct rp_exchange exchange;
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
    const rowpipe_operation **list;
    rowpipe_operation operations[];
};

static struct question *question_of(struct rp_exchange *exchange)
{
    return RP_CONTAINER(exchange, struct question, exchange);
}

static void send_question(struct rp_exchange *exchange)
{
    rp_exchange_open(exchange, &question_of(exchange)->request);
}

static bool receive_answer(struct rp_exchange *exchange, const Rowpipe__Reply *reply, struct rp_error *error)
{
    struct question *question = question_of(exchange);
    if (reply->kind_case != question->expected)
        return rp_bad_reply(error, "a reply of the wrong kind");
    question->answer = rp_connection_keep_reply(exchange->connection);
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
        .send = send_question,
        .receive = receive_answer,
        .concluded = concluded,
    };
    struct question question = {.request = *request, .expected = expected};
    rp_exchange_init(&question.exchange, &asking, connection);
    rp_exchange_start(&question.exchange);
    rp_connection_advance(connection);
    rp_connection_wait(&question.exchange);
    return question.answer ? question.answer : rp_export_error(&question.exchange.error, error);
}

static void *drop_for_memory(Rowpipe__Reply *reply, rowpipe_error *error)
{
    struct rp_error failure;
    rp_out_of_memory(&failure);
    rowpipe__reply__free_unpacked(reply, NULL);
    return rp_export_error(&failure, error);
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

rowpipe_catalogue *rowpipe_get_catalogue(rowpipe_connection *connection, rowpipe_error *error)
{
    Rowpipe__Empty empty = ROWPIPE__EMPTY__INIT;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.kind_case = ROWPIPE__REQUEST__KIND_CATALOGUE;
    request.catalogue = &empty;
    Rowpipe__Reply *reply = ask(connection, &request, ROWPIPE__REPLY__KIND_CATALOGUE, error);
    if (!reply)
        return NULL;
    const size_t count = reply->catalogue->n_operations;
    struct catalogue *catalogue = malloc(sizeof *catalogue + count * sizeof *catalogue->operations);
    const rowpipe_operation **list = calloc(count + 1, sizeof(const rowpipe_operation *));
    if (!catalogue || !list) {
        free(catalogue);
        free(list);
        return drop_for_memory(reply, error);
    }

    *catalogue = (struct catalogue){.exported = {list, count}, .reply = reply, .list = list};
    for (size_t i = 0; i < count; i++) {
        const Rowpipe__Operation *given = reply->catalogue->operations[i];
        catalogue->operations[i] =
            (rowpipe_operation){given->name, given->usage, given->takes, given->summary, given->help};
        list[i] = &catalogue->operations[i];
    }
    return &catalogue->exported;
}

void rowpipe_catalogue_free(rowpipe_catalogue *catalogue)
{
    if (!catalogue)
        return;
    struct catalogue *whole = RP_CONTAINER(catalogue, struct catalogue, exported);
    rowpipe__reply__free_unpacked(whole->reply, NULL);
    free(whole->list);
    free(whole);
}
