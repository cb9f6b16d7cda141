/* Listening sockets: made from addresses, or inherited from whoever started the daemon. */
#pragma once

#include "daemon/net/auth.h"
#include "daemon/net/socket_file.h"

/* Those configured, and as many inherited. */
#define RP_MAX_ENDPOINTS (2 * RP_MAX_LISTENERS)

struct rp_endpoint {
    enum rp_transport transport;
    int socket;
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage room;
    } address;
    char text[160];
    struct rp_socket_file file; /* for a Unix socket that the daemon made itself */
};

struct rp_endpoints {
    struct rp_endpoint each[RP_MAX_ENDPOINTS];
    size_t count;
};

/* Refuses what rp_endpoints_open would refuse without trying. */
bool rp_endpoints_check(const struct rp_config *config, const struct rp_credentials *credentials,
                        struct rp_error *error);

/* Takes the sockets of systemd's socket activation, and opens the configured addresses. If none of them takes
 * jobs, it opens the user's own socket. Close them after a failure too. */
bool rp_endpoints_open(struct rp_endpoints *endpoints, const struct rp_config *config,
                       const struct rp_credentials *credentials, struct rp_error *error);

/* Takes a socket that is already listening, and the lock on its path, or -1. */
bool rp_endpoints_adopt(struct rp_endpoints *endpoints, enum rp_transport transport, int socket, int lock,
                        struct rp_error *error);

/* Whether the credentials are enough for all that are open. */
bool rp_endpoints_covered(const struct rp_endpoints *endpoints, const struct rp_credentials *credentials,
                          struct rp_error *error);

void rp_endpoints_close(struct rp_endpoints *endpoints);
