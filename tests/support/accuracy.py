"""Judges the result of any chain against the reference, by the accuracy that docs/accuracy.md promises.

Expected("dc | rfft | slice 30:40 | phasefit", stack, axis=0).check(result)
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from support.allowance import DOUBLE, SINGLE, allowance_of, any_of, norm
from support.reference import axes_of, replaces_other_axes, result_axes, trace
from support.rows import TAU, as_rows, widen

ROWS_FOR_A_TIE = 2000
STEPS_FOR_A_TIE = 1_000_000
CONDITIONING_FACTOR = 10
CONDITIONING_TRIALS = 4, 32  # a few random moves may all cancel, so a result that they do not explain gets more
SMALL_COUNT, SMALL_COUNTS_AGREEING, ALL_COUNTS_AGREEING = 20, 0.999, 0.97


def working_precision(dtype, asked=None):
    dtype = np.dtype(dtype)
    is_wide = dtype in (np.float64, np.complex128) or (dtype.kind in "iu" and dtype.itemsize >= 4)
    return {None: DOUBLE if is_wide else SINGLE, "f32": SINGLE, "f64": DOUBLE}[asked]


class LastPlace:
    """Moves each step's input (rows, operands, `col` and `row`) by one unit in the last place, up or down at random.

    A leading dc or detrend must not lose digits to an offset, so its input moves by the last place of what is left
    without the mean. The coordinates that a fit is given as `x`, or resample as its operand, do not move.
    """

    def __init__(self, real, seed):
        self.real, self.random, self.leading = real, np.random.default_rng(seed), True

    def moved(self, values):
        if np.iscomplexobj(values):
            return self.moved(values.real) + 1j * self.moved(values.imag)
        unit = np.spacing(np.abs(values).astype(self.real))
        return values + np.where(values == 0, 0, unit) * self.random.choice([-1, 1], values.shape)

    def moved_name(self, name):
        return f"({name[0]} * {1 + float(np.finfo(self.real).epsneg) * int(self.random.choice([-1, 2]))!r})"

    def moved_word(self, word):
        """An operand, or text."""
        return (
            self.moved(word)
            if isinstance(word, np.ndarray)
            else re.sub(r"(?<![\w@])(col|row)\b", self.moved_name, word)
        )

    def __call__(self, operation, rows, arguments, options):
        if operation.moves_only:
            return rows, arguments, options
        loses_offset, self.leading = self.leading and operation.removes_offset, False
        if loses_offset:
            left = rows.data - rows.data.mean(1, keepdims=True)
            return replace(rows, data=rows.data + np.nan_to_num(self.moved(left) - left)), arguments, options
        options = {key: word if key in ("x", "angles") else self.moved_word(word) for key, word in options.items()}
        rows = replace(rows, data=self.moved(rows.data))
        return rows, arguments if operation.takes_coordinates else tuple(map(self.moved_word, arguments)), options


@dataclass(frozen=True)
class Excuses:
    """How many rows missed the table, and passed for each reason."""

    tied: int = 0
    ill_conditioned: int = 0


class Expected:
    """The reference's result, with its shape, type, coordinates and columns, and what a device may err by."""

    def __init__(self, chain, array, axis=-1, precision=None, **operands):
        self.chain, self.axis, self.precision = chain, axis, working_precision(array.dtype, precision)
        self._job = chain, array, axis, operands
        result, steps = trace(*self._job)
        self.rows, self.allowance = steps[-1].after, allowance_of(steps, self.precision)
        self.shape = result.shape
        self.dtype = np.dtype(self.precision.complex if np.iscomplexobj(result) else self.precision.real)
        self.totalled = any(map(replaces_other_axes, steps))
        self._result_axes = result_axes(axes_of(chain, array, axis), steps)
        self._moves = []
        self._last_place = np.finfo("f4" if any(step.operation.iterates for step in steps) else self.precision.real).eps
        self.tie_budget = max(
            math.ceil(len(self.rows.data) / ROWS_FOR_A_TIE),
            math.ceil(max(step.before.data.size for step in steps) / STEPS_FOR_A_TIE),
        )

    def check(self, data):
        """Raises an AssertionError that shows the worst value, unless the data is right. Returns the Excuses."""
        assert (data.shape, data.dtype) == (self.shape, self.dtype), (
            f"{self.chain}: got {data.dtype} {data.shape}, expected {self.dtype} {self.shape}"
        )
        if not data.size:
            return Excuses()
        rows = widen(as_rows(data, self._result_axes) if self._result_axes else data)
        with np.errstate(all="ignore"):
            return self._check_rows(rows.reshape(self.rows.data.shape))

    def magnification(self):
        """The most that rounding moves a row of the result, in last places of its norm. Infinite if it changes kind."""
        with np.errstate(all="ignore"):
            movement = self._movement(1)
            if np.isnan(movement).any():
                return np.inf
            shares = norm(movement) / norm(self.rows.data)
            return np.nan_to_num(shares, nan=0).max(initial=0) / self._last_place

    def _check_rows(self, got):
        allowance = self.allowance
        narrowed = self.rows.data.astype(self.dtype)  # which may overflow
        self._refuse(got, self._differs_in_kind(got, narrowed), "are finite, infinite or NaN where they should not be")
        judged = np.isfinite(narrowed) & np.isfinite(got) & ~np.asarray(allowance.undefined)
        self._refuse(got, judged & allowance.exact_zeros & (got != 0), "are not exactly 0")
        self._refuse(got, judged & ((got.real < allowance.low) | (got.real >= allowance.high)), "are out of range")
        if allowance.are_counts and self.precision is SINGLE:
            return self._check_counts(got, judged)

        error, slips = self._distance(got, judged)
        excess = np.maximum(error - allowance.each, 0, where=judged, out=np.zeros(got.shape))
        wrong = ~(norm(excess) <= allowance.whole) | any_of(~np.isfinite(excess))
        excused = wrong & allowance.tied & (allowance.tied_steps is None)
        wrong &= ~excused  # rounding moves the reference at a tie too, but ties have their own ration
        missed = int(wrong.sum())
        for trials in CONDITIONING_TRIALS:
            if wrong.any():
                wrong &= ~self._within_conditioning(error, excess, judged, trials)
        excuses = Excuses(int(excused.sum() + slips.sum()), missed - int(wrong.sum()))
        if excuses.tied > self.tie_budget:
            wrong |= excused
            self._refuse(got, slips, "slip by a turn, which is more than ties excuse")
        worst = excess == excess.max(1, keepdims=True)
        self._refuse(got, wrong & worst, "are the worst of rows that err by too much")
        return excuses

    def _check_counts(self, got, judged):
        """The rates are rounded in favour of a small job, which counts as a tie."""
        self._refuse(got, judged & (got != np.rint(got)), "are not whole numbers")
        differ, tied = judged & (got != self.rows.data), 0
        for among, rate in ((self.rows.data <= SMALL_COUNT, SMALL_COUNTS_AGREEING), (judged, ALL_COUNTS_AGREEING)):
            differing, allowed = (differ & among).sum(), round((1 - rate) * among.sum(), 6)
            if differing > math.ceil(allowed):
                self._refuse(got, differ & among, f"differ, where {rate:.1%} must agree")
            tied |= bool(differing > allowed)
        return Excuses(tied=tied)

    def _differs_in_kind(self, got, want):
        same = (np.isnan(got) == np.isnan(want)) & (np.isnan(want) | ~np.isinf(want) | (got == want))
        differs = (np.isfinite(got) != np.isfinite(want)) | ~(same | self.allowance.blurred)
        return differs & ~np.asarray(self.allowance.undefined)

    def _distance(self, got, judged):
        """Returns each value's error, and where an unwrapped row slipped by a turn at a step that is a tie."""
        period, difference = self.allowance.period, np.where(judged, got - self.rows.data, 0)
        slips = np.zeros(got.shape, bool)
        if self.allowance.tied_steps is not None:
            gained = np.diff(np.rint(difference / TAU), axis=1, prepend=0)
            slips = self.allowance.tied_steps & (np.abs(gained) == 1) & judged
            difference = np.where(judged, difference - TAU * np.cumsum(gained * slips, axis=1), 0)
        if np.isfinite(period).any():
            difference = np.where(np.isfinite(period), difference - np.rint(difference / period) * period, difference)
        return np.abs(difference), slips

    def _movement(self, trials):
        """How far the reference itself moves under rounding: NaN where it stops being finite, or starts to."""
        finite = np.isfinite(self.rows.data)
        while len(self._moves) < trials:
            moved = trace(*self._job, LastPlace(self.precision.real, len(self._moves)))[1][-1].after.data
            move = np.where(np.isfinite(moved) == finite, self._distance(moved, np.isfinite(moved) & finite)[0], np.nan)
            self._moves.append(np.fmax(move, self._moves[-1]) if self._moves else move)
        return self._moves[trials - 1]

    def _within_conditioning(self, error, excess, judged, trials):
        allowed = CONDITIONING_FACTOR * self._movement(trials)
        if not np.any(self.allowance.whole):  # each value is held to a figure of its own
            return ~any_of(judged & ~((excess == 0) | (error <= allowed)))
        return norm(error) <= norm(allowed)

    def _refuse(self, got, faults, complaint):
        if not faults.any():
            return
        row, column = np.argwhere(faults)[0]
        each, whole = (
            np.broadcast_to(part, got.shape)[row, column] for part in (self.allowance.each, self.allowance.whole)
        )
        raise AssertionError(
            f"{self.chain}: {faults.sum()} values in {any_of(faults).sum()} of {len(got)} rows {complaint}. "
            f"Row {row}, column {self.rows.names[column] if self.rows.names else column} is {got[row, column]}, "
            f"not {self.rows.data[row, column]} (allowed: {each:.3g}, and {whole:.3g} in the row's norm)"
        )
