"""Functions of each sample: a table, a phasor and an iteration."""

from dataclasses import replace

import numpy as np

from support.allowance import (
    any_of,
    each_value,
    judge_by_element,
    movement,
    narrowing,
    with_rounding,
    with_wraps_tied,
)
from support.draft import REAL_DTYPES
from support.operation import Infinities, Operation, Takes


def lut(r, table, low="0", high=None):
    table = table.ravel()
    return r.holding(np.interp(r.data, np.linspace(float(low), float(high or len(table) - 1), len(table)), table))


def draw_lut(draft):
    finite = draft.rows.data[np.isfinite(draft.rows.data)]
    low, high = np.quantile(finite, [0.1, 0.9]) if finite.size else (0, 1)
    ends = f"low={low:.4g} high={high + 0.1 * abs(low) + 0.01:.4g}" if draft.chance(0.8) else ""
    return f"{draft.offer((1 + draft.size(300),), REAL_DTYPES)} {ends}"


def phasor(r):
    return r.holding(np.exp(1j * r.data))


def judge_phasor(allowance, step):
    """An angle's error is its phasor's, however large the angle."""
    each = allowance.each + narrowing(allowance, step.before)
    after = allowance.then(each=each, whole=allowance.whole, pi_is_exact=False)
    return with_rounding(replace(after, tied=with_wraps_tied(allowance, step.before).tied), step.after)


def escape(r, c, limit="200"):
    z, count = r.data.astype(complex), np.zeros(r.data.shape)
    inside = np.ones(z.shape, bool)
    for _ in range(int(limit)):
        inside &= np.abs(z) <= 2
        count += inside
        z = np.where(inside, z * z + complex(c), z)
    return r.holding(count)


def judge_escape(allowance, step):
    error = each_value(allowance, step.before) + np.finfo(allowance.precision.real).eps * np.abs(step.before.data)
    tied = with_wraps_tied(allowance, step.before).tied | any_of(movement(step, error))
    return allowance.then(low=0, high=int(step.options.get("limit", 200)) + 1, are_counts=True, tied=tied)


def draw_escape(draft):
    return f"c={draft.one_of('-0.8+0.156j', '0.3', '-1', '0.5j')} limit={draft.size(25)}"


OPERATIONS = [
    Operation(
        "lut",
        lut,
        judge_by_element,
        draw_lut,
        Takes.REAL,
        by_element=True,
        whole_operand=True,
        infinities=Infinities.KEPT_IF_REAL,
    ),
    Operation("phasor", phasor, judge_phasor, takes=Takes.REAL, by_element=True),
    Operation("escape", escape, judge_escape, draw_escape, by_element=True, infinities=Infinities.KEPT_IF_REAL),
]
