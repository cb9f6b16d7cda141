/* A plan with planes is run as passes over its items. Each reads what the one before it wrote: items end to
 * end, in the working precision. The first reads the chunk's input, and the last writes its result. */
#pragma once

#include "kernels/chain/plan.h"

/* The rows of a pass, within one item: a plane's rows, its columns, or the windows of a row. Sample j of line
 * i is the item's sample i * pitch + j * stride. */
struct rp_lines {
    uint64_t count, length;
    uint64_t pitch, stride; /* 0 where an operand has one value for all */
    uint64_t item_samples;
};

enum rp_pass_kind {
    RP_PASS_LINES,  /* an ordinary row plan, on each line */
    RP_PASS_ACROSS, /* a stencil or a total. It has a row plan too, and each item is one line */
    RP_PASS_PLANES, /* a step that takes whole planes, which lie as (down, across) in C order */
    RP_PASS_ADD,    /* the same for a step that gathers, which writes to the chunk's store and nowhere else */
    RP_PASS_EMIT,   /* that step again, which reads the chunk's source, and writes items that lie so */
};

/* To a pass's row plan, an operand that differs from line to line is streamed. These are its rows. */
struct rp_pass_operand {
    /* RP_STREAMED: they lie within the items of the chunk's streamed operand. RP_SHARED: every item's lie
     * within the shared values, or within their doubles if it is also_in_double. Otherwise it is not
     * read so. */
    enum rp_source source;
    struct rp_lines lines;
};

/* The first pass is of lines unless it emits, and so is the last unless it adds or is a total, so no other
 * meets the input's type or layout. No pass writes where it reads, but for a lone one whose `from` and `to`
 * are alike. */
struct rp_pass {
    enum rp_pass_kind kind;
    /* NULL from RP_PASS_PLANES on. Its row r is line r % count of item r / count, and it numbers the operands
     * as the whole plan does. It may have no steps. */
    struct rp_plan *rows;
    const struct rp_step *step; /* NULL for RP_PASS_LINES */
    struct rp_lines from, to;
    enum rp_type from_type, to_type;
    struct rp_halo halo; /* the items around the chunk's own that later passes need of it */
    bool only_copies;    /* so a device may leave it out, where the next or the last can do without it */
    double cost;         /* for one item */
    struct rp_pass_operand operands[RP_MAX_OPERANDS];
};

/* Whether they lie end to end, as the rows of a span whose `inner` is 1. */
static inline bool rp_lines_are_rows(const struct rp_lines *lines)
{
    return lines->stride == 1 && lines->pitch == lines->length &&
           lines->item_samples == lines->count * lines->length;
}

/* Whether they lie side by side, as the rows of a span whose `inner` is their count. */
static inline bool rp_lines_are_columns(const struct rp_lines *lines)
{
    return lines->pitch == 1 && lines->stride == lines->count &&
           lines->item_samples == lines->count * lines->length;
}
