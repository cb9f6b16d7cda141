/* The byte stream to the daemon. Nothing here waits, but for looking up a host's name. */
#pragma once

#include <netdb.h>
#include <sys/uio.h>

#include "client/lib/tls.h"
#include "common/address.h"

struct rp_socket {
    int descriptor; /* -1 while closed */
    struct rp_address address;
    bool check_owner;                /* the address is the default, where anyone might be listening */
    struct addrinfo *hosts, *trying; /* what a TCP address stands for, and the one being dialled */
    bool answered;                   /* something took the last call, whatever came of that */
    struct rp_tls tls;
};

enum rp_dial {
    RP_DIAL_DONE,
    RP_DIAL_PENDING, /* call again when the descriptor is ready or, if there is none, in a moment */
    RP_DIAL_FAILED,
};

/* With no address it is the user's own socket, and with no file the system's authorities. Destroy it even
 * after a failure. */
bool rp_socket_init(struct rp_socket *socket, const char *address, const char *ca_file,
                    struct rp_error *error);
void rp_socket_destroy(struct rp_socket *socket);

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
