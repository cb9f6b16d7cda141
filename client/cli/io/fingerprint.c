#include "client/cli/io/fingerprint.h"

#include <libdeflate.h>

#include "common/util.h"

enum { BLOCK = 4096, BYTES_PER_BLOCK = 16 * BLOCK, FEWEST_BLOCKS = 4, MOST_BLOCKS = 64 };

static bool add_block(const struct file *file, uint64_t offset, uint64_t size, uint32_t *checksum,
                      struct rp_error *error)
{
    uint8_t block[BLOCK];
    if (!file_read_at(file, offset, block, size, error))
        return false;
    *checksum = libdeflate_crc32(*checksum, block, size);
    return true;
}

/* Size and time cannot tell a file that has grown from a longer one saved over it, so some of its bytes are
 * compared: few enough not to slow the reading. */
static bool sum_blocks(const struct file *file, uint64_t size, struct block_sums *sums,
                       struct rp_error *error)
{
    *sums = (struct block_sums){0};
    const uint64_t count = rp_min(rp_max(size / BYTES_PER_BLOCK, FEWEST_BLOCKS), MOST_BLOCKS);
    const uint64_t margin = size / 5, spacing = (size - 2 * margin) / count, end = rp_min(size, BLOCK);
    for (uint64_t each = 0; each < count; each++)
        if (!add_block(file, margin + each * spacing, rp_min(spacing / 4, BLOCK), &sums->middle, error))
            return false;
    return add_block(file, 0, end, &sums->ends, error) &&
           add_block(file, size - end, end, &sums->ends, error);
}

bool fingerprint_take(struct fingerprint *fingerprint, const struct file *file, struct rp_notes *notes,
                      struct rp_error *error)
{
    struct stat status;
    if (fstat(file->descriptor, &status) < 0)
        return file_fail(file, "read", error);
    *fingerprint =
        (struct fingerprint){S_ISREG(status.st_mode), (uint64_t)status.st_size, status.st_mtim, notes};
    return !fingerprint->taken || sum_blocks(file, fingerprint->size, &fingerprint->sums, error);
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
        return file_fail_cut_off(file, error);
    if ((uint64_t)now.st_size == fingerprint->size)
        return (now.st_mtim.tv_sec == fingerprint->modified.tv_sec &&
                now.st_mtim.tv_nsec == fingerprint->modified.tv_nsec) ||
               fail_changed(file, error);
    struct block_sums sums;
    if (!sum_blocks(file, fingerprint->size, &sums, error))
        return false;
    if (sums.middle != fingerprint->sums.middle ||
        (fingerprint->keeps_ends && sums.ends != fingerprint->sums.ends))
        return fail_changed(file, error);
    rp_note(fingerprint->notes,
            "%s grew while it was being read, and what was added is left out; if it was saved again instead, "
            "the result may be wrong",
            file->name);
    return true;
}
