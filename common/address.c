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
    address->transport = RP_UNIX;
    address->local.sun_family = AF_UNIX;
    memcpy(address->local.sun_path, path, length);
    return true;
}

static bool parse_tcp(const char *host, struct rp_address *address, struct rp_error *error)
{
    const char *colon = strrchr(host, ':');
    uint64_t port;
    if (!colon || !rp_parse_count(colon + 1, &port) || port > UINT16_MAX)
        return rp_fail(error, RP_INVALID, "it must end in a port from 0 to 65535, as in tcp:localhost:7411");
    size_t length = (size_t)(colon - host);
    if (length >= 2 && host[0] == '[' && colon[-1] == ']') {
        host++;
        length -= 2;
    }
    if (length == 0 || length >= sizeof address->host)
        return rp_fail(error, RP_INVALID, "its host must have 1 to %zu bytes", sizeof address->host - 1);
    address->transport = RP_TCP;
    memcpy(address->host, host, length);
    snprintf(address->port, sizeof address->port, "%hu", (unsigned short)port);
    return true;
}

bool rp_address_parse(const char *text, struct rp_address *address, struct rp_error *error)
{
    memset(address, 0, sizeof *address);
    snprintf(address->text, sizeof address->text, "%s", text);
    bool parsed;
    if (!strncmp(text, "unix:", 5))
        parsed = parse_unix(text + 5, address, error);
    else if (!strncmp(text, "tcp:", 4))
        parsed = parse_tcp(text + 4, address, error);
    else
        parsed = rp_fail(error, RP_INVALID, "it must be unix:PATH or tcp:HOST:PORT");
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
