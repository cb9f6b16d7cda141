/* The method that all devices share, in the GPU's terms, and the sweeps that give it its sums. */
#pragma once

#include "kernels/cuda/fits/curve_model.cuh"

#define FIT_INLINE static ON_GPU
#define FIT_FMA fma
#define fit_row FitRow
#ifdef RP_LAYOUT
#define FIT_UNROLL _Pragma("unroll")
#define UNROLL_SAMPLES _Pragma("unroll 4")
#else
#define FIT_UNROLL _Pragma("unroll 1")
#define UNROLL_SAMPLES _Pragma("unroll 1")
#endif
#define FIT_EACH_BETWEEN(row, j, first, end) \
    UNROLL_SAMPLES for (int j = (first); j < (end); j += (row)->team.size())
#define FIT_EACH(row, j) FIT_EACH_BETWEEN (row, j, (row)->team.lane, (row)->length)

/* For at most so many parameters. */
template <int FIT_ROOM> struct Method {
    using vec = double;
    using mask = bool;

    // clang-format off
    FIT_INLINE vec splat(double value) { return value; }
    FIT_INLINE vec choose(mask condition, vec then, vec otherwise) { return condition ? then : otherwise; }
    FIT_INLINE vec smaller(vec a, vec b) { return a < b ? a : b; }
    FIT_INLINE vec larger(vec a, vec b) { return a > b ? a : b; }
    FIT_INLINE bool any(mask condition) { return condition; }
    FIT_INLINE vec square_root(vec a) { return sqrt(a); }
    FIT_INLINE vec nearest(vec a) { return rint(a); }
    FIT_INLINE vec vector_exp(vec a) { return call_opcode(RP_FORMULA_EXP, a); }
    FIT_INLINE vec vector_log(vec a) { return call_opcode(RP_FORMULA_LOG, a); }
    FIT_INLINE vec vector_sin(vec a) { return call_opcode(RP_FORMULA_SIN, a); }
    FIT_INLINE vec vector_cos(vec a) { return call_opcode(RP_FORMULA_COS, a); }
    FIT_INLINE vec vector_atan2(vec a, vec b) { return call_opcode(RP_FORMULA_ATAN2, a, b); }
    FIT_INLINE vec fit_x(const FitRow *row, int j) { return row->x(j); }
    FIT_INLINE vec fit_y(const FitRow *row, int j) { return row->y(j); }
    FIT_INLINE vec fit_weight(const FitRow *row, int j) { return row->weight(j); }
    FIT_INLINE vec fit_sample(const FitRow *row, int j) { return row->sample(j); }
    FIT_INLINE vec fit_total(const FitRow *row, vec value) { return row->team.sum(value); }
    FIT_INLINE bool fit_any_row(mask condition) { return __any_sync(WHOLE_WARP, condition); }
    // clang-format on

    /* fmax, unlike `larger`, gives every thread the same if one has NaN. */
    FIT_INLINE vec fit_most(const FitRow *row, vec value)
    {
        return row->team.reduce(value, [](double a, double b) { return fmax(a, b); });
    }

#include "kernels/chain/fits/result.h"
#include "kernels/chain/fits/search.h"
#include "kernels/chain/fits/starts.h"
};

/* A thread's part of a sweep: sample `first`, and every `stride`th after it, before `end`. */
struct SweepShare {
    int first, stride, end;
};

/* The normal equations, as a list. A team that sweeps must be whole, with all the others of its warp. */
template <int ROOM> struct Sums : Method<ROOM>::rp_fit_sums {
    static constexpr int COST = 0, SQUARES = 1, PULL = 2, CURVATURE = PULL + ROOM,
                         END = CURVATURE + FIT_AT(ROOM, 0);

    ON_GPU double &operator[](int at)
    {
        static_assert(sizeof *this == END * sizeof(double));
        return reinterpret_cast<double *>(this)[at];
    }

    static ON_GPU bool is_used(int at, int count)
    {
        return at < CURVATURE ? at < PULL + count : at < CURVATURE + FIT_AT(count, 0);
    }

    ON_GPU void sweep(const FitRow &row, SweepShare share, const double *parameters)
    {
        Program program(row, parameters);
        if constexpr (ROOM <= FEW_PARAMETERS)
            sweep_in_registers(row, share, program);
        else
            sweep_in_shared_memory(row, share, program);
    }

    /* Leaves a piece's sums for a later launch. */
    ON_GPU void store(const FitRow &row, double *share)
    {
        const int count = layout_of(row.launch).count;
#pragma unroll(ROOM <= FEW_PARAMETERS ? END : 1)
        for (int at = 0; at < END; at++)
            if (is_used(at, count) && row.team.lane == at % WARP)
                share[at] = (*this)[at];
    }

    /* Adds those of all the pieces. A team that has few parameters has at least a thread for each. */
    ON_GPU void add_pieces(const FitRow &row, const double *shares)
    {
        const int count = layout_of(row.launch).count, pieces = layout_of(row.launch).pieces,
                  lane = row.team.lane;
        if constexpr (ROOM <= FEW_PARAMETERS) {
            FIT_FOR (at, END)
                if (is_used(at, count))
                    (*this)[at] = row.team.sum(lane < pieces ? shares[lane * END + at] : 0);
        } else {
            for (int at = lane; at < END; at += WARP) {
                double sum = 0;
                for (int piece = 0; piece < pieces && is_used(at, count); piece++)
                    sum += shares[piece * END + at];
                (*this)[at] = sum;
            }
        }
    }

  private:
    /* Each thread adds up its own samples. Even the interpreter's loops are unrolled, to keep the sums in
     * registers. */
    ON_GPU void sweep_in_registers(const FitRow &row, SweepShare share, Program &program)
    {
        const FitLayout &layout = layout_of(row.launch);
        double own[END] = {};
#pragma unroll(IS_COMPILED ? 2 : 1)
        for (int j = share.first; j < share.end; j += share.stride) {
            const double weight = row.weight(j), sample = row.sample(j);
            if (weight == 0)
                continue;
            const auto terms =
                Method<ROOM>::rp_fit_terms_of(layout.is_poisson, sample, weight, program.evaluate(row, j));
            own[COST] += terms.cost;
            own[SQUARES] += terms.squares;
            double slopes[ROOM];
#pragma unroll
            for (int i = 0; i < ROOM; i++) {
                if (i >= layout.count)
                    break;
                slopes[i] = program.slope(i);
                own[PULL + i] = fma(terms.pull, slopes[i], own[PULL + i]);
#pragma unroll
                for (int k = 0; k <= i; k++)
                    own[CURVATURE + FIT_AT(i, k)] =
                        fma(terms.weight * slopes[i], slopes[k], own[CURVATURE + FIT_AT(i, k)]);
            }
        }
#pragma unroll
        for (int at = 0; at < END; at++)
            (*this)[at] = own[at];
        FIT_FOR (at, END)
            if (is_used(at, layout.count))
                (*this)[at] = row.team.sum((*this)[at]);
    }

    /* The team is a warp. It lays out the slopes of a sample for each thread, and each thread then adds all
     * of those to its own few sums. */
    ON_GPU void sweep_in_shared_memory(const FitRow &row, SweepShare share, Program &program)
    {
        __shared__ double slopes[ROOM][WARP + 1], weights[WARP], pulls[WARP];
        const FitLayout &layout = layout_of(row.launch);
        const int lane = row.team.lane;
        double cost = 0, squares = 0;
        for (int at = lane; at < END; at += WARP)
            (*this)[at] = 0;
        for (int j = share.first; j - lane < share.end; j += share.stride) {
            const bool counts = j < share.end && row.weight(j) > 0;
            typename Method<ROOM>::rp_fit_terms terms = {};
            if (counts)
                terms = Method<ROOM>::rp_fit_terms_of(layout.is_poisson, row.sample(j), row.weight(j),
                                                      program.evaluate(row, j));
            cost += terms.cost;
            squares += terms.squares;
            weights[lane] = terms.weight;
            pulls[lane] = terms.pull;
            FIT_FOR (i, layout.count)
                slopes[i][lane] = counts ? program.slope(i) : 0;
            __syncwarp();
            add_samples(layout.count, lane, slopes, weights, pulls);
            __syncwarp();
        }
        cost = row.team.sum(cost);
        squares = row.team.sum(squares);
        if (lane == 0) {
            this->cost = cost;
            this->squares = squares;
        }
        __syncwarp();
    }

    ON_GPU void add_samples(int count, int lane, const double (*slopes)[WARP + 1], const double *weights,
                            const double *pulls)
    {
        if (lane < count) {
            double sum = this->pull[lane];
#pragma unroll 8
            for (int j = 0; j < WARP; j++)
                sum = fma(pulls[j], slopes[lane][j], sum);
            this->pull[lane] = sum;
        }
#pragma unroll 1
        for (int at = lane, i = 0; at < FIT_AT(count, 0); at += WARP) {
            while (FIT_AT(i + 1, 0) <= at)
                i++;
            double sum = this->curvature[at];
#pragma unroll 8
            for (int j = 0; j < WARP; j++)
                sum = fma(weights[j] * slopes[i][j], slopes[at - FIT_AT(i, 0)][j], sum);
            this->curvature[at] = sum;
        }
    }
};
