/* filter: one pass over a row, forwards or backwards. It works in double whatever the precision, since a
 * narrow filter gathers the rounding of thousands of samples. A complex row is two real ones, interleaved.
 *
 * A thread holds a run of neighbouring samples. For each section it first finds the state that its run would
 * leave from rest. The team then works out the state before each run, and the thread filters its own from
 * that.
 */
#pragma once

#include "kernels/cuda/tile/step.cuh"

struct SectionState : rp_section_state {
    __device__ SectionState operator+(SectionState other) const
    {
        return {{band + other.band, low + other.low}};
    }

    template <class Function> __device__ SectionState map(Function function) const
    {
        return {{function(band), function(low)}};
    }
};

__device__ __forceinline__ void filter_run(Team<> team, const rp_cuda_section &table, SectionState &carry,
                                           double (&run)[RP_CUDA_FILTER_RUN])
{
    const rp_section section = table.section;
    SectionState state = {};
#pragma unroll
    for (double x : run)
        RP_SECTION_ADVANCE(double, fma, section, state, x);
    state = team.state_before(state, carry, [&](SectionState from, int runs) {
        const double *matrix = table.transitions[RP_CUDA_TRANSITION(runs)];
        return SectionState{{fma(matrix[0], from.band, matrix[1] * from.low),
                             fma(matrix[2], from.band, matrix[3] * from.low)}};
    });
#pragma unroll
    for (double &x : run)
        RP_SECTION_ADVANCE(double, fma, section, state, x);
}

/* Each lane of a warp takes one of the cascade's states through the earlier pieces of a long row. */
__device__ inline void follow_pieces(const double *transition, Row<rp_cuda_piece_states> earlier, int part,
                                     int sections, SectionState *carries)
{
    const int size = 2 * sections, own = min(int(threadIdx.x % WARP), size - 1);
    double value = 0;
#pragma unroll 1
    for (int piece = 0; piece < earlier.length; piece++) {
        double next = earlier[piece].parts[part][own];
        for (int j = 0; j < size; j++)
            next = fma(transition[own * size + j], __shfl_sync(WHOLE_WARP, value, j), next);
        value = next;
    }
    for (int k = 0; k < sections; k++)
        carries[k] = {{__shfl_sync(WHOLE_WARP, value, 2 * k), __shfl_sync(WHOLE_WARP, value, 2 * k + 1)}};
}

/* Either pass drops its first `padding` results. The forward one keeps those past the row's end, for the
 * other to start from. */
RECURRENCE(RP_KERNEL_FILTER)
{
    const rp_cuda_filter &table = *static_cast<const rp_cuda_filter *>(step.table);
    const int sections = step.filter.sections, padding = step.filter.padding, parts = step.is_complex ? 2 : 1;
    const int count = step.out_length + padding, end = row.ends_row(step) ? count : row.end;
#pragma unroll 1
    for (int part = 0; part < parts; part++) {
        const Row<Real> in = {static_cast<Real *>(row.data) + part, step.length, parts};
        const Row<Real> out = {static_cast<Real *>(row.spare) + part, step.out_length, parts};
        const auto sample = [&](int t) -> double {
            const int j = step.filter.is_backward ? count - 1 - t : t - padding;
            const int held = min(max(j, 0), in.length - 1);
            return j == held ? in[j] : 2 * double(in[held]) - in[2 * held - j];
        };

        SectionState carries[RP_MOST_SECTIONS];
        double settled = padding && row.begin == 0 ? sample(0) : 0;
        for (int k = 0; k < sections; k++) {
            carries[k] = {{0, settled}};
            settled *= table.sections[k].section.dc_gain;
        }
        if (row.earlier_pieces.length)
            follow_pieces(table.piece_transition, row.earlier_pieces, part, sections, carries);

#pragma unroll 1
        for (int start = row.begin; start < end; start += RP_CUDA_FILTER_RUN * row.team.size()) {
            const int first = start + RP_CUDA_FILTER_RUN * row.team.lane;
            double run[RP_CUDA_FILTER_RUN];
#pragma unroll
            for (int i = 0; i < RP_CUDA_FILTER_RUN; i++)
                run[i] = sample(min(first + i, count - 1));
#pragma unroll 1
            for (int k = 0; k < sections; k++)
                filter_run(row.team, table.sections[k], carries[k], run);
#pragma unroll
            for (int i = 0; i < RP_CUDA_FILTER_RUN; i++) {
                const int t = first + i;
                if (t >= padding && t < count && !row.survey)
                    out[step.filter.is_backward ? count - 1 - t : t - padding] = Real(run[i]);
            }
        }
        for (int k = 0; k < sections && row.survey && row.team.lane == 0; k++) {
            row.survey->parts[part][2 * k] = carries[k].band;
            row.survey->parts[part][2 * k + 1] = carries[k].low;
        }
    }
}
