#include "kernels/chain/operation.h"

#include "common/util.h"
#include "kernels/chain/rules.h"

#define OPERAND_HELP                                                                                       \
    "The operand is a number, or @NAME: an array with one row for each input row, one value for each, or " \
    "one row for all."

const struct rp_operation rp_operations[] = {
    {
        .name = "coords",
        .parameters = {{RP_REAL, "step", "1"}, {RP_REAL, "start", "0"}},
        .rule = rp_rule_coords,
        .summary = "Put the same data on new coordinates",
        .help =
            "Column j then lies at start + j * step, with step above 0. Bands, frequencies and fits follow, "
            "so they come out in your units.",
    },
    {
        .name = "slice",
        .parameters = {{RP_TEXT, NULL, "A:B[:C]"}},
        .kernel = RP_KERNEL_SLICE,
        .rule = rp_rule_slice,
        .summary = "Keep columns by number",
        .help =
            "As in Python: from A up to but not including B, every Cth. Any part may be left out, and A or B "
            "below 0 counts from the end. Columns keep their coordinates.",
    },
    {
        .name = "band",
        .parameters = {{RP_TEXT, NULL, "LOW:HIGH"}},
        .kernel = RP_KERNEL_SLICE,
        .rule = rp_rule_band,
        .summary = "Keep columns by coordinate",
        .help = "Both ends are included, and either may be left out. After a transform the coordinates are "
                "frequencies.",
    },
    {
        .name = "dc",
        .kernel = RP_KERNEL_DC,
        .rule = rp_rule_center,
        .summary = "Subtract each row's mean",
        .help = "A small signal on a large offset keeps its digits.",
    },
    {
        .name = "detrend",
        .kernel = RP_KERNEL_DETREND,
        .rule = rp_rule_center,
        .summary = "Subtract each row's least-squares line",
        .help = "Use it in place of dc where the baseline drifts.",
    },
    {
        .name = "window",
        .parameters = {{RP_CHOICE, NULL, "hann|hamming|blackman|tukey"}, {RP_REAL, "alpha", "0.5"}},
        .kernel = RP_KERNEL_WINDOW,
        .rule = rp_rule_window,
        .summary = "Multiply by a window",
        .help =
            "The windows are symmetric, like np.hanning and MATLAB's. alpha, from 0 to 1, is the share of a "
            "tukey window that tapers.",
    },
    {
        .name = "rfft",
        .parameters = {{RP_POSITIVE, "n", "N"}},
        .takes = RP_TAKES_REAL,
        .kernel = RP_KERNEL_RFFT,
        .rule = rp_rule_rfft,
        .summary = "Fourier transform of real rows",
        .help =
            "As np.fft.rfft, for any length: n / 2 + 1 bins, 1 / (n * step) apart. n cuts the row or pads it "
            "with zeros. Right after dc or detrend, bin 0 is exactly 0 unless the row was cut.",
    },
    {
        .name = "phase",
        .by_element = true,
        .kernel = RP_KERNEL_PHASE,
        .rule = rp_rule_to_real,
        .summary = "Angle of each sample, in radians",
        .help =
            "It lies in (-pi, pi]. A zero's sign is ignored, so the phase of 0 is 0 and that of -1 is pi.",
    },
    {
        .name = "abs",
        .by_element = true,
        .kernel = RP_KERNEL_ABS,
        .rule = rp_rule_to_real,
        .summary = "Magnitude of each sample",
        .help = "After a transform, this is the amplitude spectrum.",
    },
    {
        .name = "power",
        .by_element = true,
        .kernel = RP_KERNEL_POWER,
        .rule = rp_rule_to_real,
        .summary = "Squared magnitude of each sample",
        .help = "After a transform, this is the power spectrum, with no scaling.",
    },
    {
        .name = "unwrap",
        .takes = RP_TAKES_REAL,
        .kernel = RP_KERNEL_UNWRAP,
        .summary = "Remove jumps of more than pi between neighbours",
        .help = "As np.unwrap. Whole turns are counted exactly, so a long row does not drift.",
    },
    {
        .name = "linfit",
        .parameters = {{RP_TEXT, "x", "coord|index|@X"},
                       {RP_TEXT, "weights", "@W"},
                       {RP_CHOICE, "intercept", "yes|no"}},
        .takes = RP_TAKES_REAL,
        .kernel = RP_KERNEL_LINFIT,
        .rule = rp_rule_linfit,
        .summary = "Fit a line: slope, intercept, rms",
        .help = "Least squares, against the columns' coordinates, their numbers, or an operand. Weights "
                "multiply the squared residual. With intercept=no the line passes through the origin. rms is "
                "that of the residual.",
    },
    {
        .name = "phasefit",
        .parameters = {{RP_CHOICE, "weights", "power|magnitude|none"},
                       {RP_POSITIVE, "around", "K"},
                       {RP_CHOICE, "range", "positive|centered"}},
        .takes = RP_TAKES_COMPLEX,
        .kernel = RP_KERNEL_PHASEFIT,
        .rule = rp_rule_phasefit,
        .summary = "Fit a spectrum's phase: delay, error, phase, freq, amplitude, rms",
        .help =
            "It removes the mean phase step before unwrapping and weights bins by their strength, so it "
            "holds up on measured data. delay is in the units of the samples, within [0, T) or, centered, "
            "[-T/2, T/2) for a record of length T, and error is its standard error. phase is the line's "
            "value at freq, the middle bin. With around=K, freq is the strongest bin, and only K bins on "
            "each side of it count. amplitude is the largest magnitude, and rms the weighted residual in "
            "radians. A row with fewer than two bins that are not 0 gives NaN for all but amplitude.",
    },
    {
        .name = "pick",
        .parameters = {{RP_TEXT, NULL, "NAME[,NAME...]"}},
        .takes = RP_TAKES_NAMED,
        .kernel = RP_KERNEL_PICK,
        .rule = rp_rule_pick,
        .summary = "Keep named columns",
        .help = "They come in the order given. With one name, the result drops the axis.",
    },
    {
        .name = "fft",
        .parameters = {{RP_POSITIVE, "n", "N"}},
        .kernel = RP_KERNEL_FFT,
        .rule = rp_rule_fft,
        .summary = "Fourier transform",
        .help = "As np.fft.fft, for any length: n bins, 1 / (n * step) apart, of which the upper half are "
                "the negative frequencies. n cuts the row or pads it with zeros.",
    },
    {
        .name = "ifft",
        .parameters = {{RP_POSITIVE, "n", "N"}},
        .kernel = RP_KERNEL_IFFT,
        .rule = rp_rule_ifft,
        .summary = "Inverse Fourier transform",
        .help = "As np.fft.ifft, which divides by n. n cuts the row or pads it with zeros.",
    },
    {
        .name = "irfft",
        .parameters = {{RP_POSITIVE, "n", "N"}},
        .kernel = RP_KERNEL_IRFFT,
        .rule = rp_rule_irfft,
        .summary = "Inverse of rfft, giving real rows",
        .help = "As np.fft.irfft: n samples, by default 2 * (bins - 1), so give n for an odd length. The "
                "columns must start at frequency 0, so filter with keep, not band.",
    },
    {
        .name = "fftshift",
        .kernel = RP_KERNEL_FFTSHIFT,
        .rule = rp_rule_fftshift,
        .summary = "Put frequency 0 in the middle",
        .help = "As np.fft.fftshift. The coordinates then start below 0.",
    },
    {
        .name = "keep",
        .parameters = {{RP_TEXT, NULL, "LOW:HIGH"}},
        .kernel = RP_KERNEL_KEEP,
        .rule = rp_rule_keep,
        .summary = "Set the columns outside a band to 0",
        .help =
            "It chooses columns as band does, but the row keeps its length: a filter, before irfft or ifft.",
    },
    {
        .name = "real",
        .by_element = true,
        .kernel = RP_KERNEL_REAL,
        .rule = rp_rule_real,
        .summary = "Real part of each sample",
        .help = "Real rows stay as they are.",
    },
    {
        .name = "imag",
        .by_element = true,
        .kernel = RP_KERNEL_IMAG,
        .rule = rp_rule_to_real,
        .summary = "Imaginary part of each sample",
        .help = "Of real rows, it is 0.",
    },
    {
        .name = "conj",
        .by_element = true,
        .kernel = RP_KERNEL_CONJ,
        .rule = rp_rule_conj,
        .summary = "Complex conjugate of each sample",
        .help = "Real rows stay as they are.",
    },
    {
        .name = "add",
        .parameters = {{RP_TEXT, NULL, "NUMBER|@NAME"}},
        .by_element = true,
        .kernel = RP_KERNEL_ADD,
        .rule = rp_rule_arithmetic,
        .summary = "Add an operand",
        .help = OPERAND_HELP,
    },
    {
        .name = "sub",
        .parameters = {{RP_TEXT, NULL, "NUMBER|@NAME"}},
        .by_element = true,
        .kernel = RP_KERNEL_SUB,
        .rule = rp_rule_arithmetic,
        .summary = "Subtract an operand",
        .help = OPERAND_HELP,
    },
    {
        .name = "mul",
        .parameters = {{RP_TEXT, NULL, "NUMBER|@NAME"}},
        .by_element = true,
        .kernel = RP_KERNEL_MUL,
        .rule = rp_rule_arithmetic,
        .summary = "Multiply by an operand",
        .help = OPERAND_HELP,
    },
    {
        .name = "div",
        .parameters = {{RP_TEXT, NULL, "NUMBER|@NAME"}},
        .by_element = true,
        .kernel = RP_KERNEL_DIV,
        .rule = rp_rule_arithmetic,
        .summary = "Divide by an operand",
        .help = OPERAND_HELP,
    },
    {
        .name = "mulconj",
        .parameters = {{RP_TEXT, NULL, "NUMBER|@NAME"}},
        .by_element = true,
        .kernel = RP_KERNEL_MULCONJ,
        .rule = rp_rule_arithmetic,
        .summary = "Multiply by an operand's conjugate",
        .help =
            OPERAND_HELP " With a reference pulse's spectrum, this leaves each row's delay from that pulse.",
    },
    {
        .name = "sum",
        .kernel = RP_KERNEL_SUM,
        .rule = rp_rule_reduce,
        .summary = "Sum of each row",
        .help = "The result drops the axis. total adds across rows.",
    },
    {
        .name = "mean",
        .kernel = RP_KERNEL_MEAN,
        .rule = rp_rule_reduce,
        .summary = "Mean of each row",
        .help = "The result drops the axis. total mean averages across rows.",
    },
    {
        .name = "std",
        .takes = RP_TAKES_REAL,
        .kernel = RP_KERNEL_STD,
        .rule = rp_rule_reduce,
        .summary = "Standard deviation of each row",
        .help = "As np.std, which divides by the row's length. The result drops the axis.",
    },
    {
        .name = "min",
        .takes = RP_TAKES_REAL,
        .kernel = RP_KERNEL_MIN,
        .rule = rp_rule_reduce,
        .summary = "Least sample of each row",
        .help = "It is NaN if any sample is. The result drops the axis.",
    },
    {
        .name = "max",
        .takes = RP_TAKES_REAL,
        .kernel = RP_KERNEL_MAX,
        .rule = rp_rule_reduce,
        .summary = "Largest sample of each row",
        .help = "It is NaN if any sample is. The result drops the axis.",
    },
    {
        .name = "peak",
        .takes = RP_TAKES_REAL,
        .kernel = RP_KERNEL_PEAK,
        .rule = rp_rule_peak,
        .summary = "Find each row's largest sample: position, value",
        .help =
            "position is its coordinate; of equal samples, the first counts. Both are NaN if any sample is.",
    },
    {
        .name = "dot",
        .parameters = {{RP_TEXT, NULL, "@NAME"}},
        .kernel = RP_KERNEL_DOT,
        .rule = rp_rule_dot,
        .summary = "Sum of products with an operand",
        .help = OPERAND_HELP " Nothing is conjugated. The result drops the axis.",
    },
    {
        .name = "matmul",
        .parameters = {{RP_TEXT, NULL, "@MATRIX"}},
        .kernel = RP_KERNEL_MATMUL,
        .rule = rp_rule_matmul,
        .summary = "Multiply each row by one matrix",
        .help = "A row of n samples times an n x k matrix gives k samples, at full precision.",
    },
    {
        .name = "lut",
        .parameters = {{RP_TEXT, NULL, "@TABLE"}, {RP_REAL, "low", "0"}, {RP_TEXT, "high", "HIGH"}},
        .takes = RP_TAKES_REAL,
        .by_element = true,
        .kernel = RP_KERNEL_LUT,
        .rule = rp_rule_lut,
        .summary = "Look each sample up in a table",
        .help = "As np.interp: the table's values lie evenly from low to high, which by default is its last "
                "index. Between them it interpolates, and beyond them it gives the nearest.",
    },
    {
        .name = "map",
        .parameters = {{RP_REST, NULL, "EXPRESSION"}},
        .takes = RP_TAKES_REAL,
        .by_element = true,
        .kernel = RP_KERNEL_MAP,
        .rule = rp_rule_map,
        .summary = "Compute an expression for each sample",
        .help = "It may use numbers, + - * / ^ with Python's precedence, the sample x, its coordinate col, "
                "its row's number row, pi, and sin cos tan exp log log10 sqrt abs floor min max atan2 hypot. "
                "It is computed in double, and 1/0 is infinite.",
    },
    {
        .name = "escape",
        .parameters = {{RP_TEXT, "c", "NUMBER", RP_REQUIRED}, {RP_POSITIVE, "limit", "200"}},
        .by_element = true,
        .kernel = RP_KERNEL_ESCAPE,
        .rule = rp_rule_escape,
        .summary = "Count steps of z = z^2 + c: a Julia set",
        .help =
            "Each sample is a first z. The result is how many steps start within radius 2, up to the limit.",
    },
    {
        .name = "stencil",
        .parameters = {{RP_TEXT, NULL, "C0,C1,..."},
                       {RP_TEXT, "origin", "0"},
                       {RP_CHOICE, "edge", "zero|nearest"}},
        .by_element = true,
        .kernel = RP_KERNEL_STENCIL,
        .rule = rp_rule_stencil,
        .summary = "Weighted sum of neighbouring rows",
        .help = "Row i becomes the sum of Ct times row i + t - origin, with rows numbered in C order. Past "
                "the array's ends lie zeros, or its nearest row.",
    },
    {
        .name = "total",
        .parameters = {{RP_CHOICE, NULL, "sum|mean", RP_OPTIONAL}},
        .by_element = true,
        .kernel = RP_KERNEL_TOTAL,
        .rule = rp_rule_total,
        .summary = "Sum or mean of all rows",
        .help = "It gives one row for the whole job, added up in double, and must be the last step. Of no "
                "rows, the sum is 0 and the mean NaN.",
    },
};

const size_t rp_operation_count = RP_COUNT(rp_operations);
