/* fit and fit2: shares rows out among teams and blocks, and launches the interpreter or a compiled kernel. */
#include <string.h>

#include "kernels/cuda/base/checkpoint.h"
#include "kernels/cuda/fits/curve_kernel.cuh"
#include "kernels/cuda/primitives/launch.cuh"

extern "C" {
#include "kernels/cuda/nvrtc/compiled.h"
}

namespace
{

/* Every thread of a team solves the equations, so each needs enough samples to outweigh that. */
constexpr int MOST_SAMPLES_EACH = 28;

/* A row that would give each thread more than the first is cut into pieces that give it about the second. */
constexpr int MOST_UNCUT_SAMPLES_EACH = 256, PIECE_SAMPLES_EACH = 64, MOST_PIECES = LARGEST_FIT_BLOCK;

/* Of one thread in one launch, in additions. That is some 20 ms, which the usual limits stay within. */
constexpr uint64_t MOST_WORK_EACH = 1 << 23;

/* What any GPU gives a block unasked, less the kernels' static shared memory. */
constexpr uint64_t ROOM_FOR_SLOTS_OF_FEW = 46 * RP_KIB, ROOM_FOR_SLOTS_OF_MANY = 24 * RP_KIB;

/* Rows that need a work area go in batches of about this size. */
constexpr uint64_t BATCH_BYTES = 32 * RP_MIB;

/* How a step is run. It depends on the step alone, so a row's bits do not depend on its chunk. */
struct Arrangement {
    FitLayout layout;
    bool is_few;
    int sweeps;            /* in a launch, of a row that is not cut */
    unsigned shared_bytes; /* of the interpreter's slots; 0 if they are in the work area */
    uint64_t paused_bytes, shares_bytes, slots_bytes; /* of the work area, for each block of whole rows */

    Arrangement(const rp_step &step, bool is_double)
    {
        const rp_fit &fit = *step.fit;
        const int length = int(step.in.length);
        is_few = fit.count <= FEW_PARAMETERS;
        int team = is_few ? 1 : WARP;
        while (is_few && team < LARGEST_FIT_BLOCK && team * MOST_SAMPLES_EACH < length)
            team *= 2;
        const int threads = team < WARP ? WARP : team;

        const uint64_t slots = uint64_t(threads) * fit.program.slots * sizeof(double);
        shared_bytes =
            slots <= (is_few ? ROOM_FOR_SLOTS_OF_FEW : ROOM_FOR_SLOTS_OF_MANY) ? unsigned(slots) : 0;
        const int pieces =
            length <= team * MOST_UNCUT_SAMPLES_EACH
                ? 1
                : int(rp_min(rp_min(length / (team * PIECE_SAMPLES_EACH), MOST_PIECES), BATCH_BYTES / slots));

        const uint64_t solving = 200 + fit.count * fit.count * fit.count;
        sweeps = int(rp_divide_up(MOST_WORK_EACH,
                                  rp_divide_up(length, team) * uint64_t(rp_fit_sample_work(&fit)) + solving));
        const int most_sweeps = (fit.limit + 1) * (fit.model == RP_FIT_FORMULA ? 1 : 2);

        layout = {is_double,
                  fit.model,
                  fit.count,
                  fit.is_poisson,
                  fit.gives_curve,
                  fit.has_origin,
                  length,
                  int(fit.width),
                  team,
                  threads,
                  pieces,
                  pieces > 1 || sweeps < most_sweeps,
                  fit.program.hoisted,
                  fit.program.count,
                  fit.program.slots};
        const uint64_t progress =
            is_few ? sizeof(Progress<FEW_PARAMETERS>) : sizeof(Progress<RP_FIT_MOST_PARAMETERS>);
        const uint64_t sums = is_few ? sizeof(Sums<FEW_PARAMETERS>) : sizeof(Sums<RP_FIT_MOST_PARAMETERS>);
        paused_bytes = layout.may_pause ? rows_a_block() * progress : 0;
        shares_bytes = pieces > 1 ? pieces * sums : 0;
        slots_bytes = shared_bytes ? 0 : pieces * slots;
    }

    uint64_t rows_a_block() const
    {
        return layout.threads / layout.team;
    }

    uint64_t block_bytes() const
    {
        return paused_bytes + shares_bytes + slots_bytes;
    }

    uint64_t batch_blocks(uint64_t rows) const
    {
        const uint64_t blocks = rp_divide_up(rows, rows_a_block());
        return block_bytes() ? rp_min(blocks, rp_divide_up(BATCH_BYTES, block_bytes())) : blocks;
    }
};

FitInput describe(const rp_fit_input &input, const rp_cuda_rows &rows)
{
    const Operand operand = operand_of(input.use, rows);
    return {{input.use.source, operand.in_double || rows.is_double, operand.row_pitch, int(input.down_pitch),
             int(input.across_pitch)},
            operand.values,
            operand.number.re};
}

FitInput describe_start(const rp_fit &fit, int i, const rp_cuda_rows &rows)
{
    const rp_fit_start &start = fit.starts[i];
    if (start.source == RP_START_OPERAND)
        return describe(fit.inputs[start.input], rows);
    return {{start.source == RP_START_NUMBER ? RP_NUMBER : RP_ABSENT, 0, 0, 0, 0}, nullptr, start.number};
}

FitLaunch describe(const rp_cuda_step &ready, const Arrangement &arrangement, const rp_cuda_rows &rows)
{
    const rp_fit &fit = *ready.step->fit;
    FitLaunch launch = {};
    launch.layout = arrangement.layout;
    launch.limit = fit.limit;
    launch.free_count = fit.free_count;
    launch.linear = fit.linear;
    launch.tolerance = fit.tolerance;
    launch.x_start = fit.x_start;
    launch.x_step = fit.x_step;
    launch.y_start = fit.y_start;
    launch.y_step = fit.y_step;
    launch.results.value = fit.program.value;
    for (int i = 0; i < fit.count; i++) {
        launch.results.slopes[i] = fit.program.slopes[i];
        launch.low[i] = fit.low[i];
        launch.high[i] = fit.high[i];
        launch.starts[i] = describe_start(fit, i, rows);
    }
    for (unsigned i = 0; i < rp_min(fit.input_count, SAMPLE_INPUTS); i++)
        launch.inputs[i] = describe(fit.inputs[i], rows);
    launch.instructions = static_cast<const rp_fit_instruction *>(ready.table.data);
    launch.samples = rows.data;
    launch.out = rows.spare;
    launch.flag = rows.flag;
    return launch;
}

/* Its words lie in `compiled`. There are none if the program is too long. */
rp_cuda_layout write_out(const rp_fit_program &program, const FitLaunch &launch, CompiledFit &compiled)
{
    if (program.count > MOST_COMPILED_INSTRUCTIONS)
        return {};
    compiled.layout = launch.layout;
    compiled.results = launch.results;
    for (int i = 0; i < SAMPLE_INPUTS; i++)
        compiled.inputs[i] = launch.inputs[i];
    for (int at = 0; at < program.count; at++) {
        const rp_fit_instruction &step = program.instructions[at];
        uint64_t bits;
        memcpy(&bits, &step.number, sizeof bits);
        compiled.instructions[at] = {step.opcode, step.to,         {step.from[0], step.from[1], step.from[2]},
                                     step.index,  int(bits >> 32), int(bits)};
    }
    const size_t bytes = offsetof(CompiledFit, instructions) + program.count * sizeof *compiled.instructions;
    return {"kernels/cuda/fits/curve_kernel.cuh", reinterpret_cast<const int *>(&compiled),
            bytes / sizeof(int)};
}

/* The launches of one chunk. They all use one kernel, since each keeps a row's progress in its own way. */
class Fitting
{
    const rp_fit &fit;
    const rp_cuda_rows &rows;
    const Arrangement arrangement;
    FitLaunch launch;
    CompiledFit compiled;
    const rp_cuda_layout words;
    void *kernel = nullptr;
    rp_error *error;

    bool find_kernel(uint64_t work, void **found) const
    {
        return !words.count || rp_cuda_compiled_find(rows.gpu->compiled, words, work, found, error);
    }

    bool queue(FitTask task, int sweeps)
    {
        const FitLayout &layout = launch.layout;
        const bool is_on_pieces = task == SWEEP_PIECES || task == DRAW_PIECES;
        const unsigned blocks = unsigned(rp_divide_up(launch.rows, arrangement.rows_a_block()) *
                                         (is_on_pieces ? layout.pieces : 1));
        launch.task = task;
        launch.sweeps = sweeps;
        if (kernel)
            return rp_cuda_compiled_launch(rows.gpu->compiled, kernel, blocks, layout.threads, 0, rows.stream,
                                           &launch, error);
        const auto interpreter =
            arrangement.is_few ? fit_kernel<FEW_PARAMETERS> : fit_kernel<RP_FIT_MOST_PARAMETERS>;
        interpreter<<<blocks, layout.threads, arrangement.shared_bytes, rows.stream>>>(launch);
        return rp_cuda_launched(error);
    }

    bool fit_batch()
    {
        const bool is_cut = launch.layout.pieces > 1;
        if (!queue(START_FITS, is_cut ? 0 : arrangement.sweeps))
            return false;
        for (bool has_paused = launch.layout.may_pause; has_paused;) {
            void *for_later_chunks; /* rows that pause are worth a kernel, however few they are */
            if (!rp_cuda_take_flag(&rows, &has_paused, error) ||
                (has_paused && !(find_kernel(UINT64_MAX, &for_later_chunks) && resume(is_cut))))
                return false;
        }
        return !is_cut || !fit.gives_curve || queue(DRAW_PIECES, 0);
    }

    bool resume(bool is_cut)
    {
        return is_cut ? queue(SWEEP_PIECES, 1) && queue(RESUME_FITS, 1)
                      : queue(RESUME_FITS, arrangement.sweeps);
    }

  public:
    Fitting(const rp_cuda_step &ready, const rp_cuda_rows &rows, rp_error *error)
        : fit(*ready.step->fit), rows(rows), arrangement(*ready.step, rows.is_double),
          launch(describe(ready, arrangement, rows)), words(write_out(fit.program, launch, compiled)),
          error(error)
    {
    }

    bool run()
    {
        /* Over all its sweeps, a sample takes as long as one of a segment does for each addition in a sweep.
         */
        if (!find_kernel(rows.samples_run * uint64_t(rp_fit_sample_work(&fit)), &kernel))
            return false;
        const uint64_t blocks = arrangement.batch_blocks(rows.count),
                       batch = blocks * arrangement.rows_a_block();
        char *shares = static_cast<char *>(rows.work) + blocks * arrangement.paused_bytes;
        launch.paused = rows.work;
        launch.shares = reinterpret_cast<double *>(shares);
        if (arrangement.slots_bytes)
            launch.slots = reinterpret_cast<double *>(shares + blocks * arrangement.shares_bytes);
        for (; launch.first < rows.count; launch.first += batch) {
            launch.rows = rp_min(batch, rows.count - launch.first);
            if ((launch.first && !rp_cuda_checkpoint(&rows, error)) || !fit_batch())
                return false;
        }
        return true;
    }

    void *compile(int architecture, size_t *bytes) const
    {
        if (words.count)
            return rp_cuda_compile(-1, words, architecture, bytes, error);
        rp_error_set(error, RP_LIMIT, "the fit's formula is too long to compile");
        return nullptr;
    }
};

} // namespace

uint64_t rp_cuda_fit_work(const rp_cuda_step *ready, uint64_t count, bool is_double)
{
    const Arrangement arrangement(*ready->step, is_double);
    return arrangement.batch_blocks(count) * arrangement.block_bytes();
}

bool rp_cuda_fit(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const bool launched = Fitting(*ready, *rows, error).run();
    rp_cuda_swap(rows);
    return launched;
}

void *rp_cuda_compile_fit(const rp_cuda_step *ready, const rp_cuda_rows *rows, int architecture,
                          size_t *bytes, rp_error *error)
{
    return Fitting(*ready, *rows, error).compile(architecture, bytes);
}
