/* Linked into rowpiped-faulty, and never into rowpiped. It gives the last of the real devices two faults,
 * each on a signal:
 *
 *     SIGUSR1   At the next chunk, a sticky error. On a GPU that is a real illegal access.
 *     SIGUSR2   The next chunk never ends.
 *
 * ROWPIPE_WEAKNESS also lets a CPU stand in for a GPU that is slow or short of memory:
 *
 *     plans      A chain that begins with `fft` is not prepared until SIGWINCH has come.
 *     operands   It has no room for a shared operand.
 *     chunks     It has no room for a chunk.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/devices.h"
#include "tests/faults/stand_in_memory.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
bool __real_rp_devices_open(struct rp_devices *devices, const struct rp_config *config,
                            struct rp_error *error);
bool __wrap_rp_devices_open(struct rp_devices *devices, const struct rp_config *config,
                            struct rp_error *error);
/* NOLINTEND(bugprone-reserved-identifier) */

static const struct rp_device_ops *real;
static struct rp_device_ops faulty;
static atomic_int armed;
static atomic_bool broken;
static _Atomic(void (*)(struct rp_chunk *)) real_done;
static int gpu = -1;
static atomic_bool may_plan;
static atomic_uint declining; /* threads */

static void arm(int number)
{
    static const char line[] = "fault armed\n";
    armed = number;
    if (write(STDERR_FILENO, line, sizeof line - 1) < 0)
        abort();
}

/* Through the driver, in the context that the device uses, so that the device is tested as it ships. */
static void write_to_nowhere(void)
{
    static const char kernel[] =
        ".version 6.3\n.target sm_75\n.address_size 64\n"
        ".visible .entry stray() { .reg .u64 %a; mov.u64 %a, 8; st.global.u32 [%a], 1; ret; }\n";
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *module, *function;
    int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
    int (*enter)(void *) = dlsym(driver, "cuCtxSetCurrent");
    int (*load)(void **, const void *) = dlsym(driver, "cuModuleLoadData");
    int (*find)(void **, void *, const char *) = dlsym(driver, "cuModuleGetFunction");
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
                  void **, void **) = dlsym(driver, "cuLaunchKernel");
    int (*wait)(void *) = dlsym(driver, "cuStreamSynchronize");
    if (retain(&context, gpu) || enter(context) || load(&module, kernel) ||
        find(&function, module, "stray") || launch(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL))
        abort();
    rp_log(RP_INFO, "the illegal access gave CUDA error %d", wait(NULL));
}

static void fail_chunk(struct rp_chunk *chunk)
{
    rp_error_set(&chunk->error, RP_FAILED, "an injected sticky error");
    real_done(chunk);
}

static void submit(struct rp_device *device, struct rp_chunk *chunk)
{
    const int fault = atomic_exchange(&armed, 0);
    if (fault == SIGUSR2)
        return;
    if (fault == SIGUSR1 && gpu >= 0)
        write_to_nowhere();
    else if (fault == SIGUSR1)
        broken = true;
    if (broken) {
        real_done = chunk->done;
        chunk->done = fail_chunk;
    }
    real->submit(device, chunk);
}

static bool is_broken(struct rp_device *device)
{
    return broken || (real->is_broken && real->is_broken(device));
}

static void allow_plans(int number)
{
    may_plan = true;
}

static struct rp_program *prepare_slowly(struct rp_device *device, const struct rp_plan *plan,
                                         uint64_t chunk_rows, struct rp_error *error)
{
    if (plan->steps[0].kernel == RP_KERNEL_FFT) {
        rp_log(RP_INFO, "a slow plan has begun");
        while (!may_plan)
            usleep(1000);
    }
    return real->prepare(device, plan, chunk_rows, error);
}

static void *refuse_upload(struct rp_device *device, const void *values, uint64_t bytes,
                           struct rp_error *error)
{
    rp_error_set(error, RP_LIMIT, "no room for the operand");
    return NULL;
}

static void *decline(void *argument)
{
    struct rp_chunk *chunk = argument;
    rp_error_set(&chunk->error, RP_LIMIT, "no room for the chunk");
    chunk->done(chunk);
    declining--;
    return NULL;
}

static void submit_to_decline(struct rp_device *device, struct rp_chunk *chunk)
{
    pthread_t thread;
    declining++;
    if (pthread_create(&thread, NULL, decline, chunk) || pthread_detach(thread))
        abort();
}

static void close_after_declining(struct rp_device *device)
{
    while (declining)
        usleep(1000);
    real->close(device);
}

static void add_weakness(const char *weakness)
{
    if (!strcmp(weakness, "plans")) {
        signal(SIGWINCH, allow_plans);
        faulty.prepare = prepare_slowly;
    } else if (!strcmp(weakness, "operands")) {
        faulty.upload = refuse_upload;
    } else if (!strcmp(weakness, "chunks")) {
        faulty.submit = submit_to_decline;
        faulty.close = close_after_declining;
    } else {
        abort();
    }
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
bool __wrap_rp_devices_open(struct rp_devices *devices, const struct rp_config *config,
                            struct rp_error *error)
{
    signal(SIGUSR1, arm);
    signal(SIGUSR2, arm);
    if (!__real_rp_devices_open(devices, config, error))
        return false;
    struct rp_device *device = devices->each[devices->count - 1];
    gpu = strncmp(device->name, "cuda", 4) == 0 ? (int)config->devices.each[devices->count - 1].index : -1;
    real = device->ops;
    faulty = *real;
    faulty.submit = submit;
    faulty.is_broken = is_broken;
    if (gpu < 0)
        add_stand_in_memory(&faulty);
    faulty.run_at_once = NULL; /* which would pass the faults by */
    const char *weakness = getenv("ROWPIPE_WEAKNESS");
    if (weakness)
        add_weakness(weakness);
    device->ops = &faulty;
    return true;
}
