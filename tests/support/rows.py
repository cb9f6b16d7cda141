"""The matrix that passes from step to step in the reference, and what several operations need of it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

TAU = 2 * np.pi


@dataclass(frozen=True)
class Rows:
    """A matrix on its way down a chain. Column j lies at coordinate start + j * step."""

    data: np.ndarray
    start: float = 0.0
    step: float = 1.0
    names: tuple[str, ...] = ()  # set where columns are named results, not samples
    scalar: bool = False  # one value a row: the result drops the axis
    centered: bool = False  # the mean was just removed, so bin 0 is exactly 0

    @property
    def width(self) -> int:
        return self.data.shape[1]

    @property
    def coords(self) -> np.ndarray:
        return self.start + self.step * np.arange(self.width)

    def holding(self, data: np.ndarray, **changes: object) -> Rows:
        return replace(self, data=data, **{"centered": False, **changes})

    def named(self, **columns: np.ndarray) -> Rows:
        return Rows(np.stack(list(columns.values()), 1), names=tuple(columns))


def angle(z: np.ndarray) -> np.ndarray:
    """In (-pi, pi]; a negative zero counts as zero, so the phase of 0 is 0."""
    return np.arctan2(z.imag + 0.0, z.real + 0.0)


def widen(array: np.ndarray) -> np.ndarray:
    return np.asarray(array, complex if np.iscomplexobj(array) else float)


def as_rows(array: np.ndarray, axis: int) -> np.ndarray:
    return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])


def number_or_array(operand):
    if isinstance(operand, str):
        return complex(operand) if "j" in operand else float(operand)
    return operand
