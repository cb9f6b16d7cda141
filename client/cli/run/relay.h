/* A stream by way of shared memory, which spares a local job both copies through the socket.
 *
 * Each piece is read into a shared buffer and becomes a job of its own, while the next is being read. So it
 * suits only rows that are contiguous and know nothing of each other, and only the CPU: a GPU wants larger
 * chunks. */
#pragma once

#include "client/lib/rowpipe.h"
#include "common/error.h"

/* Zero is a valid start. The memory is kept for the next input, and goes with the connection. */
struct relay {
    char *memory;
    size_t size;
};

/* Whether the planned job can be relayed, and is large enough to gain by it. If so, there is memory for it.
 */
bool relay_prepare(struct relay *relay, rowpipe_connection *connection, const rowpipe_array *input,
                   unsigned axis, const rowpipe_result *plan, const rowpipe_job_options *options);

/* As rowpipe_run_stream, but `begin` is not called, and the result is the last piece's, with the timings of
 * all. */
rowpipe_result *relay_run(const struct relay *relay, rowpipe_connection *connection, const char *chain,
                          const rowpipe_array *input, unsigned axis, const rowpipe_result *plan,
                          const rowpipe_stream *stream, const rowpipe_job_options *options,
                          rowpipe_error *error);
