/* Cuts a chain into the GPU's stages and compiles each segment and each fit with NVRTC, which needs no GPU.
 *
 *     compile-chain CHAIN TYPE [HEIGHTx]LENGTH rows|frames SHARED_KIB [CUBIN]
 *
 * It prints a line for each stage. @row is a shared real operand, @chirp a complex one, and @each a streamed
 * one. CUBIN gets the last fit's code, or else the last segment's.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/chain/planner/planner.h"
#include "kernels/cuda/device/stages.h"

enum { ROWS = 100000, ARCHITECTURE = 90, MULTIPROCESSORS = 132 };

static struct rp_shape shape_of(const char *item)
{
    char *end;
    const uint64_t first = strtoull(item, &end, 10);
    return *end == 'x' ? (struct rp_shape){3, {ROWS, first, strtoull(end + 1, NULL, 10)}}
                       : (struct rp_shape){2, {ROWS, first}};
}

static struct rp_plan *plan_of(const char *chain, const char *type, struct rp_shape shape)
{
    const uint64_t length = shape.extents[shape.rank - 1];
    const struct rp_offer offers[] = {
        {"row", RP_F32, {1, {length}}, .kept = true},
        {"chirp", RP_C64, {1, {length}}, .kept = true},
        {"each", RP_F64, shape},
    };
    struct rp_plan_request request = {.chain = chain,
                                      .length = length,
                                      .offers = offers,
                                      .offer_count = strstr(chain, "@each") ? 3 : 2,
                                      .shape = shape,
                                      .axis = shape.rank - 1,
                                      .planes = shape.rank == 3,
                                      .down_axis = 1};
    struct rp_error error;
    struct rp_plan *plan = rp_type_parse(type, &request.type, &error) ? rp_plan_make(&request, &error) : NULL;
    if (!plan)
        errx(2, "%s", error.message);
    return plan;
}

static void keep(void *code, size_t bytes, const struct rp_error *error, const char *path)
{
    if (!code)
        errx(1, "%s", error->message);
    FILE *file = path ? fopen(path, "w") : NULL;
    if (path && (!file || fwrite(code, bytes, 1, file) != 1 || fclose(file) != 0))
        err(1, "%s", path);
    free(code);
}

static void compile(const struct rp_cuda_stage *stage, const struct rp_cuda_rows *rows, uint64_t inner,
                    const char *path)
{
    const struct rp_lines from = rp_cuda_lines_read(stage), to = rp_cuda_lines_written(stage);
    const struct rp_cuda_ends ends = {
        rp_cuda_place_of((struct rp_span){from.item_samples, inner, 0, ROWS}, from),
        rp_cuda_place_of((struct rp_span){to.item_samples, inner, 0, ROWS}, to), .count = rows->count};
    struct rp_error error;
    size_t bytes = 0;
    void *code = rp_cuda_compile_segment(stage, &ends, rows, ARCHITECTURE, &bytes, &error);
    keep(code, bytes, &error, path);
    printf("segment of %u, with %" PRIu64 " bytes of buffers\n", stage->count,
           stage->buffer_bytes[0] + stage->buffer_bytes[1]);
}

static void compile_fit(const struct rp_cuda_step *ready, const struct rp_cuda_rows *rows, const char *path)
{
    struct rp_error error;
    size_t bytes = 0;
    void *code = rp_cuda_compile_fit(ready, rows, ARCHITECTURE, &bytes, &error);
    keep(code, bytes, &error, path);
    puts("own launches, compiled");
}

int main(int count, char **words)
{
    if (count < 6)
        errx(2, "usage: compile-chain CHAIN TYPE [HEIGHTx]LENGTH rows|frames SHARED_KIB [CUBIN]");
    struct rp_plan *plan = plan_of(words[1], words[2], shape_of(words[3]));
    const struct rp_cuda_gpu gpu = {strtoull(words[5], NULL, 10) * RP_KIB, MULTIPROCESSORS};
    struct rp_cuda_step *steps = calloc(rp_cuda_step_count(plan) + 1, sizeof *steps);
    if (!steps)
        err(1, "cannot plan");
    struct rp_cuda_stages stages;
    struct rp_error error;
    if (!rp_cuda_stages_make(&stages, plan, steps, &gpu, &error))
        errx(1, "%s", error.message);

    static const char *const kinds[] = {[RP_CUDA_LONG_ROWS] = "long rows",
                                        [RP_CUDA_CUFFT] = "cuFFT",
                                        [RP_CUDA_OWN_LAUNCHES] = "own launches"};
    const char *fit_path = NULL;
    for (const struct rp_cuda_stage *stage = stages.each; stage < stages.each + stages.count; stage++) {
        const struct rp_cuda_rows rows = {
            .count = ROWS * stage->lines, .is_double = plan->is_double, .gpu = &gpu};
        if (stage->kind == RP_CUDA_SEGMENT)
            compile(stage, &rows, strcmp(words[4], "frames") ? 1 : ROWS, fit_path ? NULL : words[6]);
        else if (stage->instructions->code == RP_KERNEL_FIT)
            compile_fit(stage->instructions->ready, &rows, fit_path = words[6]);
        else
            puts(kinds[stage->kind]);
    }
    rp_cuda_stages_free(&stages);
    free(steps);
    rp_plan_free(plan);
}
