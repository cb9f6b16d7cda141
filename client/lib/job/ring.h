/* A ring buffer in shared memory, which spares a local stream both copies through the socket.
 *
 * The stream is still one job on the wire, so it has one plan, and a daemon that is stopping finishes it. But
 * its data frames have no payload. Each names a slot of the ring, where its rows lie and their result goes.
 * The slot is free again once its result frame has come. A stream with read_threads has more slots, which
 * those fill ahead of their frames. */
#pragma once

#include "client/lib/job/job.h"

/* Whether a job could use the ring, as far as is known without its plan, which it then asks for first. */
bool rp_ring_may_help(const rowpipe_job *job);

/* For a job that has its plan. False if sockets would be better. */
bool rp_ring_begin(rowpipe_job *job);

/* Whether the next data frame may be sent. */
bool rp_ring_has_room(const rowpipe_job *job);

/* Where the array's rows lie in the ring, for the frame that begins at this row. */
uint64_t rp_ring_offset(const rowpipe_job *job, const struct rp_client_array *array, uint64_t first_row);
uint8_t *rp_ring_address(const rowpipe_job *job, const struct rp_client_array *array, uint64_t first_row);
