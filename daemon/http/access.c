#include "daemon/http/access.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#define BEARER "Bearer "

bool rp_check_bearer(struct rp_auth *auth, struct MHD_Connection *connection, struct rp_refusal *refusal)
{
    const char *header = rp_request_header(connection, MHD_HTTP_HEADER_AUTHORIZATION);
    const char *token = header && !strncasecmp(header, BEARER, strlen(BEARER)) ? header + strlen(BEARER) : "";
    return rp_auth_accepts(auth, token + strspn(token, " ")) ||
           rp_fail(&refusal->error, RP_DENIED, *token ? "the token is wrong" : "this needs a bearer token");
}

/* Guards against DNS rebinding: the owner of any other name can point it at this machine, which gives their
 * page the daemon's origin. */
static bool is_address_or_localhost(const char *host)
{
    const bool bracketed = *host == '[';
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host + bracketed, bracketed ? "]" : ":"),
             host + bracketed);
    return !strcasecmp(name, "localhost") ||
           inet_pton(bracketed ? AF_INET6 : AF_INET, name, &(struct in6_addr){0}) == 1;
}

static bool is_origin_of(const char *origin, const char *host)
{
    const char *authority = strstr(origin, "://");
    return authority && host && !strcasecmp(authority + strlen("://"), host);
}

bool rp_check_origin(struct rp_auth *auth, struct MHD_Connection *connection, struct rp_refusal *refusal)
{
    const char *host = rp_request_header(connection, MHD_HTTP_HEADER_HOST);
    const char *origin = rp_request_header(connection, MHD_HTTP_HEADER_ORIGIN);
    const char *site = rp_request_header(connection, "Sec-Fetch-Site");
    if ((site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0) ||
        (origin && !is_origin_of(origin, host)))
        rp_error_set(&refusal->error, RP_DENIED, "a web page from another origin may not use this daemon");
    else if (host && !is_address_or_localhost(host) && rp_auth_accepts(auth, ""))
        rp_error_set(&refusal->error, RP_DENIED,
                     "with no tokens, the daemon answers only to localhost or an IP address, not to "
                     "\"%.80s\"; set access.token_file",
                     host);
    else
        return true;
    refusal->status = MHD_HTTP_FORBIDDEN;
    return false;
}
