#include "daemon/http/lobby.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "common/util.h"

struct guest {
    struct rp_link link;
    int socket;
};

void rp_lobby_init(struct rp_lobby *lobby)
{
    *lobby = (struct rp_lobby){.lock = PTHREAD_MUTEX_INITIALIZER};
    rp_list_init(&lobby->guests);
}

static void enter(struct rp_lobby *lobby, struct guest *guest)
{
    pthread_mutex_lock(&lobby->lock);
    rp_list_append(&lobby->guests, &guest->link);
    if (lobby->count < RP_LOBBY_SEATS)
        lobby->count++;
    else
        shutdown(RP_CONTAINER(rp_list_pop(&lobby->guests), struct guest, link)->socket, SHUT_RDWR);
    pthread_mutex_unlock(&lobby->lock);
}

static void leave(struct rp_lobby *lobby, struct guest *guest)
{
    pthread_mutex_lock(&lobby->lock);
    lobby->count -= !rp_list_empty(&guest->link);
    rp_list_remove(&guest->link);
    pthread_mutex_unlock(&lobby->lock);
}

void rp_lobby_notify(void *context, struct MHD_Connection *connection, void **state,
                     enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        struct guest *guest = *state = malloc(sizeof *guest);
        if (guest) {
            guest->socket = rp_socket_of(connection);
            enter(context, guest);
        }
    } else if (*state) {
        leave(context, *state);
        free(*state);
    }
}

/* NULL if there was no memory for it. */
static struct guest *guest_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void rp_lobby_leave(struct rp_lobby *lobby, struct MHD_Connection *connection)
{
    if (guest_of(connection))
        leave(lobby, guest_of(connection));
}

void rp_lobby_return(struct rp_lobby *lobby, struct MHD_Connection *connection)
{
    if (guest_of(connection))
        enter(lobby, guest_of(connection));
}
