#include "kernels/chain/plan.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "kernels/chain/fits/fit.h"

struct rp_plan_block {
    struct rp_plan_block *next;
    max_align_t data[];
};

void *rp_plan_alloc(struct rp_plan *plan, size_t bytes, struct rp_error *error)
{
    struct rp_plan_block *block = calloc(1, sizeof *block + bytes);
    if (!block) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    block->next = plan->blocks;
    plan->blocks = block;
    return block->data;
}

static void free_part(struct rp_plan *plan)
{
    for (struct rp_plan_block *block = plan->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    free(plan);
}

void rp_plan_free(struct rp_plan *plan)
{
    free(plan->text);
    for (struct rp_plan *rest; plan; plan = rest) {
        rest = plan->rest;
        free_part(plan);
    }
}

const struct rp_use *rp_step_use(const struct rp_step *step, size_t at)
{
    if (step->kernel == RP_KERNEL_MAP)
        return at < step->map->use_count ? &step->map->uses[at] : NULL;
    if (step->kernel == RP_KERNEL_FIT)
        return at < step->fit->input_count ? &step->fit->inputs[at].use : NULL;
    return at == 0 ? &step->operand : at == 1 ? &step->weights : NULL;
}

size_t rp_plan_operand_index(const struct rp_plan *plan, const char *name)
{
    size_t index = 0;
    while (index < plan->operand_count && strcmp(name, plan->operands[index].name) != 0)
        index++;
    return index;
}

bool rp_plans_agree(const struct rp_plan *a, const struct rp_plan *b)
{
    for (size_t i = 0; i < a->operand_count; i++) {
        const struct rp_plan_operand *x = &a->operands[i], *y = &b->operands[i];
        if (x->type != y->type || x->rows != y->rows || x->columns != y->columns ||
            x->streamed_length != y->streamed_length || x->height != y->height ||
            x->is_transposed != y->is_transposed || x->is_for_look != y->is_for_look)
            return false;
    }
    return true;
}

struct rp_form rp_named_form(const char *const *names, size_t count)
{
    return (struct rp_form){.length = count, .step = 1, .named = true, .names = names};
}

struct rp_form rp_form_transposed(const struct rp_form *form)
{
    return (struct rp_form){
        .length = form->height,
        .is_complex = form->is_complex,
        .start = form->down_start,
        .step = form->down_step,
        .totalled = form->totalled,
        .stacked = form->stacked,
        .bins = form->down_bins,
        .height = form->length,
        .down_start = form->start,
        .down_step = form->step,
        .down_bins = form->bins,
    };
}

uint64_t rp_quick_transform_length(uint64_t least)
{
    uint64_t best = UINT64_MAX;
    for (uint64_t fives = 1; fives <= 25; fives *= 5) {
        for (uint64_t threes = 1; threes <= 9; threes *= 3) {
            uint64_t length = fives * threes;
            while (length < least && length <= UINT64_MAX / 2)
                length *= 2;
            best = rp_min(best, length);
        }
    }
    return best;
}

double rp_window_at(const struct rp_window *window, uint64_t length, uint64_t j)
{
    if (length == 1)
        return 1;
    const uint64_t last = window->is_periodic ? length : length - 1;
    /* From 0 at either end to 1 in the middle, which makes the window symmetric to the bit. */
    const double rise = 2 * (double)rp_min(j, last - j) / (double)last;
    switch (window->kind) {
    case RP_HANN:
        return 0.5 - 0.5 * cos(M_PI * rise);
    case RP_HAMMING:
        return 0.54 - 0.46 * cos(M_PI * rise);
    case RP_BLACKMAN:
        return 0.42 - 0.5 * cos(M_PI * rise) + 0.08 * cos(2 * M_PI * rise);
    case RP_BOXCAR:
        return 1;
    case RP_TUKEY:
        break;
    }
    return rise < window->alpha ? 0.5 - 0.5 * cos(M_PI * rise / window->alpha) : 1;
}

double rp_window_energy(const struct rp_window *window, uint64_t length)
{
    long double energy = 0;
    for (uint64_t j = 0; j < length; j++)
        energy += pow(rp_window_at(window, length, j), 2);
    return (double)energy;
}
