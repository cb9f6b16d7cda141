/* Writes lines to a pipe, a socket or a terminal on a thread of its own, so that a reader who stops holds up
 * nobody. Lines wait in a bounded queue, and those that do not fit are dropped whole and counted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rp_line_writer;

/* Whether writing there can wait on a reader, which a file's never does. */
bool rp_has_reader(int descriptor);

/* It lasts as long as the process, since a write may never return. NULL if memory or threads have run out. */
struct rp_line_writer *rp_line_writer_start(int descriptor, size_t most_queued_bytes);

/* Queues one or more whole lines, from any thread. False if they were dropped. */
bool rp_line_writer_put(struct rp_line_writer *writer, const char *lines, size_t size);

uint64_t rp_line_writer_dropped(struct rp_line_writer *writer);

/* Waits until all is written. False if the reader took nothing for a second, or not all in five. */
bool rp_line_writer_flush(struct rp_line_writer *writer);
