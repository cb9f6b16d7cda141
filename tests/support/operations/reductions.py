"""Sums and extremes of a row, and its products with an operand."""

import numpy as np

from support.allowance import (
    each_value,
    inherited,
    judge_by_norm,
    narrowing,
    norm,
    total,
    with_rounding,
    with_wraps_tied,
)
from support.operation import Infinities, Operation, Takes
from support.rows import Rows, number_or_array
from support.signals import DTYPES


def reduction(function):
    return lambda r: Rows(function(r.data, axis=1, keepdims=True), scalar=True)


def judge_sum(allowance, step):
    """Sums are held to the sum of their terms' magnitudes."""
    rows, is_matrix = step.before, step.name == "matmul"
    weights = 1 / rows.width if step.name == "mean" else 1
    if step.arguments:
        weights = np.abs(number_or_array(step.arguments[0]))
    weights = weights if is_matrix else np.broadcast_to(weights, rows.data.shape)

    def summed(values):
        values = np.broadcast_to(values, rows.data.shape)
        return values @ weights if is_matrix else total(values * weights)

    terms, gain = summed(np.abs(rows.data)), norm(weights.T).T if is_matrix else norm(weights)
    carried = summed(allowance.each) + inherited(allowance.whole, norm(rows.data), terms, allowance.whole * gain)
    each = np.maximum(allowance.precision.relative * terms, carried)
    return with_wraps_tied(allowance, rows).then(each=each, record=step.after.width, stride=1)


def judge_extreme(allowance, step):
    """min and max choose a value, and add nothing to its error."""
    error = np.nan_to_num(each_value(allowance, step.before), posinf=0).max(1, keepdims=True)
    return with_rounding(with_wraps_tied(allowance, step.before).then(each=error), step.after)


def neighbours(r):
    """Each row's largest sample, between those on either side of it. Beyond the row they are NaN."""
    padded = np.pad(r.data, ((0, 0), (1, 1)), constant_values=np.nan)
    return np.take_along_axis(padded, r.data.argmax(1)[:, None] + np.arange(3), 1).T


def peak(r, refine="no"):
    value = r.data.max(1)
    position = np.where(np.isnan(value), np.nan, r.coords[r.data.argmax(1)])
    if refine == "yes":
        before, top, after = neighbours(r)
        shift = np.nan_to_num((after - before) / (2 * (2 * top - before - after)), posinf=0, neginf=0)
        position = position + shift * r.step
        value = value + np.nan_to_num(shift * (after - before) / 4, posinf=0, neginf=0)
    return r.named(position=position, value=value)


def judge_peak(allowance, step):
    """A position may be rounded, but on the longest row it is still not the one next door."""
    rows, precision = step.before, allowance.precision
    position, value = np.hsplit(step.after.data, 2)
    error = each_value(allowance, rows) + narrowing(allowance, rows)
    error = np.nan_to_num(error, posinf=0).max(1, keepdims=True)
    tied = total(rows.data + 2 * error >= rows.data.max(1, keepdims=True)) > 1
    on_position = np.minimum(precision.relative * (np.abs(position) + abs(rows.start)), abs(rows.step) / 4)
    on_position = np.maximum(on_position, np.finfo(precision.real).eps * np.abs(position))
    if step.options.get("refine") == "yes":  # the flatter the top, the further an error moves it
        before, top, after = neighbours(rows)[..., None]
        bend = np.nan_to_num(2 * top - before - after, nan=np.inf, posinf=np.inf)
        on_position = on_position + abs(rows.step) * (precision.relative + np.minimum(2 * error / bend, 1))
        error = 2 * error + precision.relative * np.nan_to_num(np.abs(value - top))
    each = np.hstack([on_position, np.maximum(error, precision.relative * np.abs(value))])
    return allowance.then(each=each, tied=with_wraps_tied(allowance, rows).tied | tied)


def draw_peak(draft):
    return draft.one_of("", "refine=no", "refine=yes", "refine=yes")


def dot(r, other):
    return Rows((r.data * number_or_array(other)).sum(1, keepdims=True), scalar=True)


def draw_dot(draft):
    return draft.number() if draft.chance(0.15) else draft.row_operand()


def matmul(r, matrix):
    return Rows(r.data @ matrix)


def draw_matmul(draft):
    return draft.offer(
        (draft.rows.width, draft.one_of(draft.size(70), min(draft.rows.width, 130))), DTYPES + DTYPES[-2:]
    )


OPERATIONS = [
    Operation("sum", reduction(np.sum), judge_sum),
    Operation("mean", reduction(np.mean), judge_sum),
    Operation("std", reduction(np.std), judge_by_norm, takes=Takes.REAL),
    Operation("min", reduction(np.min), judge_extreme, takes=Takes.REAL, infinities=Infinities.KEPT_IF_REAL),
    Operation("max", reduction(np.max), judge_extreme, takes=Takes.REAL, infinities=Infinities.KEPT_IF_REAL),
    Operation("peak", peak, judge_peak, draw_peak, Takes.REAL, weight=2, infinities=Infinities.KEPT_IF_REAL),
    Operation("dot", dot, judge_sum, draw_dot),
    Operation("matmul", matmul, judge_sum, draw_matmul, whole_operand=True),
]
