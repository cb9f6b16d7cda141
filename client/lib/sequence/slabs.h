/* Makes a volume that is too large for its device in slabs, each a job that reads the whole input. */
#pragma once

#include "client/lib/sequence/sequence.h"

/* The caller fills in all but its type. NULL if memory is short. */
struct rp_sequence *rp_slabs_create(const rowpipe_job *whole);
