#include "client/lib/transport/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/socket.h>

#include "common/util.h"

/* Enough to spread a system call's cost, and little enough to stay in cache. */
#define BACKLOG_BYTES ((size_t)8 * SSL3_RT_MAX_PACKET_SIZE)

/* Empties the thread's queue of errors, which the caller's own use of OpenSSL shares. */
static const char *take_reason(void)
{
    const unsigned long cause = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(cause) ? strerror(ERR_GET_REASON(cause)) : ERR_reason_error_string(cause);
    ERR_clear_error();
    return reason ? reason : "OpenSSL gave no reason";
}

bool rp_tls_create_context(SSL_CTX **made, const char *ca_file, struct rp_error *error)
{
    ERR_clear_error();
    SSL_CTX *context = *made = SSL_CTX_new(TLS_client_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) ||
        (!ca_file && !SSL_CTX_set_default_verify_paths(context)))
        return rp_fail(error, RP_FAILED, "cannot set up TLS: %s", take_reason());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* Frames tell when a stream was cut short, so TLS need not. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    return !ca_file || SSL_CTX_load_verify_file(context, ca_file) ||
           rp_fail(error, RP_INVALID, "cannot read the authorities in %s: %s", ca_file, take_reason());
}

/* Only a name is announced to the server: SNI forbids an address. */
static bool expect_host(SSL *session, const char *host)
{
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) ||
           (SSL_set1_host(session, host) && SSL_set_tlsext_host_name(session, host));
}

bool rp_tls_begin(struct rp_tls *tls, SSL_CTX *context, int descriptor, const char *host,
                  struct rp_error *error)
{
    BIO *records;
    ERR_clear_error();
    tls->session = SSL_new(context);
    if (!tls->session || !expect_host(tls->session, host) || !SSL_set_rfd(tls->session, descriptor) ||
        !BIO_new_bio_pair(&records, BACKLOG_BYTES, &tls->backlog, 1))
        return rp_fail(error, RP_FAILED, "cannot set up TLS: %s", take_reason());
    SSL_set0_wbio(tls->session, records);
    SSL_set_connect_state(tls->session);
    return true;
}

void rp_tls_end(struct rp_tls *tls)
{
    SSL_free(tls->session);
    BIO_free(tls->backlog);
    *tls = (struct rp_tls){0};
}

/* Interprets a failed call on the session: 0 to wait, or -1 with an error. */
static int explain(const struct rp_tls *tls, int returned, struct rp_error *error)
{
    const int system_cause = errno, cause = SSL_get_error(tls->session, returned);
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return 0;
    const char *reason = take_reason();
    const long verdict = SSL_get_verify_result(tls->session);
    if (verdict != X509_V_OK)
        rp_error_set(error, RP_DENIED, "its certificate is not trusted: %s",
                     X509_verify_cert_error_string(verdict));
    else if (cause == SSL_ERROR_SSL)
        rp_error_set(error, RP_PROTOCOL, "TLS failed: %s", reason);
    else
        rp_error_set(error, RP_UNAVAILABLE, "%s",
                     cause == SSL_ERROR_SYSCALL ? strerror(system_cause) : "the daemon closed it");
    return -1;
}

int rp_tls_flush(struct rp_tls *tls, struct rp_error *error)
{
    while (rp_tls_has_backlog(tls)) {
        char *records;
        const int size = BIO_nread0(tls->backlog, &records);
        const ssize_t sent = send(SSL_get_rfd(tls->session), records, (size_t)size, MSG_NOSIGNAL);
        if (sent < 0 && errno == EAGAIN)
            return 0;
        if (sent < 0) {
            rp_error_set(error, RP_UNAVAILABLE, "%s", strerror(errno));
            return -1;
        }
        BIO_nread(tls->backlog, &records, (int)sent);
    }
    return 1;
}

int rp_tls_shake_hands(struct rp_tls *tls, struct rp_error *error)
{
    ERR_clear_error();
    const int returned = SSL_do_handshake(tls->session);
    if (returned == 1)
        return 1; /* its last message leaves with the hello */
    if (explain(tls, returned, error) == 0)
        return rp_tls_flush(tls, error) < 0 ? -1 : 0;
    rp_tls_flush(tls, &(struct rp_error){0}); /* the alert, so that the daemon can log why */
    return -1;
}

/* Each record is filled across vectors, or a head and every short run would cost one of its own. */
ssize_t rp_tls_send(struct rp_tls *tls, const struct iovec *vectors, size_t count, struct rp_error *error)
{
    const int flushed = rp_tls_flush(tls, error);
    if (flushed <= 0)
        return flushed;
    ERR_clear_error();
    const struct iovec *end = vectors + count;
    size_t taken = 0, offset = 0;
    while (vectors < end &&
           BIO_ctrl_get_write_guarantee(SSL_get_wbio(tls->session)) >= SSL3_RT_MAX_PACKET_SIZE) {
        uint8_t record[SSL3_RT_MAX_PLAIN_LENGTH];
        size_t size = 0, written;
        while (vectors < end && size < sizeof record) {
            const size_t part = rp_min(vectors->iov_len - offset, sizeof record - size);
            memcpy(record + size, (const uint8_t *)vectors->iov_base + offset, part);
            size += part;
            offset += part;
            if (offset == vectors->iov_len) {
                vectors++;
                offset = 0;
            }
        }
        if (size && !SSL_write_ex(tls->session, record, size, &written)) {
            rp_error_set(error, RP_UNAVAILABLE, "TLS failed: %s", take_reason());
            return -1;
        }
        taken += size;
    }
    return rp_tls_flush(tls, error) < 0 ? -1 : (ssize_t)taken;
}

ssize_t rp_tls_receive(struct rp_tls *tls, void *space, size_t size, struct rp_error *error)
{
    size_t received;
    ERR_clear_error();
    return SSL_read_ex(tls->session, space, size, &received) ? (ssize_t)received : explain(tls, 0, error);
}

bool rp_tls_has_backlog(const struct rp_tls *tls)
{
    return tls->backlog && BIO_ctrl_pending(tls->backlog) > 0;
}

bool rp_tls_has_unread(const struct rp_tls *tls)
{
    return tls->session && SSL_pending(tls->session) > 0;
}
