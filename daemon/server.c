#include "daemon/server.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "daemon/devices.h"
#include "daemon/engine/trace.h"
#include "daemon/log.h"
#include "daemon/net/endpoint.h"
#include "daemon/net/listener.h"

/* A thread carries about 5 GB/s through its sockets, so this many come near the bus. */
#define MOST_IO_THREADS_BY_DEFAULT 8

struct server {
    uv_loop_t loop;
    uv_signal_t terminate, interrupt;
    struct rp_endpoints endpoints;
    struct rp_listener listeners[RP_MAX_ENDPOINTS];
    FILE *trace;
    struct rp_device *device;
    struct rp_engine engine;
    bool has_engine;
    struct rp_io_thread *threads;
    size_t thread_count;
};

static void signalled(uv_signal_t *handle, int number)
{
    rp_log(RP_INFO, "stopping on %s", number == SIGTERM ? "SIGTERM" : "SIGINT");
    uv_stop(handle->loop);
}

static bool catch_signal(struct server *server, uv_signal_t *handle, int number, struct rp_error *error)
{
    int failure = uv_signal_init(&server->loop, handle);
    if (!failure)
        failure = uv_signal_start(handle, signalled, number);
    return !failure || rp_fail(error, RP_FAILED, "cannot catch signals: %s", uv_strerror(failure));
}

/* The usual soft limit, 1,024, would come before limits.connections. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool start_threads(struct server *server, uint64_t count, struct rp_error *error)
{
    if (!count)
        count = rp_min(rp_max(rp_core_count() / 2, 2), MOST_IO_THREADS_BY_DEFAULT);
    if (!(server->threads = calloc(count, sizeof *server->threads)))
        return rp_out_of_memory(error);
    for (; server->thread_count < count; server->thread_count++)
        if (!rp_io_thread_start(&server->threads[server->thread_count], &server->engine, error))
            return false;
    return true;
}

static bool start_listeners(struct server *server, struct rp_error *error)
{
    for (size_t i = 0; i < server->endpoints.count; i++) {
        server->listeners[i] = (struct rp_listener){.socket = server->endpoints.each[i].socket,
                                                    .threads = server->threads,
                                                    .thread_count = server->thread_count};
        if (!rp_listener_start(&server->listeners[i], &server->loop, error))
            return false;
    }
    return true;
}

/* The sockets come before the device, which is slow to open: a clash shows at once, and early clients wait.
 */
static bool start(struct server *server, const struct rp_config *config, const char *trace_path,
                  struct rp_error *error)
{
    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
    return catch_signal(server, &server->terminate, SIGTERM, error) &&
           catch_signal(server, &server->interrupt, SIGINT, error) &&
           rp_endpoints_open(&server->endpoints, &config->listen, error) &&
           (!trace_path || (server->trace = rp_trace_open(trace_path, error))) &&
           (server->device = rp_device_open(config, error)) &&
           (server->has_engine =
                rp_engine_init(&server->engine, config, server->device, server->trace, error)) &&
           start_threads(server, config->io_threads, error) && start_listeners(server, error);
}

static void close_handle(uv_handle_t *handle, void *context)
{
    uv_close(handle, NULL);
}

/* Undoes as much of `start` as was done. docs/design.md explains the order. */
static void stop(struct server *server)
{
    /* With its handle closed, a second signal would kill the daemon halfway. */
    uv_walk(&server->loop, close_handle, NULL);
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
    rp_endpoints_close(&server->endpoints);

    rp_io_threads_stop(server->threads, server->thread_count);
    if (server->has_engine)
        rp_engine_destroy(&server->engine);
    if (server->device)
        server->device->ops->close(server->device);
    for (size_t i = 0; i < server->thread_count; i++)
        rp_io_thread_destroy(&server->threads[i]);
    free(server->threads);
}

bool rp_serve(const struct rp_config *config, const char *trace_path, struct rp_error *error)
{
    struct server server = {0};
    const int failure = uv_loop_init(&server.loop);
    if (failure)
        return rp_fail(error, RP_FAILED, "cannot make an event loop: %s", uv_strerror(failure));

    const bool started = start(&server, config, trace_path, error);
    if (started) {
        rp_log(RP_INFO, "ready on %s", server.device->name);
        uv_run(&server.loop, UV_RUN_DEFAULT);
    }
    stop(&server);
    return (!server.trace || rp_trace_close(server.trace, error)) && started;
}
