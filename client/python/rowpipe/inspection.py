"""One row after every step of a chain."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._arrays import view_of
from ._library import decode


@dataclass(frozen=True, eq=False)
class RowStep:
    """A row or a plane as one step left it."""

    text: str
    values: NDArray[Any]  # with no axis for a single value, and for a plane two: down and across
    coordinates: NDArray[np.float64] | None  # of each column, unless they have names or there is no axis
    columns: tuple[str, ...]  # their names, if they have any
    is_total: bool  # the values are those of all rows together
    down_coordinates: NDArray[np.float64] | None = None  # of each row of a plane
    curve: NDArray[Any] | None = None  # what a fit found, at the coordinates of the step before


@dataclass(frozen=True, eq=False)
class Inspection:
    row: tuple[int, ...]  # its index on each of the other axes
    steps: tuple[RowStep, ...]  # the input's row, and then one for each step, with presets expanded
    notes: tuple[str, ...]


def _read_step(told: _library.Step) -> RowStep:
    values = view_of(told.array).copy()
    curve = view_of(told.curve.contents).copy() if told.curve else None
    shape, columns = values.shape, tuple(map(decode, told.columns[: told.column_count]))
    coordinates = told.start + told.step * np.arange(shape[-1], dtype=np.float64) if shape and not columns else None
    down = told.down_start + told.down_step * np.arange(told.height, dtype=np.float64) if told.height else None
    return RowStep(decode(told.text), values, coordinates, columns, told.is_total, down, curve)


def read_inspection(told: _library.Inspection) -> Inspection:
    plan = told.plan.contents
    return Inspection(
        row=tuple(told.row[: told.index_count]),
        steps=tuple(_read_step(step.contents) for step in told.steps[: told.step_count]),
        notes=tuple(map(decode, plan.notes[: plan.note_count])),
    )
