/* The file of a Unix socket, and the lock that tells whether the daemon which made it is alive. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "common/error.h"

struct rp_socket_file {
    int lock; /* held for as long as the path is this daemon's; otherwise -1 */
    bool made;
};

/* Makes a socket and binds it to the path. With no group, only the user may connect. After a failure too,
 * close `*bound` unless it is -1, and remove the file. */
bool rp_socket_file_make(struct rp_socket_file *file, const struct sockaddr_un *path, const char *group,
                         int *bound, struct rp_error *error);

/* Removes as much as was made. */
void rp_socket_file_remove(const struct rp_socket_file *file, const struct sockaddr_un *path);

/* Makes the folder of the user's own socket, or checks that it is theirs. */
bool rp_socket_folder_make(const struct sockaddr_un *path, struct rp_error *error);

bool rp_find_group(const char *name, gid_t *group, struct rp_error *error);
