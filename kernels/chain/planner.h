/* Turns chain text and the shapes of a job's arrays into a plan, or into an error that names the step and the
 * cause. */
#pragma once

#include "kernels/chain/plan.h"
#include "kernels/chain/preset.h"

/* The values are those of Precision in rowpipe.proto. */
enum rp_precision { RP_BY_TYPE, RP_SINGLE, RP_DOUBLE };

/* An array that the chain may name. Its shape has passed rp_shape_bytes. */
struct rp_offer {
    const char *name;
    enum rp_type type;
    struct rp_shape shape;
    bool kept; /* so it need not be used, and cannot be streamed */
};

struct rp_plan_request {
    const char *chain;
    enum rp_type type;
    uint64_t length;
    enum rp_precision precision;
    size_t max_steps, max_taps;       /* 0 for the most that a plan can hold, as is the next */
    uint64_t max_escape;              /* steps for one row */
    const struct rp_presets *presets; /* or NULL */

    /* Of two offers of one name, the first counts. The input's shape and axis serve only to tell their roles.
     */
    const struct rp_offer *offers;
    size_t offer_count;
    struct rp_shape shape;
    unsigned axis;
};

struct rp_plan *rp_plan_make(const struct rp_plan_request *request, struct rp_error *error);
void rp_plan_free(struct rp_plan *plan);

/* The plan's count of operands if it has none of that name. */
size_t rp_plan_operand_index(const struct rp_plan *plan, const char *name);

/* Whether two plans of one chain, type, length and precision read their operands alike, and so are the same.
 */
bool rp_plans_agree(const struct rp_plan *a, const struct rp_plan *b);
