/* The file of a Unix socket, and the lock that tells whether the daemon which made it is alive. */
#pragma once

#include "daemon/net/endpoint.h"

/* Makes and binds the endpoint's socket, at its address. With no group, only the user may connect. */
bool rp_socket_file_make(struct rp_endpoint *endpoint, const char *group, struct rp_error *error);

/* Removes as much as was made. */
void rp_socket_file_remove(const struct rp_endpoint *endpoint);

/* Makes the folder of the user's own socket, or checks that it is theirs. */
bool rp_socket_folder_make(const struct sockaddr_un *path, struct rp_error *error);

bool rp_find_group(const char *name, gid_t *group, struct rp_error *error);
