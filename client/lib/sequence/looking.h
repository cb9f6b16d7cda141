/* Takes the first look that a job's acceptance asks for, and then runs the job with what that found. */
#pragma once

#include "client/lib/sequence/sequence.h"

/* The caller fills in all but its type. NULL if memory is short. */
struct rp_sequence *rp_looking_create(void);
