"""A job as its caller asked for it, checked."""

from __future__ import annotations

import ctypes
import math
import time
from collections.abc import Mapping
from typing import Any, Literal

from . import _library
from ._arrays import describe_operands
from ._axes import Axes, Axis, checked_axes
from ._gpu_arrays import View, choose_stream, viewed
from .errors import ExpiredError, InvalidError

Precision = Literal["f32", "f64"]

LONGEST_MS = 2**32 - 1
OPTIONS_SIZE = ctypes.sizeof(_library.JobOptions)


def milliseconds(seconds: float) -> int:
    return math.ceil(min(seconds * 1000, LONGEST_MS))


class Request:
    """Its arrays are still whatever the caller passed, but for those on a GPU, which are views."""

    __slots__ = (
        "array",
        "axes",
        "chain",
        "digest",
        "expiry",
        "given_out",
        "gpu_stream",
        "operands",
        "out",
        "precision",
        "progress",
    )

    def __init__(
        self,
        chain: str,
        array: Any,
        axis: Axis | Axes,
        out: Any,
        precision: Precision | None,
        deadline: float | None,
        operands: Mapping[str, Any] | None,
        by_keyword: dict[str, Any],
    ) -> None:
        if precision not in _library.PRECISIONS:
            raise InvalidError(f'the precision is {precision!r}; it may be "f32", "f64" or None')
        if deadline is not None and math.isnan(deadline):
            raise InvalidError("the deadline is NaN")
        if operands and (twice := operands.keys() & by_keyword.keys()):
            raise InvalidError(f"the operand {min(twice)!r} is given twice")
        self.axes = checked_axes(axis)
        self.chain = _library.encode(chain, "the chain")
        self.digest = 0  # of the plan that the job is arranged for, once it has one
        self.progress: Any = None  # the callback of the library's options
        self.array, self.out, self.given_out = viewed(array), viewed(out), out
        self.precision = _library.PRECISIONS[precision]
        self.expiry = None if deadline is None else time.monotonic() + deadline
        self.operands = {**operands, **by_keyword} if operands else by_keyword
        if self.operands:
            self.operands = {name: viewed(each) for name, each in self.operands.items()}
        # Settled on the caller's thread, since each thread has its own current stream.
        views = [each for each in (self.array, self.out, *self.operands.values()) if type(each) is View]
        self.gpu_stream = choose_stream(views) if views else None

    def options(
        self, operands: Mapping[str, _library.Array], result: int | None = None, result_size: int = 0, axes: Axes = ()
    ) -> _library.JobOptions:
        """`axes` replace the request's own. The last of them is the library's `axis`, which is no option."""
        options = _library.JobOptions(OPTIONS_SIZE, self.precision, result, result_size)
        options.bounded_cancel, options.digest = True, self.digest
        if len(axes := axes or self.axes) == 2:
            options.planes, options.down_axis = True, axes[0]
        if self.progress:
            options.progress = self.progress
        if operands:
            options.operands, options.operand_count = describe_operands(operands), len(operands)
        if self.expiry is not None:
            left = self.expiry - time.monotonic()
            if left <= 0:
                raise ExpiredError("the job's deadline passed")
            options.deadline_ms = milliseconds(left)
        return options
