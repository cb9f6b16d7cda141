"""The median of a row, and of each window along it."""

import numpy as np
from scipy import ndimage

from support.allowance import any_of, each_value, with_wraps_tied
from support.operation import Infinities, Operation, Takes
from support.rows import Rows


def median(r):
    return Rows(np.median(r.data, 1)[:, None], scalar=True)


def medfilt(r, size, residual="no"):
    """np.median of every window, with the row held at its ends. SciPy's filter is quicker, but misplaces NaN."""
    spoiled = np.isnan(r.data)
    medians = [ndimage.median_filter(row, int(size), mode="nearest") for row in np.where(spoiled, 0, r.data)]
    medians = np.where(window_maximum(spoiled, size), np.nan, np.reshape(medians, r.data.shape))
    return r.holding(r.data - medians if residual == "yes" else medians)


def window_maximum(values, size):
    return ndimage.maximum_filter1d(values, int(size), 1, mode="nearest")


def chosen(allowance, step, **errors):
    """A median may pass over an infinity but never a NaN, so it is anything where the two count as one."""
    undefined = any_of(allowance.undefined) | (allowance.blurred & any_of(~np.isfinite(step.before.data)))
    return with_wraps_tied(allowance, step.before).then(undefined=undefined, **errors)


def last_place(allowance, values):
    return np.finfo(allowance.precision.real).eps * np.nan_to_num(np.abs(values), posinf=0)


def judge_median(allowance, step):
    """It errs no more than the worst sample, but for rounding the mean of the middle two."""
    rows = step.before
    middle = np.sort(rows.data, 1)[:, (rows.width - 1) // 2 : rows.width // 2 + 1]
    error = np.nan_to_num(each_value(allowance, rows), posinf=0).max(1, keepdims=True)
    return chosen(allowance, step, each=error + last_place(allowance, middle).max(1, keepdims=True))


def judge_medfilt(allowance, step):
    """It chooses a sample. An error of the row's counts once for each window that it is in."""
    (size,) = step.arguments
    each = window_maximum(np.nan_to_num(np.broadcast_to(allowance.each, step.before.data.shape), posinf=0), size)
    each = each + last_place(allowance, step.after.data)
    whole = allowance.whole * np.sqrt(int(size))
    if step.options.get("residual") == "yes":
        each, whole = 2 * each + 2 * window_maximum(last_place(allowance, step.before.data), size), 2 * whole
    return chosen(allowance, step, each=each, whole=whole)


def draw_medfilt(draft):
    return str((draft.size(draft.rows.width) - 1) | 1)


OPERATIONS = [
    Operation("median", median, judge_median, takes=Takes.REAL, infinities=Infinities.KEPT),
    Operation("medfilt", medfilt, judge_medfilt, draw_medfilt, Takes.REAL, infinities=Infinities.KEPT),
]
