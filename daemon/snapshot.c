/* A snapshot is a run of entries, each a kind, a name and a value, and each of those ends in NUL. After an
 * upgrade a later release reads it, so a kind's meaning must never change. */
#include "daemon/snapshot.h"

#include <argz.h>
#include <errno.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool save_entry(int file, const char *kind, const char *name, const char *value)
{
    return dprintf(file, "%s%c%s%c%s%c", kind, 0, name, 0, value, 0) > 0;
}

static bool save_config(int file, const struct rp_config *config)
{
    bool saved = true;
    for (const char *name = config->given, *value; name && saved;
         name = argz_next(config->given, config->given_bytes, value)) {
        value = name + strlen(name) + 1;
        saved = save_entry(file, "setting", name, value);
    }
    for (size_t i = 0; i < config->presets.count && saved; i++)
        saved = save_entry(file, "preset", config->presets.each[i].name, config->presets.each[i].chain);
    return saved;
}

/* As PEM: the key, the certificate, and then its chain. */
static bool save_tls(int file, SSL_CTX *tls)
{
    BIO *pem = BIO_new(BIO_s_secmem());
    STACK_OF(X509) *chain = NULL;
    bool saved = pem && SSL_CTX_get0_chain_certs(tls, &chain) &&
                 PEM_write_bio_PrivateKey(pem, SSL_CTX_get0_privatekey(tls), NULL, NULL, 0, NULL, NULL) &&
                 PEM_write_bio_X509(pem, SSL_CTX_get0_certificate(tls));
    for (int i = 0; i < sk_X509_num(chain) && saved; i++)
        saved = PEM_write_bio_X509(pem, sk_X509_value(chain, i));
    char *text;
    saved = saved && BIO_write(pem, "", 1) == 1 && BIO_get_mem_data(pem, &text) > 0 &&
            save_entry(file, "tls", "", text);
    BIO_free(pem);
    return saved;
}

static bool save_credentials(int file, const struct rp_credentials *credentials)
{
    for (size_t i = 0; i < credentials->token_count; i++) {
        char hex[2 * RP_DIGEST_BYTES + 1];
        if (!OPENSSL_buf2hexstr_ex(hex, sizeof hex, NULL, credentials->digests[i], RP_DIGEST_BYTES, '\0') ||
            !save_entry(file, "token_sha256", "", hex))
            return false;
    }
    return (!credentials->unencrypted_allowed || save_entry(file, "unencrypted_allowed", "", "")) &&
           (!credentials->tls || save_tls(file, credentials->tls));
}

int rp_snapshot_save(const struct rp_config *config, const struct rp_credentials *credentials,
                     struct rp_error *error)
{
    const int file = memfd_create("rowpipe-snapshot", 0);
    if (file >= 0 && save_config(file, config) && save_credentials(file, credentials))
        return file;
    rp_error_set(error, RP_FAILED, "cannot save the configuration in use: %s", strerror(errno));
    if (file >= 0)
        close(file);
    return -1;
}

/* Its chain is already of operations alone. rp_presets_add would expand again any that a preset hides. */
static bool load_preset(struct rp_presets *presets, const char *name, const char *chain)
{
    if (presets->count == RP_MAX_PRESETS)
        return false;
    struct rp_preset *preset = &presets->each[presets->count++];
    snprintf(preset->name, sizeof preset->name, "%s", name);
    return (preset->chain = strdup(chain)) != NULL;
}

static bool load_token(struct rp_credentials *credentials, const char *hex)
{
    return credentials->token_count < RP_MAX_TOKENS &&
           OPENSSL_hexstr2buf_ex(credentials->digests[credentials->token_count++], RP_DIGEST_BYTES, NULL, hex,
                                 '\0');
}

static bool load_tls(struct rp_credentials *credentials, const char *text)
{
    BIO *pem = BIO_new_mem_buf(text, -1);
    EVP_PKEY *key = pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, NULL) : NULL;
    X509 *certificate = key ? PEM_read_bio_X509(pem, NULL, NULL, NULL) : NULL;
    SSL_CTX *tls = credentials->tls = rp_tls_context_make();
    bool loaded = tls && certificate && SSL_CTX_use_cert_and_key(tls, certificate, key, NULL, true);
    for (X509 *issuer; loaded && (issuer = PEM_read_bio_X509(pem, NULL, NULL, NULL)); X509_free(issuer))
        loaded = SSL_CTX_add1_chain_cert(tls, issuer);
    X509_free(certificate);
    EVP_PKEY_free(key);
    BIO_free(pem);
    return loaded;
}

static bool load_entry(const char *kind, const char *name, const char *value, struct rp_config *config,
                       struct rp_credentials *credentials, struct rp_error *error)
{
    bool loaded = false;
    if (!strcmp(kind, "setting"))
        return rp_config_set(config, name, value, error);
    if (!strcmp(kind, "preset"))
        loaded = load_preset(&config->presets, name, value);
    else if (!strcmp(kind, "token_sha256"))
        loaded = load_token(credentials, value);
    else if (!strcmp(kind, "unencrypted_allowed"))
        loaded = credentials->unencrypted_allowed = true;
    else if (!strcmp(kind, "tls"))
        loaded = load_tls(credentials, value);
    return loaded || rp_fail(error, RP_FAILED, "its entry \"%.40s\" is of no use", kind);
}

static bool load_entries(const char *entries, size_t size, struct rp_config *config,
                         struct rp_credentials *credentials, struct rp_error *error)
{
    if (entries[size - 1] || argz_count(entries, size) % 3)
        return rp_fail(error, RP_FAILED, "it is cut short");
    rp_presets_clear(&config->presets);
    for (const char *kind = entries; kind;) {
        const char *name = argz_next(entries, size, kind), *value = argz_next(entries, size, name);
        if (!load_entry(kind, name, value, config, credentials, error))
            return false;
        kind = argz_next(entries, size, value);
    }
    return true;
}

bool rp_snapshot_load(int descriptor, struct rp_config *config, struct rp_credentials *credentials,
                      struct rp_error *error)
{
    *credentials = (struct rp_credentials){0};
    struct stat file = {0};
    char *entries = fstat(descriptor, &file) == 0
                        ? mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                        : MAP_FAILED;
    const bool loaded = (entries != MAP_FAILED || rp_system_failure(error)) &&
                        rp_config_init(config, error) &&
                        load_entries(entries, (size_t)file.st_size, config, credentials, error);
    if (entries != MAP_FAILED)
        munmap(entries, (size_t)file.st_size);
    close(descriptor);
    if (!loaded)
        rp_error_prefix(error, "cannot take over the configuration from before the restart: ");
    return loaded;
}
