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
    height: int = 0  # so many rows make a plane, where the items are planes
    down_start: float = 0.0
    down_step: float = 1.0
    stacked: bool = False  # a step that gathers has just given these items, along an axis of their own

    @staticmethod
    def of(array: np.ndarray, axes: tuple[int, ...]) -> Rows:
        return Rows(as_rows(widen(array), axes), height=array.shape[axes[0]] if len(axes) == 2 else 0)

    @property
    def planes(self) -> np.ndarray:
        """As (item, down, across). A row is one high."""
        return self.data.reshape(-1, self.height or 1, self.width)

    @property
    def row_coords(self) -> np.ndarray:
        """Each row's coordinate down its plane, or else its number."""
        numbers = np.arange(len(self.data), dtype=float)
        return self.down_start + numbers % self.height * self.down_step if self.height else numbers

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


def item_axes(array: np.ndarray, axis: int | tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(each) % np.ndim(array) for each in np.atleast_1d(axis))


def as_rows(array: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    axes = item_axes(array, axis)
    return np.moveaxis(array, axes, range(-len(axes), 0)).reshape(-1, array.shape[axes[-1]])


def number_or_array(operand):
    if isinstance(operand, str):
        return complex(operand) if "j" in operand else float(operand)
    return operand
