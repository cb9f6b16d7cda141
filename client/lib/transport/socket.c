#include "client/lib/transport/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/util.h"

/* TCP sizes its own buffers, and stops doing so if they are set. A Unix socket's stays small unless asked. */
#define UNIX_SEND_BUFFER RP_MIB

void rp_socket_close(struct rp_socket *socket)
{
    if (socket->tls.session)
        rp_tls_end(&socket->tls);
    if (socket->descriptor >= 0)
        close(socket->descriptor);
    socket->descriptor = -1;
    socket->trying = NULL;
}

static int open_stream(int family)
{
    return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* These options only tune, so a refusal is no failure. */
static void tune(int descriptor, int level, int option, int value)
{
    setsockopt(descriptor, level, option, &value, sizeof value);
}

static enum rp_dial fail_dial(const struct rp_socket *socket, int cause, struct rp_error *error)
{
    const bool is_ours = cause == EMFILE || cause == ENFILE || cause == EACCES || cause == EPERM;
    rp_error_set(error, is_ours ? RP_FAILED : RP_UNAVAILABLE, "cannot reach a daemon at %s: %s",
                 socket->endpoint->address.text, strerror(cause));
    return RP_DIAL_FAILED;
}

static bool check_owner(const struct rp_socket *socket, struct rp_error *error)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket->descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return rp_fail(error, RP_FAILED, "cannot tell who listens at %s: %s", socket->endpoint->address.text,
                       strerror(errno));
    return peer.uid == geteuid() || peer.uid == 0 ||
           rp_fail(error, RP_FAILED,
                   "the daemon at %s belongs to another user (uid %u); to trust it, name its address",
                   socket->endpoint->address.text, (unsigned)peer.uid);
}

static enum rp_dial dial_unix(struct rp_socket *socket, struct rp_error *error)
{
    const struct sockaddr_un *address = &socket->endpoint->address.local;
    socket->descriptor = open_stream(AF_UNIX);
    if (socket->descriptor < 0 ||
        connect(socket->descriptor, (const struct sockaddr *)address, sizeof *address) != 0) {
        const int cause = errno;
        rp_socket_close(socket);
        /* The listener's backlog is full, and poll cannot tell when it has room again. */
        return cause == EAGAIN ? RP_DIAL_PENDING : fail_dial(socket, cause, error);
    }
    tune(socket->descriptor, SOL_SOCKET, SO_SNDBUF, UNIX_SEND_BUFFER);
    return !socket->endpoint->is_default || check_owner(socket, error) ? RP_DIAL_DONE : RP_DIAL_FAILED;
}

/* Tries the host's addresses in turn. Calling connect again tells how the last attempt went. */
static enum rp_dial dial_tcp(struct rp_socket *socket, struct rp_error *error)
{
    if (!socket->endpoint->hosts) {
        rp_error_set(error, RP_UNAVAILABLE, "cannot find the host of %s: %s", socket->endpoint->address.text,
                     gai_strerror(socket->endpoint->lookup_failure));
        return RP_DIAL_FAILED;
    }
    int cause = 0;
    for (struct addrinfo *host = socket->trying ? socket->trying : socket->endpoint->hosts; host;
         host = host->ai_next) {
        socket->trying = host;
        if (socket->descriptor < 0)
            socket->descriptor = open_stream(host->ai_family);
        if (socket->descriptor >= 0 &&
            (connect(socket->descriptor, host->ai_addr, host->ai_addrlen) == 0 || errno == EISCONN)) {
            tune(socket->descriptor, IPPROTO_TCP, TCP_NODELAY, 1);
            tune(socket->descriptor, SOL_SOCKET, SO_KEEPALIVE, 1);
            return RP_DIAL_DONE;
        }
        cause = errno;
        if (cause == EINPROGRESS || cause == EALREADY)
            return RP_DIAL_PENDING;
        rp_socket_close(socket);
    }
    return fail_dial(socket, cause, error);
}

static enum rp_dial shake_hands(struct rp_socket *socket, struct rp_error *error)
{
    const int outcome = rp_tls_shake_hands(&socket->tls, error);
    if (outcome >= 0)
        return outcome ? RP_DIAL_DONE : RP_DIAL_PENDING;
    rp_error_prefix(error, "no secure connection to %s: ", socket->endpoint->address.text);
    return RP_DIAL_FAILED;
}

enum rp_dial rp_socket_dial(struct rp_socket *socket, struct rp_error *error)
{
    if (socket->tls.session)
        return shake_hands(socket, error);
    const enum rp_transport transport = socket->endpoint->address.transport;
    const enum rp_dial outcome = transport == RP_UNIX ? dial_unix(socket, error) : dial_tcp(socket, error);
    socket->answered = outcome == RP_DIAL_DONE;
    if (!socket->answered || transport != RP_TLS)
        return outcome;
    return rp_tls_begin(&socket->tls, socket->endpoint->tls, socket->descriptor,
                        socket->endpoint->address.host, error)
               ? shake_hands(socket, error)
               : RP_DIAL_FAILED;
}

bool rp_socket_wants_to_write(const struct rp_socket *socket)
{
    return !socket->answered || rp_tls_has_backlog(&socket->tls);
}

/* Passes on the outcome of a transfer, and puts the address before the cause of a failure. */
static ssize_t transferred(const struct rp_socket *socket, ssize_t outcome, struct rp_error *error)
{
    if (outcome < 0)
        rp_error_prefix(error, "lost the connection to %s: ", socket->endpoint->address.text);
    return outcome;
}

static ssize_t fail_transfer(const struct rp_socket *socket, const char *cause, struct rp_error *error)
{
    rp_error_set(error, RP_UNAVAILABLE, "%s", cause);
    return transferred(socket, -1, error);
}

bool rp_socket_flush(struct rp_socket *socket, struct rp_error *error)
{
    return !socket->tls.session || transferred(socket, rp_tls_flush(&socket->tls, error), error) >= 0;
}

ssize_t rp_socket_send(struct rp_socket *socket, struct iovec *vectors, size_t count, int passed,
                       struct rp_error *error)
{
    if (socket->tls.session)
        return transferred(socket, rp_tls_send(&socket->tls, vectors, count, error), error);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed)] = {0};
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = count};
    if (passed >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        header->cmsg_len = CMSG_LEN(sizeof passed);
        memcpy(CMSG_DATA(header), &passed, sizeof passed);
    }
    const ssize_t sent = sendmsg(socket->descriptor, &message, MSG_NOSIGNAL);
    if (sent >= 0)
        return sent;
    return errno == EAGAIN ? 0 : fail_transfer(socket, strerror(errno), error);
}

ssize_t rp_socket_receive(struct rp_socket *socket, void *space, size_t size, struct rp_error *error)
{
    if (socket->tls.session)
        return transferred(socket, rp_tls_receive(&socket->tls, space, size, error), error);
    const ssize_t received = recv(socket->descriptor, space, size, 0);
    if (received == 0)
        return fail_transfer(socket, "the daemon closed it", error);
    if (received > 0)
        return received;
    return errno == EAGAIN ? 0 : fail_transfer(socket, strerror(errno), error);
}
