#include "client/lib/transport/exchange.h"

#define AWAIT_ROOM_MS 100

static struct rp_exchange *exchange_of(const struct rp_link *link)
{
    return RP_CONTAINER(link, struct rp_exchange, link);
}

static bool is_job(const struct rp_exchange *exchange)
{
    return exchange->type->is_ready != NULL;
}

static void enter(struct rp_exchange *exchange, enum rp_phase phase, struct rp_link *list)
{
    rp_list_remove(&exchange->link);
    rp_list_append(list, &exchange->link);
    exchange->phase = phase;
}

static void activate(struct rp_exchange *exchange)
{
    struct rp_exchanges *exchanges = exchange->exchanges;
    enter(exchange, RP_ACTIVE, &exchanges->active);
    exchanges->active_jobs += is_job(exchange);
    exchange->id = ++exchanges->last_id;
    rp_exchange_want_turn(exchange);
}

void rp_exchange_init(struct rp_exchange *exchange, const struct rp_exchange_type *type,
                      struct rp_exchanges *exchanges)
{
    *exchange = (struct rp_exchange){.type = type, .exchanges = exchanges};
    rp_list_init(&exchange->link);
    rp_list_init(&exchange->turn);
}

void rp_exchange_start(struct rp_exchange *exchange)
{
    exchange->opened = false;
    if (is_job(exchange))
        enter(exchange, RP_HELD, &exchange->exchanges->held);
    else
        activate(exchange);
}

bool rp_exchange_open(struct rp_exchange *exchange, Rowpipe__Request *request,
                      const struct rp_cursor *payload)
{
    struct rp_exchanges *exchanges = exchange->exchanges;
    request->id = exchange->id;
    const size_t size = protobuf_c_message_get_packed_size(&request->base);
    if (size > exchanges->max_message_bytes) {
        struct rp_error error;
        rp_error_set(&error, RP_LIMIT, "the request, with its chain, has %zu bytes; limits.message is %zu",
                     size, exchanges->max_message_bytes);
        rp_exchange_end(exchange, &error);
        return false;
    }
    rp_outbox_add(exchanges->outbox, request, payload, payload != NULL);
    exchanges->outbox->opening = true;
    exchange->opened = true;
    return true;
}

void rp_exchange_want_turn(struct rp_exchange *exchange)
{
    if (rp_list_empty(&exchange->turn))
        rp_list_append(&exchange->exchanges->turns, &exchange->turn);
}

static void end_attempt(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    struct rp_exchanges *exchanges = exchange->exchanges;
    if (exchanges->sender == exchange) {
        rp_outbox_abandon_payload(exchanges->outbox);
        exchanges->sender = NULL;
    }
    exchanges->active_jobs -= exchange->phase == RP_ACTIVE && is_job(exchange);
    rp_list_remove(&exchange->link);
    rp_list_remove(&exchange->turn);
    exchange->phase = RP_IDLE;
    exchange->type->concluded(exchange, status);
}

void rp_status_to_error(const Rowpipe__Status *status, struct rp_error *error)
{
    if (status->code == ROWPIPE__CODE__CODE_UNSPECIFIED)
        rp_error_set(error, RP_PROTOCOL, "the daemon sent a status with no code");
    else
        rp_error_set(error, (enum rp_code)status->code, "%s", status->message);
}

void rp_exchange_conclude(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    rp_status_to_error(status, &exchange->error);
    exchange->worth_retrying = status->retry && status->code > ROWPIPE__CODE__CODE_OK;
    exchange->awaits_room = status->awaits_room;
    end_attempt(exchange, status);
}

void rp_exchange_end(struct rp_exchange *exchange, const struct rp_error *error)
{
    exchange->error = *error;
    exchange->worth_retrying = rp_code_is_retryable(error->code);
    exchange->awaits_room = false;
    end_attempt(exchange, NULL);
}

/* Together these are longer than a faulted daemon takes to close its connections. Its restart uses up no
 * retry, since a new connection waits in the listen backlog. */
unsigned rp_retry_pause_ms(unsigned retries)
{
    static const unsigned pauses_ms[RP_RETRIES] = {50, 200, 800};
    return pauses_ms[retries];
}

void rp_exchange_retry(struct rp_exchange *exchange)
{
    if (!exchange->worth_retrying || exchange->retries == RP_RETRIES)
        return;
    const unsigned pause_ms = exchange->awaits_room ? AWAIT_ROOM_MS : rp_retry_pause_ms(exchange->retries++);
    exchange->opened = false;
    exchange->due_ns = rp_now_ns() + pause_ms * RP_NS_PER_MS;
    exchange->exchanges->retries++;

    struct rp_link *backoff = &exchange->exchanges->backoff, *later = backoff;
    while (later->previous != backoff && exchange_of(later->previous)->due_ns > exchange->due_ns)
        later = later->previous;
    enter(exchange, RP_BACKOFF, later);
}

void rp_exchanges_init(struct rp_exchanges *exchanges, struct rp_client_outbox *outbox)
{
    *exchanges = (struct rp_exchanges){.outbox = outbox};
    rp_list_init(&exchanges->held);
    rp_list_init(&exchanges->active);
    rp_list_init(&exchanges->backoff);
    rp_list_init(&exchanges->turns);
}

bool rp_exchanges_are_pending(const struct rp_exchanges *exchanges)
{
    return !rp_list_empty(&exchanges->held) || !rp_list_empty(&exchanges->active);
}

uint64_t rp_exchanges_due_ns(const struct rp_exchanges *exchanges)
{
    return rp_list_empty(&exchanges->backoff) ? UINT64_MAX : exchange_of(exchanges->backoff.next)->due_ns;
}

void rp_exchanges_wake(struct rp_exchanges *exchanges)
{
    while (!rp_list_empty(&exchanges->backoff) && rp_exchanges_due_ns(exchanges) <= rp_now_ns())
        rp_exchange_start(exchange_of(exchanges->backoff.next));
}

bool rp_exchanges_give_turn(struct rp_exchanges *exchanges, unsigned max_jobs)
{
    while (exchanges->active_jobs < max_jobs && !rp_list_empty(&exchanges->held)) {
        struct rp_exchange *job = exchange_of(exchanges->held.next);
        if (!job->type->is_ready(job))
            break;
        activate(job);
    }
    if (rp_list_empty(&exchanges->turns))
        return false;
    exchanges->sender = RP_CONTAINER(rp_list_pop(&exchanges->turns), struct rp_exchange, turn);
    exchanges->sender->type->send(exchanges->sender);
    return true;
}

bool rp_exchanges_need_region_next(struct rp_exchanges *exchanges, uint64_t number)
{
    if (rp_list_empty(&exchanges->held))
        return false;
    struct rp_exchange *next = exchange_of(exchanges->held.next);
    return next->type->uses_region && next->type->uses_region(next, number);
}

bool rp_exchanges_have_unsent_job(struct rp_exchanges *exchanges)
{
    RP_LIST_EACH (link, &exchanges->active)
        if (exchange_of(link)->type->uses_region && !exchange_of(link)->opened)
            return true;
    return false;
}

/* The list is short, and replies come mostly for its oldest. */
struct rp_exchange *rp_exchanges_find(struct rp_exchanges *exchanges, uint64_t id)
{
    RP_LIST_EACH (link, &exchanges->active) {
        struct rp_exchange *exchange = exchange_of(link);
        if (exchange->id == id && exchange->opened)
            return exchange;
    }
    return NULL;
}

void rp_exchanges_end(struct rp_exchanges *exchanges, const struct rp_error *error)
{
    while (!rp_list_empty(&exchanges->active))
        rp_exchange_end(exchange_of(exchanges->active.next), error);
    while (!rp_list_empty(&exchanges->held))
        rp_exchange_end(exchange_of(exchanges->held.next), error);
}
