#include "kernels/cpu/base/checkpoint.h"

#include <setjmp.h>

/* A stop takes about a thousandth of this, and a light chunk that arrives waits half of it. */
#define INTERVAL_NS 50e3

struct run {
    bool (*may_go_on)(void *context);
    void *context;
    jmp_buf abandon;
};

_Thread_local double rp_until_checkpoint_ns;
static _Thread_local struct run *innermost;

void rp_stop_at_checkpoint(void)
{
    rp_until_checkpoint_ns = INTERVAL_NS;
    if (innermost && !innermost->may_go_on(innermost->context))
        longjmp(innermost->abandon, 1);
}

bool rp_run_with_checkpoints(void (*work)(void *context), bool (*may_go_on)(void *context), void *context)
{
    struct run run = {may_go_on, context}, *const outer = innermost;
    innermost = &run;
    if (setjmp(run.abandon)) {
        innermost = outer;
        return false;
    }
    work(context);
    innermost = outer;
    return true;
}
