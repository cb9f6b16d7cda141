/* What an input file was like when it was opened, to tell later whether it has changed. Libraries take a
 * short read for zeros, and no format notices that a file has been saved again. */
#pragma once

#include <sys/stat.h>

#include "client/cli/io/file.h"
#include "common/notes.h"

struct block_sums {
    uint32_t middle; /* of blocks spread over the file */
    uint32_t ends;   /* of the first and the last block */
};

struct fingerprint {
    bool taken; /* only a regular file has one */
    uint64_t size;
    struct timespec modified;
    struct rp_notes *notes;
    struct block_sums sums;
    /* Set it where appending changes no old byte. Most formats update lengths and links near the ends. */
    bool keeps_ends;
};

/* `notes` must last as long as the fingerprint. */
bool fingerprint_take(struct fingerprint *fingerprint, const struct file *file, struct rp_notes *notes,
                      struct rp_error *error);

/* Fails if the file has been cut short or written over. One that seems only to have grown gets a note. */
bool fingerprint_check(const struct fingerprint *fingerprint, const struct file *file,
                       struct rp_error *error);
