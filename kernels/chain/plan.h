/* A plan: a chain checked against one type and row length, with every argument resolved. Devices read plans
 * and never see chain text. docs/chains.md says what each step means. */
#pragma once

#include "common/array.h"

#define RP_MAX_COLUMNS 16

/* What a row looks like between two steps. */
struct rp_form {
    uint64_t length;
    bool is_complex;
    double start, step; /* column j lies at start + j * step */
    bool named;         /* the columns are results, not samples */
    const char *names[RP_MAX_COLUMNS];
    bool scalar;   /* one value a row: the result drops the axis */
    bool centered; /* the mean was just taken off */
};

/* What a device must do for a step. Several operations may share one: `band` is a slice. */
enum rp_kernel {
    RP_KERNEL_NONE, /* the step changes coordinates alone, or is part of the load */
    RP_KERNEL_SLICE,
    RP_KERNEL_DC,
    RP_KERNEL_DETREND,
    RP_KERNEL_WINDOW,
    RP_KERNEL_RFFT,
    RP_KERNEL_PHASE,
    RP_KERNEL_ABS,
    RP_KERNEL_POWER,
    RP_KERNEL_UNWRAP,
    RP_KERNEL_LINFIT,
    RP_KERNEL_PHASEFIT,
    RP_KERNEL_PICK,
    RP_KERNEL_END,
};

/* Columns first, first + stride, ... */
struct rp_slice {
    uint64_t first, stride, count;
};

/* The one slice that does `outer` and then `inner`. */
static inline struct rp_slice rp_slice_within(struct rp_slice outer, struct rp_slice inner)
{
    outer.first += inner.first * outer.stride;
    outer.stride *= inner.stride;
    outer.count = inner.count;
    return outer;
}

enum rp_window_kind { RP_HANN, RP_HAMMING, RP_BLACKMAN, RP_TUKEY };

struct rp_window {
    enum rp_window_kind kind;
    double alpha;
};

struct rp_transform {
    uint64_t n;   /* the row is cut or padded with zeros to this length */
    bool zero_dc; /* multiply bin 0 by 0, so that it is exactly 0, or stays NaN */
};

/* Fits y against x_start + j * x_step. */
struct rp_linfit {
    double x_start, x_step;
    bool intercept;
};

enum { RP_LINFIT_SLOPE, RP_LINFIT_INTERCEPT, RP_LINFIT_RMS, RP_LINFIT_COLUMNS };

/* The values are the power of the magnitude. */
enum rp_weights { RP_WEIGHTS_NONE, RP_WEIGHTS_MAGNITUDE, RP_WEIGHTS_POWER };

/* Its coordinates are those of the step's input. */
struct rp_phasefit {
    enum rp_weights weights;
    uint64_t around; /* at most the row's length; 0 uses every bin, anchored at the middle one */
    bool centered;   /* the delay lies in [-T/2, T/2), not [0, T) */
};

enum {
    RP_PHASEFIT_DELAY,
    RP_PHASEFIT_ERROR,
    RP_PHASEFIT_PHASE,
    RP_PHASEFIT_FREQ,
    RP_PHASEFIT_AMPLITUDE,
    RP_PHASEFIT_RMS,
    RP_PHASEFIT_COLUMNS,
};

/* Output column j is input column columns[j]. */
struct rp_pick {
    uint8_t columns[RP_MAX_COLUMNS];
};

struct rp_step {
    const char *name; /* the operation's */
    const char *text; /* the step as written, in single spaces */
    enum rp_kernel kernel;
    struct rp_form in, out;
    union {
        struct rp_slice slice;
        struct rp_window window;
        struct rp_transform transform;
        struct rp_linfit linfit;
        struct rp_phasefit phasefit;
        struct rp_pick pick;
    };
};

/* How samples become a row in the working precision. */
struct rp_load {
    enum rp_type type;
    uint64_t length;       /* of the input's rows */
    struct rp_slice slice; /* the chain's leading slices: load these columns alone */
    /* The type is wider than the working precision and the first arithmetic takes off the mean. Subtract the
     * first loaded sample in double before narrowing, or a large offset would cost the signal its digits. */
    bool rebase;
};

struct rp_plan {
    bool is_double;
    struct rp_load load;
    struct rp_form result;
    enum rp_type result_type;
    uint64_t widest_bytes; /* of one row in the working precision, at the step where it is widest */
    size_t step_count;
    struct rp_step *steps;
};

/* The type of a row of this form in the plan's precision. */
static inline enum rp_type rp_form_type(const struct rp_plan *plan, const struct rp_form *form)
{
    if (form->is_complex)
        return plan->is_double ? RP_C128 : RP_C64;
    return plan->is_double ? RP_F64 : RP_F32;
}

/* The symmetric window's value at column j of `length`. */
double rp_window_at(const struct rp_window *window, uint64_t length, uint64_t j);
