#include "daemon/net/channel.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"

/* A client's side of a handshake takes about 2 KiB. */
#define MAX_HANDSHAKE_BYTES (16 * RP_KIB)

/* TLS yields one record at a time. One read decrypts at most this much before it returns. */
#define MAX_TLS_READ (512 * RP_KIB)

static ssize_t lost(struct rp_error *error)
{
    rp_error_set(error, RP_CANCELLED, "the client went away");
    return RP_CHANNEL_LOST;
}

static void keep_descriptors(struct rp_channel *channel, struct msghdr *message)
{
    const unsigned before = channel->descriptor_count;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
            int descriptor;
            memcpy(&descriptor, CMSG_DATA(part) + at, sizeof descriptor);
            if (channel->descriptor_count < RP_MAX_DESCRIPTORS)
                channel->descriptors[channel->descriptor_count++] = descriptor;
            else
                close(descriptor);
        }
    }
    if ((message->msg_flags & MSG_CTRUNC) && channel->descriptor_count == before &&
        before < RP_MAX_DESCRIPTORS)
        channel->descriptors[channel->descriptor_count++] = RP_DESCRIPTOR_LOST;
}

static ssize_t read_plain(struct rp_channel *channel, void *data, size_t size, struct rp_error *error)
{
    struct iovec space = {data, size};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {
        .msg_iov = &space, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    const ssize_t got = recvmsg(channel->socket, &message, MSG_CMSG_CLOEXEC);
    if (got < 0)
        return errno == EAGAIN ? 0 : lost(error);
    keep_descriptors(channel, &message);
    return got ? got : RP_CHANNEL_ENDED;
}

static ssize_t read_tls(struct rp_channel *channel, uint8_t *data, size_t size, struct rp_error *error)
{
    size_t got = 0, part;
    ERR_clear_error();
    while (got < rp_min(size, MAX_TLS_READ) && SSL_read_ex(channel->tls, data + got, size - got, &part))
        got += part;
    const int cause = got >= rp_min(size, MAX_TLS_READ) ? SSL_ERROR_NONE : SSL_get_error(channel->tls, 0);
    channel->read_must_send = cause == SSL_ERROR_WANT_WRITE;

    if (cause == SSL_ERROR_SYSCALL)
        return lost(error);
    if (cause == SSL_ERROR_SSL) {
        const char *reason = ERR_reason_error_string(ERR_peek_error());
        rp_error_set(error, RP_PROTOCOL, "TLS failed: %s", reason ? reason : "no reason was given");
        return RP_CHANNEL_LOST;
    }
    if (!SSL_is_init_finished(channel->tls) &&
        BIO_number_read(SSL_get_rbio(channel->tls)) > MAX_HANDSHAKE_BYTES) {
        rp_error_set(error, RP_LIMIT, "a TLS handshake may take at most 16 KiB");
        return RP_CHANNEL_LOST;
    }
    return cause == SSL_ERROR_ZERO_RETURN && !got ? RP_CHANNEL_ENDED : (ssize_t)got;
}

ssize_t rp_channel_read(struct rp_channel *channel, void *data, size_t size, struct rp_error *error)
{
    return channel->tls ? read_tls(channel, data, size, error) : read_plain(channel, data, size, error);
}

static ssize_t write_tls(SSL *tls, const struct iovec *vectors, size_t count)
{
    size_t written = 0, part;
    ERR_clear_error();
    for (const struct iovec *vector = vectors; vector < vectors + count; vector++) {
        for (size_t at = 0; at < vector->iov_len; at += part, written += part)
            if (!SSL_write_ex(tls, (uint8_t *)vector->iov_base + at, vector->iov_len - at, &part))
                return SSL_get_error(tls, 0) == SSL_ERROR_WANT_WRITE ? (ssize_t)written : RP_CHANNEL_LOST;
    }
    return (ssize_t)written;
}

ssize_t rp_channel_write(struct rp_channel *channel, struct iovec *vectors, size_t count)
{
    if (channel->tls)
        return SSL_is_init_finished(channel->tls) ? write_tls(channel->tls, vectors, count) : RP_CHANNEL_LOST;
    const ssize_t written =
        sendmsg(channel->socket, &(struct msghdr){.msg_iov = vectors, .msg_iovlen = count}, MSG_NOSIGNAL);
    return written >= 0 ? written : errno == EAGAIN ? 0 : RP_CHANNEL_LOST;
}

bool rp_channel_holds_bytes(const struct rp_channel *channel)
{
    return channel->tls &&
           (SSL_pending(channel->tls) || (SSL_get_shutdown(channel->tls) & SSL_RECEIVED_SHUTDOWN));
}

int rp_channel_take_descriptor(struct rp_channel *channel)
{
    if (!channel->descriptor_count)
        return RP_NO_DESCRIPTOR;
    const int descriptor = channel->descriptors[0];
    memmove(channel->descriptors, channel->descriptors + 1, --channel->descriptor_count * sizeof(int));
    return descriptor;
}

void rp_channel_drop_descriptors(struct rp_channel *channel)
{
    while (channel->descriptor_count)
        if (channel->descriptors[--channel->descriptor_count] >= 0)
            close(channel->descriptors[channel->descriptor_count]);
}

void rp_channel_close(struct rp_channel *channel)
{
    if (channel->tls && SSL_is_init_finished(channel->tls))
        SSL_shutdown(channel->tls); /* sends close_notify, and waits for no answer */
    SSL_free(channel->tls);
    rp_channel_drop_descriptors(channel);
    close(channel->socket);
}
