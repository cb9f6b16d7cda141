/* Functions of a sample that the client defines: by an expression in map, and by a table in lut. Both work in
 * double, and round once. */
#pragma once

#include "kernels/cuda/tile/step.cuh"

template <rp_opcode OPCODE> __device__ __forceinline__ double function_for(double a, double b)
{
    return rp_opcode_apply(OPCODE, a, b, 0);
}

/* An expression's stack for a batch. Its top two values stay in registers, and most expressions need
 * no more. */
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

    template <rp_opcode OPCODE, bool IS_LONG> __device__ __forceinline__ void apply()
    {
        const auto function = [](double a, double b) {
            if constexpr (IS_LONG)
                return call_long<function_for<OPCODE>>(a, b);
            else
                return function_for<OPCODE>(a, b);
        };
        if constexpr (OPCODE < RP_FORMULA_FIRST_BINARY)
            unary([&](double a) { return function(a, 0.0); });
        else
            binary(function);
    }

    __device__ __forceinline__ void apply(rp_opcode opcode)
    {
#define CASE(OPCODE, IS_LONG)                 \
    case OPCODE:                              \
        if constexpr (may_use_opcode(OPCODE)) \
            apply<OPCODE, IS_LONG>();         \
        return
#define SHORT(OPCODE) CASE(OPCODE, false)
#define LONG(OPCODE) CASE(OPCODE, true)
        switch (opcode) {
            SHORT(RP_FORMULA_NEGATE);
            SHORT(RP_FORMULA_SQUARE);
            LONG(RP_FORMULA_SIN);
            LONG(RP_FORMULA_COS);
            LONG(RP_FORMULA_TAN);
            LONG(RP_FORMULA_ATAN);
            LONG(RP_FORMULA_TANH);
            LONG(RP_FORMULA_ERF);
            LONG(RP_FORMULA_EXP);
            LONG(RP_FORMULA_LOG);
            LONG(RP_FORMULA_LOG10);
            LONG(RP_FORMULA_SQRT);
            SHORT(RP_FORMULA_ABS);
            SHORT(RP_FORMULA_FLOOR);
            SHORT(RP_FORMULA_ADD);
            SHORT(RP_FORMULA_SUBTRACT);
            SHORT(RP_FORMULA_MULTIPLY);
            LONG(RP_FORMULA_DIVIDE);
            LONG(RP_FORMULA_POWER);
            SHORT(RP_FORMULA_MIN);
            SHORT(RP_FORMULA_MAX);
            LONG(RP_FORMULA_ATAN2);
            LONG(RP_FORMULA_HYPOT);
            SHORT(RP_FORMULA_LESS);
            SHORT(RP_FORMULA_AT_MOST);
            SHORT(RP_FORMULA_GREATER);
            SHORT(RP_FORMULA_AT_LEAST);
            SHORT(RP_FORMULA_EQUAL);
            SHORT(RP_FORMULA_UNEQUAL);
        case RP_FORMULA_WHERE:
            if constexpr (may_use_opcode(RP_FORMULA_WHERE))
                where();
            return;
        default:
            return;
        }
#undef CASE
#undef SHORT
#undef LONG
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
