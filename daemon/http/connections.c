#include "daemon/http/connections.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#define MAX_WITHOUT_JOB 128U

/* Until then, a connection with no request may just be new. */
#define GRACE_NS (1000 * RP_NS_PER_MS)

/* libmicrohttpd drops a connection without a word if it has no memory to start it. */
#define MOST_QUEUED_NS (5000 * RP_NS_PER_MS)

struct tracked_socket {
    struct rp_link link;
    int socket;
    uint64_t idle_since_ns;
};

void rp_http_connections_init(struct rp_http_connections *connections, unsigned most_jobs)
{
    *connections =
        (struct rp_http_connections){.most = most_jobs + MAX_WITHOUT_JOB, .lock = PTHREAD_MUTEX_INITIALIZER};
    rp_list_init(&connections->idle);
}

bool rp_http_connections_make_room(struct rp_http_connections *connections)
{
    if (connections->count < connections->most)
        return true;
    pthread_mutex_lock(&connections->lock);
    RP_LIST_EACH (link, &connections->idle) {
        const struct tracked_socket *entry = RP_CONTAINER(link, struct tracked_socket, link);
        if (rp_now_ns() - entry->idle_since_ns < GRACE_NS)
            break;
        /* If bytes are waiting, it is our thread that is late. */
        if (recv(entry->socket, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) <= 0) {
            shutdown(entry->socket, SHUT_RDWR);
            rp_list_remove(link);
        }
    }
    pthread_mutex_unlock(&connections->lock);
    return false;
}

void rp_http_connections_add(struct rp_http_connections *connections, struct MHD_Daemon *mhd, int socket)
{
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    getpeername(socket, (struct sockaddr *)&peer, &size);
    connections->count++;
    connections->queued++;
    if (MHD_add_connection(mhd, socket, (struct sockaddr *)&peer, size) != MHD_YES) {
        connections->queued--;
        connections->count--;
    }
}

void rp_http_connections_await_queued(const struct rp_http_connections *connections)
{
    const uint64_t deadline_ns = rp_now_ns() + MOST_QUEUED_NS;
    while (connections->queued && rp_now_ns() < deadline_ns)
        poll(NULL, 0, 1);
}

bool rp_http_connections_nearly_full(const struct rp_http_connections *connections)
{
    return connections->count > connections->most - MAX_WITHOUT_JOB / 2;
}

/* The entry is NULL if there was no memory for it. */
static void set_idle(struct rp_http_connections *connections, struct tracked_socket *entry, bool idle)
{
    if (!entry)
        return;
    pthread_mutex_lock(&connections->lock);
    rp_list_remove(&entry->link);
    if (idle) {
        entry->idle_since_ns = rp_now_ns();
        rp_list_append(&connections->idle, &entry->link);
    }
    pthread_mutex_unlock(&connections->lock);
}

void rp_http_connections_notify(void *context, struct MHD_Connection *connection, void **state,
                                enum MHD_ConnectionNotificationCode code)
{
    struct rp_http_connections *connections = context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        struct tracked_socket *entry = *state = malloc(sizeof *entry);
        if (entry)
            *entry = (struct tracked_socket){{&entry->link, &entry->link}, rp_socket_of(connection)};
        set_idle(connections, entry, true);
        connections->queued--;
    } else {
        set_idle(connections, *state, false);
        free(*state);
        connections->count--;
    }
}

void rp_http_connections_set_idle(struct rp_http_connections *connections, struct MHD_Connection *connection,
                                  bool idle)
{
    set_idle(connections,
             MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context, idle);
}
