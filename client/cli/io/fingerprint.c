#include "client/cli/io/fingerprint.h"

#include <libdeflate.h>

#include "common/util.h"

/* Size and time cannot tell a file that has grown from a longer one saved over it, so some of its bytes are
 * compared. They lie away from both ends, where a program that appends also updates lengths and links. */
static bool sum_stretches(const struct file *file, uint64_t size, uint32_t *checksum, struct rp_error *error)
{
    enum { STRETCHES = 4 };
    const uint64_t spacing = size / (STRETCHES + 1);
    uint8_t stretch[64];
    const size_t length = rp_min(sizeof stretch, spacing);
    *checksum = 0;
    for (unsigned each = 1; each <= STRETCHES; each++) {
        if (!file_read_at(file, each * spacing - length, stretch, length, error))
            return false;
        *checksum = libdeflate_crc32(*checksum, stretch, length);
    }
    return true;
}

bool fingerprint_take(struct fingerprint *fingerprint, const struct file *file, struct rp_error *error)
{
    struct stat status;
    if (fstat(file->descriptor, &status) < 0)
        return file_fail(file, "read", error);
    *fingerprint = (struct fingerprint){S_ISREG(status.st_mode), (uint64_t)status.st_size, status.st_mtim};
    return !fingerprint->taken || sum_stretches(file, fingerprint->size, &fingerprint->checksum, error);
}

static bool fail_changed(const struct file *file, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "%s was changed while it was being read", file->name);
}

bool fingerprint_check(const struct fingerprint *fingerprint, const struct file *file, struct rp_error *error)
{
    if (!fingerprint->taken)
        return true;
    struct stat now;
    if (fstat(file->descriptor, &now) < 0)
        return file_fail(file, "read", error);
    if ((uint64_t)now.st_size < fingerprint->size)
        return rp_fail(error, RP_INVALID, "%s was cut off while it was being read", file->name);
    if ((uint64_t)now.st_size == fingerprint->size)
        return (now.st_mtim.tv_sec == fingerprint->modified.tv_sec &&
                now.st_mtim.tv_nsec == fingerprint->modified.tv_nsec) ||
               fail_changed(file, error);
    uint32_t checksum;
    return sum_stretches(file, fingerprint->size, &checksum, error) &&
           (checksum == fingerprint->checksum || fail_changed(file, error));
}
