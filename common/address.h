/* Addresses, as both programs spell them: unix:PATH, tcp:HOST:PORT, tls:HOST:PORT and, to listen only,
 * http:HOST:PORT. */
#pragma once

#include <sys/un.h>

#include "common/error.h"

enum rp_transport { RP_UNIX, RP_TCP, RP_TLS, RP_HTTP };

/* "tls" */
const char *rp_transport_name(enum rp_transport transport);

struct rp_address {
    enum rp_transport transport;
    struct sockaddr_un local; /* RP_UNIX */
    char host[256], port[6];  /* the others; an IPv6 host has lost its brackets */
    char text[280];           /* as it was written */
};

bool rp_address_parse(const char *text, struct rp_address *address, struct rp_error *error);

/* The user's own socket: rowpipe.sock in $XDG_RUNTIME_DIR, or else in /tmp/rowpipe-UID. Anyone could have
 * made the latter folder, so the daemon checks who owns it, and the client who answers. */
bool rp_address_default(struct rp_address *address, struct rp_error *error);

/* Whether it begins as an address does. */
bool rp_address_has_transport(const char *text);

/* The comma that ends a list's first address, or NULL. Only one that a transport follows does, so a socket's
 * path may hold commas. */
const char *rp_address_separator(const char *list);
