/* The threads of a stripe pool, each with a session of its own. They dial when there is a range to take. */
#pragma once

#include "client/lib/striping/stripe_pool.h"

/* Makes a pool with as many of `count` workers as the system allows, and NULL if it allows none. They use the
 * daemons and the token of `home`, which becomes the fallback. */
struct rp_stripe_pool *rp_workers_start(struct rp_session *home, unsigned count);

/* Joins the threads, and frees the pool with its striped jobs. */
void rp_workers_stop(struct rp_stripe_pool *pool);

/* In the child of a fork: fails the striped jobs, and frees what it safely can of the parent's pool. */
void rp_workers_abandon(struct rp_stripe_pool *pool);

/* A session that dials the daemon `number` places after the one that `home` uses. NULL if memory is short. */
struct rp_session *rp_worker_session_open(const struct rp_client_channel *home, unsigned number);

/* With its jobs. NULL is harmless. */
void rp_worker_session_close(struct rp_session *session);
