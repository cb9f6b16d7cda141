"""Judges the result of any chain against the reference, by the accuracy that docs/chains.md promises.

Expected("dc | rfft | slice 30:40 | phasefit", stack, axis=0).check(result)
"""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from unittest import mock

import numpy as np

from support import reference
from support.allowance import DOUBLE, MOVES_ONLY, SINGLE, Step, allowance_of, any_of, norm

ROWS_FOR_A_TIE = 2000
STEPS_FOR_A_TIE = 1_000_000
CONDITIONING_FACTOR = 10
CONDITIONING_TRIALS = 4


def working_precision(dtype, asked=None):
    dtype = np.dtype(dtype)
    is_wide = dtype in (np.float64, np.complex128) or (dtype.kind in "iu" and dtype.itemsize >= 4)
    return {None: DOUBLE if is_wide else SINGLE, "f32": SINGLE, "f64": DOUBLE}[asked]


def unwrap_in_whole_turns(rows, unwrap=reference.OPS["unwrap"]):
    """np.unwrap adds its turns up in floats, and on a long row drifts by more than a device may in double."""
    drifting = unwrap(rows)
    turns = np.rint((drifting.data - rows.data) / reference.TAU)
    return drifting.holding(np.where(np.isfinite(turns), rows.data + reference.TAU * turns, drifting.data))


def trace(chain, array, axis, operands, disturb=lambda name, rows: rows):
    """Runs the reference, and returns its result with each of its steps."""
    steps = []

    def traced(name, operation, rows, *arguments, **options):
        rows = disturb(name, rows)
        steps.append(Step(name, arguments, options, rows, operation(rows, *arguments, **options)))
        return steps[-1].after

    operations = reference.OPS | {"unwrap": unwrap_in_whole_turns}
    with mock.patch.dict(
        reference.OPS, {name: functools.partial(traced, name, operations[name]) for name in operations}
    ):
        return reference.run(chain, array, axis, **operands), steps


class LastPlace:
    """Moves each step's input by one unit in its last place, up or down at random.

    It spares the input of a leading dc or detrend, since they must not lose digits to an offset.
    """

    def __init__(self, real, seed):
        self.real, self.random, self.leading = real, np.random.default_rng(seed), True

    def moved(self, values):
        unit = np.spacing(np.abs(values).astype(self.real))
        return values + np.where(values == 0, 0, unit) * self.random.choice([-1, 1], values.shape)

    def __call__(self, name, rows):
        if name in MOVES_ONLY:
            return rows
        spared, self.leading = self.leading and name in ("dc", "detrend"), False
        if spared:
            return rows
        data = self.moved(rows.data.real)
        return replace(rows, data=data + 1j * self.moved(rows.data.imag) if np.iscomplexobj(rows.data) else data)


class Expected:
    """The reference's result, with its shape, type, coordinates and columns, and what a device may err by."""

    def __init__(self, chain, array, axis=-1, precision=None, **operands):
        self.chain, self.axis, self.precision = chain, axis, working_precision(array.dtype, precision)
        self._job = chain, array, axis, operands
        result, steps = trace(*self._job)
        self.rows, self.allowance = steps[-1].after, allowance_of(steps, self.precision)
        self.shape = result.shape
        self.dtype = np.dtype(self.precision.complex if np.iscomplexobj(result) else self.precision.real)
        self._keeps_axis = result.ndim == array.ndim and not self.rows.scalar
        self._tie_budget = max(
            math.ceil(len(self.rows.data) / ROWS_FOR_A_TIE),
            math.ceil(max(step.before.data.size for step in steps) / STEPS_FOR_A_TIE),
        )

    def check(self, data):
        """Raises an AssertionError that shows the worst value, unless the data is right."""
        assert (data.shape, data.dtype) == (self.shape, self.dtype), (
            f"{self.chain}: got {data.dtype} {data.shape}, expected {self.dtype} {self.shape}"
        )
        if not data.size:
            return
        rows = reference.widen(reference.as_rows(data, self.axis) if self._keeps_axis else data)
        with np.errstate(all="ignore"):
            self._check_rows(rows.reshape(self.rows.data.shape))

    def _check_rows(self, got):
        allowance = self.allowance
        narrowed = self.rows.data.astype(self.dtype)  # which may overflow
        self._refuse(got, self._differs_in_kind(got, narrowed), "are finite, infinite or NaN where they should not be")
        judged = np.isfinite(narrowed) & np.isfinite(got) & ~np.asarray(allowance.undefined)
        self._refuse(got, judged & allowance.exact_zeros & (got != 0), "are not exactly 0")
        self._refuse(got, judged & ((got.real < allowance.low) | (got.real >= allowance.high)), "are out of range")

        error, slips = self._distance(got, judged)
        excess = np.maximum(error - allowance.each, 0, where=judged, out=np.zeros(got.shape))
        wrong = ~(norm(excess) <= allowance.whole) | any_of(~np.isfinite(excess))
        if wrong.any():
            wrong &= ~self._within_conditioning(error, excess, judged)
        excused = wrong & allowance.tied & (allowance.tied_steps is None)
        if excused.sum() + slips.sum() <= self._tie_budget:
            wrong &= ~excused
        else:
            self._refuse(got, slips, "slip by a turn, which is more than ties excuse")
        worst = excess == excess.max(1, keepdims=True)
        self._refuse(got, wrong & worst, "are the worst of rows that err by too much")

    def _differs_in_kind(self, got, want):
        same = (np.isnan(got) == np.isnan(want)) & (np.isnan(want) | ~np.isinf(want) | (got == want))
        differs = (np.isfinite(got) != np.isfinite(want)) | ~(same | self.allowance.blurred)
        return differs & ~np.asarray(self.allowance.undefined)

    def _distance(self, got, judged):
        """Returns each value's error, and where an unwrapped row slipped by a turn at a step that is a tie."""
        period, difference = self.allowance.period, np.where(judged, got - self.rows.data, 0)
        slips = np.zeros(got.shape, bool)
        if self.allowance.tied_steps is not None:
            gained = np.diff(np.rint(difference / reference.TAU), axis=1, prepend=0)
            slips = self.allowance.tied_steps & (np.abs(gained) == 1) & judged
            difference = np.where(judged, difference - reference.TAU * np.cumsum(gained * slips, axis=1), 0)
        if np.isfinite(period).any():
            difference = np.where(np.isfinite(period), difference - np.rint(difference / period) * period, difference)
        return np.abs(difference), slips

    @functools.cached_property
    def _movement(self):
        """How far the reference itself moves under rounding. Only a result that misses the table needs this."""
        moves = []
        for seed in range(CONDITIONING_TRIALS):
            moved = trace(*self._job, LastPlace(self.precision.real, seed))[1][-1].after.data
            moves.append(self._distance(moved, np.isfinite(moved) & np.isfinite(self.rows.data))[0])
        return np.max(moves, axis=0)

    def _within_conditioning(self, error, excess, judged):
        allowed = CONDITIONING_FACTOR * self._movement
        if self.rows.names:  # each column has its own unit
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
