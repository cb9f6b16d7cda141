/* What a job sends after its request: its shared operands, then its data frames. */
#pragma once

#include "client/lib/job/job.h"

/* Right after the request: sends a small job's one frame, or a part's first, without waiting for the
 * acceptance. */
void rp_feed_ahead(rowpipe_job *job);

/* The rest need an accepted job. */

/* False if the daemon finds all the rows in regions. */
bool rp_feed_has_data_frames(const rowpipe_job *job);

/* For a stream that is run in parts. These abandon the job if they fail. The first reads the shared operands
 * that have no data. The second packs the next rows, with their halo, in the scratch `frame` of each array
 * that has no data, and tells which rows those are. */
bool rp_feed_read_shared(rowpipe_job *job);
bool rp_feed_stage(rowpipe_job *job, uint64_t rows, uint64_t *first, uint64_t *end);

/* Copies rows of the array's array, however that lies. */
void rp_feed_copy(const rowpipe_job *job, const struct rp_client_array *array, const struct rp_row_view *to,
                  uint64_t first, uint64_t count);

/* Asks for a turn if a frame is due. */
void rp_feed_continue(rowpipe_job *job);
void rp_feed_next(rowpipe_job *job);

/* The oldest slot of the ring has had its result collected. */
void rp_feed_free_slot(rowpipe_job *job);

/* At an attempt's end. Afterwards no thread calls back or writes to the ring. */
void rp_feed_end(rowpipe_job *job);
