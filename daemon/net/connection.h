/* One socket, on one I/O thread.
 *
 * It is polled, not made a libuv stream. A stream cannot see a hang-up while its reading is stopped, and
 * queues passed descriptors without bound. */
#pragma once

#include "daemon/net/outbox.h"

struct rp_io_thread;

/* A read stops at a passed descriptor, so a client that keeps the rules has at most two unclaimed. */
#define RP_MOST_DESCRIPTORS 4

struct rp_connection {
    struct rp_client client;
    struct rp_io_thread *thread;
    struct rp_link link;
    int socket;
    uv_poll_t poll;
    int watched; /* libuv's events */
    uv_timer_t stall;

    struct rp_decoder decoder;
    enum { RP_READ_FRAMES, RP_AWAIT_ROOM, RP_READ_PAYLOAD, RP_READ_ENDED } reading;
    bool greeted;
    int descriptors[RP_MOST_DESCRIPTORS];
    unsigned descriptor_count;

    struct rp_outbox outbox;
    bool congested; /* too many replies wait for the peer to read them */
    bool moved;     /* bytes have passed since the stall timer was set */

    bool closing;             /* it waits only for the device to let go of its jobs */
    struct rp_error farewell; /* why */
};

/* Takes the socket, unless memory has run out. Call it on the thread. */
bool rp_connection_open(struct rp_io_thread *thread, int socket);

/* Fails its jobs, tells the peer why, and closes it, now or soon. */
void rp_connection_close(struct rp_connection *connection, const struct rp_error *cause);
