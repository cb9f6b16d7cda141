"""Operations whose every result is a weighted sum of some of the row's samples."""

from dataclasses import replace

import numpy as np

from support.allowance import inherited, norm, with_wraps_tied
from support.operation import Operation
from support.rows import Rows

REACHES = {"linear": 1, "cubic": 2, "lanczos": 4}


def taps_of(r, positions, method="cubic"):
    """The columns that each result reads, and their weights. Both are (rows, results, taps)."""
    at = np.clip((np.broadcast_to(positions, (len(r.data), positions.shape[1])) - r.start) / r.step, 0, r.width - 1)
    reach = REACHES[method]
    taps = np.floor(np.nan_to_num(at))[..., None] + np.arange(1 - reach, reach + 1)
    d = np.abs(at[..., None] - taps)
    if method == "linear":
        weights = 1 - d
    elif method == "cubic":  # Catmull-Rom
        weights = np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2)
    else:
        weights = np.sinc(d) * np.sinc(d / reach)
    return np.clip(taps, 0, r.width - 1).astype(int), weights / weights.sum(2, keepdims=True)


def gathered(values, taps):
    return values[np.arange(len(values))[:, None, None], taps]


def resample(r, positions, method="cubic"):
    taps, weights = taps_of(r, positions, method)
    return Rows((gathered(r.data, taps) * weights).sum(2))


def judge_resample(allowance, step):
    """A value is held to the largest sample that it reads. An error of the row's counts as often as it is read."""
    rows = step.before
    taps, weights = taps_of(rows, *step.arguments, **step.options)
    weights = np.nan_to_num(np.abs(weights))
    uses = np.zeros(rows.data.shape)
    np.add.at(uses, (np.arange(len(uses))[:, None, None], taps), weights)
    gain = np.sqrt(uses.max(1, keepdims=True) * weights.sum(2).max(1, keepdims=True))
    carried = (gathered(np.broadcast_to(allowance.each, rows.data.shape), taps) * weights).sum(2)
    each = np.maximum(allowance.precision.relative * gathered(np.abs(rows.data), taps).max(2), carried)
    return with_wraps_tied(allowance, rows).then(
        each=each, whole=allowance.whole * gain, record=step.after.width, stride=1
    )


def draw_resample(draft):
    rows = draft.rows
    word = draft.row_operand((np.dtype("f4"), np.dtype("f8")), length=draft.size(min(2 * rows.width, 1500)))
    sent = draft.operands[word[1:]]
    columns = draft.random.uniform(-1, rows.width, sent.array.shape)
    positions = rows.start + rows.step * (np.rint(columns) if draft.chance(0.2) else columns)
    draft.operands[word[1:]] = replace(sent, array=positions.astype(sent.array.dtype))
    return f"{word} {draft.perhaps(f'method={draft.one_of(*REACHES)}')}"


def bin_(r, size):
    k = int(size)
    bins = r.data[:, : r.width // k * k].reshape(len(r.data), r.width // k, k)
    return Rows(bins.mean(2), r.start + (k - 1) / 2 * r.step, k * r.step)


def judge_by_terms(allowance, step, gain):
    """Each value is a sum, and is held to the sum of its terms' magnitudes. `gain` is the norm of its weights."""
    rows = step.before
    terms = step.redone(np.abs(rows.data))
    carried = step.redone(np.broadcast_to(allowance.each, rows.data.shape))
    carried = carried + inherited(allowance.whole, norm(rows.data), terms, allowance.whole * gain)
    return with_wraps_tied(allowance, rows).then(each=np.fmax(allowance.precision.relative * terms, carried))


def judge_bin(allowance, step):
    """Bins do not overlap, so an error of the row's stays one."""
    size = int(step.arguments[0])
    own = judge_by_terms(replace(allowance, whole=0.0), step, 0)
    tied = with_wraps_tied(allowance, step.before).tied
    return replace(own, whole=allowance.whole / np.sqrt(size), stride=allowance.stride * size, tied=tied)


def cumsum(r):
    """In long double, since a plain running sum drifts by more than a device may."""
    wide = np.clongdouble if np.iscomplexobj(r.data) else np.longdouble
    return r.holding(np.cumsum(r.data, 1, wide).astype(np.result_type(r.data, float)))


def judge_cumsum(allowance, step):
    return judge_by_terms(allowance, step, np.sqrt(1 + np.arange(step.before.width)))


OPERATIONS = [
    Operation("resample", resample, judge_resample, draw_resample, takes_coordinates=True),
    Operation("bin", bin_, judge_bin, lambda draft: str(draft.size(draft.rows.width)), takes_pairs=True),
    Operation("cumsum", cumsum, judge_cumsum),
]
