/* A plan: a chain checked against one type and row length, with every argument resolved. Devices read plans
 * and never see chain text. docs/chains.md says what each step means. */
#pragma once

#include "common/array.h"
#include "kernels/chain/map.h"

#define RP_MAX_COLUMNS 16
#define RP_MAX_TAPS 64

/* Where frequency 0 lies, in what `fft` gave. */
enum rp_bins { RP_NOT_FFT, RP_BINS_FROM_ZERO, RP_BINS_SHIFTED };

/* What a row looks like between two steps. */
struct rp_form {
    uint64_t length;
    bool is_complex;
    double start, step; /* column j lies at start + j * step */
    bool named;         /* the columns are results, not samples */
    const char *names[RP_MAX_COLUMNS];
    bool scalar;   /* one value a row: the result drops the axis */
    bool centered; /* the mean was just taken off */
    bool totalled; /* one row for the whole job: the result drops the other axes */
    enum rp_bins bins;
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
    RP_KERNEL_FFT, /* of real rows too, as are the next two */
    RP_KERNEL_IFFT,
    RP_KERNEL_IRFFT, /* uses the first n / 2 + 1 bins, and ignores the imaginary parts of 0 and of an even n /
                        2 */
    RP_KERNEL_FFTSHIFT,
    RP_KERNEL_KEEP, /* `slice` gives the columns that are not set to 0 */
    RP_KERNEL_REAL, /* of complex rows only, as is the next */
    RP_KERNEL_CONJ,
    RP_KERNEL_IMAG,
    RP_KERNEL_ADD, /* these five make real rows complex if their operand is */
    RP_KERNEL_SUB,
    RP_KERNEL_MUL,
    RP_KERNEL_DIV,
    RP_KERNEL_MULCONJ,
    RP_KERNEL_SUM,
    RP_KERNEL_MEAN,
    RP_KERNEL_STD,
    RP_KERNEL_MIN,
    RP_KERNEL_MAX,
    RP_KERNEL_PEAK,
    RP_KERNEL_DOT,
    RP_KERNEL_MATMUL, /* its operand is (in.length, out.length), in C order */
    RP_KERNEL_LUT,
    RP_KERNEL_MAP,
    RP_KERNEL_ESCAPE,
    RP_KERNEL_STENCIL,
    RP_KERNEL_TOTAL, /* the last step: the chunk's result is the sum of its own rows, in double */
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
    uint64_t n;   /* the length in time; the input is cut or padded with zeros to suit */
    bool zero_dc; /* multiply bin 0 by 0, so that it is exactly 0, or stays NaN */
};

/* Fits y against x_start + j * x_step, or against the step's operand if it has one. */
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

enum { RP_PEAK_POSITION, RP_PEAK_VALUE, RP_PEAK_COLUMNS };

/* The operand's values lie evenly from low to high. */
struct rp_lut {
    double low, high;
};

/* Its c is the step's operand, a number. */
struct rp_escape {
    uint64_t limit;
};

/* Row i becomes the sum of taps[t] times row i + t - origin. */
struct rp_stencil {
    unsigned count, origin;
    bool nearest; /* past the array's ends lies its nearest row, not zeros */
    double taps[RP_MAX_TAPS];
};

/* The values are those of Total in rowpipe.proto. */
enum rp_total { RP_NO_TOTAL, RP_TOTAL_SUM, RP_TOTAL_MEAN };

enum rp_source {
    RP_ABSENT,
    RP_NUMBER,
    RP_SHARED,   /* values for all rows alike */
    RP_STREAMED, /* values for each row, which travel beside it */
};

/* How a step reads an operand. */
struct rp_use {
    enum rp_source source;
    bool is_complex;
    bool in_double; /* it holds coordinates, which the plan's single precision would round */
    /* Values for one row: the row's length, or 1 for all its columns. Of a table or a matrix, all its values.
     */
    uint64_t length;
    unsigned index; /* of an array, among the plan's operands */
    double re, im;  /* of a number */
};

struct rp_step {
    const char *name; /* the operation's */
    const char *text; /* the step as written, in single spaces */
    enum rp_kernel kernel;
    bool by_element;     /* it treats each column alone */
    bool seeks_negative; /* it asks for coordinates below 0 */
    struct rp_form in, out;
    struct rp_use operand, weights; /* only linfit has weights */
    union {
        struct rp_slice slice;
        struct rp_window window;
        struct rp_transform transform;
        struct rp_linfit linfit;
        struct rp_phasefit phasefit;
        struct rp_pick pick;
        struct rp_lut lut;
        struct rp_map *map;
        struct rp_escape escape;
        struct rp_stencil stencil;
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

/* An array that the chain names. Two steps may read it differently, so it may be both shared and streamed. */
struct rp_plan_operand {
    char name[RP_MAX_NAME + 1];
    enum rp_type type;
    /* Shared, it is a matrix of this shape; any other rank makes one row. Both are 0 if it is not shared. */
    uint64_t rows, columns;
    uint64_t streamed_length; /* its samples for each row; 0 if it is not streamed */
    bool also_in_double;      /* some use of it is in_double */
};

/* The rows on either side of a run that its result depends on. */
struct rp_halo {
    uint64_t before, after;
};

struct rp_plan {
    bool is_double;
    struct rp_load load;
    struct rp_form result;
    enum rp_type result_type;
    uint64_t widest_bytes; /* of one row in the working precision, at the step where it is widest */
    uint64_t row_work;     /* steps of `escape` that one row may take */
    struct rp_halo halo;
    bool row_order_matters;
    enum rp_total total;
    size_t operand_count;
    struct rp_plan_operand operands[RP_MAX_OPERANDS];
    size_t step_count;
    struct rp_step *steps;
    struct rp_split *text; /* what the steps' text points into */
};

/* The type of a row of this form in the plan's precision. */
static inline enum rp_type rp_form_type(const struct rp_plan *plan, const struct rp_form *form)
{
    return rp_working_type(form->is_complex, plan->is_double);
}

/* The type of what a device writes for a chunk. */
static inline enum rp_type rp_chunk_result_type(const struct rp_plan *plan)
{
    return rp_working_type(plan->result.is_complex, plan->is_double || plan->total);
}

/* The symmetric window's value at column j of `length`. */
double rp_window_at(const struct rp_window *window, uint64_t length, uint64_t j);
