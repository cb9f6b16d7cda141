#include "kernels/cuda/tile/describe.cuh"

namespace
{

constexpr uint64_t USUAL_BLOCK = 128;

/* A block's batches along one row with no buffers, and its tiles in a large launch. Either gives the prefetch
 * time to work, and more would prefetch more than L2 holds. */
constexpr uint64_t BATCHES_EACH = 3, TILES_EACH = 4;
constexpr uint64_t MANY_BLOCKS = 16; /* for each multiprocessor */

/* Under total, a multiprocessor holds about so many blocks at once. More would only make more sums to add. */
constexpr uint64_t TOTALLING_BLOCKS = 4, MOST_PARTIAL_BYTES = 16 * RP_MIB;

void describe_transform(const rp_cuda_instruction &instruction, bool is_double, Step &step)
{
    const rp_step &planned = *instruction.ready->step;
    const rp_cuda_radices &radices = instruction.ready->radices;
    const unsigned pass = instruction.code == RP_CUDA_PASS ? instruction.pass : radices.count;
    if (instruction.code == RP_CUDA_PASS) {
        const bool has_gaps = rp_cuda_has_gaps(&radices);
        step.pass = {radices.each[pass], 1, has_gaps && pass == 1, has_gaps && pass == 0};
        for (unsigned earlier = 0; earlier < pass; earlier++)
            step.pass.span *= radices.each[earlier];
    } else {
        step.transform = {int(planned.transform.n), planned.kernel == RP_KERNEL_IFFT,
                          planned.transform.zero_dc};
    }
    /* The table has each pass's twiddles, and then the roots that split or join a real row's bins. */
    const rp_cuda_shape skipped = {rp_cuda_fill_twiddles(&radices, pass, nullptr), true};
    if (step.table)
        step.table = static_cast<const char *>(step.table) + rp_cuda_shape_bytes(skipped, is_double);
}

void *kept_of(const rp_cuda_step &ready, const rp_cuda_rows &rows)
{
    return static_cast<char *>(rows.kept) + rows.count * ready.kept_offset;
}

void describe_burst(const rp_step &planned, void *kept, Step &step)
{
    step.band = {int(planned.burst.first_bin), int(planned.burst.last_bin)};
    step.burst = {kept, planned.burst.width, planned.burst.gap, {planned.in.start, planned.in.step}};
}

void describe_convolve(const rp_cuda_instruction &instruction, const rp_cuda_rows &rows, Step &step)
{
    const rp_step &planned = *instruction.ready->step;
    if (planned.transform.n)
        describe_transform(instruction, rows.is_double, step);
    if (step.code != RP_CUDA_PAD && step.code != RP_CUDA_PASS)
        step.convolution = {int(planned.in.length), int(planned.convolution.count)};
    step.kept = kept_of(*instruction.ready, rows);
}

void describe_arguments(const rp_step &planned, const rp_cuda_rows &rows, Step &step)
{
    if (planned.kernel == RP_KERNEL_LINFIT) {
        const Operand weights = operand_of(planned.weights, rows);
        step.weights = weights;
        step.linfit = {planned.linfit, weights.values};
    } else if (planned.kernel == RP_KERNEL_ABSORB) {
        const Operand darks = operand_of(planned.weights, rows);
        step.weights = darks;
        step.absorb = {planned.operand.re, planned.weights.re, darks.values};
    } else if (planned.kernel == RP_KERNEL_PHASEFIT) {
        step.phasefit = Phasefit(planned);
    } else if (planned.kernel == RP_KERNEL_LUT) {
        const int last = int(planned.operand.length - 1);
        const double range = planned.lut.high - planned.lut.low;
        step.lut = {planned.lut.low, planned.lut.high, range / last, last / range, last};
    } else if (planned.kernel == RP_KERNEL_SLICE || planned.kernel == RP_KERNEL_KEEP) {
        step.slice = {int(planned.slice.first), int(planned.slice.stride), int(planned.slice.count)};
    } else if (planned.kernel == RP_KERNEL_FFTSHIFT) {
        step.shift = int(planned.shift);
    } else if (planned.kernel == RP_KERNEL_BIN) {
        step.bin_size = int(planned.bin_size);
    } else if (planned.kernel == RP_KERNEL_MEDFILT) {
        step.median = {int(planned.median_size), planned.gives_residual};
    } else if (planned.kernel == RP_KERNEL_DETREND) {
        step.detrend_order = planned.detrend_order;
    } else if (planned.kernel == RP_KERNEL_SMOOTH) {
        step.smoothing = {int(planned.smoothing.size), int(planned.smoothing.order)};
    } else if (planned.kernel == RP_KERNEL_RESAMPLE) {
        step.interpolation = planned.interpolation;
        step.coordinates = {planned.in.start, planned.in.step};
    } else if (planned.kernel == RP_KERNEL_PEAK) {
        step.refines = planned.refines;
        step.coordinates = {planned.in.start, planned.in.step};
    } else if (planned.kernel == RP_KERNEL_MAP) {
        const rp_map &map = *planned.map;
        step.axes = {
            {planned.in.start, planned.in.step}, {map.down_start, map.down_step}, unsigned(map.height)};
    } else if (planned.operand.source == RP_NUMBER) {
        step.number = {planned.operand.re, planned.operand.im};
    } else {
        step.coordinates = {planned.in.start, planned.in.step};
    }
}

void describe_map(const rp_map &map, const rp_cuda_rows &rows, Step &step, Segment &segment, Opcodes &opcodes)
{
    step.map = {opcodes.count, int(map.formula.count)};
    for (unsigned at = 0; at < map.formula.count; at++, opcodes.count++)
        if (opcodes.count < int(RP_COUNT(opcodes.at)))
            opcodes.at[opcodes.count] = map.formula.instructions[at].opcode;
    for (unsigned i = 0; i < map.use_count; i++)
        segment.operands[map.uses[i].index] = operand_of(map.uses[i], rows).values;
}

void describe_steps(const rp_cuda_stage &stage, const rp_cuda_rows &rows, Segment &segment, Opcodes &opcodes)
{
    int run_begin = 0;
    for (unsigned i = 0; i < stage.count; i++) {
        Step &step = segment.steps[i] = describe(stage.instructions[i], rows);
        step.run_begin = rp_cuda_operation_of(step.code).scope == RP_CUDA_BY_ELEMENT ? -1 : run_begin;
        run_begin = step.run_begin < 0 ? run_begin : int(i) + 1;

        const rp_step &planned = *stage.instructions[i].ready->step;
        if (planned.kernel == RP_KERNEL_MAP)
            describe_map(*planned.map, rows, step, segment, opcodes);
    }
    Step &result = segment.steps[segment.layout.step_count = int(stage.count)];
    result.length = int(stage.out.length);
    result.is_complex = stage.out.is_complex;
    result.run_begin = run_begin;
}

Place place_of(const rp_cuda_place &place)
{
    const rp_lines &lines = place.lines;
    return lines.count
               ? Place{place.items, unsigned(lines.count), unsigned(lines.pitch), unsigned(lines.stride)}
               : Place{place.items, 1, 0, 1};
}

/* As frames have them, and the columns of a plane. */
bool lie_side_by_side(const rp_cuda_place &place)
{
    return place.lines.count > 1 ? place.lines.pitch == 1 && place.lines.stride > 1 : place.items.inner != 1;
}

void describe_ends(const rp_cuda_stage &stage, const rp_cuda_ends &ends, const rp_cuda_rows &rows,
                   Segment &segment)
{
    SegmentLayout &layout = segment.layout;
    layout.is_double = rows.is_double;
    layout.type = stage.load.type;
    layout.sample_bytes = int(rp_type_size(stage.load.type));
    layout.source_length = int(stage.load.length);
    layout.slice_first = int(stage.load.slice.first);
    layout.slice_stride = int(stage.load.slice.stride);
    layout.rebase = stage.load.rebase;
    if (stage.stencil) {
        const rp_stencil &stencil = stage.stencil->step->stencil;
        layout.tap_count = int(stencil.count);
        layout.origin = int(stencil.origin);
        layout.nearest = stencil.nearest;
        segment.taps = stage.stencil->table.data;
    }
    layout.totals = stage.totals;
    layout.from_frames = ends.from.items.inner != 1 || ends.from.lines.count;
    layout.to_frames = (ends.to.items.inner != 1 || ends.to.lines.count) && !stage.totals;
    layout.loads_across = lie_side_by_side(ends.from) && ends.count > 1;
    layout.stores_across = lie_side_by_side(ends.to) && ends.count > 1 && !stage.totals;

    segment.source = static_cast<char *>(rows.data);
    segment.destination = static_cast<char *>(stage.totals ? rows.work : rows.spare);
    segment.from = place_of(ends.from);
    segment.to = place_of(ends.to);
    segment.items_before = ends.items_before;
    segment.rows = rows.count;
    segment.first = ends.first;
    segment.count = ends.count;
    segment.skipped = ends.skipped;
    segment.chunk_first = rows.first;
}

/* Where it does not matter which row or column a sample has, a chunk is one long row. So short rows, and
 * frames, cost no more than any, and all lengths share a compiled kernel. */
void flatten(const rp_cuda_stage &stage, const rp_cuda_ends &ends, Segment &segment)
{
    const uint64_t samples = ends.count * stage.load.length;
    const rp_span &from = ends.from.items, &to = ends.to.items;
    const bool lie_alike = !ends.from.lines.count && !ends.to.lines.count && from.inner == to.inner &&
                           (from.inner == 1 || (from.packed && to.packed));
    if (stage.buffer_bytes[0] || stage.stencil || stage.totals || !lie_alike || ends.count != segment.rows ||
        stage.load.slice.count != stage.load.length || stage.load.rebase || samples > RP_CUDA_LONGEST_ROW)
        return;
    for (unsigned i = 0; i < stage.count; i++)
        if (!stage.instructions[i].ready->step->ignores_position)
            return;
    SegmentLayout &layout = segment.layout;
    layout.is_flat = true;
    layout.source_length = layout.from_frames = layout.to_frames = layout.loads_across =
        layout.stores_across = 0;
    for (unsigned i = 0; i <= stage.count; i++)
        segment.steps[i].length = segment.steps[i].out_length = 0;
    segment.count = 1;
    segment.flat_length = int(samples);
}

uint64_t most_partial_rows(const rp_cuda_stage &stage, const rp_cuda_gpu &gpu, uint64_t count)
{
    return rp_min(rp_min(count, TOTALLING_BLOCKS * gpu.multiprocessors),
                  rp_divide_up(MOST_PARTIAL_BYTES, rp_cuda_shape_bytes(stage.out, true)));
}

struct Block {
    uint64_t team, rows, piece;
    uint64_t row_bytes; /* in shared memory */
};

/* The team depends on the plan alone, so a row's bits do not depend on its chunk. */
Block block_with_tile(const rp_cuda_stage &stage, const rp_cuda_gpu &gpu, bool has_frames)
{
    const uint64_t team = rp_cuda_team_size(rp_max(stage.buffer_bytes[0], stage.buffer_bytes[1]));
    const uint64_t row_bytes =
        rp_cuda_tile_row_bytes(stage.buffer_bytes, stage.totals ? rp_cuda_shape_bytes(stage.out, true) : 0);
    uint64_t rows = rp_divide_up(USUAL_BLOCK, team);
    /* More rows make longer runs in frame-major data. */
    while (has_frames && rows < WARP && rows * team < LARGEST_BLOCK &&
           4 * rows * row_bytes <= gpu.shared_bytes)
        rows *= 2;
    while (rows * row_bytes > gpu.shared_bytes)
        rows /= 2;
    return {team, rows, RP_CUDA_LONGEST_ROW, row_bytes};
}

Block block_without_tile(const rp_cuda_stage &stage, uint64_t length, Segment &segment)
{
    SegmentLayout &layout = segment.layout;
    uint64_t team =
        layout.is_flat ? USUAL_BLOCK : rp_min(rp_cuda_team_size(length * 2 * sizeof(float)), USUAL_BLOCK);
    uint64_t rows = USUAL_BLOCK / team;
    if (layout.loads_across || layout.stores_across) {
        for (rows = WARP; rows / 2 >= segment.count;)
            rows /= 2;
        team = 2 * USUAL_BLOCK / rows;
        /* Between frames and rows, a warp takes a few of each, and so touches runs on both sides. */
        if (layout.loads_across != layout.stores_across && !stage.totals)
            layout.loads_across = layout.stores_across = false;
    }
    const uint64_t piece = team * BATCH_SIZE * (stage.totals ? 1 : BATCHES_EACH);
    const rp_cuda_shape sums = {rp_min(length, piece), stage.out.is_complex};
    return {team, rows, piece,
            stage.totals ? rp_cuda_tile_row_bytes(stage.buffer_bytes, rp_cuda_shape_bytes(sums, true)) : 0};
}

void shape_blocks(const rp_cuda_stage &stage, const rp_cuda_gpu &gpu, SegmentLaunch &launch)
{
    Segment &segment = launch.segment;
    SegmentLayout &layout = segment.layout;
    const uint64_t length = layout.is_flat ? segment.flat_length : segment.steps[0].length;
    const Block block = stage.buffer_bytes[0]
                            ? block_with_tile(stage, gpu, layout.loads_across || layout.stores_across)
                            : block_without_tile(stage, length, segment);
    const uint64_t tiles = rp_divide_up(segment.count, block.rows),
                   pieces = rp_divide_up(length, block.piece);
    segment.tiles_each =
        int(stage.totals ? rp_divide_up(tiles, most_partial_rows(stage, gpu, segment.count))
                         : rp_max(1, rp_min(TILES_EACH, tiles / (MANY_BLOCKS * gpu.multiprocessors))));
    layout.team_log2 = __builtin_ctzll(block.team);
    layout.rows_log2 = __builtin_ctzll(block.rows);
    layout.piece = int(block.piece);
    layout.pieces = layout.is_flat ? 1 : int(pieces);
    layout.row_pitch = int(block.row_bytes);
    layout.spare_offset = int(rp_round_up(stage.buffer_bytes[0], 16));
    layout.sums_offset = layout.spare_offset + int(rp_round_up(stage.buffer_bytes[1], 16));
    layout.prefetches = !layout.from_frames && stage.load.slice.stride == 1 &&
                        (block.rows == 1 || (pieces == 1 && 2 * stage.load.slice.count > stage.load.length));

    launch.runs = rp_divide_up(tiles, segment.tiles_each);
    launch.blocks = unsigned(launch.runs * pieces);
    launch.threads = unsigned(block.team * block.rows);
    launch.shared_bytes = unsigned(block.row_bytes * block.rows);
}

} // namespace

Step describe(const rp_cuda_instruction &instruction, const rp_cuda_rows &rows)
{
    const rp_step &planned = *instruction.ready->step;
    const Operand operand = operand_of(planned.operand, rows);
    Step step = {};
    step.code = instruction.code;
    step.length = int(instruction.in.length);
    step.out_length = int(instruction.out.length);
    step.is_complex = instruction.in.is_complex;
    step.out_complex = instruction.out.is_complex;
    step.operand = operand;
    step.values = operand.values;
    step.table = instruction.ready->table.data;
    if (planned.kernel == RP_KERNEL_BURST && step.code != RP_CUDA_PASS)
        describe_burst(planned, kept_of(*instruction.ready, rows), step);
    else if (planned.kernel == RP_KERNEL_CONVOLVE)
        describe_convolve(instruction, rows, step);
    else if (planned.kernel == RP_KERNEL_FILTER)
        step.filter = {int(planned.filter.count), int(planned.filter.padding), int(instruction.pass)};
    else if (rp_cuda_is_transform(&planned))
        describe_transform(instruction, rows.is_double, step);
    else
        describe_arguments(planned, rows, step);
    return step;
}

void describe(const rp_cuda_stage &stage, const rp_cuda_ends &ends, const rp_cuda_rows &rows,
              SegmentLaunch &launch)
{
    launch = {};
    describe_steps(stage, rows, launch.segment, launch.layout.opcodes);
    describe_ends(stage, ends, rows, launch.segment);
    flatten(stage, ends, launch.segment);
    shape_blocks(stage, *rows.gpu, launch);
    launch.layout.segment = launch.segment.layout;
    for (unsigned i = 0; i <= stage.count; i++)
        launch.layout.steps[i] = launch.segment.steps[i];
}

uint64_t rp_cuda_total_work(const rp_cuda_stage *stage, const rp_cuda_gpu *gpu, uint64_t count)
{
    return most_partial_rows(*stage, *gpu, count) * rp_cuda_shape_bytes(stage->out, true);
}

void *rp_cuda_compile_segment(const rp_cuda_stage *stage, const rp_cuda_ends *ends, const rp_cuda_rows *rows,
                              int architecture, size_t *bytes, rp_error *error)
{
    SegmentLaunch launch;
    describe(*stage, *ends, *rows, launch);
    if (!launch.can_be_compiled()) {
        rp_error_set(error, RP_LIMIT, "the segment's formulas are too long to compile");
        return nullptr;
    }
    return rp_cuda_compile(-1, launch.words(), architecture, bytes, error);
}
