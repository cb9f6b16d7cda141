#include "daemon/server.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/devices.h"
#include "daemon/engine/core/trace.h"
#include "daemon/http/server.h"
#include "daemon/net/listener.h"
#include "daemon/restart.h"
#include "daemon/snapshot.h"

/* A thread carries about 5 GB/s through its sockets, so this many come near the bus. */
#define MAX_IO_THREADS_BY_DEFAULT 8

/* After a fault, how long the devices have to return their chunks, and then the I/O threads to send their
 * last statuses. */
#define GRACE_MS 200

#define TICK_MS 2
#define FOR_EVER UINT32_MAX

static const int caught_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct server {
    const struct rp_launch *launch;
    struct rp_config config;
    struct rp_restart restart;

    uv_loop_t loop;
    struct rp_mailbox mailbox;
    struct rp_message on_fault;
    uv_signal_t signals[RP_COUNT(caught_signals)];
    uv_timer_t tick, watchdog;
    unsigned stop_signals;

    struct rp_auth auth;
    struct rp_endpoints endpoints;
    struct rp_http http;
    struct rp_http_server http_server;
    struct rp_trace trace;
    struct rp_devices devices;
    struct rp_engine engine;
    bool has_engine;
    struct rp_probe probe;
    struct rp_io_threads threads;
    struct rp_listener listeners[RP_MAX_ENDPOINTS];
    size_t listener_count;
};

static bool faulted(struct server *server)
{
    return server->engine.state == RP_FAULTED;
}

static bool stop_requested(struct server *server)
{
    return server->stop_signals > 0;
}

static bool closed(struct server *server)
{
    return rp_io_threads_empty(&server->threads) && !server->http.in_flight;
}

static bool drained(struct server *server)
{
    return closed(server) || faulted(server) || server->stop_signals > 1;
}

static bool quiescent(struct server *server)
{
    return faulted(server) || (rp_io_threads_empty(&server->threads) &&
                               !server->engine.counters.jobs_running && rp_probe_idle(&server->probe));
}

static bool aborted(struct server *server)
{
    return server->threads.aborted == server->threads.count;
}

static void just_wake(uv_timer_t *timer)
{
}

static void just_wake_on_message(struct rp_message *message)
{
}

/* Keeps the loop running meanwhile, so that signals, probes and the watchdog still work. */
static void wait_until(struct server *server, bool (*condition)(struct server *), uint64_t most_ms)
{
    const uint64_t deadline = rp_now_ns() + most_ms * RP_NS_PER_MS;
    uv_timer_start(&server->tick, just_wake, TICK_MS, TICK_MS);
    while (!condition(server) && rp_now_ns() < deadline)
        uv_run(&server->loop, UV_RUN_ONCE);
    uv_timer_stop(&server->tick);
}

/* The configuration in use is replaced only if all of the new one is valid. */
static void reload(struct server *server)
{
    struct rp_config config;
    struct rp_credentials credentials = {0};
    struct rp_error error;
    if (server->launch->configure(server->launch, &config, &error) &&
        rp_credentials_load(&credentials, &config, &error) &&
        rp_endpoints_covered(&server->endpoints, &credentials, &error)) {
        rp_auth_swap(&server->auth, &credentials);
        rp_presets_swap(server->has_engine ? &server->engine : NULL, &server->config.presets,
                        &config.presets);
        rp_log(RP_INFO, "reloaded the tokens, the certificate and the presets");
    } else {
        rp_log(RP_ERROR, "kept the old configuration: %s", error.message);
    }
    rp_credentials_destroy(&credentials);
    rp_config_destroy(&config);
}

static void signalled(uv_signal_t *handle, int number)
{
    struct server *server = RP_CONTAINER(handle->loop, struct server, loop);
    if (number == SIGHUP)
        reload(server);
    else if (!server->stop_signals++)
        rp_log(RP_INFO, "stopping on %s", number == SIGTERM ? "SIGTERM" : "SIGINT");
}

static void check_for_hang(uv_timer_t *timer)
{
    struct server *server = RP_CONTAINER(timer, struct server, watchdog);
    const uint64_t stall_ms = rp_scheduler_longest_stall_ns(&server->engine.scheduler) / RP_NS_PER_MS;
    if (stall_ms > server->config.watchdog_ms)
        rp_engine_fault(&server->engine, "a chunk has made no progress for longer than engine.watchdog");
    else if (stall_ms) /* look again just when that chunk is overdue */
        uv_timer_start(timer, check_for_hang, server->config.watchdog_ms + 1 - stall_ms,
                       uv_timer_get_repeat(timer));
}

/* They are blocked whenever a thread is started, so only this one ever takes them. Blocking them here then
 * makes them wait across a restart. */
static void mask_signals(int how)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < RP_COUNT(caught_signals); i++)
        sigaddset(&signals, caught_signals[i]);
    pthread_sigmask(how, &signals, NULL);
}

static bool start_loop(struct server *server, struct rp_error *error)
{
    uv_timer_init(&server->loop, &server->tick);
    uv_timer_init(&server->loop, &server->watchdog);
    server->on_fault = (struct rp_message){.mailbox = &server->mailbox, .deliver = just_wake_on_message};
    int failure = rp_mailbox_init(&server->mailbox, &server->loop);
    for (size_t i = 0; i < RP_COUNT(caught_signals) && !failure; i++)
        if (!(failure = uv_signal_init(&server->loop, &server->signals[i])))
            failure = uv_signal_start(&server->signals[i], signalled, caught_signals[i]);
    signal(SIGPIPE, SIG_IGN);
    return !failure || rp_fail(error, RP_FAILED, "cannot set up the event loop: %s", uv_strerror(failure));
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

static bool configure(struct server *server, struct rp_error *error)
{
    const int snapshot = rp_restart_snapshot();
    if (snapshot >= 0 ? !rp_snapshot_load(snapshot, &server->config, &server->auth.credentials, error)
                      : !server->launch->configure(server->launch, &server->config, error))
        return false;
    rp_log_configure(server->config.log_level, server->config.log_json);
    return snapshot >= 0 || rp_credentials_load(&server->auth.credentials, &server->config, error);
}

/* The sockets come before the device, which is slow to open: a clash shows at once, and early clients
 * wait. */
static bool open_sockets(struct server *server, struct rp_error *error)
{
    raise_descriptor_limit();
    if (!configure(server, error) || !rp_restart_resume(&server->restart, &server->endpoints, error) ||
        (!server->restart.count &&
         !rp_endpoints_open(&server->endpoints, &server->config, &server->auth.credentials, error)) ||
        !rp_endpoints_covered(&server->endpoints, &server->auth.credentials, error))
        return false;
    server->http = (struct rp_http){&server->config, &server->auth, &server->threads, server->restart.count};
    return rp_http_start(&server->http_server, &server->http, &server->endpoints, error);
}

/* After a fault, new clients wait in the backlog for the restart, rather than being refused. */
static bool wire_has_room(void *context)
{
    const struct rp_io_threads *threads = context;
    return threads->engine->state != RP_FAULTED;
}

static void wire_take(void *threads, int socket, enum rp_transport transport)
{
    rp_io_threads_adopt(threads, socket, transport);
}

static const struct rp_acceptor wire_acceptor = {RP_FOR_WIRE, wire_has_room, wire_take};

static bool start_listeners(struct server *server, struct rp_error *error)
{
    for (size_t i = 0; i < server->endpoints.count; i++) {
        const struct rp_endpoint *endpoint = &server->endpoints.each[i];
        if (endpoint->transport == RP_HTTP)
            continue;
        if (!rp_listener_start(&server->listeners[server->listener_count], endpoint->socket,
                               endpoint->transport, &wire_acceptor, &server->threads, &server->loop, error))
            return false;
        server->listener_count++;
    }
    return true;
}

static void stop_listeners(struct server *server)
{
    while (server->listener_count)
        rp_listener_stop(&server->listeners[--server->listener_count]);
}

/* After a restart, serving matters more than a trace whose folder has gone. */
static bool open_trace(struct server *server, struct rp_error *error)
{
    const char *path = server->launch->trace_path;
    if (!path || rp_trace_open(&server->trace, path, server->restart.count, error))
        return true;
    if (server->restart.count)
        rp_log(RP_WARNING, "going on without a trace: %s", error->message);
    return server->restart.count > 0;
}

static bool start_engine(struct server *server, struct rp_error *error)
{
    const struct rp_config *config = &server->config;
    const uint64_t thread_count = config->io_threads
                                      ? config->io_threads
                                      : rp_min(rp_max(rp_core_count() / 2, 2), MAX_IO_THREADS_BY_DEFAULT);
    if (!open_trace(server, error) || !rp_devices_open(&server->devices, config, error) ||
        !(server->has_engine =
              rp_engine_init(&server->engine, config, &server->devices, server->trace.file, error)))
        return false;
    server->engine.on_fault = &server->on_fault;
    if (!rp_probe_init(&server->probe, &server->engine, &server->mailbox, error) ||
        !rp_io_threads_start(&server->threads, thread_count, &server->engine, &server->auth, error) ||
        !start_listeners(server, error))
        return false;
    const uint64_t period = rp_divide_up(config->watchdog_ms, 4);
    uv_timer_start(&server->watchdog, check_for_hang, period, period);
    server->http.engine = &server->engine;
    server->http.probe = &server->probe;
    return true;
}

/* Fails the jobs in flight as retryable, and gives their statuses a moment to leave. */
static void fail_jobs(struct server *server)
{
    server->http.failing_jobs = true;
    rp_io_threads_send(&server->threads, RP_IO_CLOSE);
    wait_until(server, closed, GRACE_MS);
}

/* A broken device may never return its chunks, so there is no orderly shutdown. */
static _Noreturn void leave_after_fault(struct server *server)
{
    stop_listeners(server);
    fail_jobs(server);
    rp_io_threads_send(&server->threads, RP_IO_ABORT);
    wait_until(server, aborted, GRACE_MS);
    mask_signals(SIG_BLOCK);
    uv_run(&server->loop, UV_RUN_NOWAIT);

    struct rp_error error = {RP_FAILED, "the device failed while the daemon was stopping"};
    if (server->trace.file && !rp_trace_finish(&server->trace))
        rp_log(RP_WARNING, "the trace was not written in full");
    if (!stop_requested(server)) {
        rp_log(RP_WARNING, "restarting");
        const int snapshot = rp_snapshot_save(&server->config, &server->auth.credentials, &error);
        if (snapshot < 0)
            rp_log(RP_WARNING, "%s; the files will be read again", error.message);
        rp_log_flush();
        rp_restart_now(&server->restart, &server->endpoints, snapshot, server->launch->argv, &error);
    }
    rp_log(RP_ERROR, "%s", error.message);
    rp_endpoints_close(&server->endpoints);
    rp_log_flush();
    _exit(EXIT_FAILURE);
}

static void serve(struct server *server)
{
    struct rp_device_names names;
    rp_log(RP_INFO, "ready on %s", rp_name_devices(&server->devices, 0, &names));
    sd_notifyf(0, "READY=1\nSTATUS=ready on %s", names.text);
    while (!stop_requested(server) && !faulted(server))
        uv_run(&server->loop, UV_RUN_ONCE);
    if (!stop_requested(server))
        leave_after_fault(server);

    sd_notify(0, "STOPPING=1");
    rp_engine_drain(&server->engine);
    stop_listeners(server);
    rp_endpoints_close(&server->endpoints);
    rp_io_threads_send(&server->threads, RP_IO_DRAIN);
    wait_until(server, drained, server->config.drain_ms);

    fail_jobs(server);
    wait_until(server, quiescent, FOR_EVER); /* the watchdog bounds this wait */
    if (faulted(server))
        leave_after_fault(server);
}

static void close_handle(uv_handle_t *handle, void *context)
{
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

/* Undoes as much as was started. docs/design.md explains the order. */
static void shut_down(struct server *server)
{
    stop_listeners(server);
    rp_endpoints_close(&server->endpoints);
    rp_http_stop(&server->http_server);
    rp_io_threads_join(&server->threads);
    if (server->has_engine) {
        rp_probe_destroy(&server->probe);
        rp_engine_destroy(&server->engine);
    }
    rp_devices_close(&server->devices);
    rp_io_threads_destroy(&server->threads);

    /* With its handle closed, another signal would kill the daemon at the last moment. */
    uv_walk(&server->loop, close_handle, NULL);
    for (size_t i = 0; i < RP_COUNT(caught_signals); i++)
        signal(caught_signals[i], SIG_IGN);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
    rp_credentials_destroy(&server->auth.credentials);
    rp_config_destroy(&server->config);
}

static bool run(struct server *server, struct rp_error *error)
{
    mask_signals(SIG_BLOCK);
    if (!start_loop(server, error) || !open_sockets(server, error))
        return false;
    mask_signals(SIG_UNBLOCK);
    const uint64_t pause_ms = rp_restart_pause_ms(&server->restart);
    if (pause_ms) {
        rp_log(RP_WARNING, "%" PRIu64 " faults in a row; waiting %g s before opening the device",
               server->restart.streak, (double)pause_ms / 1e3);
        wait_until(server, stop_requested, pause_ms);
    }
    if (stop_requested(server))
        return true;
    mask_signals(SIG_BLOCK);
    if (!start_engine(server, error))
        return false;
    mask_signals(SIG_UNBLOCK);
    serve(server);
    return true;
}

bool rp_serve(const struct rp_launch *launch, struct rp_error *error)
{
    struct server server = {.launch = launch, .auth.lock = PTHREAD_MUTEX_INITIALIZER};
    const int failure = uv_loop_init(&server.loop);
    if (failure)
        return rp_fail(error, RP_FAILED, "cannot make an event loop: %s", uv_strerror(failure));
    const bool served = run(&server, error);
    shut_down(&server);
    return (!server.trace.file || rp_trace_close(&server.trace, error)) && served;
}

bool rp_check_launch(const struct rp_launch *launch, struct rp_error *error)
{
    struct rp_config config;
    struct rp_credentials credentials = {0};
    const bool good = launch->configure(launch, &config, error) &&
                      rp_credentials_load(&credentials, &config, error) &&
                      rp_endpoints_check(&config, &credentials, error);
    rp_credentials_destroy(&credentials);
    rp_config_destroy(&config);
    return good;
}
