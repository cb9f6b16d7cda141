/* What a user may say about how values are drawn. Zero leaves it all to the data. */
#pragma once

#include <stdbool.h>

struct value_limit {
    enum { LIMIT_AUTOMATIC, LIMIT_EXTREME, LIMIT_GIVEN } kind;
    double value; /* if given */
};

struct picture_options {
    struct value_limit low, high;
    bool log, grey;
};
