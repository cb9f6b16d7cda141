/* The daemon that a command talks to: the one named, the user's own, or a private one for this command alone.
 */
#pragma once

#include <sys/types.h>

#include "client/cli/command/arguments.h"
#include "common/address.h"
#include "common/token.h"

struct daemon {
    struct rp_address address; /* of the one that answered */
    bool has_peers;            /* several were named */
    const char *named;         /* by --connect or the environment, or NULL */
    unsigned stripes;
    char token[RP_LONGEST_TOKEN + 1]; /* from --token-file; empty leaves it to the library */
    const char *ca_file;
    rowpipe_connection *connection;
    pid_t child;     /* of a private daemon; otherwise 0 */
    int socket_path; /* the descriptor that stands for its socket's name */
};

/* Connects as DAEMON_FLAGS say. Close the daemon even if this fails. */
bool daemon_find(struct daemon *daemon, const struct arguments *arguments, struct rp_error *error);

/* The same, but starts a private daemon if none was named and none answers. Call it from the main thread,
 * before there is another. */
bool daemon_find_or_start(struct daemon *daemon, const struct arguments *arguments, struct rp_error *error);

/* One more connection, for the caller to close. */
rowpipe_connection *daemon_connect(const struct daemon *daemon, struct rp_error *error);

/* Whether a private one has, which nothing starts again. */
bool daemon_has_exited(const struct daemon *daemon);

/* If a job failed for want of the private daemon, says how that ended: its address means nothing to a user.
 */
void daemon_explain_loss(struct daemon *daemon, struct rp_error *error);

/* Harmless on a zeroed struct. */
void daemon_close(struct daemon *daemon);
