#include "client/lib/memory/kept_operands.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/transport/convert.h"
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

struct rp_kept_set *rp_kept_set_with(const struct rp_kept_set *from, const rowpipe_operand *operand,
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

struct rp_kept_set *rp_kept_set_without(const struct rp_kept_set *from, const char *name,
                                        struct rp_error *error)
{
    if (name && find(from, name))
        return without(from, name, error);
    rp_error_set(error, RP_INVALID, "no operand \"%.80s\" is kept", name ? name : "");
    return NULL;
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
    const struct rp_kept_operands *operands = RP_CONTAINER(exchange, struct rp_kept_operands, exchange);
    struct rp_kept *kept = operands->subject;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    if (operands->forgets) {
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
    struct rp_cursor payload;
    rp_cursor_init_bytes(&payload, kept->data, kept->size);
    rp_exchange_open(exchange, &request, &payload);
}

static void change_concluded(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    (void)status;
    struct rp_kept_operands *operands = RP_CONTAINER(exchange, struct rp_kept_operands, exchange);
    if (exchange->error.code == RP_OK) {
        assign(&operands->known, operands->next);
        assign(&operands->target, NULL);
    } else {
        operands->refused = true;
        operands->refusal = exchange->error;
        rp_error_prefix(&operands->refusal, "cannot %s @%s: ", operands->forgets ? "forget" : "keep",
                        operands->subject->name);
    }
    assign(&operands->next, NULL);
}

bool rp_kept_operands_is_settled(struct rp_kept_operands *operands, struct rp_kept_set *set)
{
    if (operands->exchange.phase != RP_IDLE)
        return false;
    if (operands->refused && operands->target == set)
        return true;
    struct rp_kept *subject = operands->subject = first_difference(operands->known, set, &operands->forgets);
    if (!subject) {
        assign(&operands->known, set); /* so that the next job needs to compare only pointers */
        return true;
    }

    assign(&operands->target, set);
    operands->next = without(operands->known, subject->name, &operands->refusal);
    operands->refused = !operands->next;
    if (operands->refused)
        return true;
    if (!operands->forgets)
        add(operands->next, subject);
    rp_exchange_start(&operands->exchange);
    return false;
}

static void clear_refusal(struct rp_kept_operands *operands)
{
    if (operands->refused)
        assign(&operands->target, NULL);
    operands->refused = false;
}

bool rp_kept_operands_check(struct rp_kept_operands *operands, const struct rp_kept_set *set,
                            struct rp_error *error)
{
    bool forgets;
    if (!first_difference(operands->known, set, &forgets))
        return true;
    clear_refusal(operands);
    *error = operands->refusal;
    return false;
}

void rp_kept_operands_forget_daemon(struct rp_kept_operands *operands)
{
    assign(&operands->known, NULL);
    clear_refusal(operands);
}

void rp_kept_operands_init(struct rp_kept_operands *operands, struct rp_exchanges *exchanges)
{
    static const struct rp_exchange_type changing = {.send = send_change, .concluded = change_concluded};
    rp_exchange_init(&operands->exchange, &changing, exchanges);
}

void rp_kept_operands_destroy(struct rp_kept_operands *operands)
{
    rp_kept_set_drop(operands->known);
    rp_kept_set_drop(operands->next);
    rp_kept_set_drop(operands->target);
}
