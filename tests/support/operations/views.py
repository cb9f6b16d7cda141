"""Operations that prepare a scan's views."""

import numpy as np

from support.allowance import Allowance, any_of, each_value, norm, with_wraps_tied
from support.draft import REAL_DTYPES
from support.operation import Operation, Takes
from support.operations.medians import medfilt, window_maximum
from support.operations.tomography import find_center, mended
from support.rows import Rows


def frames(r, *values):
    return (np.broadcast_to(float(each) if isinstance(each, str) else each, r.data.shape) for each in values)


def with_gaps(r, flat, dark="0"):
    flat, dark = frames(r, flat, dark)
    return np.where(flat > dark, -np.log((r.data - dark) / (flat - dark)), np.nan)


def absorb(r, flat, dark="0"):
    """A stack of flats or darks must have been averaged."""
    return r.holding(mended(with_gaps(r, flat, dark)))


def judge_absorb(allowance, step):
    """A logarithm errs by the share that its argument does. Near the dark, a sample may count as dead or not."""
    rows, eps = step.before, np.finfo(allowance.precision.real).eps
    flat, dark = frames(rows, *step.arguments, step.options.get("dark", "0"))
    error = each_value(allowance, rows) + eps * (np.abs(rows.data) + np.abs(dark))
    share = error / np.abs(rows.data - dark) + eps * (np.abs(flat) + np.abs(dark)) / np.abs(flat - dark)
    is_exact = (each_value(allowance, rows) == 0) & (rows.data == dark) | (flat == dark)
    share = np.where(is_exact | np.isnan(share), 0, share)
    dead = ~np.isfinite(with_gaps(rows, flat, dark))
    each = 2 * share + 4 * eps * (1 + np.abs(step.after.data))
    allowance = with_wraps_tied(allowance, rows)
    return allowance.then(
        each=np.where(dead, np.where(dead, 0, each).max(1, keepdims=True), each),
        whole=allowance.precision.relative * norm(step.after.data),
        tied=allowance.tied | any_of(share > 0.25) | any_of(allowance.undefined),
    )


def draw_absorb(draft):
    """Arrays are rows, since one with the input's axes would be a stack."""
    if draft.chance(0.5):
        return f"{draft.between(2, 300)} " + draft.perhaps(f"dark={draft.one_of(-30, -3, 0.25, 1)}")
    flat, dark = (draft.offer((draft.rows.width,), REAL_DTYPES, positive=positive) for positive in (True, False))
    return f"{flat} dark={dark}"


def rings(r, width="9", stripes=None):
    if stripes is not None:
        return r.holding(r.data - stripes)
    mean = r.planes.mean(0)
    return r.holding((r.planes - mean + medfilt(Rows(mean), width).data).reshape(r.data.shape))


def judge_rings(allowance, step):
    """Every view takes a share of the others' errors, and of all that is in doubt about them."""
    rows, eps = step.before, np.finfo(allowance.precision.real).eps

    def over_views(values, reduce):
        planes = np.broadcast_to(values, rows.data.shape).reshape(rows.planes.shape)
        return np.broadcast_to(reduce(planes, axis=0), planes.shape).reshape(rows.data.shape)

    error = np.nan_to_num(each_value(allowance, rows) + 2 * eps * np.abs(rows.data), posinf=0)
    shared = window_maximum(over_views(error, np.mean), step.options.get("width", 9))
    allowance = with_wraps_tied(allowance, rows)
    blurred = allowance.blurred | any_of(np.isinf(rows.data))
    return allowance.then(
        each=error + 2 * shared,
        whole=allowance.precision.relative * norm(step.after.data),
        tied=any_of(over_views(allowance.tied, np.any)),
        blurred=any_of(over_views(blurred, np.any)),
        undefined=any_of(over_views(any_of(allowance.undefined) | (blurred & any_of(~np.isfinite(rows.data))), np.any)),
    )


def draw_rings(draft):
    return f"width={(draft.size(draft.rows.width) - 1) | 1}"


def center(r, sod=None, sdd=None, angles=None, arc=None, pixel="1", middle=None, tilt="0", displaced="no"):
    """Of views that fit beyond doubt. As for fbp's reference, the axis must be near the middle, and hardly lean."""
    count, height, _ = r.planes.shape
    arc = float(arc or (360 if sod or displaced == "yes" else 180))
    middle = (float(middle) - r.down_start) / r.down_step if middle else (height - 1) / 2
    near = np.argsort(np.abs(np.arange(height) - middle), kind="stable")[:8]
    angles = np.arange(count) * arc / count if angles is None else angles.ravel()
    column = find_center(r.planes[:, near], angles, float(pixel) * r.step / float(sdd) if sod else 0)
    return Rows(np.array([[r.start + r.step * column, 0, 0, 0]]), names=("center", "doubtful", "reversed", "counts"))


def judge_center(allowance, step):
    return Allowance(allowance.precision, step.after.width, each=np.array([[0.25 * step.before.step, 0, 0, 0]]))


VIEWS = {"takes": Takes.REAL, "needs_planes": True}
OPERATIONS = [
    Operation("absorb", absorb, judge_absorb, draw_absorb, weight=2, **VIEWS),
    Operation("rings", rings, judge_rings, draw_rings, needs=lambda r: r.data.size > 0, takes_sinograms=True, **VIEWS),
    # Drawn arrays have no axis to find.
    Operation(
        "center",
        center,
        judge_center,
        needs=lambda r: False,
        whole_operand=True,
        gathers=True,
        takes_sinograms=True,
        **VIEWS,
    ),
]
