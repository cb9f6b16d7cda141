#include "daemon/net/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"
#include "daemon/log.h"

#define FIRST_INHERITED 3
#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

static bool system_failure(struct rp_error *error)
{
    return rp_fail(error, RP_FAILED, "%s", strerror(errno));
}

/* Nothing proves who a peer is, so only this machine may be one. */
static bool check_local(const struct sockaddr *address, struct rp_error *error)
{
    bool local = address->sa_family == AF_UNIX;
    if (address->sa_family == AF_INET)
        local = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    else if (address->sa_family == AF_INET6)
        local = IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return local || rp_fail(error, RP_INVALID,
                            "only loopback addresses are allowed, since clients are not authenticated");
}

static struct addrinfo *resolve(const struct rp_address *address, struct rp_error *error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    const int failure = getaddrinfo(address->host, address->port, &hints, &found);
    if (failure) {
        rp_error_set(error, RP_INVALID, "%s", gai_strerror(failure));
        return NULL;
    }
    if (check_local(found->ai_addr, error))
        return found;
    freeaddrinfo(found);
    return NULL;
}

static bool bind_tcp(struct rp_endpoint *endpoint, const struct rp_address *address, struct rp_error *error)
{
    struct addrinfo *found = resolve(address, error);
    if (!found)
        return false;
    endpoint->socket = socket(found->ai_family, SOCKET_TYPE, 0);
    const bool bound = (endpoint->socket >= 0 &&
                        setsockopt(endpoint->socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                        bind(endpoint->socket, found->ai_addr, found->ai_addrlen) == 0) ||
                       system_failure(error);
    freeaddrinfo(found);
    return bound;
}

struct lock_path {
    char text[sizeof(struct sockaddr_un) + sizeof ".lock"];
};

static struct lock_path lock_path(const struct sockaddr_un *path)
{
    struct lock_path lock;
    snprintf(lock.text, sizeof lock.text, "%s.lock", path->sun_path);
    return lock;
}

static bool take_lock(struct rp_endpoint *endpoint, struct rp_error *error)
{
    for (;;) {
        const int lock =
            open(lock_path(&endpoint->path).text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (lock < 0)
            return system_failure(error);
        struct stat file;
        const bool locked = flock(lock, LOCK_EX | LOCK_NB) == 0 && fstat(lock, &file) == 0;
        /* A daemon that was just stopping may have removed the file under us. */
        if (locked && file.st_nlink) {
            endpoint->lock = lock;
            return true;
        }
        close(lock);
        if (!locked)
            return rp_fail(error, RP_FAILED, "another daemon is using it");
    }
}

/* Clears the path of a socket that a killed daemon left, and of nothing else. */
static bool remove_stale(const struct sockaddr_un *path, struct rp_error *error)
{
    struct stat file;
    if (lstat(path->sun_path, &file) != 0)
        return true;
    if (!S_ISSOCK(file.st_mode))
        return rp_fail(error, RP_INVALID, "a file that is no socket is in the way");
    const int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe < 0)
        return system_failure(error);
    const bool stale =
        connect(probe, (const struct sockaddr *)path, sizeof *path) != 0 && errno == ECONNREFUSED;
    close(probe);
    if (!stale)
        return rp_fail(error, RP_FAILED, "another program is using it");
    return unlink(path->sun_path) == 0 || system_failure(error);
}

static bool bind_unix(struct rp_endpoint *endpoint, const struct rp_address *address, struct rp_error *error)
{
    endpoint->path = address->local;
    if (!take_lock(endpoint, error) || !remove_stale(&endpoint->path, error))
        return false;
    /* The file takes the socket's mode, so it is never open to others, even for a moment. */
    endpoint->socket = socket(AF_UNIX, SOCKET_TYPE, 0);
    endpoint->made_file =
        endpoint->socket >= 0 && fchmod(endpoint->socket, 0600) == 0 &&
        bind(endpoint->socket, (struct sockaddr *)&endpoint->path, sizeof endpoint->path) == 0;
    return endpoint->made_file || system_failure(error);
}

/* Logs the address that the socket really has, which tells the port that 0 picked. */
static bool announce(const struct rp_endpoint *endpoint, struct rp_error *error)
{
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage room;
    } address = {.room = {0}};
    socklen_t size = sizeof address;
    if (getsockname(endpoint->socket, &address.any, &size) != 0)
        return system_failure(error);
    if (!check_local(&address.any, error))
        return false;

    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (address.any.sa_family == AF_UNIX)
        rp_log(RP_INFO, "listening on unix:%s", address.local.sun_path);
    else if (getnameinfo(&address.any, size, host, sizeof host, port, sizeof port,
                         NI_NUMERICHOST | NI_NUMERICSERV) == 0)
        rp_log(RP_INFO,
               address.any.sa_family == AF_INET6 ? "listening on tcp:[%s]:%s" : "listening on tcp:%s:%s",
               host, port);
    return true;
}

static struct rp_endpoint *add(struct rp_endpoints *endpoints, int socket)
{
    struct rp_endpoint *endpoint = &endpoints->each[endpoints->count++];
    *endpoint = (struct rp_endpoint){.socket = socket, .lock = -1};
    return endpoint;
}

static bool cannot_listen(const struct rp_address *address, struct rp_error *error)
{
    rp_error_prefix(error, "cannot listen on %s: ", address->text);
    return false;
}

static bool open_address(struct rp_endpoints *endpoints, const struct rp_address *address,
                         struct rp_error *error)
{
    struct rp_endpoint *endpoint = add(endpoints, -1);
    return ((address->transport == RP_UNIX ? bind_unix : bind_tcp)(endpoint, address, error) &&
            (listen(endpoint->socket, SOMAXCONN) == 0 || system_failure(error)) &&
            announce(endpoint, error)) ||
           cannot_listen(address, error);
}

static bool open_default(struct rp_endpoints *endpoints, struct rp_error *error)
{
    struct rp_address address;
    if (!rp_address_default(&address, error))
        return false;
    struct sockaddr_un path = address.local;
    const char *folder = dirname(path.sun_path);
    struct stat file;
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || lstat(folder, &file) != 0)
        return rp_fail(error, RP_FAILED, "%s: %s", folder, strerror(errno));
    if (file.st_uid != geteuid())
        return rp_fail(error, RP_FAILED, "%s belongs to another user; choose an address with --listen",
                       folder);
    return open_address(endpoints, &address, error);
}

static uint64_t count_in_environment(const char *name)
{
    const char *text = getenv(name);
    uint64_t count;
    return text && rp_parse_count(text, &count) ? count : 0;
}

static bool inherit(struct rp_endpoints *endpoints, struct rp_error *error)
{
    if (count_in_environment("LISTEN_PID") != (uint64_t)getpid())
        return true;
    const uint64_t count = count_in_environment("LISTEN_FDS");
    if (count > RP_MAX_LISTENERS)
        return rp_fail(error, RP_INVALID, "LISTEN_FDS may be at most %d", RP_MAX_LISTENERS);
    for (int socket = FIRST_INHERITED; socket < FIRST_INHERITED + (int)count; socket++) {
        if (!announce(add(endpoints, socket), error)) {
            rp_error_prefix(error, "cannot listen on inherited descriptor %d: ", socket);
            return false;
        }
    }
    return true;
}

bool rp_endpoints_check(const struct rp_addresses *addresses, struct rp_error *error)
{
    for (const struct rp_address *address = addresses->each; address < addresses->each + addresses->count;
         address++) {
        if (address->transport != RP_TCP)
            continue;
        struct addrinfo *found = resolve(address, error);
        if (!found)
            return cannot_listen(address, error);
        freeaddrinfo(found);
    }
    return true;
}

bool rp_endpoints_open(struct rp_endpoints *endpoints, const struct rp_addresses *addresses,
                       struct rp_error *error)
{
    endpoints->count = 0;
    if (!inherit(endpoints, error))
        return false;
    for (size_t i = 0; i < addresses->count; i++)
        if (!open_address(endpoints, &addresses->each[i], error))
            return false;
    return endpoints->count || open_default(endpoints, error);
}

void rp_endpoints_close(struct rp_endpoints *endpoints)
{
    while (endpoints->count) {
        const struct rp_endpoint *endpoint = &endpoints->each[--endpoints->count];
        if (endpoint->made_file)
            unlink(endpoint->path.sun_path);
        if (endpoint->socket >= 0)
            close(endpoint->socket);
        if (endpoint->lock >= 0) {
            unlink(lock_path(&endpoint->path).text);
            close(endpoint->lock);
        }
    }
}
