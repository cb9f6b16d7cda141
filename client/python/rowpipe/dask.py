"""Runs a chain on a Dask array, each block on the daemon of the worker that holds it.

>>> import rowpipe.dask
>>> height = rowpipe.dask.run("dc | rfft | slice 30:40 | phasefit | pick delay", stack, axis=0).compute()
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _totals
from ._axes import Axes, Axis, in_result
from ._connection import Job
from ._notes import warn_of, without_notes
from ._request import Precision, Request
from .errors import InvalidError, ProtocolError
from .pipe import Pipe, connect
from .reports import Plan, Row

try:
    import dask
    import dask.array as da
    from dask.delayed import delayed
    from dask.utils import parse_bytes
except ImportError as missing:
    raise ImportError("rowpipe.dask needs Dask: install rowpipe with its extra, as rowpipe[dask]") from missing

# The daemon tells a streamed operand by its shape, so a block of n rows would take a shared (n, 1) for one. Nothing of
# two axes can follow items that lie over three.
_LEAST_OTHER_AXES = 3


def run(
    chain: str,
    array: Any,
    /,
    axis: Axis = -1,
    *,
    precision: Precision | None = None,
    operands: Mapping[str, Any] | None = None,
    **named: Any,
) -> da.Array:
    """As `Pipe.run`, but lazy: it computes only `explain`. The array and the operands may be Dask's or NumPy's.

    A worker's daemon is at its $ROWPIPE_ADDRESS, or else at its user's own socket.
    """
    array, given = _lazy(array, operands, named)
    plan = explain(chain, array, axis, precision=precision, operands=given)
    warn_of(plan.notes)
    if plan.gathers:  # a volume stays on one device, so one worker gets all the blocks
        whole = functools.partial(_run_as_planned, chain, precision, plan.digest, plan.input_axes)
        return _in_one_task(whole, plan, array, given)
    _refuse_what_blocks_would_change(plan)
    axes, labels = plan.input_axes, tuple(range(array.ndim))
    others = tuple(axis for axis in labels if axis not in axes)

    row = _row_of_a_block(plan)
    row_bytes = math.prod(array.shape[axis] for axis in axes) * array.itemsize + row.length * row.dtype.itemsize
    row_bytes += sum(plan.roles[name].streamed_length * operand.itemsize for name, operand in given.items())
    array = array.rechunk(_whole_items(array, axes, row_bytes))

    # blockwise pairs blocks by the labels of their axes. An axis whose label the result lacks arrives whole.
    unused = itertools.count(array.ndim)
    arguments: list[Any] = [array, labels]
    for name, operand in given.items():
        if plan.roles[name].shared:
            arguments += [operand.rechunk(-1), tuple(itertools.islice(unused, operand.ndim))]
        elif operand.ndim < array.ndim:  # one value for each item
            arguments += [operand.rechunk(tuple(array.chunks[each] for each in others)), others]
        else:
            chunks = in_result(array.chunks, axes, [-1] * len(axes))
            arguments += [operand.rechunk(chunks), in_result(labels, axes, [next(unused) for _ in axes])]

    own = {
        next(unused): extent for extent in ([row.length] if plan.total else [plan.shape[each] for each in plan.axes])
    }
    result_labels = (*others, *own) if plan.total else in_result(labels, axes, list(own))
    job = _BlockJob(chain, precision, plan, is_lone=all(array.shape[axis] == 1 for axis in others))
    result: da.Array = da.blockwise(
        job,
        result_labels,
        *arguments,
        new_axes=own,
        adjust_chunks=dict.fromkeys(others, 1) if plan.total else None,
        concatenate=True,
        align_arrays=False,
        meta=np.empty((0,) * len(result_labels), row.dtype),
        token="rowpipe",
    )
    if not plan.total:
        return result

    streamed = {name: _outline(each, name) for name, each in given.items() if plan.roles[name].streamed_length}
    shared = {name: each for name, each in given.items() if plan.total_row and name not in streamed}
    finish = functools.partial(job.finish_total, _outline(array, "the input"), streamed)
    return _in_one_task(finish, plan, result.sum(tuple(range(len(others)))), shared)


def explain(
    chain: str,
    array: Any,
    /,
    axis: Axis = -1,
    *,
    precision: Precision | None = None,
    operands: Mapping[str, Any] | None = None,
    **named: Any,
) -> Plan:
    """As `Pipe.explain`, with the columns' names and coordinates. A worker asks, so this machine needs no daemon."""
    array, given = _lazy(array, operands, named)
    outlines = {name: _outline(operand, f"the operand {name!r}") for name, operand in given.items()}
    question = functools.partial(_explain, chain, _outline(array, "the input"), axis, precision, outlines)
    plan: Plan = delayed(question, name="rowpipe-explain", pure=False)().compute()
    return plan


# ---- Where the graph is built ----


@dataclass(frozen=True)
class _Outline:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def _lazy(array: Any, operands: Mapping[str, Any] | None, named: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    if twice := named.keys() & (operands or {}):
        raise InvalidError(f"the operand {min(twice)!r} is given twice")
    return da.asanyarray(array), {name: da.asanyarray(each) for name, each in {**(operands or {}), **named}.items()}


def _outline(array: da.Array, what: str) -> _Outline:
    if any(map(math.isnan, array.shape)):
        raise InvalidError(f"{what} has unknown chunk sizes, and a plan needs its shape: call compute_chunk_sizes()")
    return _Outline(tuple(map(int, array.shape)), array.dtype)


def _in_one_task(function: Callable[..., Any], plan: Plan, array: da.Array, operands: dict[str, da.Array]) -> da.Array:
    """The function is given the whole array and a dict of the whole operands, and makes the plan's result."""
    unused = itertools.count()
    arguments: list[Any] = []
    for each in array, *operands.values():
        arguments += [each.rechunk(-1), tuple(itertools.islice(unused, each.ndim))]
    own = {next(unused): extent for extent in plan.shape}
    result: da.Array = da.blockwise(
        functools.partial(_with_names, function, tuple(operands)),
        tuple(own),
        *arguments,
        new_axes=own,
        concatenate=True,
        align_arrays=False,
        meta=np.empty((0,) * len(own), plan.dtype),
        token="rowpipe",
    )
    return result


def _with_names(function: Callable[..., Any], names: tuple[str, ...], array: Any, *operands: Any) -> Any:
    return function(array, dict(zip(names, operands, strict=True)))


def _row_of_a_block(plan: Plan) -> Row:
    """What a block's job leaves of an item. Under a total, that is its sums."""
    return plan.total_row or Row(plan.row_length, np.promote_types(plan.dtype, "f8") if plan.total else plan.dtype)


def _refuse_what_blocks_would_change(plan: Plan) -> None:
    if plan.row_order_matters or any(plan.halo):
        raise InvalidError(
            "row order matters to this chain, as to stencil or to map with row, but a block has neither its neighbours "
            "nor its rows' numbers: use Pipe.run, which can spread one job over several daemons"
        )
    if plan.input_reads > 1:
        raise InvalidError("this chain needs a first look at the whole array, which no block has: use Pipe.run")
    for name, role in plan.roles.items():
        if role.shared and role.streamed_length:
            raise InvalidError(f"one step reads all of @{name}, and another only its block's rows: give it two names")


def _whole_items(array: Any, axes: Axes, row_bytes: int) -> tuple[tuple[int, ...], ...]:
    """Joins the chunks along the items' axes, and splits the others until a task holds no more than a block may."""
    room = max(parse_bytes(dask.config.get("array.chunk-size")), math.prod(array.chunksize) * array.itemsize)
    most = [1 if each in axes else max(size, 1) for each, size in enumerate(array.chunksize)]
    while math.prod(most) * row_bytes > room and (longest := max(most)) > 1:
        most[most.index(longest)] = (longest + 1) // 2

    def split(sizes: tuple[int, ...], limit: int) -> tuple[int, ...]:
        return tuple(min(limit, size - done) for size in sizes for done in range(0, size, limit)) or (0,)

    return tuple((sum(sizes),) if each in axes else split(sizes, most[each]) for each, sizes in enumerate(array.chunks))


# ---- On a worker ----


@functools.lru_cache(maxsize=1)
def _pipe_to(address: str | None) -> Pipe:
    del address  # only the key of the cache: connect reads the variable itself
    return connect()


def _pipe() -> Pipe:
    """The one that this process's threads share. It outlasts a restart of the daemon."""
    return _pipe_to(os.environ.get("ROWPIPE_ADDRESS") or None)


def _explain(
    chain: str, array: _Outline, axis: Axis, precision: Precision | None, operands: dict[str, _Outline]
) -> Plan:
    return _pipe().explain(chain, array, axis, precision=precision, operands=operands)


_OTHER_STEPS = (
    "the chain means something else to this worker's daemon than when the graph was built; "
    "compare the daemons' releases and presets"
)


@contextlib.contextmanager
def _checking_the_digest() -> Iterator[None]:
    try:
        yield
    except InvalidError as error:
        if "digest" in str(error):
            raise ProtocolError(_OTHER_STEPS) from error
        raise


def _run_as_planned(
    chain: str, precision: Precision | None, digest: int, axes: Axes, array: NDArray[Any], operands: dict[str, Any]
) -> NDArray[Any]:
    with without_notes():  # the graph's builder has had them, and a block's shape is not the user's choice
        labelled = (
            _pipe()._start().session.run(Request(chain, array, axes, None, precision, None, None, operands), Job())
        )
    if not labelled._origin or labelled._origin.plan.digest != digest:
        raise ProtocolError(_OTHER_STEPS)
    return np.asarray(labelled)


@dataclass(frozen=True)
class _BlockJob:
    """Gives a block's result. Under a total, that is its sums, in double, after an axis of 1 for each of the others."""

    chain: str
    precision: Precision | None
    plan: Plan
    is_lone: bool  # the array is one item, so its shared operands may have its axes

    def __call__(self, block: NDArray[Any], *operands: NDArray[Any]) -> NDArray[Any]:
        other_axes = block.ndim - len(self.plan.input_axes)
        padding = (np.newaxis,) * (0 if self.is_lone else _LEAST_OTHER_AXES - other_axes)
        named = {}
        for (name, role), operand in zip(self.plan.roles.items(), operands, strict=True):
            if role.shared and not self.is_lone:
                named[name] = operand if operand.ndim == 2 else operand.ravel()  # only a matrix needs its shape
            else:
                named[name] = operand[padding]
        axes = tuple(axis + len(padding) for axis in self.plan.input_axes)
        if self.plan.total:
            with _checking_the_digest():
                request = self._request(block[padding], axes, named)
                sums = _totals.sums_of(_pipe()._start().session, request, *_row_of_a_block(self.plan))
                return sums[(np.newaxis,) * other_axes]

        result = _run_as_planned(self.chain, self.precision, self.plan.digest, axes, block[padding], named)
        return result.reshape(result.shape[len(padding) :])

    def finish_total(
        self, array: _Outline, streamed: dict[str, _Outline], sums: NDArray[Any], shared: dict[str, NDArray[Any]]
    ) -> NDArray[Any]:
        """Makes the result of all the blocks' sums."""
        total = np.array(sums)
        if self.plan.total == "mean":
            parts = total.view(np.float64)  # a complex quotient would turn an infinity into NaN
            with np.errstate(invalid="ignore"):
                parts /= math.prod(array.shape) // math.prod(array.shape[axis] for axis in self.plan.input_axes)
        if not self.plan.total_row:
            return total.astype(self.plan.dtype).reshape(self.plan.shape)
        with _checking_the_digest():
            request = self._request(total, self.plan.input_axes, shared)
            result = np.empty(self.plan.shape, self.plan.dtype)
            return _totals.run_rest(_pipe()._start().session, request, array, streamed, result)

    def _request(self, array: NDArray[Any], axes: Axes, operands: dict[str, NDArray[Any]]) -> Request:
        request = Request(self.chain, array, axes, None, self.precision, None, None, operands)
        request.digest = self.plan.digest
        return request
