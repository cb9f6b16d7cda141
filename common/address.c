#include "common/address.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/text.h"

static bool parse_unix(const char *path, struct rp_address *address, struct rp_error *error)
{
    const size_t length = strlen(path), longest = sizeof address->local.sun_path - 1;
    if (length == 0 || length > longest)
        return rp_fail(error, RP_INVALID, "a socket's path must have 1 to %zu bytes, not %zu", longest,
                       length);
    address->local.sun_family = AF_UNIX;
    memcpy(address->local.sun_path, path, length);
    return true;
}

static bool parse_host(const char *host, struct rp_address *address, struct rp_error *error)
{
    const char *colon = strrchr(host, ':');
    uint64_t port;
    if (!colon || !rp_parse_count(colon + 1, &port) || port > UINT16_MAX)
        return rp_fail(error, RP_INVALID, "it must end in a port from 0 to 65535, as in tcp:localhost:7411");
    if (*host == '/')
        return rp_fail(error, RP_INVALID, "write it with no slashes, as in tcp:localhost:7411");
    if (strchr(host, ','))
        return rp_fail(error, RP_INVALID, "its host has a comma; each address needs its own tcp: or tls:");
    size_t length = (size_t)(colon - host);
    if (length >= 2 && host[0] == '[' && colon[-1] == ']') {
        host++;
        length -= 2;
    }
    if (length == 0 || length >= sizeof address->host)
        return rp_fail(error, RP_INVALID, "its host must have 1 to %zu bytes", sizeof address->host - 1);
    memcpy(address->host, host, length);
    snprintf(address->port, sizeof address->port, "%hu", (unsigned short)port);
    return true;
}

const char *rp_transport_name(enum rp_transport transport)
{
    static const char *const names[] = {"unix", "tcp", "tls", "http"};
    return names[transport];
}

/* What follows the transport and its colon, or NULL if the text begins with none. */
static const char *skip_transport(const char *text, unsigned *transport)
{
    char scheme[8] = "";
    const char *colon = strchr(text, ':');
    snprintf(scheme, sizeof scheme, "%.*s", colon ? (int)(colon - text) : 0, text);
    return colon && rp_parse_choice(scheme, "unix|tcp|tls|http", transport) ? colon + 1 : NULL;
}

bool rp_address_has_transport(const char *text)
{
    return skip_transport(text, &(unsigned){0}) != NULL;
}

const char *rp_address_separator(const char *list)
{
    const char *comma = strchr(list, ',');
    while (comma && !rp_address_has_transport(comma + 1 + strspn(comma + 1, " ")))
        comma = strchr(comma + 1, ',');
    return comma;
}

bool rp_address_parse(const char *text, struct rp_address *address, struct rp_error *error)
{
    memset(address, 0, sizeof *address);
    snprintf(address->text, sizeof address->text, "%s", text);
    unsigned transport;
    const char *rest = skip_transport(text, &transport);
    bool parsed =
        rest || rp_fail(error, RP_INVALID,
                        "it must be unix:PATH, tcp:HOST:PORT, tls:HOST:PORT or, to listen, http:HOST:PORT");
    if (parsed) {
        address->transport = (enum rp_transport)transport;
        parsed = (transport == RP_UNIX ? parse_unix : parse_host)(rest, address, error);
    }
    if (!parsed)
        rp_error_prefix(error, "bad address \"%s\": ", address->text);
    return parsed;
}

bool rp_address_default(struct rp_address *address, struct rp_error *error)
{
    char text[PATH_MAX];
    const char *folder = getenv("XDG_RUNTIME_DIR");
    if (folder && *folder)
        snprintf(text, sizeof text, "unix:%s/rowpipe.sock", folder);
    else
        snprintf(text, sizeof text, "unix:/tmp/rowpipe-%u/rowpipe.sock", (unsigned)geteuid());
    return rp_address_parse(text, address, error);
}
