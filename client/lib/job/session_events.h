/* The two halves of one turn of a session's event loop: a channel's own, with the jobs' deadlines added. */
#pragma once

#include "client/lib/job/session.h"

/* As rp_channel_await. */
int rp_session_await(struct rp_session *session, int wakeup, uint64_t deadline_ns);

/* Receives, ends the jobs that have expired, and sends. */
void rp_session_handle(struct rp_session *session, int events);
