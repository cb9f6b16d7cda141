#include "kernels/chain/operation.h"

#include "common/util.h"
#include "kernels/chain/rules.h"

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
        .takes = RP_TAKES_ANYTHING,
        .kernel = RP_KERNEL_PHASE,
        .rule = rp_rule_to_real,
        .summary = "Angle of each sample, in radians",
        .help =
            "It lies in (-pi, pi]. A zero's sign is ignored, so the phase of 0 is 0 and that of -1 is pi.",
    },
    {
        .name = "abs",
        .takes = RP_TAKES_ANYTHING,
        .kernel = RP_KERNEL_ABS,
        .rule = rp_rule_to_real,
        .summary = "Magnitude of each sample",
        .help = "After a transform, this is the amplitude spectrum.",
    },
    {
        .name = "power",
        .takes = RP_TAKES_ANYTHING,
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
        .parameters = {{RP_CHOICE, "x", "coord|index"}, {RP_CHOICE, "intercept", "yes|no"}},
        .takes = RP_TAKES_REAL,
        .kernel = RP_KERNEL_LINFIT,
        .rule = rp_rule_linfit,
        .summary = "Fit a line: slope, intercept, rms",
        .help =
            "Least squares, against the columns' coordinates or their numbers. With intercept=no the line "
            "passes through the origin. rms is that of the residual.",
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
};

const size_t rp_operation_count = RP_COUNT(rp_operations);
