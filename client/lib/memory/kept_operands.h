/* Kept operands. A set of them never changes, so a job simply holds the set that was current when it was
 * submitted. Before a job is sent, the daemon's set is brought into line with the job's, one operand
 * at a time. That one rule serves a new operand, a lost connection, and a retry that comes after a change. */
#pragma once

#include "client/lib/rowpipe.h"
#include "client/lib/transport/exchange.h"

struct rp_kept;
struct rp_kept_set; /* NULL is empty */

/* What one channel's daemon keeps, and the change that is under way. */
struct rp_kept_operands {
    struct rp_exchange exchange; /* one `keep` or `forget` */
    struct rp_kept_set *known;   /* the daemon's */

    struct rp_kept *subject; /* of the exchange */
    bool forgets;
    struct rp_kept_set *next;   /* what the daemon will have if the exchange succeeds */
    struct rp_kept_set *target; /* what the exchange is a step towards */
    bool refused;               /* it failed, and no job has been told yet */
    struct rp_error refusal;
};

void rp_kept_operands_init(struct rp_kept_operands *operands, struct rp_exchanges *exchanges);
void rp_kept_operands_destroy(struct rp_kept_operands *operands);

struct rp_kept_set *rp_kept_set_hold(struct rp_kept_set *set);
void rp_kept_set_drop(struct rp_kept_set *set);
uint64_t rp_kept_set_bytes(const struct rp_kept_set *set);

/* Both make a new set, which the caller holds. The first copies the operand, and replaces any of its name.
 * The second fails if the set has no such name. */
struct rp_kept_set *rp_kept_set_with(const struct rp_kept_set *from, const rowpipe_operand *operand,
                                     struct rp_error *error);
struct rp_kept_set *rp_kept_set_without(const struct rp_kept_set *from, const char *name,
                                        struct rp_error *error);

/* Takes the next step towards the set. True once the daemon has it, or has refused. */
bool rp_kept_operands_is_settled(struct rp_kept_operands *operands, struct rp_kept_set *set);

/* Fails with the daemon's refusal, if it was one. The next job then tries again. */
bool rp_kept_operands_check(struct rp_kept_operands *operands, const struct rp_kept_set *set,
                            struct rp_error *error);

void rp_kept_operands_forget_daemon(struct rp_kept_operands *operands);
