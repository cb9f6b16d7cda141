/* What an input file was like when it was opened, to tell later whether it has changed. Libraries take a
 * short read for zeros, and no format notices that a file has been saved again. */
#pragma once

#include <sys/stat.h>

#include "client/cli/io/file.h"

struct fingerprint {
    bool taken; /* only a regular file has one */
    uint64_t size;
    struct timespec modified;
    uint32_t checksum; /* of a few short stretches */
};

bool fingerprint_take(struct fingerprint *fingerprint, const struct file *file, struct rp_error *error);

/* Fails if the file has been cut short or written over. It may have grown. */
bool fingerprint_check(const struct fingerprint *fingerprint, const struct file *file,
                       struct rp_error *error);
