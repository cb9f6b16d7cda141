"""Passes arrays that are too large to copy, and that the library cannot take as they lie, a piece at a time.

A stream holds its connection from start to end, so it gets one of its own, and holds up no other job.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _library
from ._arrays import Array, describe, kept_operand, native, on_host
from ._axes import Axes, lie_apart
from ._connection import Connection, Job
from ._request import Request
from .errors import CancelledError, Error
from .inspection import Inspection, read_inspection
from .reports import Plan, maps_items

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


class Items(NamedTuple):
    """An array with its axes in the order of a stream's pieces. Those from `first` to `end` are an item's."""

    array: Array
    first: int
    end: int


def items_of(array: Array, rank: int, axes: Axes) -> Items:
    """For an array that has an item of this rank for each of the input's, which lie on `axes`."""
    first = min(axes)
    if not rank:
        array, rank = np.expand_dims(array, first), 1
    if not lie_apart(axes):
        return Items(array, first, first + rank)
    own = sorted(axes) if rank == 2 else [first]
    return Items(np.moveaxis(array, own, range(-rank, 0)), array.ndim - rank, array.ndim)


def as_one_item(array: Array) -> Items:
    return Items(array[np.newaxis], 0, array.ndim + 1)


def pair_up(items: Items, first_row: int, rows: int, piece: int) -> Iterator[tuple[Array, Array]]:
    """Each part of a piece in rowpipe.h's layout, beside the part of the array that it stands for."""
    array, first, end = items
    outer_shape, length, inner_shape = array.shape[:first], math.prod(array.shape[first:end]), array.shape[end:]
    inner = math.prod(inner_shape)
    memory = (ctypes.c_char * (rows * length * array.itemsize)).from_address(piece)
    samples = np.frombuffer(memoryview(memory), native(array.dtype))
    for outer, within in boxes((math.prod(outer_shape), inner), first_row, first_row + rows):
        left, right, _ = within.indices(inner)
        for outer_box in boxes(outer_shape, outer.start, outer.stop):
            slab = array[outer_box]
            size = math.prod(slab.shape[:end]) * (right - left)
            block, samples = samples[:size].reshape(*slab.shape[:end], right - left), samples[size:]
            for inner_box in boxes(inner_shape, left, right):
                part = slab[(slice(None),) * end + inner_box]
                width = math.prod(part.shape[end:])
                yield block[..., :width].reshape(part.shape), part
                block = block[..., width:]


class Reading:
    """A stream's callbacks that read. They run beside the main thread, which may stop them at any moment."""

    def __init__(self, job: Job, array: Array, axes: Axes, operands: list[Array]) -> None:
        self._job, self._array, self._axes, self._operands = job, array, axes, operands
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
        for block, part in pair_up(items_of(self._array, len(self._axes), self._axes), first_row, rows, piece):
            block[...] = part

    def _read_operand(self, index: int, first_row: int, rows: int, piece: int) -> None:
        operand = self._operands[index]
        if rows == _library.WHOLE:
            pairs = pair_up(as_one_item(operand), 0, 1, piece)
        else:
            rank = len(self._axes) if operand.ndim == self._array.ndim else 0
            pairs = pair_up(items_of(operand, rank, self._axes), first_row, rows, piece)
        for block, part in pairs:
            block[...] = part


class Pieces(Reading):
    """And the one that writes."""

    def __init__(self, job: Job, plan: Plan, array: Array, axes: Axes, operands: list[Array], target: Array) -> None:
        super().__init__(job, array, axes, operands)
        if maps_items(plan):
            self._target = items_of(target, len(plan.axes), axes)
        else:
            self._target = (
                items_of(target, len(plan.axes), (1,)) if target.ndim > len(plan.axes) else as_one_item(target)
            )
        self._in_place = np.may_share_memory(array, target)
        self.stream.write = _library.MoveRows(self._guard(self._write))
        self.stream.repeatable = not self._in_place
        self.stream.rereadable = True  # every look comes before the first write

    def _write(self, first_row: int, rows: int, piece: int) -> None:
        self._job.spent = self._in_place
        for block, part in pair_up(self._target, first_row, rows, piece):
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
    axes: Axes,
    operands: Mapping[str, Array],
    target: Array,
) -> _library.Result:
    pieces = Pieces(job, plan, array, axes, list(operands.values()), target)
    with own_connection(address, kept, job, pieces) as connection:
        options = request.options({name: describe(each, name) for name, each in operands.items()}, axes=axes)
        described = describe(array, "the input")
        connection.call(
            _library.run_stream, request.chain, described, axes[-1], pieces.stream, options, then=job.outcome.append
        )
    answer: _library.Result = job.outcome[0].contents
    return answer


def inspect(
    address: _library.ConnectOptions, kept: Mapping[str, Array], request: Request, axes: Axes, row: Sequence[int] | None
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
    reading = Reading(job, array, axes, list(operands.values()))
    with own_connection(address, kept, job, reading) as connection:
        arguments = request.chain, describe(array, "the input"), request.axes[-1], *index, reading.stream, options
        return connection.call(_library.inspect, *arguments, then=read)
