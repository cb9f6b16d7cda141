"""Linear filters: filter, convolve and smooth."""

import numpy as np
from scipy import signal

from support.allowance import any_of, norm, total, with_wraps_tied
from support.operation import Operation, Takes

MOST_DIRECT_TAPS = 64
FILTER_CONDITIONING = 1e-15  # over the square of a filter's narrowest band: SciPy's own rounding


def filter_(r, band, order="4", stop="no", causal="no"):
    low, high = band.split(":")
    kinds = ("bandpass", "bandstop") if low and high else ("highpass", "lowpass") if low else ("lowpass", "highpass")
    edges = np.squeeze([float(edge) for edge in (low, high) if edge])
    sections = signal.butter(int(order), edges, kinds[stop == "yes"], fs=1 / abs(r.step), output="sos")
    run = signal.sosfilt if causal == "yes" else signal.sosfiltfilt
    return r.holding(run(sections, r.data) if len(r.data) else r.data)


def judge_by_gain(allowance, step, gain, relative=0.0):
    """A share of the most that the step could make of the row, whose errors it passes on by the same gain."""
    rows, allowance = step.before, with_wraps_tied(allowance, step.before)
    carried = allowance.whole + norm(np.broadcast_to(allowance.each, rows.data.shape))
    return allowance.then(
        whole=gain * np.maximum(max(allowance.precision.relative, relative) * norm(rows.data), carried)
    )


def judge_filter(allowance, step):
    """The padding repeats a row's ends, so the result may be larger than the row."""
    edges = [float(edge) * abs(step.before.step) for edge in step.arguments[0].split(":") if edge]
    narrowest = np.diff([0, *edges, 0.5]).min()
    gain = np.fmax(1, norm(step.after.data) / norm(step.before.data))
    return judge_by_gain(allowance, step, gain, FILTER_CONDITIONING / narrowest**2)


def draw_filter(draft):
    low, high = np.sort(draft.random.choice(np.arange(1, 50), 2, replace=False)) / 100 / abs(draft.rows.step)
    band, poles = draft.one_of((f"{low:.4g}:{high:.4g}", 2), (f":{high:.4g}", 1), (f"{low:.4g}:", 1))
    order = draft.size(16)
    causal = "causal=yes" if draft.rows.width <= 3 * (poles * order + 1) else draft.perhaps("causal=yes")
    return f"{band} order={order} {draft.perhaps('stop=yes')} {causal}"


def taps_of(taps):
    return np.array([[float(tap) for tap in taps.split(",")]]) if isinstance(taps, str) else taps


def convolve(r, taps):
    taps = taps_of(taps)
    taps, skip = np.broadcast_to(taps, (len(r.data), taps.shape[1])), (taps.shape[1] - 1) // 2
    rows = [np.convolve(x, t)[skip : skip + r.width] for x, t in zip(r.data, taps, strict=True)]
    return r.holding(np.array(rows, np.result_type(r.data, taps)).reshape(r.data.shape))


def judge_convolve(allowance, step):
    """A transform may carry a NaN anywhere in its row."""
    taps = taps_of(step.arguments[0])
    judged = judge_by_gain(allowance, step, total(np.abs(taps)))
    spread = any_of(~np.isfinite(step.before.data)) & (taps.shape[1] > MOST_DIRECT_TAPS)
    return judged.then(whole=judged.whole, undefined=judged.undefined | spread, pi_is_exact=False)


def draw_convolve(draft):
    if draft.chance(0.3):
        return ",".join(draft.number() for _ in range(draft.size(9)))
    # A GPU is slow to plan a transform, and one that is too long for its tiles would need a plan.
    longest = MOST_DIRECT_TAPS if draft.fixed_lengths and draft.rows.width > 1024 else 400
    return draft.row_operand(length=draft.size(longest))


def smoothing_weights(size, order):
    """Row j weighs a window's samples into its polynomial's value at sample j, and is given as two factors."""
    basis = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, size), order))[0]
    return basis, basis.T


def smooth(r, size, order="0"):
    """As scipy.signal.savgol_filter, which refuses NaN, and loses its digits to a long window of high order."""
    size, half = int(size), int(size) // 2
    values, fit = smoothing_weights(size, int(order))
    data = convolve(r, (values[half] @ fit)[None]).data
    data[:, :half] = r.data[:, :size] @ fit.T @ values[:half].T
    data[:, r.width - half :] = r.data[:, -size:] @ fit.T @ values[half + 1 :].T
    return r.holding(data)


def draw_smooth(draft):
    size = (draft.size(draft.rows.width) - 1) | 1
    return f"{size} {draft.perhaps(f'order={draft.between(0, min(size - 1, 10))}')}"


OPERATIONS = [
    Operation("filter", filter_, judge_filter, draw_filter),
    Operation("convolve", convolve, judge_convolve, draw_convolve),
    Operation("smooth", smooth, lambda allowance, step: judge_by_gain(allowance, step, 1), draw_smooth, Takes.REAL),
]
