"""The array that a job returns, and the future of one."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ._notebook import as_html
from .reports import Plan, Timings, read_timings


@dataclass(slots=True)
class Origin:
    plan: Plan
    axis: int | None  # of the result's columns, unless the chain dropped it
    timings: bytes  # decoded only when asked for


class Result(np.ndarray[Any, np.dtype[Any]]):
    """An array that knows what its columns are.

    Only the array that a job returned knows: a view or a copy of it has no columns, and arithmetic gives a plain array.
    """

    _origin: Origin | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns' names, if they have any."""
        origin = self._true_origin()
        return origin.plan.columns if origin else ()

    @property
    def coordinates(self) -> NDArray[np.float64] | None:
        """Where each column lies, such as a spectrum's frequencies."""
        origin = self._true_origin()
        return origin.plan.coordinates if origin else None

    @property
    def down_coordinates(self) -> NDArray[np.float64] | None:
        """Where each row of a plane lies, such as a spectrogram's times. None if the result has no planes."""
        origin = self._true_origin()
        return origin.plan.down_coordinates if origin else None

    @property
    def slice_step(self) -> float:
        """The distance between a volume's slices. 0 for any other result."""
        origin = self._true_origin()
        return origin.plan.slice_step if origin else 0.0

    @property
    def findings(self) -> Mapping[str, float]:
        """What the job found in its input, such as the "center" of a scan."""
        origin = self._true_origin()
        return origin.plan.findings if origin else {}

    @property
    def timings(self) -> Timings | None:
        return read_timings(self._origin.timings) if self._origin else None

    def column(self, name: str) -> NDArray[Any]:
        """A view of the column of this name."""
        origin = self._true_origin()
        if not origin or name not in origin.plan.columns:
            raise KeyError(f"no column is named {name!r}; there are: {', '.join(self.columns) or 'none'}")
        plain = np.asarray(self)
        if origin.axis is None:
            return plain
        return np.moveaxis(plain, origin.axis, 0)[origin.plan.columns.index(name), ...]

    def _repr_html_(self) -> str | None:
        """For notebooks, which show a view or a copy as any other array."""
        if not (origin := self._true_origin()):
            return None
        return as_html(np.asarray(self), origin.plan, origin.axis, {name: self.column(name) for name in self.columns})

    def _true_origin(self) -> Origin | None:
        origin = self._origin  # an array's shape and type can be assigned to
        return origin if origin and (self.shape, self.dtype) == (origin.plan.shape, origin.plan.dtype) else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        if array is self:
            return self
        return array[()] if array.ndim == 0 else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: SupportsIndex, /) -> tuple[Any, ...]:
        return label, (np.asarray(self), self._origin)


class JobFuture(Future[Result]):
    """A job that has been submitted."""

    def __init__(self) -> None:
        super().__init__()
        self._told: dict[None, float] = {None: 0.0}  # by the library, whose callback's context is the key

    @property
    def progress(self) -> float:
        """How much is done, from 0 to 1. Only a job that gathers, as `fbp` does, tells any before its end."""
        return 1.0 if self.done() and not self.cancelled() and not self.exception() else self._told[None]


def label(array: NDArray[Any], origin: Origin | None) -> Result:
    result = array.view(Result)
    result._origin = origin
    return result
