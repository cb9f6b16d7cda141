/* A row that is being fitted, and the model's value and slopes at its samples. */
#pragma once

#include "kernels/chain/opcode.h"
#include "kernels/cuda/fits/curve_layout.cuh"

#define ON_GPU __device__ __forceinline__

struct FitRow {
    const FitLaunch &launch;
    const Team<> team;
    const uint64_t index; /* in the chunk */
    const int length, width;
    const void *const samples;
    double origin = 0; /* what is taken off x, if the layout has one */

    ON_GPU FitRow(const FitLaunch &launch, const FitLayout &layout, uint64_t index)
        : launch(launch), team(layout.team), index(index), length(layout.length), width(layout.width),
          samples(static_cast<const char *>(launch.samples) +
                  index * length * (layout.is_double ? sizeof(double) : sizeof(float)))
    {
    }

    ON_GPU unsigned down(int j) const
    {
        return width == length ? 0 : unsigned(j) / unsigned(width);
    }

    ON_GPU unsigned across(int j) const
    {
        return j - down(j) * width;
    }

    ON_GPU double read(const FitInput &input, int j) const
    {
        return input.at(index, down(j), across(j));
    }

    ON_GPU double x(int j) const
    {
        const FitInput &given = input_of<RP_FIT_X>(launch);
        const double at = given.source == RP_ABSENT ? fma(double(across(j)), launch.x_step, launch.x_start)
                                                    : read(given, j);
        return layout_of(launch).has_origin ? at - origin : at;
    }

    ON_GPU double y(int j) const
    {
        const FitInput &given = input_of<RP_FIT_Y>(launch);
        return given.source == RP_ABSENT ? fma(double(down(j)), launch.y_step, launch.y_start)
                                         : read(given, j);
    }

    ON_GPU double weight(int j) const
    {
        const FitInput &given = input_of<RP_FIT_WEIGHTS>(launch);
        const double value = given.source == RP_ABSENT ? 1 : read(given, j);
        return value > 0 ? value : 0;
    }

    ON_GPU double sample(int j) const
    {
        const double value = layout_of(launch).is_double
                                 ? __ldg(static_cast<const double *>(samples) + j)
                                 : double(__ldg(static_cast<const float *>(samples) + j));
        return weight(j) > 0 ? value : 0;
    }

    ON_GPU double input(int number, const FitInput &given, int j) const
    {
        return number == RP_FIT_X ? x(j) : number == RP_FIT_Y ? y(j) : read(given, j);
    }
};

#ifdef RP_LAYOUT

ON_GPU double call_opcode(rp_opcode opcode, double a, double b = 0)
{
    return rp_opcode_apply(opcode, a, b, 0);
}

/* Every slot's number is a constant, so the slots are registers. */
class Program
{
    double slots[COMPILED.layout.slots];

    template <int AT> ON_GPU double result(const FitRow &row, const double *parameters, int j) const
    {
        constexpr FitInstructionLayout step = COMPILED.instructions[AT];
        constexpr int A = step.from[0], B = step.from[1], C = step.from[2];
        if constexpr (step.opcode == RP_FORMULA_NUMBER)
            return __longlong_as_double(int64_t(uint64_t(step.high_bits) << 32 | unsigned(step.low_bits)));
        else if constexpr (step.opcode == RP_FORMULA_NAMED)
            return parameters[step.index];
        else if constexpr (step.opcode == RP_FORMULA_OPERAND)
            return row.input(step.index, input_of<step.index>(row.launch), j);
        else if constexpr (step.opcode == RP_FORMULA_WHERE)
            return slots[A] != 0 ? slots[B] : slots[C];
        else
            return rp_opcode_apply(rp_opcode(step.opcode), slots[A], slots[B], 0);
    }

    template <int FIRST, int END> ON_GPU void run(const FitRow &row, const double *parameters, int j)
    {
        if constexpr (END - FIRST > 1) {
            run<FIRST, (FIRST + END) / 2>(row, parameters, j);
            run<(FIRST + END) / 2, END>(row, parameters, j);
        } else if constexpr (END > FIRST) {
            constexpr int TO = COMPILED.instructions[FIRST].to;
            slots[TO] = result<FIRST>(row, parameters, j);
        }
    }

    template <int I> ON_GPU double slope_from(int i) const
    {
        constexpr int SLOT = COMPILED.results.slopes[I];
        if constexpr (I + 1 < COMPILED.layout.count)
            if (i != I)
                return slope_from<I + 1>(i);
        return slots[SLOT];
    }

  public:
    ON_GPU Program(const FitRow &row, const double *parameters)
    {
        run<0, COMPILED.layout.hoisted>(row, parameters, 0);
    }

    /* The model's value at sample j. It leaves the slopes there too. */
    ON_GPU double evaluate(const FitRow &row, int j)
    {
        constexpr int VALUE = COMPILED.results.value;
        run<COMPILED.layout.hoisted, COMPILED.layout.instructions>(row, nullptr, j);
        return slots[VALUE];
    }

    ON_GPU double slope(int i) const
    {
        return slope_from<0>(i);
    }
};

#else

extern __shared__ double shared_slots[];

/* The interpreter holds one copy of each long function. */
__device__ __noinline__ double call_opcode(rp_opcode opcode, double a, double b = 0)
{
    return rp_opcode_apply(opcode, a, b, 0);
}

/* The same, interpreted. The slots of a block's threads are interleaved. */
class Program
{
    const FitLaunch &launch;
    double *const slots;

    ON_GPU double &slot(unsigned number) const
    {
        return slots[number * blockDim.x];
    }

    ON_GPU double result(const rp_fit_instruction &step, const FitRow &row, const double *parameters,
                         int j) const
    {
        if (step.opcode == RP_FORMULA_NUMBER)
            return step.number;
        if (step.opcode == RP_FORMULA_NAMED)
            return parameters[step.index];
        if (step.opcode == RP_FORMULA_OPERAND)
            return row.input(step.index, launch.inputs[step.index], j);
        const double a = slot(step.from[0]), b = slot(step.from[1]);
        switch (step.opcode) {
        case RP_FORMULA_MULTIPLY:
            return a * b;
        case RP_FORMULA_ADD:
            return a + b;
        case RP_FORMULA_SUBTRACT:
            return a - b;
        case RP_FORMULA_WHERE:
            return a != 0 ? b : slot(step.from[2]);
        default:
            return call_opcode(rp_opcode(step.opcode), a, b);
        }
    }

    ON_GPU void run(int first, int end, const FitRow &row, const double *parameters, int j) const
    {
#pragma unroll 1
        for (int at = first; at < end; at++) {
            const rp_fit_instruction step = launch.instructions[at];
            slot(step.to) = result(step, row, parameters, j);
        }
    }

  public:
    ON_GPU Program(const FitRow &row, const double *parameters)
        : launch(row.launch),
          slots((launch.slots ? launch.slots + uint64_t(blockIdx.x) * blockDim.x * launch.layout.slots
                              : shared_slots) +
                threadIdx.x)
    {
        run(0, launch.layout.hoisted, row, parameters, 0);
    }

    ON_GPU double evaluate(const FitRow &row, int j) const
    {
        run(launch.layout.hoisted, launch.layout.instructions, row, nullptr, j);
        return slot(launch.results.value);
    }

    ON_GPU double slope(int i) const
    {
        return slot(launch.results.slopes[i]);
    }
};

#endif
