#include "kernels/cuda/device/stages.h"

#include <stdlib.h>

/* burst and convolve make the most: the passes of three transforms, and what comes around them. */
#define MOST_PARTS (3 * RP_CUDA_MOST_PASSES + 4)

struct cutter {
    struct rp_cuda_stages *stages;
    unsigned instruction_count;
    bool is_double;
    const struct rp_cuda_gpu *gpu;
    struct rp_cuda_step *next_step;
    uint64_t lines; /* of the pass that is being cut */
};

static struct rp_cuda_shape shape_of(const struct rp_form *form)
{
    return (struct rp_cuda_shape){rp_form_samples(form), form->is_complex};
}

static struct rp_cuda_stage *last_stage(const struct cutter *cutter)
{
    return &cutter->stages->each[cutter->stages->count - 1];
}

static struct rp_cuda_stage *add_stage(struct cutter *cutter, enum rp_cuda_stage_kind kind,
                                       struct rp_cuda_shape in)
{
    cutter->stages->each[cutter->stages->count++] = (struct rp_cuda_stage){
        .kind = kind,
        .instructions = &cutter->stages->instructions[cutter->instruction_count],
        .out = in,
        .lines = cutter->lines,
        .load = {rp_working_type(in.is_complex, cutter->is_double), in.length, {0, 1, in.length}},
    };
    return last_stage(cutter);
}

static bool is_by_element(const struct rp_cuda_instruction *instruction)
{
    return rp_cuda_operation_of(instruction->code).scope == RP_CUDA_BY_ELEMENT;
}

/* Follows a row through the tile, as the kernel does. Each instruction, or run of
 * instructions by element, leaves it in the other buffer. */
static void size_buffers(struct rp_cuda_stage *stage, bool is_double)
{
    uint64_t *bytes = stage->buffer_bytes;
    bytes[0] = bytes[1] = 0;
    unsigned at = 1;
    for (const struct rp_cuda_instruction *each = stage->instructions;
         each < stage->instructions + stage->count; each++) {
        if (is_by_element(each))
            continue;
        at ^= each == stage->instructions || is_by_element(each - 1);
        bytes[at] = rp_max(bytes[at], rp_cuda_shape_bytes(each->in, is_double));
        at ^= 1;
        bytes[at] = rp_max(bytes[at], rp_cuda_shape_bytes(each->out, is_double));
    }
}

static bool fits_in_tile(const struct cutter *cutter, const struct rp_cuda_stage *stage)
{
    const uint64_t sums_bytes = stage->totals ? rp_cuda_shape_bytes(stage->out, true) : 0;
    return !stage->buffer_bytes[0] ||
           rp_cuda_tile_row_bytes(stage->buffer_bytes, sums_bytes) <= cutter->gpu->shared_bytes;
}

/* To the last stage, unless that is a segment with no room for it. */
static bool try_to_append(struct cutter *cutter, struct rp_cuda_instruction instruction)
{
    struct rp_cuda_stage longer = *last_stage(cutter);
    cutter->stages->instructions[cutter->instruction_count] = instruction;
    longer.count++;
    longer.out = instruction.out;
    if (longer.kind == RP_CUDA_SEGMENT)
        size_buffers(&longer, cutter->is_double);
    if (longer.count > RP_CUDA_MOST_INSTRUCTIONS || !fits_in_tile(cutter, &longer))
        return false;
    *last_stage(cutter) = longer;
    cutter->instruction_count++;
    return true;
}

static void add_between_segments(struct cutter *cutter, enum rp_cuda_stage_kind kind,
                                 struct rp_cuda_instruction instruction)
{
    add_stage(cutter, kind, instruction.in);
    try_to_append(cutter, instruction);
    add_stage(cutter, RP_CUDA_SEGMENT, instruction.out);
}

static void add_instruction(struct cutter *cutter, struct rp_cuda_instruction instruction)
{
    if (try_to_append(cutter, instruction))
        return;
    add_stage(cutter, RP_CUDA_SEGMENT, instruction.in);
    if (try_to_append(cutter, instruction))
        return;
    cutter->stages->count--;
    add_between_segments(cutter, RP_CUDA_LONG_ROWS, instruction);
}

/* A slice is free in a load, and in a tile if it keeps the row's start. */
static void add_slice(struct cutter *cutter, struct rp_cuda_instruction instruction)
{
    const struct rp_slice slice = instruction.ready->step->slice;
    struct rp_cuda_stage *stage = last_stage(cutter);
    const bool in_tile = stage->count && !is_by_element(&stage->instructions[stage->count - 1]);
    if (!(in_tile && slice.first == 0 && slice.stride == 1)) {
        if (stage->count && try_to_append(cutter, instruction))
            return;
        if (stage->count)
            stage = add_stage(cutter, RP_CUDA_SEGMENT, instruction.in);
        stage->load.slice = rp_slice_within(stage->load.slice, slice);
    }
    stage->out = instruction.out;
}

/* A forward complex transform: in a tile if it can be, and otherwise by cuFFT. */
static void add_passes(struct cutter *cutter, const struct rp_cuda_step *ready, struct rp_cuda_shape before,
                       struct rp_cuda_shape after)
{
    if (!ready->radices.count)
        add_between_segments(cutter, RP_CUDA_CUFFT,
                             (struct rp_cuda_instruction){RP_CUDA_PASS, before, after, ready});
    const uint64_t points = rp_cuda_points(ready->step);
    for (unsigned pass = 0; pass < ready->radices.count; pass++) {
        const struct rp_cuda_shape between = {pass ? points : rp_cuda_padded_points(&ready->radices, points),
                                              true};
        const struct rp_cuda_shape out = pass + 1 == ready->radices.count ? after : between;
        add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_PASS, before, out, ready, pass});
        before = out;
    }
}

/* Every transform is a forward one of complex points. An inverse reads its input backwards, and a real row of
 * even length goes as half as many points. */
static void add_transform(struct cutter *cutter, const struct rp_cuda_step *ready)
{
    const struct rp_step *step = ready->step;
    const uint64_t n = step->transform.n;
    const bool in_pairs = rp_cuda_points(step) < n;
    const struct rp_cuda_shape in = shape_of(&step->in), out = shape_of(&step->out);
    const struct rp_cuda_shape points = {rp_cuda_points(step), true}, pairs = {n, false};
    const struct rp_cuda_shape before = in_pairs && step->kernel == RP_KERNEL_RFFT ? pairs : points;
    const struct rp_cuda_shape after = in_pairs && step->kernel == RP_KERNEL_IRFFT ? pairs : points;

    if (step->kernel == RP_KERNEL_IRFFT)
        add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_JOIN, in, before, ready});
    else if (step->kernel == RP_KERNEL_IFFT || in.length != before.length ||
             in.is_complex != before.is_complex)
        add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_PAD, in, before, ready});

    add_passes(cutter, ready, before, after);
    if (step->kernel == RP_KERNEL_HILBERT) {
        add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_ONE_SIDE, points, points, ready});
        add_passes(cutter, ready, points, points);
    }

    if (step->kernel == RP_KERNEL_RFFT)
        add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_SPLIT, after, out, ready});
    else if (after.is_complex && !out.is_complex)
        add_instruction(cutter, (struct rp_cuda_instruction){RP_KERNEL_REAL, after, out, ready});
    else if (step->transform.zero_dc)
        add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_CLEAR_DC, after, out, ready});
}

/* Its three transforms are alike: each is of as many complex points as the row has samples. */
static void add_burst(struct cutter *cutter, const struct rp_cuda_step *ready)
{
    const struct rp_cuda_shape in = shape_of(&ready->step->in), out = shape_of(&ready->step->out);
    const struct rp_cuda_shape points = {in.length, true};
    add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_BURST_KEEP, in, points, ready});
    add_passes(cutter, ready, points, points);
    add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_BURST_BAND, points, points, ready});
    add_passes(cutter, ready, points, points);
    add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_BURST_GATE, points, points, ready});
    add_passes(cutter, ready, points, points);
    add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_BURST_FIT, points, out, ready});
}

static int code_of(const struct rp_step *step)
{
    if (step->kernel == RP_KERNEL_MAP && rp_formula_has(&step->map->formula, RP_FORMULA_NAMED))
        return RP_CUDA_MAP_NAMED;
    if (step->kernel == RP_KERNEL_MEDFILT && step->median_size > RP_CUDA_WIDEST_SCANNED)
        return RP_CUDA_WIDE_MEDFILT;
    return (int)step->kernel;
}

/* Three transforms: of the row, of the taps, and of their product read backwards. */
static void add_convolution(struct cutter *cutter, const struct rp_cuda_step *ready)
{
    const struct rp_cuda_shape in = shape_of(&ready->step->in), out = shape_of(&ready->step->out);
    const struct rp_cuda_shape points = {ready->step->transform.n, true};
    add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_PAD, in, points, ready});
    add_passes(cutter, ready, points, points);
    add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_CONVOLVE_TAPS, points, points, ready});
    add_passes(cutter, ready, points, points);
    add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_CONVOLVE_PRODUCT, points, points, ready});
    add_passes(cutter, ready, points, points);
    add_instruction(cutter, (struct rp_cuda_instruction){RP_CUDA_CONVOLVE_CUT, points, out, ready});
}

/* Between its two passes, the row has the padding at its end. */
static void add_filter(struct cutter *cutter, const struct rp_cuda_step *ready)
{
    const unsigned padding = ready->step->filter.padding;
    const struct rp_cuda_shape row = shape_of(&ready->step->in),
                               padded = {row.length + padding, row.is_complex};
    add_instruction(cutter, (struct rp_cuda_instruction){RP_KERNEL_FILTER, row, padded, ready, 0});
    if (padding)
        add_instruction(cutter, (struct rp_cuda_instruction){RP_KERNEL_FILTER, padded, row, ready, 1});
}

static void add_step(struct cutter *cutter, const struct rp_cuda_step *ready)
{
    const struct rp_step *step = ready->step;
    const struct rp_cuda_instruction whole = {code_of(step), shape_of(&step->in), shape_of(&step->out),
                                              ready};
    struct rp_cuda_stage *stage = last_stage(cutter);
    if (step->kernel == RP_KERNEL_FILTER || (step->kernel == RP_KERNEL_CONVOLVE && step->transform.n)) {
        (step->kernel == RP_KERNEL_FILTER ? add_filter : add_convolution)(cutter, ready);
        return;
    }
    switch (rp_cuda_operation_of(whole.code).scope) {
    case RP_CUDA_LOADS:
        if (stage->count || stage->stencil)
            stage = add_stage(cutter, RP_CUDA_SEGMENT, whole.in);
        stage->stencil = ready;
        break;
    case RP_CUDA_STORES:
        stage->totals = true;
        if (!fits_in_tile(cutter, stage)) {
            stage->totals = false;
            add_stage(cutter, RP_CUDA_SEGMENT, whole.in)->totals = true;
        }
        break;
    case RP_CUDA_IN_PARTS:
        (step->kernel == RP_KERNEL_BURST ? add_burst : add_transform)(cutter, ready);
        break;
    case RP_CUDA_ALONE:
        add_between_segments(cutter, RP_CUDA_OWN_LAUNCHES, whole);
        break;
    default:
        (step->kernel == RP_KERNEL_SLICE ? add_slice : add_instruction)(cutter, whole);
    }
}

/* None unless the tile kernel can do the transform. */
static struct rp_cuda_radices tile_radices(const struct rp_step *step, bool is_double,
                                           const struct rp_cuda_gpu *gpu)
{
    const uint64_t points = rp_cuda_points(step);
    if (points > gpu->shared_bytes)
        return (struct rp_cuda_radices){0};
    const struct rp_cuda_radices radices = rp_cuda_radices_of(points, is_double);
    const uint64_t bytes =
        rp_cuda_shape_bytes((struct rp_cuda_shape){rp_cuda_padded_points(&radices, points), true}, is_double);
    return rp_cuda_tile_row_bytes((uint64_t[]){bytes, bytes}, 0) <= gpu->shared_bytes
               ? radices
               : (struct rp_cuda_radices){0};
}

/* What a step keeps of a row while its transforms take both buffers. */
static struct rp_cuda_shape kept_shape(const struct rp_step *step)
{
    if (step->kernel == RP_KERNEL_BURST)
        return (struct rp_cuda_shape){RP_CUDA_KEPT_VALUES + step->in.length, false};
    return (struct rp_cuda_shape){step->kernel == RP_KERNEL_CONVOLVE ? step->transform.n : 0, true};
}

static void add_row_plan(struct cutter *cutter, const struct rp_plan *plan)
{
    const struct rp_cuda_shape loaded = {plan->load.slice.count, rp_type_is_complex(plan->load.type)};
    add_stage(cutter, RP_CUDA_SEGMENT, loaded)->load = plan->load;
    uint64_t kept = 0;
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        struct rp_cuda_step *ready = cutter->next_step++;
        ready->step = step;
        ready->kept_offset = kept;
        kept += ready->kept_bytes = rp_cuda_shape_bytes(kept_shape(step), plan->is_double);
        if (rp_cuda_is_transform(step))
            ready->radices = tile_radices(step, plan->is_double, cutter->gpu);
        if (step->kernel != RP_KERNEL_NONE)
            add_step(cutter, ready);
    }
}

/* To the stages, each of its planes is one row. */
static void add_plane_step(struct cutter *cutter, const struct rp_pass *pass)
{
    const struct rp_step *step = pass->step;
    struct rp_cuda_step *ready = cutter->next_step++;
    ready->step = step;
    const struct rp_cuda_instruction whole = {(int)step->kernel, shape_of(&step->in), shape_of(&step->out),
                                              ready};
    add_stage(cutter,
              pass->kind == RP_PASS_EMIT  ? RP_CUDA_EMIT
              : pass->kind == RP_PASS_ADD ? RP_CUDA_ADD
                                          : RP_CUDA_OWN_LAUNCHES,
              whole.in);
    try_to_append(cutter, whole);
}

static void add_pass(struct cutter *cutter, const struct rp_pass *pass)
{
    const unsigned first = cutter->stages->count;
    cutter->lines = pass->rows ? pass->from.count : 1;
    if (pass->rows)
        add_row_plan(cutter, pass->rows);
    else
        add_plane_step(cutter, pass);
    cutter->stages->each[first].begins = last_stage(cutter)->ends = pass;
}

size_t rp_cuda_step_count(const struct rp_plan *plan)
{
    size_t count = plan->pass_count ? 0 : plan->step_count;
    for (size_t i = 0; i < plan->pass_count; i++)
        count += plan->passes[i].rows ? plan->passes[i].rows->step_count : 1;
    return count;
}

bool rp_cuda_stages_make(struct rp_cuda_stages *stages, const struct rp_plan *plan,
                         struct rp_cuda_step *steps, const struct rp_cuda_gpu *gpu, struct rp_error *error)
{
    const size_t most = MOST_PARTS * rp_cuda_step_count(plan) + 1;
    *stages = (struct rp_cuda_stages){.each = calloc(2 * most + plan->pass_count, sizeof *stages->each),
                                      .instructions = calloc(most, sizeof *stages->instructions)};
    if (!stages->each || !stages->instructions)
        return rp_out_of_memory(error);

    struct cutter cutter = {stages, .is_double = plan->is_double, .gpu = gpu, .next_step = steps, .lines = 1};
    if (!plan->pass_count)
        add_row_plan(&cutter, plan);
    for (size_t i = 0; i < plan->pass_count; i++)
        add_pass(&cutter, &plan->passes[i]);
    return true;
}

void rp_cuda_stages_free(struct rp_cuda_stages *stages)
{
    free(stages->each);
    free(stages->instructions);
}
