/* One step, on rows that no tile can hold and that stay in the GPU's memory. Each step has a kernel of its
 * own, so that a simple one takes few registers and has enough loads in flight. */
#include "kernels/cuda/tile/describe.cuh"
#include "kernels/cuda/tile/split_team.cuh"
#include "kernels/cuda/tile/steps/all.cuh"

namespace
{

constexpr int LONG_ROW_SCOPES = RP_CUDA_BY_COLUMN | RP_CUDA_BY_ROW | RP_CUDA_RECURRENCE | RP_CUDA_REDUCTION;

/* The columns for one block, of a step by column, and at least of a reduction. */
constexpr uint64_t BY_COLUMN_PIECE = BATCH_SIZE * LARGEST_BLOCK, REDUCTION_PIECE = 4 * BY_COLUMN_PIECE;

/* How a step's rows are shared out. It depends on their length alone, so a row's bits do not depend on
 * its chunk. */
struct Split {
    int piece; /* neighbouring columns of the output, which a reduction's blocks interleave instead */
    int blocks;

    explicit Split(const rp_cuda_instruction &instruction)
    {
        static_assert(RP_CUDA_MOST_RUNS == LARGEST_BLOCK,
                      "a filter's piece must end with a round of its block");
        const rp_cuda_scope scope = rp_cuda_operation_of(instruction.code).scope;
        piece = int(scope == RP_CUDA_RECURRENCE  ? rp_cuda_recurrence_piece(instruction.ready->step)
                    : scope == RP_CUDA_BY_COLUMN ? BY_COLUMN_PIECE
                                                 : instruction.out.length);
        blocks = int(scope == RP_CUDA_REDUCTION
                         ? rp_min(rp_divide_up(instruction.in.length, REDUCTION_PIECE), LARGEST_BLOCK)
                         : rp_divide_up(instruction.out.length, piece));
    }
};

/* Only the first `launched` of each row's blocks take part. `round` counts the step's launches. */
template <int CODE, class Real>
__global__ __launch_bounds__(LARGEST_BLOCK) void long_row_kernel(const __grid_constant__ Step step,
                                                                 Real *__restrict__ in,
                                                                 Real *__restrict__ out, void *work,
                                                                 Split split, int launched, int round)
{
    const uint64_t index = blockIdx.x / launched;
    const int block = blockIdx.x % launched;
    Real *data = in + index * step.length * (step.is_complex ? 2 : 1);
    Real *spare = out + index * step.out_length * (step.out_complex ? 2 : 1);
    if constexpr (Declared<CODE>::SCOPE == RP_CUDA_REDUCTION) {
        SweepState state = {round, static_cast<uint64_t *>(work) + index * MOST_REDUCTIONS * split.blocks};
        Buffers<Real, false, SplitTeam> row = {SplitTeam(block, split.blocks, state), data, spare, index};
        run(Constant<CODE>(), step, row);
    } else {
        const int begin = block * split.piece;
        Buffers<Real, false> row = {Team<>(LARGEST_BLOCK), data, spare, index, begin, begin + split.piece};
        if constexpr (Declared<CODE>::SCOPE == RP_CUDA_RECURRENCE) {
            auto *states = static_cast<rp_cuda_piece_states *>(work) + index * split.blocks;
            if (round == 0)
                row.survey = states + block;
            else
                row.earlier_pieces = {states, block};
        }
        run(Constant<CODE>(), step, row);
    }
}

template <int CODE, class Real>
bool launch_step(const rp_cuda_instruction &instruction, const rp_cuda_rows &rows, rp_error *error)
{
    const Step step = describe(instruction, rows);
    const Split split(instruction);
    const auto launch = [&](int blocks, int round) {
        long_row_kernel<CODE, Real><<<unsigned(rows.count * blocks), LARGEST_BLOCK, 0, rows.stream>>>(
            step, static_cast<Real *>(rows.data), static_cast<Real *>(rows.spare), rows.work, split, blocks,
            round);
        return rp_cuda_launched(error);
    };
    int rounds = Declared<CODE>::SCOPE == RP_CUDA_RECURRENCE ? 2 : 1;
    if constexpr (Declared<CODE>::SCOPE == RP_CUDA_REDUCTION)
        rounds = Declared<CODE>::template sweeps<Real>(step);
    for (int round = 0; round < rounds; round++)
        if (!launch(split.blocks, round))
            return false;
    /* A reduction to a few columns has yet to combine what its last sweep left. */
    return Declared<CODE>::SCOPE != RP_CUDA_REDUCTION || step.out_length == step.length || launch(1, rounds);
}

/* Calls visit(code) for each step that runs on long rows, while that gives true. */
template <int CODE = RP_KERNEL_NONE + 1, class Visit> bool each_code(Visit visit)
{
    if constexpr ((Declared<CODE>::SCOPE & LONG_ROW_SCOPES) != 0)
        if (!visit(std::integral_constant<int, CODE>()))
            return false;
    if constexpr (CODE + 1 < RP_CUDA_CODE_END)
        return each_code<CODE + 1>(visit);
    else
        return true;
}

template <class Real>
bool run_on_long_rows(const rp_cuda_instruction &instruction, const rp_cuda_rows &rows, rp_error *error)
{
    return each_code([&](auto code) {
        constexpr int CODE = decltype(code)::value;
        return CODE != instruction.code || launch_step<CODE, Real>(instruction, rows, error);
    });
}

template <class Real> bool load_kernels(rp_error *error)
{
    return each_code([&](auto code) {
        cudaFuncAttributes unused;
        return rp_cuda_check(cudaFuncGetAttributes(&unused, long_row_kernel<decltype(code)::value, Real>),
                             "load a kernel", error);
    });
}

} // namespace

bool rp_cuda_run_on_long_rows(const rp_cuda_stage *stage, const rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, run_on_long_rows, *stage->instructions, *rows, error);
}

uint64_t rp_cuda_long_rows_work(const rp_cuda_stage *stage, uint64_t count)
{
    const rp_cuda_instruction &only = *stage->instructions;
    const rp_cuda_scope scope = rp_cuda_operation_of(only.code).scope;
    const uint64_t block_bytes = scope == RP_CUDA_RECURRENCE  ? sizeof(rp_cuda_piece_states)
                                 : scope == RP_CUDA_REDUCTION ? MOST_REDUCTIONS * sizeof(uint64_t)
                                                              : 0;
    return count * Split(only).blocks * block_bytes;
}

bool rp_cuda_long_rows_start(rp_error *error)
{
    return load_kernels<float>(error) && load_kernels<double>(error);
}
