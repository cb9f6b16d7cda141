/* Points in a long computation at which its thread may turn to lighter work, or give the computation up. */
#pragma once

#include <stdbool.h>

/* The estimated time until this thread next stops at a checkpoint. */
extern _Thread_local double rp_until_checkpoint_ns;

void rp_stop_at_checkpoint(void);

/* Counts work that took about so long. It costs a subtraction, and may never return, so the caller must hold
 * nothing but scratch. */
static inline void rp_checkpoint(double ns)
{
    if (__builtin_expect((rp_until_checkpoint_ns -= ns) < 0, false))
        rp_stop_at_checkpoint();
}

/* Runs `work`, and calls `may_go_on` from its checkpoints. If that says no, the work is abandoned and this
 * returns false. `may_go_on` may call it again. Elsewhere, checkpoints do nothing. */
bool rp_run_with_checkpoints(void (*work)(void *context), bool (*may_go_on)(void *context), void *context);
