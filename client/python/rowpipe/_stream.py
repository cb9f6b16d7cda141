"""Passes arrays that are too large to copy, and that the library cannot take as they lie, a piece at a time.

A stream holds its connection from start to end, so it gets one of its own, and holds up no other job.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _library
from ._arrays import Array, address_of, describe, native, on_host
from ._connection import Connection, Job
from ._request import Request
from .errors import CancelledError, Error
from .inspection import Inspection, read_inspection
from .reports import Plan

Box = tuple[slice, ...]


def boxes(shape: tuple[int, ...], first: int, end: int) -> Iterator[Box]:
    """Cuts a range of the indices of `shape`, counted in C order, into a few boxes, in that order."""
    if not shape:
        yield ()
        return
    inner = math.prod(shape[1:])
    while first < end:
        index, offset = divmod(first, inner)
        if not offset and (count := (end - first) // inner):
            yield slice(index, index + count), *(slice(None) for _ in shape[1:])
            first += count * inner
        else:
            stop = min(inner, offset + end - first)
            yield from ((slice(index, index + 1), *box) for box in boxes(shape[1:], offset, stop))
            first += stop - offset


def pair_up(array: Array, axis: int, first_row: int, rows: int, piece: int) -> Iterator[tuple[Array, Array]]:
    """Each part of a piece in rowpipe.h's layout, beside the part of the array that it stands for."""
    outer_shape, length, inner_shape = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    inner = math.prod(inner_shape)
    samples = np.frombuffer((ctypes.c_char * (rows * length * array.itemsize)).from_address(piece), native(array.dtype))
    for outer, within in boxes((math.prod(outer_shape), inner), first_row, first_row + rows):
        left, right, _ = within.indices(inner)
        for outer_box in boxes(outer_shape, outer.start, outer.stop):
            slab = array[outer_box]
            size = math.prod(slab.shape[: axis + 1]) * (right - left)
            block, samples = samples[:size].reshape(*slab.shape[: axis + 1], right - left), samples[size:]
            for inner_box in boxes(inner_shape, left, right):
                part = slab[(slice(None),) * (axis + 1) + inner_box]
                width = math.prod(part.shape[axis + 1 :])
                yield block[..., :width].reshape(part.shape), part
                block = block[..., width:]


def with_axis(array: Array, rank: int, axis: int) -> Array:
    return array if array.ndim == rank else np.expand_dims(array, axis)


def kept_operand(name: str, array: Array) -> _library.Operand:
    described = describe(array, f"the operand {name!r}", address_of(array))
    return _library.Operand(_library.encode(name, "an operand's name"), described)


class Reading:
    """A stream's callbacks that read. They run beside the main thread, which may stop them at any moment."""

    def __init__(self, job: Job, array: Array, axis: int, operands: list[Array]) -> None:
        self._job, self._array, self._axis, self._operands = job, array, axis, operands
        self._moving = threading.Lock()
        self._stopped = False
        self.failure: BaseException | None = None
        self.stream = _library.Stream(
            size=ctypes.sizeof(_library.Stream),
            read=_library.MoveRows(self._guard(self._read)),
            read_operand=_library.ReadOperand(self._guard(self._read_operand)),
        )

    def stop(self) -> None:
        with self._moving:
            self._stopped = True

    def _guard(self, callback: Callable[..., None]) -> Callable[..., bool]:
        def guarded(context: object, *arguments: Any) -> bool:
            try:
                with self._moving:
                    if self._stopped or self._job.cancelled:
                        raise CancelledError("the job was cancelled")
                    callback(*arguments[:-1])
            except BaseException as error:
                self.failure = error
            return not self.failure

        return guarded

    def _read(self, first_row: int, rows: int, piece: int) -> None:
        for block, part in pair_up(self._array, self._axis, first_row, rows, piece):
            block[...] = part

    def _read_operand(self, index: int, first_row: int, rows: int, piece: int) -> None:
        operand = self._operands[index]
        if rows == _library.WHOLE:
            pairs = pair_up(operand[np.newaxis], 0, 0, operand.size, piece)
        else:
            pairs = pair_up(with_axis(operand, self._array.ndim, self._axis), self._axis, first_row, rows, piece)
        for block, part in pairs:
            block[...] = part


class Pieces(Reading):
    """And the one that writes."""

    def __init__(self, job: Job, plan: Plan, array: Array, axis: int, operands: list[Array], target: Array) -> None:
        super().__init__(job, array, axis, operands)
        self._plan, self._target = plan, target
        self._in_place = np.may_share_memory(array, target)
        self.stream.write = _library.MoveRows(self._guard(self._write))
        self.stream.repeatable = not self._in_place

    def _write(self, first_row: int, rows: int, piece: int) -> None:
        self._job.spent = self._in_place
        rank, axis = (1, 0) if self._plan.total else (self._array.ndim, self._axis)
        for block, part in pair_up(with_axis(self._target, rank, axis), axis, first_row, rows, piece):
            part[...] = block


@contextlib.contextmanager
def own_connection(
    address: _library.ConnectOptions, kept: Mapping[str, Array], job: Job, callbacks: Reading
) -> Iterator[Connection]:
    """Once this is left, no array is touched again."""
    connection = Connection(address, {job})
    try:
        for name, operand in kept.items():
            connection.call(_library.keep, kept_operand(name, operand), then=bool)
        yield connection
    except Exception as error:
        if job.spent and isinstance(error, Error):
            error.args = (f"{error}; the job ran in place, so its data is spent",)
        raise (callbacks.failure or error) from None
    finally:
        callbacks.stop()
        connection.close()


def run(
    address: _library.ConnectOptions,
    kept: Mapping[str, Array],
    request: Request,
    job: Job,
    plan: Plan,
    array: Array,
    axis: int,
    operands: Mapping[str, Array],
    target: Array,
) -> _library.Result:
    pieces = Pieces(job, plan, array, axis, list(operands.values()), target)
    with own_connection(address, kept, job, pieces) as connection:
        options = request.options({name: describe(each, name) for name, each in operands.items()})
        described = describe(array, "the input")
        connection.call(
            _library.run_stream, request.chain, described, axis, pieces.stream, options, then=job.outcome.append
        )
    answer: _library.Result = job.outcome[0].contents
    return answer


def inspect(
    address: _library.ConnectOptions, kept: Mapping[str, Array], request: Request, row: Sequence[int] | None
) -> Inspection:
    def read(answer: Any) -> Inspection:
        try:
            return read_inspection(answer.contents)
        finally:
            _library.inspection_free(answer)

    array = on_host(request.array, "the input")
    operands = {name: on_host(each, f"the operand {name!r}") for name, each in request.operands.items()}
    options = request.options({name: describe(each, f"the operand {name!r}") for name, each in operands.items()})
    index = (None, 0) if row is None else ((ctypes.c_int64 * len(row))(*row), len(row))
    job = Job()
    reading = Reading(job, array, request.axis % max(array.ndim, 1), list(operands.values()))
    with own_connection(address, kept, job, reading) as connection:
        arguments = request.chain, describe(array, "the input"), request.axis, *index, reading.stream, options
        return connection.call(_library.inspect, *arguments, then=read)
