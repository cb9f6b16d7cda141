"""From what a caller passes to what the library takes: contiguous, in the machine's byte order."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _library
from .errors import InvalidError, LimitError

Array = NDArray[Any]

# One core copies at a fifth of the speed of a GPU's bus.
COPIERS = min(8, len(os.sched_getaffinity(0)))
BYTES_FOR_A_COPIER = 2 << 20

DATA_OFFSET = object.__basicsize__
word_at = ctypes.c_size_t.from_address


class Shaped(Protocol):
    """An array with or without data."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...


def on_host(value: Any, what: str) -> Array:
    if type(value) is np.ndarray:
        return value
    array = np.asanyarray(value)
    if has_mask(array) or has_mask(value):
        raise TypeError(f"{what} is a masked array, and rowpipe has no masks: pass array.filled(np.nan) or array.data")
    return np.asarray(array)


def has_mask(value: Any) -> bool:
    """NumPy drops the masks of arrays in a list without a word."""
    if isinstance(value, list | tuple):
        return not {int, float}.issuperset(map(type, value)) and any(map(has_mask, value))
    return isinstance(value, np.ma.MaskedArray)


def shape_alone(value: Any, what: str) -> Shaped:
    """Leaves the data of a lazy array, such as Dask's or HDF5's, unread."""
    if isinstance(getattr(value, "dtype", None), np.dtype) and not isinstance(value, np.ndarray):
        shaped: Shaped = value
        return shaped
    return on_host(value, what)


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def address_of(array: Array) -> int:
    """Read as NumPy's own PyArray_DATA reads it, which is ten times quicker than `array.ctypes.data`."""
    return word_at(id(array) + DATA_OFFSET).value


def is_fortran(array: Array) -> bool:
    flags = array.flags
    return flags.f_contiguous and not flags.c_contiguous


def lies_in_order(array: Array, fortran: bool) -> bool:
    """Whether the library can take it as it is."""
    flags = array.flags
    return (flags.f_contiguous if fortran else flags.c_contiguous) and flags.aligned and array.dtype.isnative


def axes_by_stride(array: Array) -> tuple[int, ...]:
    """The transposition after which C order walks its memory most nearly in sequence. Broadcast axes come first."""
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]) or -np.inf))


def describe(array: Shaped, what: str, data: int | None = None, fortran: bool = False) -> _library.Array:
    described = _library.Array.from_buffer_copy(_outline(array.shape, array.dtype, what, fortran))
    described.data = data
    return described


@functools.lru_cache(maxsize=256)
def _outline(shape: tuple[int, ...], dtype: np.dtype[Any], what: str, fortran: bool) -> bytes:
    if not (number := _library.TYPES.get(native(dtype))):
        raise InvalidError(f"{what} has the type {dtype}; rowpipe takes bool and numbers, up to complex128")
    if len(shape) > _library.MAX_RANK:
        raise LimitError(f"{what} has {len(shape)} dimensions; the limit is {_library.MAX_RANK}")
    return bytes(_library.Array(None, number, len(shape), shape, fortran))


def view_of(told: _library.Array) -> Array:
    """An array of the library's, in C order. The view does not keep its memory alive."""
    shape, dtype = told.shape[: told.rank], _library.DTYPES[told.type]
    return np.ndarray(shape, dtype, (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(told.data))


def kept_operand(name: str, array: Array) -> _library.Operand:
    described = describe(array, f"the operand {name!r}", address_of(array))
    return _library.Operand(_library.encode(name, "an operand's name"), described)


def describe_operands(operands: Mapping[str, _library.Array]) -> ctypes.Array[_library.Operand]:
    listed = [_library.Operand(_library.encode(name, "an operand's name"), array) for name, array in operands.items()]
    return (_library.Operand * len(listed))(*listed)


class Copier:
    """Copies large arrays on several cores."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(COPIERS, "rowpipe-copy")

    def copy(self, target: Array, source: Array) -> None:
        shares = min(COPIERS, target.nbytes // BYTES_FOR_A_COPIER)
        # No pool takes work once the main thread has ended.
        if shares < 2 or not threading.main_thread().is_alive():
            np.copyto(target, source)
            return
        axes = axes_by_stride(target)
        axis = next((axis for axis in axes if target.shape[axis] >= shares), axes[0])
        cuts = [target.shape[axis] * share // shares for share in range(shares + 1)]
        parts = [(*[slice(None)] * axis, slice(*cuts[share : share + 2])) for share in range(shares)]
        begun = []
        try:
            for part in parts[1:]:
                begun.append(self._threads.submit(np.copyto, target[part], source[part]))
            np.copyto(target[parts[0]], source[parts[0]])
            for future in begun:
                future.result()
        except BaseException:
            wait(begun)
            raise
