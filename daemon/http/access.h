/* Access checks for HTTP requests. */
#pragma once

#include "daemon/http/answer.h"
#include "daemon/net/auth.h"

/* The request has a good bearer token, or the daemon has none. */
bool rp_check_bearer(struct rp_auth *auth, struct MHD_Connection *connection, struct rp_refusal *refusal);

/* No browser sent it on behalf of another origin's page. Any page may POST to any address without asking
 * first. */
bool rp_check_origin(struct rp_auth *auth, struct MHD_Connection *connection, struct rp_refusal *refusal);

/* NULL if the request has none. */
static inline const char *rp_request_header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}
