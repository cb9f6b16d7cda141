/* A connection's bytes: a socket that never blocks, with TLS or with passed descriptors. */
#pragma once

#include <openssl/types.h>
#include <sys/uio.h>

#include "common/error.h"

/* A read stops at a passed descriptor, so a client that keeps the rules has at most two unclaimed. */
#define RP_MAX_DESCRIPTORS 4

struct rp_channel {
    int socket;
    SSL *tls;            /* or NULL */
    bool read_must_send; /* TLS cannot go on reading until the socket takes more */
    int descriptors[RP_MAX_DESCRIPTORS];
    unsigned descriptor_count;
};

/* What a read or a write returns in place of a count. */
enum { RP_CHANNEL_ENDED = -1, RP_CHANNEL_LOST = -2 };

/* Both return 0 if they would block. On RP_CHANNEL_LOST, `error` tells why. */
ssize_t rp_channel_read(struct rp_channel *channel, void *data, size_t size, struct rp_error *error);

/* After a short write, the next must begin with the same amount of the same vector, though its bytes may
 * differ. */
ssize_t rp_channel_write(struct rp_channel *channel, struct iovec *vectors, size_t count);

/* There is something to read that polling the socket would not show. */
bool rp_channel_holds_bytes(const struct rp_channel *channel);

/* What stands in place of a descriptor: none was sent, or the daemon had no number free to receive it. */
enum { RP_NO_DESCRIPTOR = -1, RP_DESCRIPTOR_LOST = -2 };

/* The oldest that has come, which is then the caller's. */
int rp_channel_take_descriptor(struct rp_channel *channel);
void rp_channel_drop_descriptors(struct rp_channel *channel);

void rp_channel_close(struct rp_channel *channel);
