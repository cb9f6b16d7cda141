/* The daemons that a connection may dial. Nothing here changes once it is made, so all threads share it. */
#pragma once

#include <netdb.h>
#include <openssl/types.h>

#include "client/lib/rowpipe.h"
#include "common/address.h"

struct rp_client_endpoint {
    struct rp_address address;
    bool is_default;        /* so another user might be listening there */
    struct addrinfo *hosts; /* what a TCP address stands for; NULL with `lookup_failure` */
    int lookup_failure;
    SSL_CTX *tls;
};

struct rp_client_endpoints {
    struct rp_client_endpoint *each;
    size_t count;
    SSL_CTX *tls;
};

/* From the options, or else the environment. It waits for hosts' names. Destroy it even after a failure. */
bool rp_endpoints_init(struct rp_client_endpoints *endpoints, const rowpipe_connect_options *options,
                       struct rp_error *error);
void rp_endpoints_destroy(struct rp_client_endpoints *endpoints);

static inline const struct rp_client_endpoint *rp_endpoint_after(const struct rp_client_endpoints *endpoints,
                                                                 const struct rp_client_endpoint *endpoint,
                                                                 size_t steps)
{
    return &endpoints->each[((size_t)(endpoint - endpoints->each) + steps) % endpoints->count];
}

/* NULL if there is no option, and the variable is unset or empty. */
const char *rp_option_or(const char *option, const char *variable);
