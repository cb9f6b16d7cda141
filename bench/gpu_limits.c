/* gpu-limits INPUT OUTPUT: times the bus, GPU memory, cuFFT and the fused kernel on the line job's matrix,
 * and prints the medians as JSON. OUTPUT gets the fused kernel's result, for the caller to check. Both files
 * are raw float32. A failure ends the program, which is all the tidying up that it needs. */
#include <err.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/chain/planner/planner.h"
#include "kernels/cuda/device/compute.h"
#include "kernels/cuda/device/device.h"
#include "kernels/cuda/read_once.h"

#define LINE_JOB "dc | rfft | slice 1:-1 | phase | unwrap | linfit"
#define ROWS UINT64_C(160000)
#define LENGTH 128
#define INPUT_BYTES (ROWS * LENGTH * sizeof(float))
#define SPECTRUM_BYTES (ROWS * (LENGTH / 2 + 1) * sizeof(cufftComplex))
#define RESULT_BYTES (ROWS * RP_LINFIT_COLUMNS * sizeof(float))

#define ROUNDS 21
/* Kernels are timed several at once, so that the time of a launch does not count. */
#define KERNELS_A_ROUND 10

struct bench {
    void *host_input, *host_output; /* pinned */
    void *input, *output;
    cudaStream_t stream, other_stream;
    cudaEvent_t start, end, other_end;
    cufftHandle transform;
    const struct rp_cuda_program *program;
};

static void must(cudaError_t status)
{
    if (status != cudaSuccess)
        errx(1, "%s", cudaGetErrorString(status));
}

static void copy_all(const struct bench *bench)
{
    must(
        cudaMemcpyAsync(bench->input, bench->host_input, INPUT_BYTES, cudaMemcpyHostToDevice, bench->stream));
}

static void copy_quarter(const struct bench *bench)
{
    must(cudaMemcpyAsync(bench->input, bench->host_input, INPUT_BYTES / 4, cudaMemcpyHostToDevice,
                         bench->stream));
}

static void copy_both_ways(const struct bench *bench)
{
    must(cudaStreamWaitEvent(bench->other_stream, bench->start, 0));
    copy_all(bench);
    must(cudaMemcpyAsync(bench->host_output, bench->output, INPUT_BYTES, cudaMemcpyDeviceToHost,
                         bench->other_stream));
    must(cudaEventRecord(bench->other_end, bench->other_stream));
    must(cudaStreamWaitEvent(bench->stream, bench->other_end, 0));
}

static void run_cufft(const struct bench *bench)
{
    if (cufftExecR2C(bench->transform, bench->input, bench->output) != CUFFT_SUCCESS)
        errx(1, "cuFFT failed to run");
}

static void run_read(const struct bench *bench)
{
    read_once(bench->input, INPUT_BYTES, bench->output, bench->stream);
    must(cudaGetLastError());
}

static void run_fused(const struct bench *bench)
{
    struct rp_cuda_rows rows = {
        .data = bench->input,
        .destination = bench->output,
        .count = ROWS,
        .input = {.length = LENGTH, .inner = 1, .count = ROWS, .packed = true},
        .result = {.length = RP_LINFIT_COLUMNS, .inner = 1, .count = ROWS, .packed = true},
        .stream = bench->stream,
    };
    struct rp_error error;
    if (!rp_cuda_compute(bench->program, &rows, &error))
        errx(1, "%s", error.message);
}

static int by_value(const void *a, const void *b)
{
    const float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

static double median_ms(const struct bench *bench, void (*work)(const struct bench *), int repeats)
{
    float times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        must(cudaEventRecord(bench->start, bench->stream));
        for (int i = 0; i < repeats; i++)
            work(bench);
        must(cudaEventRecord(bench->end, bench->stream));
        must(cudaEventSynchronize(bench->end));
        must(cudaEventElapsedTime(&times[round], bench->start, bench->end));
    }
    qsort(times, ROUNDS, sizeof *times, by_value);
    return (double)times[ROUNDS / 2] / repeats;
}

static void set_up(struct bench *bench, struct rp_device *device)
{
    must(cudaMallocHost(&bench->host_input, INPUT_BYTES));
    must(cudaMallocHost(&bench->host_output, INPUT_BYTES));
    must(cudaMalloc(&bench->input, INPUT_BYTES));
    must(cudaMalloc(&bench->output, SPECTRUM_BYTES));
    must(cudaStreamCreate(&bench->stream));
    must(cudaStreamCreate(&bench->other_stream));
    must(cudaEventCreate(&bench->start));
    must(cudaEventCreate(&bench->end));
    must(cudaEventCreate(&bench->other_end));
    if (cufftPlan1d(&bench->transform, LENGTH, CUFFT_R2C, ROWS) != CUFFT_SUCCESS ||
        cufftSetStream(bench->transform, bench->stream) != CUFFT_SUCCESS)
        errx(1, "cuFFT failed to plan");

    struct rp_error error;
    const struct rp_plan_request request = {.chain = LINE_JOB, .type = RP_F32, .length = LENGTH};
    const struct rp_plan *plan = rp_plan_make(&request, &error);
    const struct rp_program *program = plan ? device->ops->prepare(device, plan, ROWS, &error) : NULL;
    if (!program)
        errx(1, "%s", error.message);
    bench->program = RP_CONTAINER(program, const struct rp_cuda_program, base);
    if (!bench->program->is_fused)
        errx(1, "the line job does not fuse");
}

static void read_input(const struct bench *bench, const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        err(2, "%s", path);
    if (fread(bench->host_input, INPUT_BYTES, 1, file) != 1 || fgetc(file) != EOF)
        errx(2, "%s: not 160000 x 128 float32", path);
    fclose(file);
}

static void write_result(const struct bench *bench, const char *path)
{
    must(cudaMemcpy(bench->host_output, bench->output, RESULT_BYTES, cudaMemcpyDeviceToHost));
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bench->host_output, RESULT_BYTES, 1, file) != 1 || fclose(file))
        err(1, "%s", path);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: gpu-limits INPUT.raw OUTPUT.raw");

    struct rp_error error;
    const struct rp_cuda_options options = {
        .streams = 1, .chunk_bytes = RP_MIB, .memory = RP_GIB, .shared_memory = RP_MIB, .fused = true};
    struct rp_device *device = rp_cuda_open(&options, &error);
    if (!device)
        errx(1, "%s", error.message);
    struct bench bench;
    set_up(&bench, device);
    read_input(&bench, argv[1]);

    /* In this order: the copies bring the input, and the fused kernel's result must be the last one written.
     */
    static const struct {
        const char *key;
        void (*work)(const struct bench *);
        int repeats;
        double in_a_ms;
    } limits[] = {
        {"pinned_copy_ms", copy_all, 1, 1},
        {"pinned_copy_u8_ms", copy_quarter, 1, 1},
        {"both_ways_ms", copy_both_ways, 1, 1},
        {"cufft_us", run_cufft, KERNELS_A_ROUND, 1000},
        {"read_once_us", run_read, KERNELS_A_ROUND, 1000},
        {"fused_us", run_fused, KERNELS_A_ROUND, 1000},
    };
    json_t *report = json_pack("{ss}", "device", device->name);
    for (size_t i = 0; i < RP_COUNT(limits); i++) {
        const double time = limits[i].in_a_ms * median_ms(&bench, limits[i].work, limits[i].repeats);
        json_object_set_new(report, limits[i].key, json_real(time));
    }
    write_result(&bench, argv[2]);
    json_dumpf(report, stdout, JSON_REAL_PRECISION(5));
    putchar('\n');
    json_decref(report);
    return 0;
}
