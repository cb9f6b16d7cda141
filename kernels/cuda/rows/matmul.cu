/* matmul, on cuBLAS's real products. A complex row is split into two real ones, and a complex matrix is a
 * real one of twice the width. A long row is cut into pieces, whose products are added up in double. */
#include "kernels/cuda/primitives/launch.cuh"

extern "C" {
#include "kernels/cuda/base/blas.h"
}

namespace
{

/* The terms that cuBLAS adds up. In single precision, many more could err by 1e-5. */
constexpr uint64_t PIECE = 256;

/* Rows are multiplied in groups, so that their pieces' products take about this much room. */
constexpr uint64_t GROUP_BYTES = 16 * RP_MIB;

struct Shape {
    uint64_t planes; /* real rows that a row makes */
    uint64_t depth, width, pieces;
    uint64_t row_bytes; /* of a row's products */
    uint64_t group;

    Shape(const rp_step &step, uint64_t count, bool is_double)
        : planes(step.in.is_complex ? 2 : 1), depth(step.in.length),
          width(step.out.length * (step.operand.is_complex ? 2 : 1)), pieces(rp_divide_up(depth, PIECE)),
          row_bytes(pieces * planes * width * rp_cuda_real_bytes(is_double)),
          group(rp_min(count, rp_divide_up(GROUP_BYTES, row_bytes)))
    {
    }
};

/* Each row becomes its real parts, and then its imaginary ones. */
template <class Real> bool split_planes(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const int length = int(step->in.length);
    const Matrix<const Real> in(rows->data, 2 * length);
    return fill_rows<Real>(rows, in.length, error, [=] __device__(uint64_t row, int j) {
        return in[row][j < length ? 2 * j : 2 * (j - length) + 1];
    });
}

/* Leaves products[piece][real row][column]. The last piece may be a short one. */
template <class Real>
bool multiply_pieces(const rp_cuda_step *ready, const rp_cuda_rows *rows, const Shape &shape, const Real *in,
                     uint64_t count, Real *products, rp_error *error)
{
    const Real *matrix = static_cast<const Real *>(rows->operands[ready->step->operand.index].shared);
    const uint64_t height = count * shape.planes;
    const auto multiply = [&](uint64_t first, uint64_t pieces, uint64_t depth) {
        const rp_cuda_product product = {in + first * PIECE,
                                         matrix + first * PIECE * shape.width,
                                         products + first * height * shape.width,
                                         height,
                                         depth,
                                         shape.width,
                                         pieces,
                                         shape.depth,
                                         rows->is_double};
        return !pieces || !depth ||
               rp_cuda_blas_multiply(ready->blas, rows->track, &product, rows->work, rows->stream, error);
    };
    return multiply(0, shape.depth / PIECE, PIECE) && multiply(shape.depth / PIECE, 1, shape.depth % PIECE);
}

template <class Value>
bool add_pieces(const Shape &shape, const RealOf<Value> *products, uint64_t count, Matrix<Value> out,
                cudaStream_t stream, rp_error *error)
{
    return fill(out, count, stream, error, [=] __device__(uint64_t row, int j) {
        const int parts = shape.width > uint64_t(out.length) ? 2 : 1; /* of the matrix's values */
        const auto sum = [&](int plane, int part) {
            double sum = 0;
            if (plane < int(shape.planes) && part < parts)
                for (uint64_t piece = 0; piece < shape.pieces; piece++)
                    sum += products[((piece * count + row) * shape.planes + plane) * shape.width + j * parts +
                                    part];
            return sum;
        };
        if constexpr (Parts<Value>::COUNT == 1)
            return Value(sum(0, 0));
        else
            return convert<RealOf<Value>>(Complex<double>{sum(0, 0) - sum(1, 1), sum(0, 1) + sum(1, 0)});
    });
}

template <class Value> bool matmul(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    using Real = RealOf<Value>;
    const rp_step *step = ready->step;
    if (step->in.is_complex && !split_planes<Real>(step, rows, error))
        return false;

    const Shape shape(*step, rows->count, rows->is_double);
    const Real *in = static_cast<const Real *>(rows->data);
    Real *products = reinterpret_cast<Real *>(static_cast<char *>(rows->work) + RP_CUDA_BLAS_WORK);
    rp_cuda_swap(rows);
    if (shape.pieces == 1 && shape.planes == 1) /* the products are the result */
        return multiply_pieces(ready, rows, shape, in, rows->count, static_cast<Real *>(rows->data), error);
    for (uint64_t first = 0; first < rows->count; first += shape.group) {
        const uint64_t count = rp_min(shape.group, rows->count - first);
        const Matrix<Value> out(static_cast<Value *>(rows->data) + first * step->out.length,
                                step->out.length);
        const Real *factors = in + first * rp_form_values(&step->in);
        if (!multiply_pieces(ready, rows, shape, factors, count, products, error) ||
            !add_pieces(shape, products, count, out, rows->stream, error))
            return false;
    }
    return true;
}

} // namespace

bool rp_cuda_matmul_warm(const rp_cuda_step *ready, uint64_t count, bool is_double, rp_error *error)
{
    const Shape shape(*ready->step, count, is_double);
    const uint64_t depth = rp_min(shape.depth, PIECE);
    return rp_cuda_blas_warm(ready->blas, shape.group * shape.planes, depth, shape.width, is_double, error);
}

uint64_t rp_cuda_matmul_work(const rp_cuda_step *ready, uint64_t count, bool is_double)
{
    const Shape shape(*ready->step, count, is_double);
    return RP_CUDA_BLAS_WORK + shape.group * shape.row_bytes;
}

bool rp_cuda_matmul(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->out.is_complex, matmul, ready, rows, error);
}
