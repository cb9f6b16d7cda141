#include "daemon/net/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/util.h"

#define LARGEST_SHARE 24
#define SHARES_IN_LIMIT 12

int rp_descriptor_copy(int descriptor, enum rp_descriptor_use use)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit); /* each time, since prlimit may change it */
    const uint64_t reserved = use * rp_min(limit.rlim_cur / SHARES_IN_LIMIT, LARGEST_SHARE);
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || (uint64_t)copy + reserved < limit.rlim_cur)
        return copy;
    close(copy);
    errno = EMFILE;
    return -1;
}

bool rp_descriptor_to_spare(int any, enum rp_descriptor_use use)
{
    const int copy = rp_descriptor_copy(any, use);
    if (copy >= 0)
        close(copy);
    return copy >= 0;
}
