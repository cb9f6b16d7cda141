#include "daemon/net/auth.h"

#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>
#include <string.h>

#include "common/token.h"

static bool add_token(void *context, const char *token, struct rp_error *error)
{
    struct rp_credentials *credentials = context;
    if (credentials->token_count == RP_MAX_TOKENS)
        return rp_fail(error, RP_INVALID, "there may be at most %d tokens", RP_MAX_TOKENS);
    if (strlen(token) < RP_SHORTEST_TOKEN)
        return rp_fail(error, RP_INVALID,
                       "a token needs at least %d characters; \"openssl rand -hex 32\" makes one",
                       RP_SHORTEST_TOKEN);
    return SHA256((const uint8_t *)token, strlen(token), credentials->digests[credentials->token_count++]) ||
           rp_out_of_memory(error);
}

static bool tls_failure(const char *setting, const char *path, struct rp_error *error)
{
    const unsigned long cause = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(cause) ? strerror(ERR_GET_REASON(cause)) : ERR_reason_error_string(cause);
    return rp_fail(error, RP_INVALID, "%s: %s: %s", setting, path, reason ? reason : "OpenSSL cannot use it");
}

SSL_CTX *rp_tls_context_make(void)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
    if (!tls)
        return NULL;
    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    /* The framing detects a truncated stream, so TLS need not. */
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_num_tickets(tls, 0);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_default_passwd_cb_userdata(
        tls, ""); /* a locked key fails, where OpenSSL would ask at the terminal */
    return tls;
}

static bool load_certificate(struct rp_credentials *credentials, const struct rp_config *config,
                             struct rp_error *error)
{
    if (!*config->certificate || !*config->key)
        return rp_fail(error, RP_INVALID, "tls.certificate and tls.key must be set together");
    ERR_clear_error();
    SSL_CTX *tls = credentials->tls = rp_tls_context_make();
    if (!tls)
        return rp_out_of_memory(error);
    if (SSL_CTX_use_certificate_chain_file(tls, config->certificate) != 1)
        return tls_failure("tls.certificate", config->certificate, error);
    if (SSL_CTX_use_PrivateKey_file(tls, config->key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(tls) != 1)
        return tls_failure("tls.key", config->key, error);
    return true;
}

bool rp_credentials_load(struct rp_credentials *credentials, const struct rp_config *config,
                         struct rp_error *error)
{
    *credentials = (struct rp_credentials){.unencrypted_allowed = config->allow_unencrypted};
    return (!*config->token_file || rp_read_tokens(config->token_file, add_token, credentials, error)) &&
           ((!*config->certificate && !*config->key) || load_certificate(credentials, config, error));
}

void rp_credentials_destroy(struct rp_credentials *credentials)
{
    SSL_CTX_free(credentials->tls);
    credentials->tls = NULL;
}

static bool is_local(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return address->sa_family == AF_UNIX;
}

bool rp_credentials_cover(const struct rp_credentials *credentials, enum rp_transport transport,
                          const struct sockaddr *address, struct rp_error *error)
{
    if (transport == RP_TLS && !credentials->tls)
        return rp_fail(error, RP_INVALID, "it needs tls.certificate and tls.key");
    if (is_local(address))
        return true;
    if (!credentials->token_count)
        return rp_fail(error, RP_INVALID, "beyond loopback it needs a token: set access.token_file");
    return transport == RP_TLS || credentials->unencrypted_allowed ||
           rp_fail(error, RP_INVALID,
                   "beyond loopback it needs TLS, unless access.allow_unencrypted_beyond_loopback is yes");
}

void rp_auth_swap(struct rp_auth *auth, struct rp_credentials *credentials)
{
    pthread_mutex_lock(&auth->lock);
    const struct rp_credentials older = auth->credentials;
    auth->credentials = *credentials;
    pthread_mutex_unlock(&auth->lock);
    *credentials = older;
}

bool rp_auth_accepts(struct rp_auth *auth, const char *token)
{
    uint8_t digest[RP_DIGEST_BYTES];
    if (!SHA256((const uint8_t *)token, strlen(token), digest))
        return false;
    pthread_mutex_lock(&auth->lock);
    bool admitted = auth->credentials.token_count == 0;
    for (size_t i = 0; i < auth->credentials.token_count; i++)
        admitted |= CRYPTO_memcmp(digest, auth->credentials.digests[i], sizeof digest) == 0;
    pthread_mutex_unlock(&auth->lock);
    return admitted;
}

SSL *rp_auth_start_tls(struct rp_auth *auth, int socket)
{
    pthread_mutex_lock(&auth->lock);
    SSL *tls = SSL_new(
        auth->credentials.tls); /* it keeps a reference to the context, so a reload does not free it */
    pthread_mutex_unlock(&auth->lock);
    if (!tls || !SSL_set_fd(tls, socket)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_accept_state(tls);
    return tls;
}
