/* Threads that read a stream's pieces ahead of the thread that sends them. Pieces are numbered from 0. They
 * are begun in order and taken in order, but may be finished in any. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define RP_MOST_READ_THREADS 64

/* Called on any of the threads. */
typedef bool rp_piece_reader(const void *context, uint64_t piece, struct rp_error *error);

struct rp_read_ahead_options {
    rp_piece_reader *read;
    const void *context;
    uint64_t pieces;
    unsigned slots; /* a piece is begun only when the one so many before it has been released */
    size_t threads;
};

/* Starts as many of the threads as the system allows, which may be none. NULL if there is no memory. */
struct rp_read_ahead *rp_read_ahead_start(const struct rp_read_ahead_options *options);

/* Waits until the next piece has been read, and fails if that did. So of several failures, the one that is
 * reported is the earliest in the stream. */
bool rp_read_ahead_take(struct rp_read_ahead *ahead, struct rp_error *error);

/* Frees the slot of the oldest piece that was taken. */
void rp_read_ahead_release(struct rp_read_ahead *ahead);

/* Waits for the reads in progress, and frees it. NULL is harmless. */
void rp_read_ahead_stop(struct rp_read_ahead *ahead);
