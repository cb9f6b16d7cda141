/* Functions of a sample that the client defines: by an expression in map, and by a table in lut. Both work in
 * double, and round once. */
#pragma once

#include "kernels/cuda/step.cuh"

template <rp_opcode OPCODE>
__device__ __forceinline__ double function_for(double a, [[maybe_unused]] double b)
{
    switch (OPCODE) {
    case RP_FORMULA_SIN:
        return sin(a);
    case RP_FORMULA_COS:
        return cos(a);
    case RP_FORMULA_TAN:
        return tan(a);
    case RP_FORMULA_ATAN:
        return atan(a);
    case RP_FORMULA_TANH:
        return tanh(a);
    case RP_FORMULA_ERF:
        return erf(a);
    case RP_FORMULA_EXP:
        return exp(a);
    case RP_FORMULA_LOG:
        return log(a);
    case RP_FORMULA_LOG10:
        return log10(a);
    case RP_FORMULA_SQRT:
        return sqrt(a);
    case RP_FORMULA_DIVIDE:
        return a / b;
    case RP_FORMULA_POWER:
        return pow(a, b);
    case RP_FORMULA_ATAN2:
        return atan2(a, b);
    default:
        return hypot(a, b);
    }
}

/* An expression's stack for a batch. Its top two values stay in registers, and most expressions need no more.
 */
template <int SIZE> struct Stack {
    double top[SIZE], next[SIZE];
    double (*deeper)[SIZE];
    int depth = 0;

    template <class Make> __device__ __forceinline__ void push(Make make)
    {
#pragma unroll
        for (int i = 0; i < SIZE && depth >= 2; i++)
            deeper[depth - 2][i] = next[i];
#pragma unroll
        for (int i = 0; i < SIZE; i++) {
            next[i] = top[i];
            top[i] = make(i);
        }
        depth++;
    }

    template <class Function> __device__ __forceinline__ void unary(Function function)
    {
#pragma unroll
        for (double &a : top)
            a = function(a);
    }

    template <class Function> __device__ __forceinline__ void binary(Function function)
    {
#pragma unroll
        for (int i = 0; i < SIZE; i++)
            top[i] = function(next[i], top[i]);
        drop(1);
    }

    __device__ __forceinline__ void where()
    {
#pragma unroll
        for (int i = 0; i < SIZE; i++)
            top[i] = deeper[depth - 3][i] != 0 ? next[i] : top[i];
        drop(2);
    }

    /* Those just under the top. */
    __device__ __forceinline__ void drop(int count)
    {
        depth -= count;
#pragma unroll
        for (int i = 0; i < SIZE && depth >= 2; i++)
            next[i] = deeper[depth - 2][i];
    }

    __device__ __forceinline__ void apply(rp_opcode opcode)
    {
#define UNARY(OPCODE, expression)                       \
    case OPCODE:                                        \
        if constexpr (may_use_opcode(OPCODE))           \
            unary([](double a) { return expression; }); \
        return
#define BINARY(OPCODE, expression)                                 \
    case OPCODE:                                                   \
        if constexpr (may_use_opcode(OPCODE))                      \
            binary([](double a, double b) { return expression; }); \
        return
        switch (opcode) {
            UNARY(RP_FORMULA_NEGATE, -a);
            UNARY(RP_FORMULA_SQUARE, square(a));
            UNARY(RP_FORMULA_SIN, call_long<function_for<RP_FORMULA_SIN>>(a, 0.0));
            UNARY(RP_FORMULA_COS, call_long<function_for<RP_FORMULA_COS>>(a, 0.0));
            UNARY(RP_FORMULA_TAN, call_long<function_for<RP_FORMULA_TAN>>(a, 0.0));
            UNARY(RP_FORMULA_ATAN, call_long<function_for<RP_FORMULA_ATAN>>(a, 0.0));
            UNARY(RP_FORMULA_TANH, call_long<function_for<RP_FORMULA_TANH>>(a, 0.0));
            UNARY(RP_FORMULA_ERF, call_long<function_for<RP_FORMULA_ERF>>(a, 0.0));
            UNARY(RP_FORMULA_EXP, call_long<function_for<RP_FORMULA_EXP>>(a, 0.0));
            UNARY(RP_FORMULA_LOG, call_long<function_for<RP_FORMULA_LOG>>(a, 0.0));
            UNARY(RP_FORMULA_LOG10, call_long<function_for<RP_FORMULA_LOG10>>(a, 0.0));
            UNARY(RP_FORMULA_SQRT, call_long<function_for<RP_FORMULA_SQRT>>(a, 0.0));
            UNARY(RP_FORMULA_ABS, fabs(a));
            UNARY(RP_FORMULA_FLOOR, floor(a));
            BINARY(RP_FORMULA_ADD, a + b);
            BINARY(RP_FORMULA_SUBTRACT, a - b);
            BINARY(RP_FORMULA_MULTIPLY, (a * b));
            BINARY(RP_FORMULA_DIVIDE, call_long<function_for<RP_FORMULA_DIVIDE>>(a, b));
            BINARY(RP_FORMULA_POWER, call_long<function_for<RP_FORMULA_POWER>>(a, b));
            BINARY(RP_FORMULA_MIN, -larger(-a, -b));
            BINARY(RP_FORMULA_MAX, larger(a, b));
            BINARY(RP_FORMULA_ATAN2, call_long<function_for<RP_FORMULA_ATAN2>>(a, b));
            BINARY(RP_FORMULA_HYPOT, call_long<function_for<RP_FORMULA_HYPOT>>(a, b));
            BINARY(RP_FORMULA_LESS, double(a < b));
            BINARY(RP_FORMULA_AT_MOST, double(a <= b));
            BINARY(RP_FORMULA_GREATER, double(a > b));
            BINARY(RP_FORMULA_AT_LEAST, double(a >= b));
            BINARY(RP_FORMULA_EQUAL, double(a == b));
            BINARY(RP_FORMULA_UNEQUAL, double(a != b));
        case RP_FORMULA_WHERE:
            if constexpr (may_use_opcode(RP_FORMULA_WHERE))
                where();
            return;
        default:
            return;
        }
#undef UNARY
#undef BINARY
    }
};

/* The value of `row`: in a plane the coordinate down it, and otherwise the row's number. */
__device__ inline double row_coordinate(const Step &step, uint64_t row)
{
    return step.axes.height ? step.axes.down[int(row % step.axes.height)] : double(row);
}

/* The formula at SIZE columns of a row, of which the i-th is column(i). sample(i, instruction) is the value
 * of `x`, or of a named column. Every thread takes the same branches. */
template <class Real, int SIZE, class Column, class Sample>
__device__ __forceinline__ void evaluate(const Step &step, const Segment &segment, uint64_t row,
                                         Column column, Sample sample, Real (&results)[SIZE])
{
    const rp_map *map = static_cast<const rp_map *>(step.table);
    double deeper[RP_FORMULA_MOST_DEPTH - 2][SIZE];
    Stack<SIZE> stack = {{}, {}, deeper};
    const auto execute = [&](int at) INLINED {
        const rp_opcode opcode = opcode_at(step, map, at);
        const rp_instruction *instruction = &map->formula.instructions[at];
        if (opcode >= RP_FORMULA_FIRST_UNARY) {
            stack.apply(opcode);
        } else if (opcode == RP_FORMULA_X || opcode == RP_FORMULA_NAMED) {
            stack.push([&](int i) { return double(sample(i, instruction)); });
        } else if (opcode == RP_FORMULA_COL) {
            stack.push([&](int i) { return step.axes.across[int(column(i))]; });
        } else if (opcode == RP_FORMULA_OPERAND) {
            const rp_use &use = map->uses[__ldg(&instruction->index)];
            const unsigned length = unsigned(__ldg(&use.length)), pitch = length > 1;
            const bool is_streamed = __ldg(reinterpret_cast<const int *>(&use.source)) == RP_STREAMED;
            const Real *values = static_cast<const Real *>(segment.operands[__ldg(&use.index)]) +
                                 row * (is_streamed ? length : 0);
            stack.push([&](int i) { return double(__ldg(values + column(i) * pitch)); });
        } else {
            const double value = opcode == RP_FORMULA_ROW ? row_coordinate(step, segment.chunk_first + row)
                                                          : __ldg(&instruction->number);
            stack.push([&](int) { return value; });
        }
    };
#pragma unroll(IS_COMPILED ? 64 : 1)
    for (int at = 0; at < step.map.count; at++)
        execute(at);
#pragma unroll
    for (int i = 0; i < SIZE; i++)
        results[i] = Real(stack.top[i]);
}

BY_ELEMENT(RP_KERNEL_MAP)
{
    Real results[Batch<Real>::SIZE], *result = results;
    evaluate(
        step, *batch.segment, batch.row, [&](int i) { return batch.column(i); },
        [&](int i, const rp_instruction *) { return batch.at[i].re; }, results);
    batch.to_real([&](Complex<Real>) { return *result++; });
}

/* Named columns are few, so they always fit in a tile. */
ON_BUFFERS(RP_CUDA_MAP_NAMED, RP_CUDA_IN_TILE)
{
    const Real *columns = static_cast<const Real *>(row.data);
    Real result[1];
    evaluate(
        step, *row.segment, row.row, [](int) { return 0u; },
        [&](int, const rp_instruction *named) { return columns[__ldg(&named->index)]; }, result);
    row.put(result[0]);
}

/* np.interp, on knots that are rounded as np.linspace rounds them. */
template <class Real>
__device__ __forceinline__ Real look_up(const Real *values, Coordinates knots, int last, double high,
                                        double knots_per_unit, double x)
{
    const auto knot = [&](int k) { return k < last ? knots[k] : high; };
    if (isnan(x))
        return Real(x);
    int k = int(fmin(fmax((x - knots.start) * knots_per_unit, 0.0), last - 1.0));
    k += (k < last - 1 && x >= knot(k + 1)) - (k > 0 && x < knot(k));

    const double x0 = knot(k), x1 = knot(k + 1), y0 = __ldg(values + k), y1 = __ldg(values + k + 1);
    if (x >= x1)
        return Real(y1);
    if (x <= x0 || y0 == y1)
        return Real(y0);
    /* From an infinite value, only the other end finds the way. */
    const double part = (x - x0) / (x1 - x0);
    return Real(isinf(y0) ? y1 + (part - 1) * (y1 - y0) : y0 + part * (y1 - y0));
}

BY_ELEMENT(RP_KERNEL_LUT)
{
    const auto &lut = step.lut;
    batch.to_real([&](Complex<Real> z) {
        return call_long<look_up<Real>>(static_cast<const Real *>(step.values),
                                        Coordinates{lut.low, lut.spacing}, lut.last, lut.high,
                                        lut.knots_per_unit, z.re);
    });
}
