"""A job that is run again on the same memory, as in a loop over frames, skips all the choices made the first time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import _library
from ._arrays import address_of
from .reports import Plan

Key = tuple[Any, ...]


class CachedPlan(NamedTuple):
    """A plan, as remembered between jobs."""

    plan: Plan
    axis: int | None  # of the result's columns


class PreparedCall(NamedTuple):
    """The library's arguments, for arrays that it took as they lay. It keeps none of them alive."""

    cached: CachedPlan
    chain: bytes
    described: _library.Array
    axis: int
    options: _library.JobOptions
    fortran: bool  # the result's order


def key_of(chain: Any, array: Any, axis: Any, out: Any, precision: Any) -> Key | None:
    """All that the choices depend on, for a job with no operand or deadline. None unless it is plainly on the host."""
    if type(array) is not np.ndarray or type(chain) is not str or type(axis) not in (int, tuple):
        return None
    key = chain, axis, precision, address_of(array), array.shape, array.strides, array.dtype
    if out is None:
        return key
    if type(out) is not np.ndarray or not out.flags.writeable:
        return None
    return key, address_of(out), out.shape, out.strides, out.dtype
