/* Kept operands. A set of them never changes, so a job simply holds the set that was current when it was
 * submitted. Before a job is sent, the keeper brings the daemon's set into line with the job's, one operand
 * at a time. That one rule serves a new operand, a lost connection, and a retry that comes after a change. */
#pragma once

#include "client/lib/exchange.h"

struct rp_kept;
struct rp_kept_set; /* NULL is empty */

struct rp_keeper {
    struct rp_exchange exchange; /* one `keep` or `forget` */
    struct rp_kept_set *current; /* the caller's */
    struct rp_kept_set *known;   /* the daemon's */

    struct rp_kept *subject; /* of the exchange */
    bool forgets;
    struct rp_kept_set *next; /* what the daemon will have if the exchange succeeds */
    struct rp_kept_set *aim;  /* what the exchange is a step towards */
    bool refused;             /* it failed, and no job has been told yet */
    struct rp_error refusal;
};

void rp_keeper_init(struct rp_keeper *keeper, rowpipe_connection *connection);
void rp_keeper_destroy(struct rp_keeper *keeper);

struct rp_kept_set *rp_kept_set_hold(struct rp_kept_set *set);
void rp_kept_set_drop(struct rp_kept_set *set);
uint64_t rp_kept_set_bytes(const struct rp_kept_set *set);

/* Takes the next step towards the set. True once the daemon has it, or has refused. */
bool rp_keeper_is_settled(struct rp_keeper *keeper, struct rp_kept_set *set);

/* Fails with the daemon's refusal, if it was one. The next job then tries again. */
bool rp_keeper_check(struct rp_keeper *keeper, const struct rp_kept_set *set, struct rp_error *error);

void rp_keeper_forget_daemon(struct rp_keeper *keeper);
