/* What went wrong among several inputs, of which one bad one does not stop the rest. */
#pragma once

#include "common/error.h"

/* Set `inputs`, and leave the rest zero. A lone input's failure is not printed, and becomes the command's. */
struct failures {
    size_t inputs;
    bool json; /* each failure also has a line on standard output */

    size_t count;
    enum rp_code code;    /* of the most serious */
    struct rp_error last; /* while no success has followed it; otherwise its message is empty */
    size_t repeats;       /* of that, not yet printed */
    const char *last_input;
};

/* A run of inputs that fail with the same message is reported once. */
void failures_add(struct failures *failures, const char *input, const struct rp_error *cause);

/* Ends such a run. Call it before printing anything else. */
void failures_flush(struct failures *failures);

/* Fails if any input did. */
bool failures_end(struct failures *failures, struct rp_error *error);
