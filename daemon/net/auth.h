/* Authentication: the tokens and the TLS certificate. They may be replaced while other threads are using
 * them. */
#pragma once

#include <openssl/types.h>
#include <pthread.h>
#include <sys/socket.h>

#include "daemon/base/config.h"

#define RP_MAX_TOKENS 64
#define RP_DIGEST_BYTES 32

struct rp_credentials {
    /* Only digests are kept: they compare in constant time, and a core dump holds no token. */
    uint8_t digests[RP_MAX_TOKENS][RP_DIGEST_BYTES];
    size_t token_count;
    SSL_CTX *tls; /* or NULL */
    bool unencrypted_allowed;
};

/* With the daemon's options, and no certificate yet. NULL if memory has run out. */
SSL_CTX *rp_tls_context_make(void);

/* Reads the files that the configuration names. Destroy it after a failure too. */
bool rp_credentials_load(struct rp_credentials *credentials, const struct rp_config *config,
                         struct rp_error *error);
void rp_credentials_destroy(struct rp_credentials *credentials);

/* Whether they are enough for a listener of this kind, bound to this address. */
bool rp_credentials_cover(const struct rp_credentials *credentials, enum rp_transport transport,
                          const struct sockaddr *address, struct rp_error *error);

struct rp_auth {
    pthread_mutex_t lock;
    struct rp_credentials credentials;
};

/* Exchanges the credentials in use for the caller's. */
void rp_auth_swap(struct rp_auth *auth, struct rp_credentials *credentials);

/* True if it is one of the tokens, or if there are none. */
bool rp_auth_accepts(struct rp_auth *auth, const char *token);

/* The daemon's side of TLS on this socket, or NULL if memory has run out. */
SSL *rp_auth_start_tls(struct rp_auth *auth, int socket);
