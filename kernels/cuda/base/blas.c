#include "kernels/cuda/base/blas.h"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <stdlib.h>

#define QUOTED(text) #text
#define EXPANDED(macro) QUOTED(macro)
#define LIBRARY "libcublas.so." EXPANDED(CUBLAS_VER_MAJOR)

/* Larger products run on the same kernels, so a warm-up need not find room for them. */
#define MOST_WARM_HEIGHT 8192
#define MOST_WARM_WIDTH 256

struct functions {
    __typeof__(cublasCreate) *create;
    __typeof__(cublasDestroy) *destroy;
    __typeof__(cublasSetStream) *set_stream;
    __typeof__(cublasSetWorkspace) *set_work;
    __typeof__(cublasGemmStridedBatchedEx) *multiply;
    __typeof__(cublasGetStatusString) *describe;
};

struct rp_cuda_blas {
    struct rp_cuda_memory *memory;
    cudaStream_t stream;
    unsigned tracks;

    pthread_mutex_t warming;
    struct functions call;
    unsigned handle_count;
    cublasHandle_t handles[]; /* one for each track, and then the warm-ups' */
};

struct rp_cuda_blas *rp_cuda_blas_make(struct rp_cuda_memory *memory, unsigned tracks, cudaStream_t stream)
{
    struct rp_cuda_blas *blas = malloc(sizeof *blas + (tracks + 1) * sizeof(cublasHandle_t));
    if (blas)
        *blas = (struct rp_cuda_blas){memory, stream, tracks, PTHREAD_MUTEX_INITIALIZER};
    return blas;
}

void rp_cuda_blas_free(struct rp_cuda_blas *blas)
{
    for (unsigned i = 0; i < blas->handle_count; i++)
        blas->call.destroy(blas->handles[i]);
    pthread_mutex_destroy(&blas->warming);
    free(blas);
}

static bool check(const struct rp_cuda_blas *blas, cublasStatus_t status, const char *action,
                  struct rp_error *error)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return true;
    cudaGetLastError();
    return rp_fail(error, RP_FAILED, "cuBLAS failed to %s: %s", action, blas->call.describe(status));
}

static bool load(struct functions *call, struct rp_error *error)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    return (library && (call->create = dlsym(library, EXPANDED(cublasCreate))) &&
            (call->destroy = dlsym(library, EXPANDED(cublasDestroy))) &&
            (call->set_stream = dlsym(library, EXPANDED(cublasSetStream))) &&
            (call->set_work = dlsym(library, EXPANDED(cublasSetWorkspace))) &&
            (call->multiply = dlsym(library, EXPANDED(cublasGemmStridedBatchedEx))) &&
            (call->describe = dlsym(library, EXPANDED(cublasGetStatusString)))) ||
           rp_fail(error, RP_FAILED, "matmul on the GPU needs cuBLAS: %s", dlerror());
}

/* After a failure, the next call carries on from there. */
static bool start(struct rp_cuda_blas *blas, struct rp_error *error)
{
    if (!blas->call.describe && !load(&blas->call, error))
        return false;
    for (; blas->handle_count <= blas->tracks; blas->handle_count++)
        if (!check(blas, blas->call.create(&blas->handles[blas->handle_count]), "start", error))
            return false;
    return true;
}

static bool multiply_zeros(struct rp_cuda_blas *blas, struct rp_cuda_product product, struct rp_error *error)
{
    const uint64_t size = rp_cuda_real_bytes(product.is_double);
    const uint64_t factor_bytes =
        rp_round_up(rp_max(product.height, product.width) * product.depth * size, RP_CUDA_ALIGNMENT);
    const uint64_t bytes = RP_CUDA_BLAS_WORK + factor_bytes + product.height * product.width * size;
    struct rp_cuda_buffer loan;
    if (!rp_cuda_allocate(blas->memory, bytes, RP_LENT, blas->stream, &loan, error))
        return false;
    char *zeros = (char *)loan.data + RP_CUDA_BLAS_WORK;
    product.left = product.right = zeros;
    product.out = zeros + factor_bytes;
    const bool ok = rp_cuda_check(cudaMemsetAsync(zeros, 0, factor_bytes, blas->stream), "warm up", error) &&
                    rp_cuda_blas_multiply(blas, blas->tracks, &product, loan.data, blas->stream, error);
    rp_cuda_free(blas->memory, blas->stream, &loan);
    return ok;
}

bool rp_cuda_blas_warm(struct rp_cuda_blas *blas, uint64_t height, uint64_t depth, uint64_t width,
                       bool is_double, struct rp_error *error)
{
    const struct rp_cuda_product product = {
        .height = rp_min(height, MOST_WARM_HEIGHT),
        .depth = depth,
        .width = rp_min(width, MOST_WARM_WIDTH),
        .pieces = 1,
        .left_pitch = depth,
        .is_double = is_double,
    };
    pthread_mutex_lock(&blas->warming);
    const bool ok = start(blas, error) && multiply_zeros(blas, product, error);
    pthread_mutex_unlock(&blas->warming);
    return ok;
}

bool rp_cuda_blas_multiply(const struct rp_cuda_blas *blas, unsigned track,
                           const struct rp_cuda_product *product, void *work, cudaStream_t stream,
                           struct rp_error *error)
{
    /* Pedantic, so that nothing in the environment can bring in TF32. */
    static const float single_one = 1, single_zero = 0;
    static const double double_one = 1, double_zero = 0;
    static const struct precision {
        cudaDataType type;
        cublasComputeType_t compute;
        const void *one, *zero;
    } precisions[] = {
        {CUDA_R_32F, CUBLAS_COMPUTE_32F_PEDANTIC, &single_one, &single_zero},
        {CUDA_R_64F, CUBLAS_COMPUTE_64F_PEDANTIC, &double_one, &double_zero},
    };
    const struct precision *in = &precisions[product->is_double];
    const int height = (int)product->height, depth = (int)product->depth, width = (int)product->width;
    cublasHandle_t handle = blas->handles[track];

    /* cuBLAS reads matrices in Fortran order, so the factors change places. */
    return check(blas, blas->call.set_stream(handle, stream), "take a stream", error) &&
           check(blas, blas->call.set_work(handle, work, RP_CUDA_BLAS_WORK), "take a work area", error) &&
           check(blas,
                 blas->call.multiply(handle, CUBLAS_OP_N, CUBLAS_OP_N, width, height, depth, in->one,
                                     product->right, in->type, width, (long long)depth * width, product->left,
                                     in->type, (int)product->left_pitch, depth, in->zero, product->out,
                                     in->type, width, (long long)height * width, (int)product->pieces,
                                     in->compute, CUBLAS_GEMM_DEFAULT),
                 "multiply", error);
}
