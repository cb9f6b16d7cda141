/* A plan: a chain checked against one type and row length, with every argument resolved. Devices read plans
 * and never see chain text. docs/chains.md says what each step means.
 *
 * A plan ends at `total`, or at a step that gathers: see gather.h. What follows is its rest: a plan of its
 * own, whose input is the total or the items that the step emits. It may end so too, and have a rest in turn.
 *
 * A job's item is a row or a plane. Above the devices a plane is one long row, so "row" there means either. A
 * device runs a plan that has a plane anywhere in it by its passes, which pass.h describes. */
#pragma once

#include "common/array.h"
#include "kernels/chain/formula.h"
#include "kernels/chain/rows/butterworth.h"
#include "kernels/chain/rows/savitzky_golay.h"
#include "kernels/chain/use.h"

#define RP_MAX_TAPS 64
/* With more taps than these, convolve goes by FFT. */
#define RP_MOST_DIRECT_TAPS 64
/* A transform whose length has a larger prime factor goes through Bluestein's convolution. */
#define RP_LARGEST_RADIX 113

/* Where frequency 0 lies, in what `fft` gave. */
enum rp_bins { RP_NOT_FFT, RP_BINS_FROM_ZERO, RP_BINS_SHIFTED };

/* What an item looks like between two steps. Of a plane, all but the last four fields describe its rows. */
struct rp_form {
    uint64_t length;
    bool is_complex;
    double start, step;       /* column j lies at start + j * step */
    bool named;               /* the columns are results, not samples */
    const char *const *names; /* one for each, if so; they last as long as the plan */
    bool scalar;              /* one value a row: the result drops the axis */
    bool centered;            /* the mean was just taken off */
    bool totalled;            /* one row for the whole job: the result drops the other axes */
    uint64_t stacked; /* or so many items that a step has emitted, along an axis that replaces those */
    enum rp_bins bins;
    uint64_t height; /* a plane's rows; 0 if the item is a row */
    double down_start, down_step;
    enum rp_bins down_bins;
};

/* What a device must do for a step. Several operations may share one: `band` is a slice. */
enum rp_kernel {
    RP_KERNEL_NONE, /* the step changes coordinates alone, or is part of the load */
#define OPERATION(name, kernel, ...) RP_KERNEL_##kernel,
#define PLANE_OPERATION OPERATION
#define BORROWER(...)
#include "kernels/chain/operations.def"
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

/* The values are how many samples it reads on each side of a position. */
enum rp_interpolation { RP_LINEAR = 1, RP_CUBIC = 2, RP_LANCZOS = 4 };

enum rp_window_kind { RP_HANN, RP_HAMMING, RP_BLACKMAN, RP_TUKEY, RP_BOXCAR };

struct rp_window {
    enum rp_window_kind kind;
    double alpha;
    bool is_periodic; /* it is the symmetric window of one more column, less its last */
};

/* It also has a `transform`, of a window's length. */
struct rp_welch {
    uint64_t hop, windows;
    struct rp_window window;
};

struct rp_transform {
    uint64_t n;   /* the length in time; the input is cut or padded with zeros to suit */
    bool zero_dc; /* multiply bin 0 by 0, so that it is exactly 0, or stays NaN */
};

/* Column j becomes the sum of tap t times column j + (count - 1) / 2 - t. */
struct rp_convolution {
    uint64_t count;
    const double *taps; /* NULL if they are the step's operand */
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

/* It also has a `transform`, of the row's length. */
struct rp_burst {
    uint64_t first_bin, last_bin; /* of the band; both are 0 if each row finds its own */
    double width;                 /* of the gate, in samples; 0 if it follows the carrier */
    double gap;
};

enum {
    RP_BURST_POSITION,
    RP_BURST_DELAY,
    RP_BURST_PHASE,
    RP_BURST_FREQ,
    RP_BURST_AMPLITUDE,
    RP_BURST_RMS,
    RP_BURST_COLUMNS,
};

/* Output column j is input column columns[j]. */
struct rp_pick {
    uint8_t columns[RP_MAX_COLUMNS];
};

enum { RP_PEAK_POSITION, RP_PEAK_VALUE, RP_PEAK_COLUMNS };
enum { RP_PEAK2_Y, RP_PEAK2_X, RP_PEAK2_VALUE, RP_PEAK2_COLUMNS };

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

/* Devices run the formula in double, and round once: it may cancel, or overflow on its way, where a chain's
 * steps would not. Each operand is real, with a value for each column of the step's output or one for all. */
struct rp_map {
    unsigned use_count;
    struct rp_use uses[RP_MAX_OPERANDS];
    struct rp_formula formula;
    /* On planes of this height, `row` is down_start + (r % height) * down_step for row r. Otherwise it
     * is 0. */
    uint64_t height;
    double down_start, down_step;
};

/* The rows on either side of a run that its result depends on. */
struct rp_halo {
    uint64_t before, after;
};

/* What the engine and the devices need of a step that gathers. Its rule fills all but `planes`. It also sets
 * its output's `stacked` to the count of items that it emits, or `totalled` for one with no axis of
 * its own. */
struct rp_gather {
    uint64_t planes;       /* that it takes: at least one */
    uint64_t batch_planes; /* all of them, unless the rule says fewer */
    uint64_t fold_units;   /* the pieces of a batch's fold; 0 if there is nothing to fold */
    /* As a step's cost, which is that of adding a plane: for one unit of a whole batch, and for one item. */
    double fold_cost, emit_cost;
    uint64_t setup_bytes;  /* see rp_operation.set_up */
    uint64_t sample_bytes; /* see rp_operation.review */
    bool has_slabs;        /* see rp_narrow_to_slab */
};

struct rp_step {
    const struct rp_operation *operation;
    const char *text; /* the step as written, in single spaces */
    enum rp_kernel kernel;
    double cost; /* about how many nanoseconds one row takes on one CPU core */
    struct rp_halo halo;
    bool ignores_position;  /* each result depends on its own sample alone, and not on where that lies */
    bool may_lie_flat;      /* the CPU can run it on rows that lie end to end, as docs/cpu.md describes */
    bool reads_coordinates; /* its formula names `col`, `row` or a column */
    bool seeks_negative;    /* it asks for coordinates below 0 */
    struct rp_form in, out;
    struct rp_use operand, weights;
    /* A step along rows that is given a plane is these, with the forms of rows. It has `down` only if it
     * works both ways, or was given pairs. Both are NULL in any other step, and in a pass. */
    const struct rp_step *across, *down;
    struct rp_gather gather;
    union {
        uint64_t hop; /* from the start of one of frames' windows to the next */
        struct rp_slice slice;
        uint64_t shift; /* so many columns go from the end to the start */
        uint64_t bin_size;
        struct {
            uint64_t median_size; /* of medfilt's window */
            bool gives_residual;  /* each sample less its median */
        };
        int detrend_order; /* below the row's length; 0 for dc. It is level's order too */
        enum rp_interpolation interpolation;
        bool refines; /* a peak, by a parabola */
        struct rp_window window;
        struct {
            struct rp_transform transform;
            struct rp_burst burst;
            struct rp_convolution convolution;
            struct rp_welch welch;
        };
        struct rp_filter filter;
        struct rp_smoothing smoothing;
        struct rp_linfit linfit;
        struct rp_phasefit phasefit;
        struct rp_pick pick;
        struct rp_lut lut;
        struct rp_map *map;
        struct rp_fit *fit;
        struct rp_escape escape;
        struct rp_stencil stencil;
        const struct rp_scan *scan; /* of fbp, fdk and center */
        const struct rp_render *render;
    };
};

/* How samples become a row in the working precision. */
struct rp_load {
    enum rp_type type;
    uint64_t length;       /* of the input's rows, or all the samples of its planes */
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
    uint64_t height;          /* the most of its uses' */
    bool is_transposed;       /* some use has it lie as (across, down) */
    bool is_for_look;         /* a first look reads all of it */
    bool also_in_double;      /* some use of it is in_double */
};

struct rp_plan {
    bool is_double;
    struct rp_load load;
    struct rp_form input, result;
    enum rp_type result_type;
    uint64_t widest_bytes; /* of one row in the working precision, at the step where it is widest */
    uint64_t escape_steps; /* the most that one row may take, which limits.escape bounds */
    double row_cost;       /* the steps' costs, and that of loading and storing the row */
    struct rp_halo halo;   /* the sum of the steps' */
    bool row_order_matters;
    enum rp_total total;
    /* Its last step, if that gathers, and the step before its first, if that did. Otherwise NULL. */
    const struct rp_step *gathers, *emits;
    bool is_sinogram; /* the array's items are rows, and the chain takes each as a plane of one row */
    /* The first of the looks that its own steps need, and the first that reads the input: see look.h. */
    const struct rp_look *look, *input_look;
    unsigned input_looks;
    bool looks_set_shape; /* so `result` is only a guess */
    size_t operand_count;
    struct rp_plan_operand operands[RP_MAX_OPERANDS];
    size_t step_count;
    struct rp_step *steps;
    bool input_transposed, result_transposed; /* as they were requested */
    size_t pass_count;                        /* 0 unless it has planes */
    struct rp_pass *passes;
    size_t earlier_steps; /* in a rest, so many of the chain's lie before `steps`; otherwise 0 */
    /* Or NULL. It numbers the operands alike, and those that it shares count as shared here too. */
    struct rp_plan *rest;
    struct rp_split *text;        /* the whole chain, which the steps' text points into */
    struct rp_plan_block *blocks; /* see rp_plan_alloc */
};

/* Zeroed memory that lasts as long as the plan, for what a step cannot hold itself. */
void *rp_plan_alloc(struct rp_plan *plan, size_t bytes, struct rp_error *error);
/* Frees its rest too. */
void rp_plan_free(struct rp_plan *plan);

/* Goes through all the ways in which a step reads operands, some of which may be absent. NULL past
 * the last. */
const struct rp_use *rp_step_use(const struct rp_step *step, size_t at);

/* On a plane, the step that each row goes through. Otherwise the step itself. */
static inline const struct rp_step *rp_step_across(const struct rp_step *step)
{
    return step->across ? step->across : step;
}

/* The plan's count of operands if it has none of that name. */
size_t rp_plan_operand_index(const struct rp_plan *plan, const char *name);

/* Whether two plans of one chain, type, length and precision read their operands alike, and so are equal. */
bool rp_plans_agree(const struct rp_plan *a, const struct rp_plan *b);

/* How many samples make an item of this form. */
static inline uint64_t rp_form_samples(const struct rp_form *form)
{
    return form->length * (form->height ? form->height : 1);
}

/* And how many real values. */
static inline uint64_t rp_form_values(const struct rp_form *form)
{
    return rp_form_samples(form) * (form->is_complex ? 2 : 1);
}

/* How many items there are, after a total or a step that gathers. 0 before either. */
static inline uint64_t rp_form_items(const struct rp_form *form)
{
    return form->totalled ? 1 : form->stacked;
}

/* A row of results. The names must be static or come from rp_plan_alloc, and pass rp_check_name, since they
 * go into headers and files as they are. There may be up to RP_MAX_COLUMNS. */
struct rp_form rp_named_form(const char *const *names, size_t count);

/* Of a plane. */
struct rp_form rp_form_transposed(const struct rp_form *form);

/* Chunks are sized in bytes, so a row's cost counts as bytes too, at this rate. Ordinary chains take a few
 * nanoseconds for each byte, so their real bytes decide. A heavy one's chunk of 4 MiB takes about 50 ms. */
#define RP_HEAVY_NS_PER_BYTE 12.8

static inline double rp_row_cost_as_bytes(const struct rp_plan *plan)
{
    return plan->row_cost / RP_HEAVY_NS_PER_BYTE;
}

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

/* The first length from `least` on that every device transforms quickly. */
uint64_t rp_quick_transform_length(uint64_t least);

/* The window's value at column j of `length`. */
double rp_window_at(const struct rp_window *window, uint64_t length, uint64_t j);
/* The sum of its squares. It visits every column, so it is for a device's tables, not for the planner. */
double rp_window_energy(const struct rp_window *window, uint64_t length);
