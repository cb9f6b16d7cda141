#include "common/spin.h"

#include <stdlib.h>
#include <string.h>

#define FEWEST_CORES 4

/* A yield that takes this long means that another thread ran. A sleeping thread is scheduled again sooner
 * than a yielding one, so the spinner then sleeps. */
#define LONGEST_TURN_NS UINT64_C(100000)
#define CROWDED_NS (50 * RP_NS_PER_MS)

#define NS_PER_S (1000 * RP_NS_PER_MS)

void rp_spinner_init(struct rp_spinner *spinner)
{
    const char *wish = getenv("ROWPIPE_SPIN");
    *spinner = (struct rp_spinner){.allowed = wish && *wish ? !strcmp(wish, "yes")
                                                            : rp_core_count() >= FEWEST_CORES};
}

void rp_spin_from(struct rp_spinner *spinner, uint64_t from_ns)
{
    if (!spinner->allowed || from_ns < spinner->crowded_until_ns)
        return;
    spinner->from_ns = from_ns;
    spinner->until_ns = from_ns + RP_SPIN_NS;
}

bool rp_spin(struct rp_spinner *spinner)
{
    const uint64_t before_ns = rp_now_ns();
    if (before_ns < spinner->from_ns || before_ns >= spinner->until_ns)
        return false;
    sched_yield();
    const uint64_t after_ns = rp_now_ns();
    if (after_ns - before_ns > LONGEST_TURN_NS) {
        spinner->until_ns = 0;
        spinner->crowded_until_ns = after_ns + CROWDED_NS;
    }
    return true;
}

int rp_spin_poll(struct rp_spinner *spinner, struct pollfd *watches, nfds_t count, uint64_t deadline_ns)
{
    for (;;) {
        const uint64_t now_ns = rp_now_ns();
        const uint64_t wake_ns =
            now_ns < spinner->until_ns ? rp_min(spinner->from_ns, deadline_ns) : deadline_ns;
        const uint64_t sleep_ns = wake_ns - rp_min(wake_ns, now_ns);
        const struct timespec timeout = {(time_t)(sleep_ns / NS_PER_S), (long)(sleep_ns % NS_PER_S)};
        const int ready = ppoll(watches, count, wake_ns == UINT64_MAX ? NULL : &timeout, NULL);
        if (ready || rp_max(wake_ns, now_ns) >= deadline_ns)
            return ready;
        rp_spin(spinner);
    }
}
