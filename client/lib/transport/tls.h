/* TLS for the socket. OpenSSL reads the descriptor itself, but writes to a backlog that is sent from here. So
 * it raises no SIGPIPE, and bytes that it has taken are never asked for again. */
#pragma once

#include <openssl/types.h>
#include <sys/uio.h>

#include "common/address.h"

struct rp_tls {
    SSL *session; /* NULL but from rp_tls_begin to rp_tls_end */
    BIO *backlog; /* records that the socket has not yet taken */
};

/* Trusts the authorities in `ca_file` alone, or the system's if that is NULL. Free it even after a failure.
 */
bool rp_tls_create_context(SSL_CTX **made, const char *ca_file, struct rp_error *error);

/* Begins a session on a connected socket, whose peer must prove to be `host`: a name or an IP address. */
bool rp_tls_begin(struct rp_tls *tls, SSL_CTX *context, int descriptor, const char *host,
                  struct rp_error *error);
void rp_tls_end(struct rp_tls *tls);

/* None of these waits. They return 0 where they would have to, and -1 with the bare cause if the session is
 * over. Otherwise the first two give 1, and the others the bytes moved. */
int rp_tls_shake_hands(struct rp_tls *tls, struct rp_error *error);
int rp_tls_flush(struct rp_tls *tls, struct rp_error *error);
ssize_t rp_tls_send(struct rp_tls *tls, const struct iovec *vectors, size_t count, struct rp_error *error);
ssize_t rp_tls_receive(struct rp_tls *tls, void *space, size_t size, struct rp_error *error);

/* What poll cannot see: records still to be flushed, and the rest of one that was received in part. Both are
 * false without a session. */
bool rp_tls_has_backlog(const struct rp_tls *tls);
bool rp_tls_has_unread(const struct rp_tls *tls);
