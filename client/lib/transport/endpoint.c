#include "client/lib/transport/endpoint.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/transport/tls.h"

const char *rp_option_or(const char *option, const char *variable)
{
    const char *value = getenv(variable);
    return option ? option : value && *value ? value : NULL;
}

/* A host that cannot be found fails when it is dialled, so that another daemon may serve. */
static bool add(struct rp_client_endpoints *endpoints, const char *text, const char *ca_file,
                struct rp_error *error)
{
    struct rp_client_endpoint *endpoint = &endpoints->each[endpoints->count++];
    struct rp_address *address = &endpoint->address;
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

static size_t count_listed(const char *list)
{
    size_t count = 1;
    while (list && (list = rp_address_separator(list))) {
        list++;
        count++;
    }
    return count;
}

static bool add_listed(struct rp_client_endpoints *endpoints, const char *list, const char *ca_file,
                       struct rp_error *error)
{
    char *copy = strdup(list);
    bool added = copy || rp_out_of_memory(error);
    for (char *text = copy, *next; added && text; text = next) {
        if ((next = (char *)rp_address_separator(text)))
            *next++ = '\0';
        added = add(endpoints, text + strspn(text, " "), ca_file, error);
    }
    free(copy);
    return added;
}

bool rp_endpoints_init(struct rp_client_endpoints *endpoints, const rowpipe_connect_options *options,
                       struct rp_error *error)
{
    const char *list = rp_option_or(options->address, "ROWPIPE_ADDRESS");
    const size_t count = count_listed(list);
    if (count > ROWPIPE_MAX_ADDRESSES)
        return rp_fail(error, RP_LIMIT, "there are too many addresses; ROWPIPE_MAX_ADDRESSES is %d",
                       ROWPIPE_MAX_ADDRESSES);
    if (!(endpoints->each = calloc(count, sizeof *endpoints->each)))
        return rp_out_of_memory(error);
    if (list)
        return add_listed(endpoints, list, rp_option_or(options->ca_file, "ROWPIPE_CA_FILE"), error);
    endpoints->count = 1;
    endpoints->each->is_default = true;
    return rp_address_default(&endpoints->each->address, error);
}

void rp_endpoints_destroy(struct rp_client_endpoints *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++)
        if (endpoints->each[i].hosts)
            freeaddrinfo(endpoints->each[i].hosts);
    free(endpoints->each);
    SSL_CTX_free(endpoints->tls);
}
