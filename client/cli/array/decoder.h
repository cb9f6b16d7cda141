/* Yields an array's samples in their stored order. A format embeds this in its state. */
#pragma once

#include <stdint.h>

#include "common/error.h"

struct decoder {
    /* Gives whole samples. By the last of them, it has found any damage. */
    bool (*read)(struct decoder *decoder, uint64_t offset, void *data, size_t size, struct rp_error *error);
    void (*release)(struct decoder *decoder);
    /* May be NULL. Does whatever is slow, before a job is open and the daemon is kept waiting. */
    bool (*prepare)(struct decoder *decoder, struct rp_error *error);
    /* May be NULL. Fails if a file that it reads, other than the reader's source, has changed. */
    bool (*check_other_files)(struct decoder *decoder, struct rp_error *error);
    bool any_order;  /* otherwise each read follows on from the last, and the array is read once */
    bool skips;      /* or at least a read may begin further on, and the end may be left unread */
    bool selects;    /* it yields only the reader's part, with every axis ascending */
    bool concurrent; /* if in any order, then also on several threads at once */
    bool swapped;    /* the samples are in the other byte order */
};
