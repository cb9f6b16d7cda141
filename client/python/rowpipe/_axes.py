"""The axes along which a job's items lie: one for rows, and for planes two, down and across."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeVar

from . import _library
from .errors import InvalidError

T = TypeVar("T")
Axis = int | tuple[int, int]  # as a caller gives them
Axes = tuple[int, ...]


def checked_axes(axis: Any) -> Axes:
    axes = tuple(map(operator.index, axis)) if isinstance(axis, tuple | list) else (operator.index(axis),)
    if not 1 <= len(axes) <= 2:
        raise InvalidError(f"the axis is {axis}; it may be one axis for rows, or two for planes")
    for each in axes:
        if abs(each) > _library.MAX_RANK:
            raise InvalidError(f"there is no axis {each}: an array has at most {_library.MAX_RANK} dimensions")
    return axes


def read_axes(told: _library.Axes) -> Axes:
    return (told.down, told.across)[2 - told.count :]


def lie_apart(axes: Axes) -> bool:
    return abs(axes[0] - axes[-1]) > 1


def in_result(labels: Sequence[T], axes: Axes, own: Sequence[T]) -> tuple[T, ...]:
    """Labels a result's axes, given the input's labels and those of the result's items."""
    others = [label for axis, label in enumerate(labels) if axis not in axes]
    places = axes if len(own) == len(axes) else range(min(axes), min(axes) + len(own))
    for place, index in sorted(zip(places, range(len(own)), strict=True)):
        others.insert(place, own[index])
    return tuple(others)
