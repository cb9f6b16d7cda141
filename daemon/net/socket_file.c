#include "daemon/net/socket_file.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

struct lock_path {
    char text[sizeof(struct sockaddr_un) + sizeof ".lock"];
};

static struct lock_path lock_path(const struct sockaddr_un *path)
{
    struct lock_path lock;
    snprintf(lock.text, sizeof lock.text, "%s.lock", path->sun_path);
    return lock;
}

static bool take_lock(const struct sockaddr_un *path, int *held, struct rp_error *error)
{
    for (;;) {
        const int lock = open(lock_path(path).text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (lock < 0)
            return rp_system_failure(error);
        struct stat file;
        const bool locked = flock(lock, LOCK_EX | LOCK_NB) == 0 && fstat(lock, &file) == 0;
        /* A daemon that was just stopping may have removed the file under us. */
        if (locked && file.st_nlink) {
            *held = lock;
            return true;
        }
        close(lock);
        if (!locked)
            return rp_fail(error, RP_FAILED, "another daemon is using it");
    }
}

/* Clears the path of a socket that a killed daemon left, and of nothing else. */
static bool remove_stale(const struct sockaddr_un *path, struct rp_error *error)
{
    struct stat file;
    if (lstat(path->sun_path, &file) != 0)
        return true;
    if (!S_ISSOCK(file.st_mode))
        return rp_fail(error, RP_INVALID, "a file that is no socket is in the way");
    const int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe < 0)
        return rp_system_failure(error);
    const bool stale =
        connect(probe, (const struct sockaddr *)path, sizeof *path) != 0 && errno == ECONNREFUSED;
    close(probe);
    if (!stale)
        return rp_fail(error, RP_FAILED, "another program is using it");
    return unlink(path->sun_path) == 0 || rp_system_failure(error);
}

bool rp_find_group(const char *name, gid_t *group, struct rp_error *error)
{
    const struct group *found = getgrnam(name);
    if (found)
        *group = found->gr_gid;
    return found || rp_fail(error, RP_INVALID, "access.socket_group: there is no group \"%s\"", name);
}

static bool open_to_group(const char *path, const char *name, struct rp_error *error)
{
    gid_t group;
    return rp_find_group(name, &group, error) &&
           ((lchown(path, (uid_t)-1, group) == 0 && chmod(path, 0660) == 0) ||
            rp_fail(error, RP_FAILED, "cannot give it to the group %s: %s", name, strerror(errno)));
}

bool rp_socket_file_make(struct rp_socket_file *file, const struct sockaddr_un *path, const char *group,
                         int *bound, struct rp_error *error)
{
    if (!take_lock(path, &file->lock, error) || !remove_stale(path, error))
        return false;
    /* The file takes the socket's mode, so it is never open to others, even for a moment. */
    *bound = socket(AF_UNIX, SOCKET_TYPE, 0);
    file->made = *bound >= 0 && fchmod(*bound, 0600) == 0 &&
                 bind(*bound, (const struct sockaddr *)path, sizeof *path) == 0;
    return (file->made || rp_system_failure(error)) &&
           (!*group || open_to_group(path->sun_path, group, error));
}

void rp_socket_file_remove(const struct rp_socket_file *file, const struct sockaddr_un *path)
{
    if (file->made)
        unlink(path->sun_path);
    if (file->lock >= 0) {
        unlink(lock_path(path).text);
        close(file->lock);
    }
}

bool rp_socket_folder_make(const struct sockaddr_un *path, struct rp_error *error)
{
    struct sockaddr_un copy = *path;
    const char *folder = dirname(copy.sun_path);
    struct stat file;
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || lstat(folder, &file) != 0)
        return rp_fail(error, RP_FAILED, "%s: %s", folder, strerror(errno));
    return file.st_uid == geteuid() ||
           rp_fail(error, RP_FAILED, "%s belongs to another user; choose an address with --listen", folder);
}
