/* Each part of the row times the matrix, which is read as real: a complex one has twice the columns. */
#include "kernels/cpu/tile/operand.h"
#include "kernels/cpu/tile/sum.h"

/* The matrix is taken in panels of this many rows. Sums are plain within one, and compensated between. */
#define PANEL_ROWS ((size_t)64)
/* Sums in registers at once: enough to keep two multipliers busy. */
#define SUMS ((size_t)8)
/* To add one of a panel's rows to those sums. */
#define PANEL_ROW_NS 2.0

struct matrix_panel {
    struct rp_columns x;
    const real *matrix;
    size_t rows, width;
    bool is_first;
    vec *totals, *lost;
};

static size_t matrix_width(const struct rp_step *step)
{
    return step->out.length * (step->operand.is_complex ? 2 : 1);
}

static void prepare_matmul(struct rp_cpu_program *program, struct rp_stage *stage)
{
    program->room = rp_max(program->room, (parts_of(&stage->step->in) + 1) * matrix_width(stage->step));
}

INLINE void add_columns(const struct matrix_panel *panel, size_t first, size_t count)
{
    vec sums[SUMS] = {0};
    const real *entries = panel->matrix + first;
    for (size_t j = 0; j < panel->rows; j++) {
        const vec x = real_at(panel->x, j);
        UNROLL
        for (size_t k = 0; k < count; k++)
            sums[k] += x * entries[j * panel->width + k];
    }
    vec *totals = panel->totals + first, *lost = panel->lost + first;
    UNROLL
    for (size_t k = 0; k < count; k++) {
        struct sum sum = {.total = sums[k]};
        if (!panel->is_first) {
            sum = (struct sum){sums[k], totals[k], lost[k]};
            end_block(&sum);
        }
        totals[k] = sum.total;
        lost[k] = sum.lost;
    }
}

static void add_panel(struct matrix_panel panel)
{
    size_t k = 0;
    for (; k + SUMS <= panel.width; k += SUMS) {
        add_columns(&panel, k, SUMS);
        rp_checkpoint(PANEL_ROW_NS * PANEL_ROWS);
    }
    for (; k < panel.width; k++) {
        add_columns(&panel, k, 1);
        rp_checkpoint(PANEL_ROW_NS * PANEL_ROWS);
    }
}

static void matmul(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const size_t length = step->in.length, parts = parts_of(&step->in), width = matrix_width(step);
    for (size_t part = 0; part < parts; part++)
        for (size_t j = 0; j < length; j += PANEL_ROWS)
            add_panel((struct matrix_panel){
                .x = {tile->data + j * parts + part, parts},
                .matrix = shared_values(tile, &step->operand) + j * width,
                .rows = rp_min(PANEL_ROWS, length - j),
                .width = width,
                .is_first = j == 0,
                .totals = tile->spare + part * width,
                .lost = tile->spare + parts * width,
            });
    if (!step->in.is_complex) {
        swap_buffers(tile);
        return;
    }
    const vec *of_re = tile->spare, *of_im = of_re + width;
    for (size_t k = 0; k < step->out.length; k++)
        ((cvec *)tile->data)[k] = step->operand.is_complex ? (cvec){of_re[2 * k] - of_im[2 * k + 1],
                                                                    of_re[2 * k + 1] + of_im[2 * k]}
                                                           : (cvec){of_re[k], of_im[k]};
}

const struct rp_cpu_kernel KERNEL(matmul) = {prepare_matmul, matmul};
