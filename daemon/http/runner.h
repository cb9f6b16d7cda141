/* The engine's front end for one HTTP request.
 *
 * The job lives on an I/O thread, since the HTTP thread blocks on its socket and could not receive the
 * engine's messages. The HTTP thread passes it each piece of the body, and waits while that is copied into a
 * slot. Results go to a spool as soon as they come, so a client that is slow to read holds none of the
 * pool. */
#pragma once

#include "daemon/http/context.h"
#include "daemon/http/form.h"
#include "daemon/http/query.h"
#include "daemon/http/result.h"

struct rp_runner;

/* Everything given must last until it is closed. Returns NULL only for want of memory. */
struct rp_runner *rp_runner_make(struct rp_http *http, int socket, const struct rp_query *query,
                                 const struct rp_form_parts *parts, struct rp_result *result);

/* Opens the job. `streams` tells whether it can take the input's samples as they come. After any failure, all
 * that is left is to close it. */
bool rp_runner_open(struct rp_runner *runner, bool *streams, struct rp_error *error);

/* If it streams: the next of the input's bytes, which are the caller's again when it returns. */
bool rp_runner_feed(struct rp_runner *runner, const uint8_t *data, size_t size, struct rp_error *error);

/* Waits for the whole result. If it does not stream, every part must now have its samples. */
bool rp_runner_finish(struct rp_runner *runner, struct rp_error *error);

/* Cancels the job if it is still open, waits until the devices have finished with it, and frees the
 * runner. */
void rp_runner_close(struct rp_runner *runner);
