/* One client's side of the wire protocol: what it has sent, what it is owed, and its jobs. connection.c moves
 * the bytes. */
#pragma once

#include "daemon/net/auth.h"
#include "daemon/net/outbox.h"

struct rp_peer {
    struct rp_client client;
    struct rp_auth *auth;
    enum rp_transport transport;
    struct rp_channel channel;
    struct rp_decoder decoder;
    struct rp_outbox outbox;
    bool authenticated; /* its hello has been accepted */
    unsigned version;   /* of the wire, as agreed in the hello */
    bool may_pause;     /* a job has said so, and some job or reply is still outstanding */
    bool closing;       /* the connection waits only for the devices to finish with its jobs */
};
