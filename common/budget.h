/* Counts a device's memory against a limit. It allocates nothing, and is thread-safe.
 *
 * What is refused gets RP_LIMIT if it could never fit, and RP_BUSY if others have the room. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "common/error.h"
#include "common/list.h"

enum rp_lifetime {
    RP_FIXED, /* for as long as the device is open */
    RP_KEPT,  /* by a program or an operand */
    RP_LENT,  /* to work that is running, and so worth waiting for */
    RP_LIFETIME_END,
};

struct rp_budget {
    const char *key; /* the setting, for messages */
    uint64_t limit;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t taken[RP_LIFETIME_END];
    uint64_t loans_asked, loans_answered;
    struct rp_link reservations;
};

/* Room that programs and operands may not take, so that a loan of this size is always possible. Loans are
 * served in turn, so all reservations together need only the room of the largest. */
struct rp_reservation {
    struct rp_link link;
    uint64_t bytes; /* 0 while none is made */
};

void rp_budget_init(struct rp_budget *budget, const char *key, uint64_t limit);
void rp_budget_destroy(struct rp_budget *budget);

/* Whether a chain that needs so much would fit if it had the device to itself. */
bool rp_budget_could_hold(struct rp_budget *budget, uint64_t bytes, struct rp_error *error);

/* Waits for loans to return if that would make room, so the caller must hold none. */
bool rp_budget_take(struct rp_budget *budget, uint64_t bytes, enum rp_lifetime lifetime,
                    struct rp_error *error);
/* Takes a loan only if that needs no wait, so the caller may hold others. */
bool rp_budget_try_loan(struct rp_budget *budget, uint64_t bytes);
void rp_budget_give(struct rp_budget *budget, uint64_t bytes, enum rp_lifetime lifetime);

/* Neither waits. Withdrawing one that was not made is harmless. */
bool rp_budget_reserve(struct rp_budget *budget, struct rp_reservation *reservation, uint64_t bytes,
                       struct rp_error *error);
void rp_budget_withdraw(struct rp_budget *budget, struct rp_reservation *reservation);
