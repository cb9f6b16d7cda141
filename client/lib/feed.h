/* What a job sends after its request: its shared operands, then its data frames. */
#pragma once

#include "client/lib/job.h"

/* Right after the request: sends a small job's one frame, without waiting for the acceptance. */
void rp_feed_ahead(rowpipe_job *job);

/* The rest need an accepted job. */

/* False if the daemon finds all the rows in regions. */
bool rp_feed_has_data_frames(const rowpipe_job *job);

/* Asks for a turn if a frame is due. */
void rp_feed_continue(rowpipe_job *job);
void rp_feed_next(rowpipe_job *job);
