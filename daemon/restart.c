#include "daemon/restart.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "common/text.h"
#include "common/util.h"

/* "PID COUNT STREAK", then "TRANSPORT SOCKET LOCK" for each endpoint. The next image may be a later
 * release. */
#define VARIABLE "ROWPIPE_RESTART"

/* "PID DESCRIPTOR". Release 0.1.0 neither sets nor reads it. */
#define SNAPSHOT_VARIABLE VARIABLE "_SNAPSHOT"

/* A daemon that has run this long ends a streak of restarts. */
#define HEALTHY_UPTIME_NS (UINT64_C(60) * 1000000000)

#define FIRST_PAUSE_MS 250
#define LONGEST_PAUSE_MS 30000

static int64_t next_number(char **text)
{
    return strtoll(*text, text, 10);
}

int rp_restart_snapshot(void)
{
    char *text = getenv(SNAPSHOT_VARIABLE);
    return text && next_number(&text) == getpid() ? (int)next_number(&text) : -1;
}

bool rp_restart_resume(struct rp_restart *restart, struct rp_endpoints *endpoints, struct rp_error *error)
{
    *restart = (struct rp_restart){.started_ns = rp_now_ns()};
    const int failure = uv_exepath(restart->program, &(size_t){sizeof restart->program});
    if (failure)
        return rp_fail(error, RP_FAILED, "cannot find the daemon's own program: %s", uv_strerror(failure));

    char *text = getenv(VARIABLE);
    if (!text || next_number(&text) != getpid())
        return true;
    restart->count = (uint64_t)next_number(&text);
    restart->streak = (uint64_t)next_number(&text);
    while (*text) {
        const enum rp_transport transport = (enum rp_transport)next_number(&text);
        const int socket = (int)next_number(&text);
        if (!rp_endpoints_adopt(endpoints, transport, socket, (int)next_number(&text), error))
            return false;
    }
    return true;
}

uint64_t rp_restart_pause_ms(const struct rp_restart *restart)
{
    return restart->streak < 2
               ? 0
               : rp_min((uint64_t)FIRST_PAUSE_MS << rp_min(restart->streak - 2, 16), LONGEST_PAUSE_MS);
}

void rp_restart_now(const struct rp_restart *restart, const struct rp_endpoints *endpoints, int snapshot,
                    char *const *argv, struct rp_error *error)
{
    const bool lived =
        rp_now_ns() - restart->started_ns > HEALTHY_UPTIME_NS + rp_restart_pause_ms(restart) * RP_NS_PER_MS;
    char entry[64 + 32 * RP_MAX_ENDPOINTS] = "";
    rp_append(entry, sizeof entry, VARIABLE "=%d %" PRIu64 " %" PRIu64, getpid(), restart->count + 1,
              lived ? 1 : restart->streak + 1);
    for (const struct rp_endpoint *endpoint = endpoints->each; endpoint < endpoints->each + endpoints->count;
         endpoint++) {
        rp_append(entry, sizeof entry, " %d %d %d", (int)endpoint->transport, endpoint->socket,
                  endpoint->file.lock);
        fcntl(endpoint->socket, F_SETFD, 0);
        if (endpoint->file.lock >= 0)
            fcntl(endpoint->file.lock, F_SETFD, 0);
    }
    char snapshot_entry[64] = "";
    rp_append(snapshot_entry, sizeof snapshot_entry, SNAPSHOT_VARIABLE "=%d %d", getpid(), snapshot);

    /* A new list, because other threads still run, and may be reading the environment. */
    size_t count = 0;
    while (environ[count])
        count++;
    char **variables = calloc(count + 3, sizeof *variables);
    if (variables) {
        variables[0] = entry;
        variables[1] = snapshot_entry;
        for (size_t from = 0, to = 2; from < count; from++)
            if (strncmp(environ[from], VARIABLE, strlen(VARIABLE)) != 0)
                variables[to++] = environ[from];
        execve(restart->program, argv, variables);
    }
    rp_error_set(error, RP_FAILED, "cannot execute %s again: %s", restart->program, strerror(errno));
    free(variables);
}
