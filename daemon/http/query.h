/* The parameters of /v1/run. */
#pragma once

#include "common/items.h"
#include "kernels/chain/planner/planner.h"

struct rp_query {
    const char *chain;
    struct rp_axis_choice axis;
    enum rp_precision precision;
};

/* Decodes what follows the target's question mark, in place. The chain points into it. */
bool rp_query_parse(char *text, struct rp_query *query, struct rp_error *error);
