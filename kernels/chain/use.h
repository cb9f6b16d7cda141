/* How a step reads an operand. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum rp_source {
    RP_ABSENT,
    RP_NUMBER,
    RP_SHARED,   /* values for all rows alike */
    RP_STREAMED, /* values for each row, which travel beside it */
};

struct rp_use {
    enum rp_source source;
    bool is_complex;
    bool is_whole;  /* a table or a matrix, whose values do not go with the row's columns */
    bool in_double; /* it holds coordinates, which the plan's single precision would round */
    /* Values for one row: the row's length, or 1 for all its columns, or under resample the output's length,
     * or under convolve the taps. If it is whole, all its values. */
    uint64_t length;
    /* An array has so many such rows for an item: a plane's height, or 1 for all its rows. Its value for row
     * i and column j is number i * down_pitch + j * across_pitch of those for the item. */
    uint64_t height, down_pitch, across_pitch;
    unsigned index; /* of an array, among the plan's operands */
    double re, im;  /* of a number */
};
