/* Functions of a sample that the client defines: by an expression in map, and by a table in lut. Both work in
 * double, and round once. */
#include "kernels/cuda/launch.cuh"

namespace
{

__device__ double apply(rp_opcode opcode, double a)
{
    switch (opcode) {
    case RP_MAP_NEGATE:
        return -a;
    case RP_MAP_SQUARE:
        return a * a;
    case RP_MAP_SIN:
        return sin(a);
    case RP_MAP_COS:
        return cos(a);
    case RP_MAP_TAN:
        return tan(a);
    case RP_MAP_EXP:
        return exp(a);
    case RP_MAP_LOG:
        return log(a);
    case RP_MAP_LOG10:
        return log10(a);
    case RP_MAP_SQRT:
        return sqrt(a);
    case RP_MAP_ABS:
        return fabs(a);
    default:
        return floor(a);
    }
}

__device__ double apply(rp_opcode opcode, double a, double b)
{
    switch (opcode) {
    case RP_MAP_ADD:
        return a + b;
    case RP_MAP_SUBTRACT:
        return a - b;
    case RP_MAP_MULTIPLY:
        return a * b;
    case RP_MAP_DIVIDE:
        return a / b;
    case RP_MAP_POWER:
        return pow(a, b);
    case RP_MAP_MIN:
        return -larger(-a, -b);
    case RP_MAP_MAX:
        return larger(a, b);
    case RP_MAP_ATAN2:
        return atan2(a, b);
    default:
        return hypot(a, b);
    }
}

/* Every thread takes the same branches. The top of the stack stays in a register. */
__device__ double evaluate(const rp_map &map, double x, double col, double row)
{
    double top = 0, below[RP_MAP_MOST_DEPTH];
    int depth = 0;
    for (unsigned i = 0; i < map.count; i++) {
        const rp_opcode opcode = map.instructions[i].opcode;
        if (opcode >= RP_MAP_FIRST_BINARY) {
            top = apply(opcode, below[--depth], top);
        } else if (opcode >= RP_MAP_FIRST_UNARY) {
            top = apply(opcode, top);
        } else {
            below[depth++] = top;
            top = opcode == RP_MAP_X     ? x
                  : opcode == RP_MAP_COL ? col
                  : opcode == RP_MAP_ROW ? row
                                         : map.instructions[i].number;
        }
    }
    return top;
}

template <class Real> bool map(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Real> in(rows->data, ready->step->in.length);
    const rp_map *expression = static_cast<const rp_map *>(ready->table.data);
    const Coordinates coordinates = {ready->step->in.start, ready->step->in.step};
    const uint64_t first = rows->first;
    return fill_rows<Real>(rows, in.length, error, [=] __device__(uint64_t row, int j) {
        return Real(evaluate(*expression, in[row][j], coordinates[j], double(first + row)));
    });
}

/* np.interp, on knots that are rounded as np.linspace rounds them. */
template <class Real> struct Table {
    Operand<Real> values;
    Coordinates knots;
    int last;
    double high, knots_per_unit;

    __device__ double knot(int k) const
    {
        return k < last ? knots[k] : high;
    }

    __device__ double operator()(double x) const
    {
        if (isnan(x))
            return x;
        int k = int(fmin(fmax((x - knots.start) * knots_per_unit, 0.0), last - 1.0));
        k += (k < last - 1 && x >= knot(k + 1)) - (k > 0 && x < knot(k));

        const double x0 = knot(k), x1 = knot(k + 1), y0 = values(0, k), y1 = values(0, k + 1);
        if (x >= x1)
            return y1;
        if (x <= x0 || y0 == y1)
            return y0;
        /* From an infinite value, only the other end finds the way. */
        const double part = (x - x0) / (x1 - x0);
        return isinf(y0) ? y1 + (part - 1) * (y1 - y0) : y0 + part * (y1 - y0);
    }
};

template <class Real> bool lut(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Real> in(rows->data, step->in.length);
    const int last = int(step->operand.length - 1);
    const double range = step->lut.high - step->lut.low;
    const Table<Real> table = {
        {step->operand, *rows}, {step->lut.low, range / last}, last, step->lut.high, last / range};
    return fill_rows<Real>(rows, in.length, error,
                           [=] __device__(uint64_t row, int j) { return Real(table(in[row][j])); });
}

} // namespace

bool rp_cuda_map(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, map, ready, rows, error);
}

bool rp_cuda_lut(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, lut, ready->step, rows, error);
}
