/* Listening sockets: made from addresses, or inherited from whoever started the daemon. */
#pragma once

#include "daemon/config.h"

/* Those configured, and as many inherited. */
#define RP_MAX_ENDPOINTS (2 * RP_MAX_LISTENERS)

struct rp_endpoint {
    int socket;
    /* For a Unix socket of the daemon's own making. */
    struct sockaddr_un path;
    int lock; /* held for as long as the path is this daemon's; otherwise -1 */
    bool made_file;
};

struct rp_endpoints {
    struct rp_endpoint each[RP_MAX_ENDPOINTS];
    size_t count;
};

/* Refuses what rp_endpoints_open would refuse without trying. */
bool rp_endpoints_check(const struct rp_addresses *addresses, struct rp_error *error);

/* Takes the sockets of systemd's socket activation, and opens the addresses. With neither, it opens the
 * user's own socket. Close them after a failure too. */
bool rp_endpoints_open(struct rp_endpoints *endpoints, const struct rp_addresses *addresses,
                       struct rp_error *error);

void rp_endpoints_close(struct rp_endpoints *endpoints);
