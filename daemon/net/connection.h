/* One socket, on one I/O thread.
 *
 * It is polled, not made a libuv stream. A stream cannot see a hang-up while its reading is stopped, and
 * queues passed descriptors without bound. */
#pragma once

#include "daemon/net/outbox.h"
#include "daemon/net/patience.h"

struct rp_io_thread;

struct rp_connection {
    struct rp_client client;
    struct rp_io_thread *thread;
    struct rp_link link;
    enum rp_transport transport;
    struct rp_channel channel;
    uv_poll_t poll;
    int watched; /* libuv's events */
    struct rp_patience patience;

    struct rp_decoder decoder;
    enum { RP_READ_FRAMES, RP_AWAIT_ROOM, RP_READ_PAYLOAD, RP_READ_ENDED } reading;
    bool greeted;
    unsigned version; /* of the wire, as the hello settled it */

    struct rp_outbox outbox;
    uint64_t withheld_until_ns; /* an acceptance waits to leave with its job's status; otherwise 0 */
    bool congested;             /* too many replies wait for the peer to read them */
    bool moved;                 /* bytes have passed since its patience was last reviewed */

    bool closing;             /* it waits only for the device to let go of its jobs */
    struct rp_error farewell; /* why */
};

/* Takes the socket, unless memory has run out. Call it on the thread. */
bool rp_connection_open(struct rp_io_thread *thread, int socket, enum rp_transport transport);

/* Does all that can be done now without reading. */
void rp_connection_service(struct rp_connection *connection);

/* Fails its jobs, tells the peer why, and closes it, now or soon. */
void rp_connection_close(struct rp_connection *connection, const struct rp_error *cause);

/* For one that is closing, but whose chunks the device will never give back: sends what it safely can. */
void rp_connection_desert(struct rp_connection *connection);
