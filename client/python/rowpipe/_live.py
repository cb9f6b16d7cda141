"""Live input and long recordings, which the library runs in batches.

Each has a connection to itself, on which the caller's thread takes the results. Another thread feeds it, so that no
result waits for an item that has yet to come.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _library
from ._arrays import Array, address_of, describe, kept_operand, lies_in_order, native, on_host, view_of
from ._axes import Axes
from ._connection import LONGEST_SLEEP_MS, Connection, Job
from ._notes import warn_of
from ._request import Request
from .errors import CancelledError, ExpiredError, InvalidError, LimitError
from .reports import Plan, read_plan
from .result import Origin, Result, label

# From this size on, a recording's row runs in batches. They are cut from the array in blocks of the second.
LONG_ROW_BYTES = 8 << 20
BLOCK_BYTES = 1 << 20

# NumPy is slow to interleave so few channels in one copy.
FEW_CHANNELS = 8


def in_c_order(array: Array) -> Array:
    if array.flags.c_contiguous and array.dtype.isnative:
        return array
    copy = np.empty(array.shape, native(array.dtype))
    if array.ndim == 2 and array.shape[1] <= FEW_CHANNELS:
        for channel in range(array.shape[1]):
            copy[:, channel] = array[:, channel]
    else:
        copy[...] = array
    return copy


class Live:
    """A live input of the library's, from `open` to `close`."""

    def __init__(self, connection: Connection, kept: Mapping[str, Array], request: Request, job: Job) -> None:
        self._connection = connection
        self._kept, self._request, self._job = kept, request, job
        self._handle: int | None = None
        self._putting = threading.Lock()
        self._failure: BaseException | None = None

    def open(self, item: Array, axes: Axes, length: int = _library.UNKNOWN) -> None:
        """`axes` count that of the items, which is the first."""
        for name, operand in self._kept.items():
            self._connection.call(_library.keep, kept_operand(name, operand), then=bool)
        self._kept = {}
        given = self._request.operands
        operands = {name: in_c_order(on_host(each, f"the operand {name!r}")) for name, each in given.items()}
        described = {name: describe(each, f"the operand {name!r}", address_of(each)) for name, each in operands.items()}
        items = describe(item[np.newaxis], "the input")
        items.shape[0] = length
        arguments = self._request.chain, items, axes[-1], self._request.options(described, axes=axes)
        self._connection.call(_library.live_open, *arguments, then=lambda handle: setattr(self, "_handle", handle))

    def close(self) -> None:
        if self._handle:
            _library.live_end(self._handle)
            with self._putting:
                handle, self._handle = self._handle, None
                _library.live_close(handle)

    @property
    def told(self) -> _library.Result:
        told: _library.Result = _library.live_result(self._handle).contents
        return told

    @property
    def plan(self) -> Plan:
        return read_plan(self.told, self._request.operands)

    def _feed(self, blocks: Iterable[Array]) -> None:
        try:
            for block in map(in_c_order, blocks):
                with self._putting:
                    size = block.nbytes
                    if not self._handle or _library.live_put(self._handle, address_of(block), size, -1) < size:
                        return
        except BaseException as error:
            self._failure = error
        with self._putting:
            if self._handle:
                _library.live_end(self._handle)

    def run(self, blocks: Iterable[Array]) -> Iterator[tuple[int, Array]]:
        """Each piece's first index, and a view that lasts until the next. If the blocks fail, that comes last."""
        threading.Thread(target=self._feed, args=[blocks], name="rowpipe-feed", daemon=True).start()
        piece, error, waits_for_end = _library.Piece(), _library.Error(), self.told.waits_for_end
        while (event := _library.live_next(self._handle, piece, LONGEST_SLEEP_MS, error)) != _library.LIVE_ENDED:
            if self._job.cancelled:
                raise CancelledError("the job was cancelled")
            if self._job.has_expired:
                raise ExpiredError("the job's deadline passed")
            if event == _library.LIVE_FAILED or (self._failure and waits_for_end):
                raise self._failure or error.exception()
            if event == _library.LIVE_PIECE:
                yield piece.first, view_of(piece.array)
        if self._failure:
            raise self._failure


# ---- A recording in an array ----


def in_place_of(axis: int, piece: Array, plan: Plan) -> Array:
    """A recording's result has its own axes first. This moves them to where the recording's axis was."""
    own = range(0 if plan.total else len(plan.axes))
    return np.moveaxis(piece, own, [axis + each for each in own])


def is_long_recording(plan: Plan, array: Array) -> bool:
    return plan.window > 0 and array.size > 0 and array.shape[plan.input_axes[0]] * array.itemsize >= LONG_ROW_BYTES


def run_recording(live: Live, plan: Plan, array: Array, out: Array | None) -> tuple[Array, bytes] | None:
    """The result and its timings. None if it must be one job, as when an operand differs from channel to channel."""
    (axis,) = plan.input_axes
    samples = np.moveaxis(array, axis, 0)
    try:
        live.open(samples[0, ...], (0,), len(samples))
    except InvalidError:
        return None
    target = np.empty(plan.shape, plan.dtype) if out is None else out
    count = max(BLOCK_BYTES // samples[0, ...].nbytes, 1)
    channels = () if plan.total else (slice(None),) * axis
    for first, piece in live.run(samples[at : at + count] for at in range(0, len(samples), count)):
        windows = ... if live.told.waits_for_end else (*channels, slice(first, first + len(piece)))
        target[windows] = in_place_of(axis, piece, plan)
    return target, bytes(live.told.timings)


# ---- Any iterable of arrays ----


def origin_of(plan: Plan, timings: bytes) -> Origin:
    return Origin(plan, plan.axes[-1] if plan.axes else None, timings)


def as_labelled(array: Array, plan: Plan, timings: bytes) -> Result:
    return label(array, origin_of(plan, timings))


def checked(items: Iterable[Any], first: Array, free_axis: int | None = None) -> Iterator[Array]:
    """Every item must be like the first, but for its length along `free_axis`."""
    shape, dtype = first.shape, first.dtype

    def is_like_first(array: Array) -> bool:
        if array.ndim != first.ndim or native(array.dtype) != native(dtype):
            return False
        return all(axis == free_axis or array.shape[axis] == shape[axis] for axis in range(first.ndim))

    for number, item in enumerate(items):
        array = on_host(item, "an item")
        if (array.shape != shape or array.dtype != dtype) and not is_like_first(array):
            raise InvalidError(f"item {number} is {array.shape} {array.dtype}, but the first was {shape} {dtype}")
        yield array


def results_of_items(live: Live, items: Iterable[Array]) -> Iterator[Result]:
    plan = live.plan
    if not plan.total:
        plan = dataclasses.replace(plan, shape=plan.shape[1:], axes=tuple(axis - 1 for axis in plan.axes))
    for _, piece in live.run(items):
        origin = origin_of(plan, bytes(live.told.timings))
        own = (piece[np.newaxis] if plan.total else piece).copy()
        for index in range(len(own)):
            yield label(own[index, ...], origin)


def stretch_of(whole: Plan, axis: int, first: int, windows: Array) -> tuple[Array, Plan]:
    """Some windows' results in a job's order of axes, and the plan that gives their coordinates."""
    array = in_place_of(axis, windows, whole)
    changes: dict[str, Any] = {"axes": tuple(each + (0 if whole.total else axis) for each in whole.axes)}
    if len(whole.axes) == 2:
        changes |= {"height": windows.shape[0], "down_start": whole.down_start + first * whole.down_step}
    elif whole.axes:
        changes |= {"start": whole.start + first * whole.step}
    row_length = math.prod(windows.shape[: len(whole.axes)])
    return array, dataclasses.replace(whole, shape=array.shape, row_length=row_length, **changes)


def results_of_blocks(live: Live, blocks: Iterable[Array], axis: int) -> Iterator[Result]:
    """One result for each block that completes a window, so that they do not depend on how batches fell."""
    plan, waits_for_end = live.plan, live.told.waits_for_end
    ends: deque[int] = deque()

    def counted() -> Iterator[Array]:
        samples = windows = 0
        for block in blocks:
            samples += block.shape[axis]
            if not waits_for_end and (now := (samples - plan.window) // plan.hop + 1) > windows:
                ends.append(windows := now)
            yield np.moveaxis(block, axis, 0)

    held: list[Array] = []
    given = 0
    for first, piece in live.run(counted()):
        timings = bytes(live.told.timings)
        if waits_for_end:
            yield as_labelled(*stretch_of(live.plan, axis, 0, piece.copy()), timings)
        while ends and ends[0] <= first + len(piece):
            end = ends.popleft()
            windows, piece = np.concatenate([*held, piece[: end - first]]), piece[end - first :]
            yield as_labelled(*stretch_of(plan, axis, given, windows), timings)
            held, given, first = [], end, end
        if not waits_for_end:
            held.append(piece.copy())


def open_stream(live: Live, first: Array, axes: Axes) -> int | None:
    """Returns the axis along which the items join, if the chain makes them a recording's blocks."""
    if not all(-first.ndim <= axis < first.ndim for axis in axes):
        raise InvalidError(f"the items have the shape {first.shape}, which lacks the axis {max(axes, key=abs)}")
    refusal = None
    if len(axes) == 1:
        axis = axes[0] % first.ndim
        try:
            live.open(np.empty(np.delete(first.shape, axis), first.dtype), (0,))
        except (InvalidError, LimitError) as error:
            refusal = error
        else:
            return axis
    try:
        live.open(first, tuple(axis + (axis >= 0) for axis in axes))
    except InvalidError as error:
        # A block may be shorter than a window. The recording's own fault then lies further on in the chain.
        raise (refusal if refusal and "window longer than the row" in str(error) else error) from None
    if refusal and live.plan.window:  # or each item would be a recording of its own
        raise refusal
    return None


def lie_end_to_end(items: Any) -> bool:
    """Whether they are an array that can go in as one block. Other subclasses may iterate in ways of their own."""
    return type(items) in (np.ndarray, np.memmap, Result) and lies_in_order(items, fortran=False)


def stream(live: Live, items: Any, axes: Axes) -> Iterator[Result]:
    remaining = iter(items)
    for given in itertools.islice(remaining, 1):
        first = on_host(given, "an item")
        axis = open_stream(live, first, axes)
        warn_of(live.plan.notes)
        arrays = checked(itertools.chain([first], remaining), first, axis)
        if axis is None:
            yield from results_of_items(live, [items] if lie_end_to_end(items) else arrays)
        else:
            yield from results_of_blocks(live, arrays, axis)
