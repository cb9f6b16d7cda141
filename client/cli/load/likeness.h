/* Whether a result is near enough to another, where devices that round differently share the rows. */
#pragma once

#include "common/array.h"

struct likeness {
    const void *expected;
    enum rp_type type;
    struct rp_layout layout;
    double least_slack;
    double *slacks; /* for each column, or each part of a complex one */
    bool *differs;  /* for each row */
    uint64_t differing;
};

/* The expected result must outlive it. Destroy it after a failure too. */
bool likeness_init(struct likeness *likeness, const void *expected, enum rp_type type,
                   struct rp_layout layout, struct rp_error *error);
void likeness_destroy(struct likeness *likeness);

/* Compares some bytes of a result, which are whole samples. */
void likeness_add(struct likeness *likeness, const void *result, size_t offset, size_t size);

/* False if over one row in 1,000 differed by more than a thousandth of a column's range. It is then ready for
 * the next result. */
bool likeness_conclude(struct likeness *likeness);
