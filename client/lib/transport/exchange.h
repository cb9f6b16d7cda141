/* An exchange is a request and its replies: a job, the sharing of a region, the keeping of an operand, or a
 * query. This file decides which exchange sends next, and when a failure is retried. Each attempt has its own
 * id.
 *
 *     IDLE --> HELD --> ACTIVE --> IDLE           Only jobs, and what must queue with them, are held.
 *               ^                   |
 *               +---- BACKOFF <-----+--> DELEGATED --> IDLE        Other exchanges do the work.
 */
#pragma once

#include "client/lib/transport/cursor.h"
#include "client/lib/transport/outbox.h"
#include "common/list.h"
#include "proto/frame.h"

#define RP_RETRIES 3

struct rp_exchange;

struct rp_exchange_type {
    /* Jobs have this, and count against the daemon's max_jobs. False keeps it held, and those behind it. */
    bool (*is_ready)(struct rp_exchange *exchange);
    /* Optional. Whether its request names this region, which must then stay shared until that has left. */
    bool (*uses_region)(struct rp_exchange *exchange, uint64_t number);
    /* Its turn: it fills the outbox, or concludes. The first turn must call rp_exchange_open. */
    void (*send)(struct rp_exchange *exchange);
    /* Optional. Takes any reply but a status. False means that the daemon broke the wire's rules. */
    bool (*receive)(struct rp_exchange *exchange, const Rowpipe__Reply *reply, struct rp_error *error);
    /* The payload that it routed has arrived. */
    void (*receive_payload)(struct rp_exchange *exchange);
    /* The attempt is over, as `error` tells, and the exchange is idle: it may retry, start anew or be freed.
     * If it was opened and has no status, the daemon may still be at work on it. */
    void (*concluded)(struct rp_exchange *exchange, const Rowpipe__Status *status);
};

enum rp_phase { RP_IDLE, RP_HELD, RP_ACTIVE, RP_BACKOFF, RP_DELEGATED };

struct rp_exchange {
    const struct rp_exchange_type *type;
    struct rp_exchanges *exchanges;
    enum rp_phase phase;
    struct rp_link link, turn;
    uint64_t id;
    bool opened; /* the daemon may know of this attempt */
    unsigned retries;
    uint64_t due_ns;
    struct rp_error error; /* how the last attempt ended */
    bool worth_retrying;
    bool awaits_room; /* behind other jobs' volumes, so its retries are not counted */
};

/* The exchanges that share a socket. */
struct rp_exchanges {
    struct rp_client_outbox *outbox;
    size_t max_message_bytes;             /* from the welcome */
    struct rp_link held, active, backoff; /* the third is sorted by due_ns */
    struct rp_link turns;                 /* the active that have something to send */
    struct rp_exchange *sender;           /* whose turn the outbox holds */
    unsigned active_jobs;
    uint64_t last_id;
    uint64_t retries; /* of all exchanges so far */
};

void rp_exchange_init(struct rp_exchange *exchange, const struct rp_exchange_type *type,
                      struct rp_exchanges *exchanges);
void rp_exchange_start(struct rp_exchange *exchange);

/* Puts the attempt's first request in the outbox, with a payload or NULL. If that is too long, it concludes
 * and returns false. */
bool rp_exchange_open(struct rp_exchange *exchange, Rowpipe__Request *request,
                      const struct rp_cursor *payload);
void rp_exchange_want_turn(struct rp_exchange *exchange);

/* Both end the attempt: with the daemon's status, or without one. */
void rp_exchange_conclude(struct rp_exchange *exchange, const Rowpipe__Status *status);
void rp_exchange_end(struct rp_exchange *exchange, const struct rp_error *error);

/* The pause that follows this many retries. */
unsigned rp_retry_pause_ms(unsigned retries);

/* Starts again after a pause, if the error is worth another try and one is left. */
void rp_exchange_retry(struct rp_exchange *exchange);

void rp_status_to_error(const Rowpipe__Status *status, struct rp_error *error);

void rp_exchanges_init(struct rp_exchanges *exchanges, struct rp_client_outbox *outbox);

/* Whether any is held or active, and so needs the daemon now. */
bool rp_exchanges_are_pending(const struct rp_exchanges *exchanges);

/* When the next retry is due, or UINT64_MAX. */
uint64_t rp_exchanges_due_ns(const struct rp_exchanges *exchanges);
void rp_exchanges_wake(struct rp_exchanges *exchanges);

/* Lets the next in line fill the empty outbox. False if none wants to. */
bool rp_exchanges_give_turn(struct rp_exchanges *exchanges, unsigned max_jobs);

/* Whether the first held exchange names this region. */
bool rp_exchanges_need_region_next(struct rp_exchanges *exchanges, uint64_t number);

/* Whether an active exchange that may name regions has yet to send its request. */
bool rp_exchanges_have_unsent_job(struct rp_exchanges *exchanges);

/* NULL unless the id is open. */
struct rp_exchange *rp_exchanges_find(struct rp_exchanges *exchanges, uint64_t id);

/* Ends the attempts of all that are pending. */
void rp_exchanges_end(struct rp_exchanges *exchanges, const struct rp_error *error);
