#include "client/lib/keeper.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/boundary.h"
#include "client/lib/connection.h"
#include "client/lib/crew.h"
#include "common/text.h"

struct rp_kept {
    atomic_size_t holders;
    char name[RP_MAX_NAME + 1];
    enum rp_type type;
    struct rp_shape shape;
    bool fortran;
    uint64_t size;
    uint8_t data[];
};

struct rp_kept_set {
    atomic_size_t holders; /* workers hold it too */
    size_t count;
    struct rp_kept *members[];
};

/* ---- Sets ---- */

struct rp_kept_set *rp_kept_set_hold(struct rp_kept_set *set)
{
    if (set)
        set->holders++;
    return set;
}

void rp_kept_set_drop(struct rp_kept_set *set)
{
    if (!set || --set->holders)
        return;
    for (size_t i = 0; i < set->count; i++)
        if (!--set->members[i]->holders)
            free(set->members[i]);
    free(set);
}

static void assign(struct rp_kept_set **holder, struct rp_kept_set *set)
{
    struct rp_kept_set *old = *holder;
    *holder = rp_kept_set_hold(set);
    rp_kept_set_drop(old);
}

static size_t count_of(const struct rp_kept_set *set)
{
    return set ? set->count : 0;
}

uint64_t rp_kept_set_bytes(const struct rp_kept_set *set)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count_of(set); i++)
        bytes += set->members[i]->size;
    return bytes;
}

static struct rp_kept *find(const struct rp_kept_set *set, const char *name)
{
    for (size_t i = 0; i < count_of(set); i++)
        if (!strcmp(set->members[i]->name, name))
            return set->members[i];
    return NULL;
}

static void add(struct rp_kept_set *set, struct rp_kept *kept)
{
    kept->holders++;
    set->members[set->count++] = kept;
}

/* A new set, which the caller holds, with room to add one operand. */
static struct rp_kept_set *without(const struct rp_kept_set *from, const char *name, struct rp_error *error)
{
    struct rp_kept_set *set = malloc(sizeof *set + (count_of(from) + 1) * sizeof(struct rp_kept *));
    if (!set) {
        rp_out_of_memory(error);
        return NULL;
    }
    *set = (struct rp_kept_set){.holders = 1};
    for (size_t i = 0; i < count_of(from); i++)
        if (strcmp(from->members[i]->name, name) != 0)
            add(set, from->members[i]);
    return set;
}

/* NULL if the sets are alike. What must be forgotten comes first, to make room. */
static struct rp_kept *first_difference(const struct rp_kept_set *known, const struct rp_kept_set *wanted,
                                        bool *forgets)
{
    if (known == wanted)
        return NULL;
    *forgets = true;
    for (size_t i = 0; i < count_of(known); i++)
        if (!find(wanted, known->members[i]->name))
            return known->members[i];
    *forgets = false;
    for (size_t i = 0; i < count_of(wanted); i++)
        if (find(known, wanted->members[i]->name) != wanted->members[i])
            return wanted->members[i];
    return NULL;
}

/* ---- Telling the daemon ---- */

static void send_change(struct rp_exchange *exchange)
{
    const struct rp_keeper *keeper = RP_CONTAINER(exchange, struct rp_keeper, exchange);
    struct rp_kept *kept = keeper->subject;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    if (keeper->forgets) {
        Rowpipe__Name name = ROWPIPE__NAME__INIT;
        name.name = kept->name;
        request.kind_case = ROWPIPE__REQUEST__KIND_FORGET;
        request.forget = &name;
        rp_exchange_open(exchange, &request, NULL);
        return;
    }

    Rowpipe__Array array = rp_array_message(kept->type, &kept->shape);
    Rowpipe__Operand operand = ROWPIPE__OPERAND__INIT;
    operand.name = kept->name;
    operand.array = &array;
    operand.fortran = kept->fortran;
    request.kind_case = ROWPIPE__REQUEST__KIND_KEEP;
    request.keep = &operand;
    struct rp_walk payload;
    rp_walk_init_bytes(&payload, kept->data, kept->size);
    rp_exchange_open(exchange, &request, &payload);
}

static void change_concluded(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    (void)status;
    struct rp_keeper *keeper = RP_CONTAINER(exchange, struct rp_keeper, exchange);
    if (exchange->error.code == RP_OK) {
        assign(&keeper->known, keeper->next);
        assign(&keeper->aim, NULL);
    } else {
        keeper->refused = true;
        keeper->refusal = exchange->error;
        rp_error_prefix(&keeper->refusal, "cannot %s @%s: ", keeper->forgets ? "forget" : "keep",
                        keeper->subject->name);
    }
    assign(&keeper->next, NULL);
}

bool rp_keeper_is_settled(struct rp_keeper *keeper, struct rp_kept_set *set)
{
    if (keeper->exchange.phase != RP_IDLE)
        return false;
    if (keeper->refused && keeper->aim == set)
        return true;
    struct rp_kept *subject = keeper->subject = first_difference(keeper->known, set, &keeper->forgets);
    if (!subject) {
        assign(&keeper->known, set); /* so that the next job finds them alike at a glance */
        return true;
    }

    assign(&keeper->aim, set);
    keeper->next = without(keeper->known, subject->name, &keeper->refusal);
    keeper->refused = !keeper->next;
    if (keeper->refused)
        return true;
    if (!keeper->forgets)
        add(keeper->next, subject);
    rp_exchange_start(&keeper->exchange);
    return false;
}

static void clear_refusal(struct rp_keeper *keeper)
{
    if (keeper->refused)
        assign(&keeper->aim, NULL);
    keeper->refused = false;
}

bool rp_keeper_check(struct rp_keeper *keeper, const struct rp_kept_set *set, struct rp_error *error)
{
    bool forgets;
    if (!first_difference(keeper->known, set, &forgets))
        return true;
    clear_refusal(keeper);
    *error = keeper->refusal;
    return false;
}

void rp_keeper_forget_daemon(struct rp_keeper *keeper)
{
    assign(&keeper->known, NULL);
    clear_refusal(keeper);
}

void rp_keeper_init(struct rp_keeper *keeper, rowpipe_connection *connection)
{
    static const struct rp_exchange_type changing = {.send = send_change, .concluded = change_concluded};
    rp_exchange_init(&keeper->exchange, &changing, connection);
}

void rp_keeper_destroy(struct rp_keeper *keeper)
{
    rp_kept_set_drop(keeper->current);
    rp_kept_set_drop(keeper->known);
    rp_kept_set_drop(keeper->next);
    rp_kept_set_drop(keeper->aim);
}

/* ---- The caller's side ---- */

/* Queues like a job that has this set, behind the jobs that have older ones, and ends when its turn comes. */
struct barrier {
    struct rp_exchange exchange;
    struct rp_kept_set *set;
};

static bool barrier_is_ready(struct rp_exchange *exchange)
{
    return rp_keeper_is_settled(&exchange->connection->keeper,
                                RP_CONTAINER(exchange, struct barrier, exchange)->set);
}

static void end_barrier(struct rp_exchange *exchange)
{
    struct rp_error outcome = {.code = RP_OK};
    rp_keeper_check(&exchange->connection->keeper, RP_CONTAINER(exchange, struct barrier, exchange)->set,
                    &outcome);
    rp_exchange_end(exchange, &outcome);
}

static void barrier_concluded(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    (void)status;
    rp_exchange_retry(exchange);
}

static bool bring_about(rowpipe_connection *connection, struct rp_kept_set *set, unsigned retries,
                        struct rp_error *error)
{
    static const struct rp_exchange_type waiting = {
        .is_ready = barrier_is_ready,
        .send = end_barrier,
        .concluded = barrier_concluded,
    };
    struct barrier barrier = {.set = set};
    rp_exchange_init(&barrier.exchange, &waiting, connection);
    barrier.exchange.retries = RP_RETRIES - retries;
    rp_exchange_start(&barrier.exchange);
    rp_connection_advance(connection);
    rp_connection_wait(&barrier.exchange);
    *error = barrier.exchange.error;
    return error->code == RP_OK;
}

static struct rp_kept_set *add_copy(const struct rp_kept_set *from, const rowpipe_operand *operand,
                                    struct rp_error *error)
{
    struct rp_kept head = {0};
    if (!rp_import_operand(operand, head.name, &head.shape, &head.size, error))
        return NULL;
    if (!operand->array.data && head.size) {
        rp_error_set(error, RP_INVALID, "the operand \"%s\": its data is NULL", head.name);
        return NULL;
    }
    struct rp_kept *kept = malloc(sizeof *kept + head.size);
    if (!kept) {
        rp_error_set(error, RP_FAILED, "out of memory for an operand of %s", rp_bytes_text(head.size).text);
        return NULL;
    }
    *kept = head;
    kept->type = (enum rp_type)operand->array.type;
    kept->fortran = operand->array.fortran;
    if (kept->size)
        memcpy(kept->data, operand->array.data, kept->size);

    struct rp_kept_set *set = without(from, kept->name, error);
    if (set)
        add(set, kept);
    else
        free(kept);
    return set;
}

bool rowpipe_keep(rowpipe_connection *connection, const rowpipe_operand *operand, rowpipe_error *error)
{
    struct rp_error failure;
    struct rp_kept_set *set = add_copy(connection->keeper.current, operand, &failure);
    const bool done = set && bring_about(connection, set, RP_RETRIES, &failure);
    if (done)
        assign(&connection->keeper.current, set);
    else
        rp_export_error(&failure, error);
    rp_kept_set_drop(set);
    return done;
}

bool rowpipe_forget(rowpipe_connection *connection, const char *name, rowpipe_error *error)
{
    struct rp_keeper *keeper = &connection->keeper;
    struct rp_error failure;
    struct rp_kept_set *set = NULL;
    if (name && find(keeper->current, name))
        set = without(keeper->current, name, &failure);
    else
        rp_error_set(&failure, RP_INVALID, "no operand \"%.80s\" is kept", name ? name : "");
    if (!set) {
        rp_export_error(&failure, error);
        return false;
    }
    rp_kept_set_drop(keeper->current);
    keeper->current = set;
    /* This only gives the daemon its memory back soon. One that is lost has forgotten by itself. */
    rp_crew_hang_up(connection);
    if (connection->state == RP_READY)
        bring_about(connection, set, 0, &failure);
    return true;
}
