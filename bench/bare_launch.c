/* bare-launch: the least that one process can do to run the line job's kernel on another's GPU memory.
 *
 * Its standard input is a Unix socket. It reads where the input and the result lie, and from then on answers
 * each byte with a launch, a wait and a byte. It checks nothing, and a failure ends it. */
#include <err.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernels/chain/planner/planner.h"
#include "kernels/cuda/device/compute.h"
#include "kernels/cuda/device/device.h"

#define LINE_JOB "dc | rfft | slice 1:-1 | phase | unwrap | linfit"
#define ROWS UINT64_C(160000)
#define LENGTH 128

static void must(cudaError_t status)
{
    if (status != cudaSuccess)
        errx(1, "%s", cudaGetErrorString(status));
}

static void *receive_array(void)
{
    struct {
        cudaIpcMemHandle_t handle;
        uint64_t offset;
    } place;
    void *base;
    if (recv(STDIN_FILENO, &place, sizeof place, MSG_WAITALL) != sizeof place)
        errx(2, "standard input must be a socket that brings two handles, each with an offset");
    must(cudaIpcOpenMemHandle(&base, place.handle, cudaIpcMemLazyEnablePeerAccess));
    return (char *)base + place.offset;
}

int main(void)
{
    struct rp_error error;
    const struct rp_cuda_options options = {
        .streams = 1, .chunk_bytes = RP_MIB, .memory = RP_GIB, .shared_memory = RP_MIB, .fused = true};
    const struct rp_plan_request request = {.chain = LINE_JOB, .type = RP_F32, .length = LENGTH};
    struct rp_device *device = rp_cuda_open(&options, &error);
    const struct rp_plan *plan = device ? rp_plan_make(&request, &error) : NULL;
    const struct rp_program *program = plan ? device->ops->prepare(device, plan, ROWS, &error) : NULL;
    if (!program)
        errx(1, "%s", error.message);

    struct rp_cuda_rows job = {
        .count = ROWS,
        .input = {.length = LENGTH, .inner = 1, .count = ROWS},
        .result = {.length = RP_LINFIT_COLUMNS, .inner = 1, .count = ROWS},
    };
    job.data = receive_array();
    job.destination = receive_array();
    must(cudaStreamCreateWithFlags(&job.stream, cudaStreamNonBlocking));

    for (char byte; read(STDIN_FILENO, &byte, 1) == 1;) {
        struct rp_cuda_rows rows = job;
        if (!rp_cuda_compute(RP_CONTAINER(program, const struct rp_cuda_program, base), &rows, &error))
            errx(1, "%s", error.message);
        must(cudaStreamSynchronize(job.stream));
        if (write(STDIN_FILENO, &byte, 1) != 1)
            err(1, "cannot answer");
    }
    return 0;
}
