#include "kernels/cpu/device/subtotals.h"

#include <stdlib.h>

struct rp_subtotals {
    uint64_t grains, values;
    double sums[]; /* a row for each grain */
};

struct rp_subtotals *rp_subtotals_make(const struct rp_chunk *chunk, uint64_t grains)
{
    const uint64_t values = rp_form_values(&chunk->program->plan->result);
    struct rp_subtotals *subtotals = malloc(sizeof *subtotals + grains * values * sizeof(double));
    if (subtotals)
        *subtotals = (struct rp_subtotals){grains, values};
    return subtotals;
}

void rp_subtotals_run(struct rp_subtotals *subtotals, const struct rp_cpu_work *work, uint64_t first,
                      uint64_t rows, void *scratch)
{
    const struct rp_chunk *whole = work->chunk;
    struct rp_chunk part = {
        .program = whole->program,
        .first = whole->first,
        .count = whole->count,
        .before = whole->before,
        .input = whole->input,
        .after = whole->after,
        .result.span = {.length = whole->program->plan->result.length, .inner = 1, .count = 1},
        .operands = whole->operands,
    };
    for (uint64_t row = first; row < first + rows; row += work->grain_units) {
        part.result.data = subtotals->sums + row / work->grain_units * subtotals->values;
        work->variant->run(&part, row, rp_min(work->grain_units, first + rows - row), scratch);
    }
}

void rp_subtotals_add(const struct rp_subtotals *subtotals, const struct rp_chunk *chunk)
{
    const struct rp_row_place place = rp_span_locate(&chunk->result.span, 0);
    const size_t parts = chunk->program->plan->result.is_complex ? 2 : 1;
    double *result = chunk->result.data;
    for (size_t value = 0; value < subtotals->values; value++) {
        double sum = 0;
        for (size_t grain = 0; grain < subtotals->grains; grain++)
            sum += subtotals->sums[grain * subtotals->values + value];
        result[(place.offset + value / parts * place.stride) * parts + value % parts] = sum;
    }
}
