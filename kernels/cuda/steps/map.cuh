/* Functions of a sample that the client defines: by an expression in map, and by a table in lut. Both work in
 * double, and round once. */
#pragma once

#include "kernels/cuda/step.cuh"

template <rp_opcode OPCODE>
__device__ __forceinline__ double function_for(double a, [[maybe_unused]] double b)
{
    switch (OPCODE) {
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
    case RP_MAP_DIVIDE:
        return a / b;
    case RP_MAP_POWER:
        return pow(a, b);
    case RP_MAP_ATAN2:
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
        depth--;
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
            UNARY(RP_MAP_NEGATE, -a);
            UNARY(RP_MAP_SQUARE, square(a));
            UNARY(RP_MAP_SIN, call_long<function_for<RP_MAP_SIN>>(a, 0.0));
            UNARY(RP_MAP_COS, call_long<function_for<RP_MAP_COS>>(a, 0.0));
            UNARY(RP_MAP_TAN, call_long<function_for<RP_MAP_TAN>>(a, 0.0));
            UNARY(RP_MAP_EXP, call_long<function_for<RP_MAP_EXP>>(a, 0.0));
            UNARY(RP_MAP_LOG, call_long<function_for<RP_MAP_LOG>>(a, 0.0));
            UNARY(RP_MAP_LOG10, call_long<function_for<RP_MAP_LOG10>>(a, 0.0));
            UNARY(RP_MAP_SQRT, call_long<function_for<RP_MAP_SQRT>>(a, 0.0));
            UNARY(RP_MAP_ABS, fabs(a));
            UNARY(RP_MAP_FLOOR, floor(a));
            BINARY(RP_MAP_ADD, a + b);
            BINARY(RP_MAP_SUBTRACT, a - b);
            BINARY(RP_MAP_MULTIPLY, (a * b));
            BINARY(RP_MAP_DIVIDE, call_long<function_for<RP_MAP_DIVIDE>>(a, b));
            BINARY(RP_MAP_POWER, call_long<function_for<RP_MAP_POWER>>(a, b));
            BINARY(RP_MAP_MIN, -larger(-a, -b));
            BINARY(RP_MAP_MAX, larger(a, b));
            BINARY(RP_MAP_ATAN2, call_long<function_for<RP_MAP_ATAN2>>(a, b));
            BINARY(RP_MAP_HYPOT, call_long<function_for<RP_MAP_HYPOT>>(a, b));
        default:
            return;
        }
#undef UNARY
#undef BINARY
    }
};

/* Every thread takes the same branches. */
BY_ELEMENT(RP_KERNEL_MAP)
{
    constexpr int SIZE = Batch<Real>::SIZE;
    const rp_map *map = static_cast<const rp_map *>(step.table);
    double deeper[RP_MAP_MOST_DEPTH - 2][SIZE];
    Stack<SIZE> stack = {{}, {}, deeper};
    const auto execute = [&](int at) INLINED {
        const rp_opcode opcode = opcode_at(step, map, at);
        if (opcode >= RP_MAP_FIRST_UNARY) {
            stack.apply(opcode);
        } else if (opcode == RP_MAP_X) {
            stack.push([&](int i) { return double(batch.at[i].re); });
        } else if (opcode == RP_MAP_COL) {
            stack.push([&](int i) { return step.coordinates[int(batch.column(i))]; });
        } else {
            const double value = opcode == RP_MAP_ROW ? double(batch.chunk_first + batch.row)
                                                      : __ldg(&map->instructions[at].number);
            stack.push([&](int) { return value; });
        }
    };
#pragma unroll(IS_COMPILED ? 64 : 1)
    for (int at = 0; at < step.map.count; at++)
        execute(at);
#pragma unroll
    for (int i = 0; i < SIZE; i++)
        batch.at[i] = {Real(stack.top[i]), 0};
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
