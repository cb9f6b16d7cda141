#include "daemon/net/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/base/log.h"

static bool cannot_listen(const char *where, struct rp_error *error)
{
    rp_error_prefix(error, "cannot listen on %s: ", where);
    return false;
}

/* Also checks that the credentials are enough for what it finds. */
static struct addrinfo *resolve(const struct rp_address *address, const struct rp_credentials *credentials,
                                struct rp_error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    const int failure = getaddrinfo(address->host, address->port, &hints, &found);
    if (failure) {
        rp_error_set(error, RP_INVALID, "%s", gai_strerror(failure));
        return NULL;
    }
    if (rp_credentials_cover(credentials, address->transport, found->ai_addr, error))
        return found;
    freeaddrinfo(found);
    return NULL;
}

static bool bind_port(struct rp_endpoint *endpoint, const struct rp_address *address,
                      const struct rp_credentials *credentials, struct rp_error *error)
{
    struct addrinfo *found = resolve(address, credentials, error);
    if (!found)
        return false;
    endpoint->socket = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const bool bound = (endpoint->socket >= 0 &&
                        setsockopt(endpoint->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                        bind(endpoint->socket, found->ai_addr, found->ai_addrlen) == 0) ||
                       rp_system_failure(error);
    freeaddrinfo(found);
    return bound;
}

/* Finds and logs the address that the socket really has, which tells the port that 0 picked. */
static bool announce(struct rp_endpoint *endpoint, struct rp_error *error)
{
    socklen_t size = sizeof endpoint->address;
    if (getsockname(endpoint->socket, &endpoint->address.any, &size) != 0)
        return rp_system_failure(error);
    const sa_family_t family = endpoint->address.any.sa_family;
    if (family == AF_UNIX && endpoint->transport == RP_TCP)
        endpoint->transport = RP_UNIX;

    const char *scheme = rp_transport_name(endpoint->transport);
    char host[64] = "", port[8] = "";
    if (family == AF_UNIX) {
        snprintf(endpoint->text, sizeof endpoint->text, "%s:%.108s", scheme,
                 endpoint->address.local.sun_path);
    } else {
        getnameinfo(&endpoint->address.any, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
        snprintf(endpoint->text, sizeof endpoint->text, family == AF_INET6 ? "%s:[%s]:%s" : "%s:%s:%s",
                 scheme, host, port);
    }
    rp_log(RP_INFO, "listening on %s", endpoint->text);
    return true;
}

static struct rp_endpoint *add(struct rp_endpoints *endpoints, enum rp_transport transport,
                               struct rp_error *error)
{
    if (endpoints->count == RP_MAX_ENDPOINTS) {
        rp_error_set(error, RP_INVALID, "there may be at most %d listening sockets", RP_MAX_ENDPOINTS);
        return NULL;
    }
    struct rp_endpoint *endpoint = &endpoints->each[endpoints->count++];
    *endpoint = (struct rp_endpoint){.transport = transport, .socket = -1, .file.lock = -1};
    return endpoint;
}

bool rp_endpoints_adopt(struct rp_endpoints *endpoints, enum rp_transport transport, int socket, int lock,
                        struct rp_error *error)
{
    if (transport > RP_HTTP || sd_is_socket(socket, AF_UNSPEC, SOCK_STREAM, true) <= 0)
        return rp_fail(error, RP_INVALID, "the inherited descriptor %d is no listening stream socket",
                       socket);
    struct rp_endpoint *endpoint = add(endpoints, transport, error);
    if (!endpoint)
        return false;
    endpoint->socket = socket;
    endpoint->file = (struct rp_socket_file){.lock = lock, .made = lock >= 0};
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    if (lock >= 0)
        fcntl(lock, F_SETFD, FD_CLOEXEC);
    return announce(endpoint, error);
}

static bool open_address(struct rp_endpoints *endpoints, const struct rp_address *address,
                         const struct rp_config *config, const struct rp_credentials *credentials,
                         struct rp_error *error)
{
    struct rp_endpoint *endpoint = add(endpoints, address->transport, error);
    if (!endpoint)
        return false;
    endpoint->address.local = address->local;
    const bool bound = address->transport == RP_UNIX
                           ? rp_socket_file_make(&endpoint->file, &address->local, config->socket_group,
                                                 &endpoint->socket, error)
                           : bind_port(endpoint, address, credentials, error);
    return (bound && (listen(endpoint->socket, SOMAXCONN) == 0 || rp_system_failure(error)) &&
            announce(endpoint, error)) ||
           cannot_listen(address->text, error);
}

/* A unit's FileDescriptorName tells what a socket is for. */
static bool inherit(struct rp_endpoints *endpoints, struct rp_error *error)
{
    char **names = NULL;
    const int count = sd_listen_fds_with_names(true, &names);
    bool good = count >= 0 ||
                rp_fail(error, RP_INVALID, "cannot take the sockets of LISTEN_FDS: %s", strerror(-count));
    for (int i = 0; i < count; i++) {
        const enum rp_transport transport = !strcmp(names[i], "http")  ? RP_HTTP
                                            : !strcmp(names[i], "tls") ? RP_TLS
                                                                       : RP_TCP;
        good = good && rp_endpoints_adopt(endpoints, transport, SD_LISTEN_FDS_START + i, -1, error);
        free(names[i]);
    }
    free(names);
    return good;
}

static bool any_takes_jobs(const struct rp_endpoints *endpoints)
{
    for (size_t i = 0; i < endpoints->count; i++)
        if (endpoints->each[i].transport != RP_HTTP)
            return true;
    return false;
}

bool rp_endpoints_open(struct rp_endpoints *endpoints, const struct rp_config *config,
                       const struct rp_credentials *credentials, struct rp_error *error)
{
    if (!inherit(endpoints, error))
        return false;
    for (size_t i = 0; i < config->listen.count; i++)
        if (!open_address(endpoints, &config->listen.each[i], config, credentials, error))
            return false;
    struct rp_address own;
    return any_takes_jobs(endpoints) ||
           (rp_address_default(&own, error) && rp_socket_folder_make(&own.local, error) &&
            open_address(endpoints, &own, config, credentials, error));
}

bool rp_endpoints_check(const struct rp_config *config, const struct rp_credentials *credentials,
                        struct rp_error *error)
{
    for (size_t i = 0; i < config->listen.count; i++) {
        const struct rp_address *address = &config->listen.each[i];
        if (address->transport == RP_UNIX)
            continue;
        struct addrinfo *found = resolve(address, credentials, error);
        if (!found)
            return cannot_listen(address->text, error);
        freeaddrinfo(found);
    }
    return !*config->socket_group || rp_find_group(config->socket_group, &(gid_t){0}, error);
}

bool rp_endpoints_covered(const struct rp_endpoints *endpoints, const struct rp_credentials *credentials,
                          struct rp_error *error)
{
    for (const struct rp_endpoint *endpoint = endpoints->each; endpoint < endpoints->each + endpoints->count;
         endpoint++)
        if (!rp_credentials_cover(credentials, endpoint->transport, &endpoint->address.any, error))
            return cannot_listen(endpoint->text, error);
    return true;
}

void rp_endpoints_close(struct rp_endpoints *endpoints)
{
    while (endpoints->count) {
        const struct rp_endpoint *endpoint = &endpoints->each[--endpoints->count];
        rp_socket_file_remove(&endpoint->file, &endpoint->address.local);
        if (endpoint->socket >= 0)
            close(endpoint->socket);
    }
}
