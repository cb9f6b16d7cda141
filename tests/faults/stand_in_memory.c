#include "tests/faults/stand_in_memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util.h"

/* As on a GPU, one that is opened twice has one address, and none opens in the place of a freed one that is
 * still open. */
static struct mapping {
    ino_t file;
    void *data;
    uint64_t size;
    unsigned users;
    struct rp_ipc_handle place;
} mappings[256];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *map_once(int descriptor, const struct stat *file, const struct rp_ipc_handle *place)
{
    struct mapping *chosen = NULL;
    pthread_mutex_lock(&lock);
    for (struct mapping *each = mappings; each < mappings + RP_COUNT(mappings); each++)
        if (each->users ? each->file == file->st_ino : !chosen)
            chosen = each;
    for (struct mapping *each = mappings; each < mappings + RP_COUNT(mappings); each++)
        if (each->users && each->file != file->st_ino && !memcmp(&each->place, place, sizeof *place))
            chosen = NULL;
    if (chosen && !chosen->users++)
        *chosen = (struct mapping){
            file->st_ino,
            mmap(NULL, (size_t)file->st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0),
            (uint64_t)file->st_size, 1, *place};
    void *data = chosen ? chosen->data : NULL;
    pthread_mutex_unlock(&lock);
    return data;
}

static void *attach(struct rp_device *device, const struct rp_allocation *allocation, uint64_t *size,
                    struct rp_error *error)
{
    char path[sizeof allocation->handle + 1] = {0};
    memcpy(path, &allocation->handle, sizeof allocation->handle);
    const int descriptor = open(path, O_RDWR | O_CLOEXEC);
    struct stat file;
    void *data = descriptor >= 0 && fstat(descriptor, &file) == 0
                     ? map_once(descriptor, &file, &allocation->handle)
                     : NULL;
    if (descriptor >= 0)
        close(descriptor);
    if (data)
        *size = (uint64_t)file.st_size;
    else
        rp_error_set(error, RP_INVALID, "cannot open the client's GPU memory");
    return data;
}

static void detach(struct rp_device *device, void *data)
{
    usleep(2000); /* so that what must wait for it is seen to */
    pthread_mutex_lock(&lock);
    for (struct mapping *each = mappings; each < mappings + RP_COUNT(mappings); each++)
        if (each->users && each->data == data && !--each->users)
            munmap(data, each->size);
    pthread_mutex_unlock(&lock);
}

static bool copy(struct rp_device *device, void *to, const void *from, uint64_t bytes, struct rp_error *error)
{
    memcpy(to, from, bytes);
    return true;
}

void add_stand_in_memory(struct rp_device_ops *ops)
{
    ops->attach = attach;
    ops->detach = detach;
    ops->copy = copy;
}
