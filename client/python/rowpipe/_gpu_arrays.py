"""Reads the layout of an array on a GPU. It imports no GPU library that the caller has not."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from contextlib import nullcontext
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from dataclasses import dataclass
from threading import get_ident
from typing import Any

import numpy as np

from .errors import FailedError, InvalidError

DEFAULT_STREAM, PER_THREAD_STREAM = 1, 2  # CUDA's own numbers

Shape = tuple[int, ...]


@dataclass(slots=True)
class View:
    shape: Shape
    dtype: np.dtype[Any]
    address: int
    in_c_order: bool
    in_fortran_order: bool
    writeable: bool
    stream: int  # whose work must finish before the array is used
    owner: Any  # keeps the memory alive
    # Makes an array of the same kind on the same GPU and stream, from any thread, and gives its address too.
    empty: Callable[[Shape, np.dtype[Any], bool], tuple[Any, int]] | None = None


def is_dense(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """Whether the first axis varies fastest, with no gaps."""
    for extent, stride in zip(shape, strides, strict=True):
        if extent > 1 and stride != itemsize:
            return 0 in shape
        itemsize *= extent
    return True


def orders(shape: Shape, strides: Shape | None, itemsize: int) -> tuple[bool, bool]:
    """Whether it lies in C order, and in Fortran order. No strides mean C order."""
    if strides is None:
        return True, 0 in shape or sum(extent > 1 for extent in shape) < 2
    return is_dense(shape[::-1], strides[::-1], itemsize), is_dense(shape, strides, itemsize)


def unknown_type(name: object) -> InvalidError:
    return InvalidError(f"an array on a GPU has the type {name}; rowpipe takes those that NumPy has")


# ---- CuPy and PyTorch, whose own attributes are several times quicker to read than either protocol ----


def read_cupy(array: Any) -> View:
    cupy = sys.modules["cupy"]
    memory, flags = array.data, array.flags
    gpu, thread = memory.device_id, get_ident()
    stream = cupy.cuda.get_current_stream(gpu)

    def empty(shape: Shape, dtype: np.dtype[Any], fortran: bool) -> tuple[Any, int]:
        if get_ident() != thread or cupy.cuda.runtime.getDevice() != gpu:
            with array.device, stream:
                made = cupy.ndarray(shape, dtype, order="CF"[fortran])
        else:
            made = cupy.ndarray(shape, dtype, order="CF"[fortran])
        return made, made.data.ptr

    handle = stream.ptr or DEFAULT_STREAM
    return View(
        array.shape, array.dtype, memory.ptr, flags.c_contiguous, flags.f_contiguous, True, handle, array, empty
    )


@functools.cache
def from_torch_type(dtype: Any) -> np.dtype[Any]:
    try:
        return np.asarray(sys.modules["torch"].empty(0, dtype=dtype, device="cpu")).dtype
    except TypeError:
        raise unknown_type(dtype) from None


@functools.cache
def to_torch_type(dtype: np.dtype[Any]) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


def read_torch(tensor: Any) -> View | None:
    if not tensor.is_cuda:
        return None
    torch = sys.modules["torch"]
    if tensor.requires_grad:
        raise InvalidError("a tensor requires a gradient, which rowpipe does not compute: pass tensor.detach()")
    if tensor.is_conj() or tensor.is_neg() or tensor.layout is not torch.strided:
        raise InvalidError(
            "a tensor's memory does not hold its values: call resolve_conj(), resolve_neg() or to_dense() first"
        )
    stream, thread = torch.cuda.current_stream(tensor.get_device()), get_ident()

    def empty(shape: Shape, dtype: np.dtype[Any], fortran: bool) -> tuple[Any, int]:
        with nullcontext() if get_ident() == thread else torch.cuda.stream(stream):
            made = tensor.new_empty(shape[::-1] if fortran else shape, dtype=to_torch_type(dtype))
        return made.permute(tuple(reversed(range(len(shape))))) if fortran else made, made.data_ptr()

    shape, handle = tuple(tensor.shape), stream.cuda_stream or DEFAULT_STREAM
    in_c_order, in_fortran_order = orders(shape, None if tensor.is_contiguous() else tensor.stride(), 1)
    dtype = from_torch_type(tensor.dtype)
    return View(shape, dtype, tensor.data_ptr(), in_c_order, in_fortran_order, True, handle, tensor, empty)


# ---- Any other library ----


def read_interface(array: Any) -> View | None:
    if not (described := getattr(array, "__cuda_array_interface__", None)):
        return None
    if described.get("mask") is not None:
        raise InvalidError("an array on a GPU has a mask, and rowpipe has no masks")
    shape, dtype, (address, read_only) = tuple(described["shape"]), np.dtype(described["typestr"]), described["data"]
    if not dtype.isnative:
        raise InvalidError("an array on a GPU must be in the machine's byte order")
    in_orders = orders(shape, described.get("strides"), dtype.itemsize)
    return View(shape, dtype, address, *in_orders, not read_only, described.get("stream") or DEFAULT_STREAM, array)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", c_uint64),
    )


DLPACK_GPUS = 2, 13  # CUDA's memory, and its managed memory
DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
open_capsule = ctypes.PYFUNCTYPE(POINTER(DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def read_dlpack(array: Any) -> View | None:
    if array.__dlpack_device__()[0] not in DLPACK_GPUS:
        return None
    capsule = array.__dlpack__(stream=DEFAULT_STREAM)  # never consumed, so it frees the tensor when it goes
    described = open_capsule(capsule, b"dltensor").contents
    if (
        described.code not in DLPACK_KINDS
        or described.lanes != 1
        or described.bits % 8
        or (described.code, described.bits) == (5, 32)
    ):
        raise unknown_type(getattr(array, "dtype", f"of DLPack's code {described.code}"))
    shape, dtype = (
        tuple(described.shape[: described.rank]),
        np.dtype(f"{DLPACK_KINDS[described.code]}{described.bits // 8}"),
    )
    in_orders = orders(shape, tuple(described.strides[: described.rank]) if described.strides else None, 1)
    writeable = not getattr(array, "__cuda_array_interface__", {"data": (0, False)})["data"][1]
    return View(shape, dtype, (described.data or 0) + described.offset, *in_orders, writeable, DEFAULT_STREAM, capsule)


@functools.lru_cache(maxsize=64)
def reader_of(kind: type) -> Callable[[Any], View | None] | None:
    for module, name, reader in (("cupy", "ndarray", read_cupy), ("torch", "Tensor", read_torch)):
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return reader
    if issubclass(kind, np.ndarray | type(None)):
        return None
    return read_dlpack if hasattr(kind, "__dlpack_device__") else read_interface


def viewed(value: Any) -> Any:
    """A View of an array on a GPU, and anything else as it is."""
    kind: Any = type(value)
    reader = reader_of(kind)
    return (reader and reader(value)) or value


# ---- Streams ----


def finish(stream: int) -> None:
    if failure := ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(ctypes.c_void_p(stream)):
        raise FailedError(f"the GPU's driver failed to finish the caller's stream, with error {failure}")


def choose_stream(views: list[View]) -> int:
    """The library waits for one stream, and perhaps on another thread. Any others are waited for here and now."""
    chosen = views[0].stream
    for view in views:
        if view.stream != chosen or view.stream == PER_THREAD_STREAM:
            finish(view.stream)
    return chosen
