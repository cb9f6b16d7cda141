/* The connections that have no job: idle, slow with their headers, or refused. Each has a thread, so when
 * there are too many the one that has waited longest is shown out. That keeps room for a probe, whatever the
 * others do. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>

#include "common/list.h"

#define RP_LOBBY_SEATS 128U

struct rp_lobby {
    pthread_mutex_t lock;
    struct rp_link guests; /* the earliest first */
    unsigned count;
};

void rp_lobby_init(struct rp_lobby *lobby);

/* For MHD_OPTION_NOTIFY_CONNECTION, with the lobby as its context. */
void rp_lobby_notify(void *context, struct MHD_Connection *connection, void **state,
                     enum MHD_ConnectionNotificationCode code);

/* Around a job. */
void rp_lobby_leave(struct rp_lobby *lobby, struct MHD_Connection *connection);
void rp_lobby_return(struct rp_lobby *lobby, struct MHD_Connection *connection);

static inline int rp_socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}
