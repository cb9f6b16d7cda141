/* The byte stream to the daemon. Nothing here waits, but for looking up a host's name. */
#pragma once

#include <netdb.h>
#include <sys/uio.h>

#include "common/address.h"

struct rp_socket {
    int descriptor; /* -1 while closed */
    struct rp_address address;
    bool check_owner;                /* the address is the default, where anyone might be listening */
    struct addrinfo *hosts, *trying; /* what a TCP address stands for, and the one being dialled */
};

enum rp_dial {
    RP_DIAL_DONE,
    RP_DIAL_PENDING, /* call again when the descriptor is writable or, if there is none, in a moment */
    RP_DIAL_FAILED,
};

/* NULL means $ROWPIPE_ADDRESS, or else the user's own socket. Destroy it even after a failure. */
bool rp_socket_init(struct rp_socket *socket, const char *address, struct rp_error *error);
void rp_socket_destroy(struct rp_socket *socket);

enum rp_dial rp_socket_dial(struct rp_socket *socket, struct rp_error *error);
void rp_socket_close(struct rp_socket *socket);

/* Both return the bytes moved, 0 if they would have to wait, or -1 if the stream is over. The descriptor
 * `passed`, unless it is -1, goes with the first byte. */
ssize_t rp_socket_send(struct rp_socket *socket, struct iovec *vectors, size_t count, int passed,
                       struct rp_error *error);
ssize_t rp_socket_receive(struct rp_socket *socket, void *space, size_t size, struct rp_error *error);
