/* The byte stream to the daemon. Nothing here waits. */
#pragma once

#include <sys/uio.h>

#include "client/lib/transport/endpoint.h"
#include "client/lib/transport/tls.h"

struct rp_socket {
    int descriptor; /* -1 while closed */
    const struct rp_client_endpoint *endpoint;
    struct addrinfo *trying; /* which of its hosts is being dialled */
    bool answered;           /* the last dial was accepted, whatever followed */
    struct rp_tls tls;
};

enum rp_dial {
    RP_DIAL_DONE,
    RP_DIAL_PENDING, /* call again when the descriptor is ready or, if there is none, in a moment */
    RP_DIAL_FAILED,
};

enum rp_dial rp_socket_dial(struct rp_socket *socket, struct rp_error *error);
void rp_socket_close(struct rp_socket *socket);

/* Whether it waits for room on its own account: to finish dialling, or to flush. */
bool rp_socket_wants_to_write(const struct rp_socket *socket);

/* Passes on what rp_socket_send has taken and still holds. False if the stream is over. */
bool rp_socket_flush(struct rp_socket *socket, struct rp_error *error);

/* Both return the bytes moved, 0 if they would have to wait, or -1 if the stream is over. The descriptor
 * `passed`, unless it is -1, goes with the first byte. */
ssize_t rp_socket_send(struct rp_socket *socket, struct iovec *vectors, size_t count, int passed,
                       struct rp_error *error);
ssize_t rp_socket_receive(struct rp_socket *socket, void *space, size_t size, struct rp_error *error);
