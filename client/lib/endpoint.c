#include "client/lib/endpoint.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/tls.h"

const char *rp_option_or(const char *option, const char *variable)
{
    const char *value = getenv(variable);
    return option ? option : value && *value ? value : NULL;
}

/* A host that cannot be found fails when it is dialled, so that another daemon may serve. */
static bool add(struct rp_endpoints *endpoints, const char *text, const char *ca_file, struct rp_error *error)
{
    struct rp_endpoint *endpoint = &endpoints->each[endpoints->count++];
    struct rp_address *address = &endpoint->address;
    if (!text)
        return rp_fail(error, RP_INVALID, "address %zu is NULL", endpoints->count);
    if (!rp_address_parse(text, address, error))
        return false;
    if (address->transport == RP_UNIX)
        return true;
    if (address->transport == RP_HTTP)
        return rp_fail(error, RP_INVALID,
                       "%s is for HTTP clients, such as curl; connect to unix:, tcp: or tls:", address->text);
    if (address->transport == RP_TLS && !endpoints->tls &&
        !rp_tls_create_context(&endpoints->tls, ca_file, error))
        return false;
    endpoint->tls = endpoints->tls;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    endpoint->lookup_failure = getaddrinfo(address->host, address->port, &hints, &endpoint->hosts);
    return true;
}

static bool add_all(struct rp_endpoints *endpoints, const char *const *texts, size_t count,
                    const char *ca_file, struct rp_error *error)
{
    if (count > ROWPIPE_MAX_ADDRESSES)
        return rp_fail(error, RP_LIMIT, "there are too many addresses; ROWPIPE_MAX_ADDRESSES is %d",
                       ROWPIPE_MAX_ADDRESSES);
    if (!(endpoints->each = calloc(count ? count : 1, sizeof *endpoints->each)))
        return rp_out_of_memory(error);
    for (size_t i = 0; i < count; i++)
        if (!add(endpoints, texts[i], ca_file, error))
            return false;
    if (count)
        return true;
    endpoints->count = 1;
    endpoints->each->is_default = true;
    return rp_address_default(&endpoints->each->address, error);
}

static bool add_listed(struct rp_endpoints *endpoints, const char *list, const char *ca_file,
                       struct rp_error *error)
{
    const char *texts[ROWPIPE_MAX_ADDRESSES + 1];
    size_t count = 0;
    char *copy = strdup(list ? list : "");
    if (!copy)
        return rp_out_of_memory(error);
    for (char *text = list ? copy : NULL; text && count <= ROWPIPE_MAX_ADDRESSES;) {
        texts[count++] = text + strspn(text, " ");
        if ((text = (char *)rp_address_separator(text)))
            *text++ = '\0';
    }
    const bool added = add_all(endpoints, texts, count, ca_file, error);
    free(copy);
    return added;
}

bool rp_endpoints_init(struct rp_endpoints *endpoints, const rowpipe_connect_options *options,
                       struct rp_error *error)
{
    const char *ca_file = rp_option_or(options->ca_file, "ROWPIPE_CA_FILE");
    if (options->address && options->address_count)
        return rp_fail(error, RP_INVALID, "both address and addresses are set");
    if (options->address_count && !options->addresses)
        return rp_fail(error, RP_INVALID, "address_count is set, but addresses is NULL");
    if (options->address)
        return add_all(endpoints, &options->address, 1, ca_file, error);
    if (options->address_count)
        return add_all(endpoints, options->addresses, options->address_count, ca_file, error);
    return add_listed(endpoints, rp_option_or(NULL, "ROWPIPE_ADDRESS"), ca_file, error);
}

void rp_endpoints_destroy(struct rp_endpoints *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++)
        if (endpoints->each[i].hosts)
            freeaddrinfo(endpoints->each[i].hosts);
    free(endpoints->each);
    SSL_CTX_free(endpoints->tls);
}
