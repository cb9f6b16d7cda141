/* Whether a result is near enough to another, where devices that round differently share the rows. */
#pragma once

#include "common/items.h"

struct comparison {
    const void *expected;
    enum rp_type type;
    struct rp_layout layout;
    double least_tolerance;
    double *tolerances; /* for each column, or each part of a complex one */
    bool *differs;      /* for each row */
    uint64_t differing;
};

/* The expected result must outlive it. Destroy it after a failure too. */
bool comparison_init(struct comparison *comparison, const void *expected, enum rp_type type,
                     struct rp_layout layout, struct rp_error *error);
void comparison_destroy(struct comparison *comparison);

/* Compares some bytes of a result, which are whole samples. */
void comparison_add(struct comparison *comparison, const void *result, size_t offset, size_t size);

/* False if over one row in 1,000 differed by more than a thousandth of a column's range. It is then ready for
 * the next result. */
bool comparison_finish(struct comparison *comparison);
