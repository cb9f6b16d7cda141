"""Runs requests over one process's connection, by the cheapest route that the arrays' layouts allow."""

from __future__ import annotations

import dataclasses
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np

from . import _gpu, _library, _live, _pieces
from ._arrays import (
    Array,
    Shaped,
    address_of,
    axes_by_stride,
    describe,
    is_fortran,
    kept_operand,
    lies_in_order,
    native,
    on_host,
    view_of,
)
from ._axes import Axes, in_result, lie_apart
from ._connection import Connection, Job
from ._memory import Memory, room_in
from ._notes import warn_of
from ._prepared import CachedPlan, Key, PreparedCall
from ._request import Request
from .errors import CancelledError, Error, ExpiredError, InvalidError, UnavailableError
from .reports import Plan, maps_items, read_plan
from .result import Origin, Result, label

# An array that the library cannot take as it lies is copied whole up to this size, and streamed beyond it.
LARGEST_COPY = 128 << 20
PLANS_REMEMBERED = 256


class Session:
    def __init__(self, options: _library.ConnectOptions, local: bool) -> None:
        self.options = options
        self._running: set[Job] = set()
        self.connection = Connection(options, self._running)
        self.memory = Memory(self.connection, local)
        self._spare_connections: list[Connection] = []  # at most one, which a live input left for the next
        self.kept: dict[str, Array] = {}
        self._plans: dict[Key, CachedPlan] = {}
        self.prepared_calls: dict[Key | None, PreparedCall] = {}

    def close(self) -> None:
        for job in self._running.copy():
            job.cancelled = True
        self.memory.drop_pool()
        self._close_spare_connections()
        self.connection.close()

    def _close_spare_connections(self) -> None:
        with suppress(IndexError):  # another thread may take the last
            while True:
                self._spare_connections.pop().close()

    # ---- Kept operands ----

    def keep(self, name: str, array: Array) -> None:
        def note(_: object) -> None:
            self.kept = self.kept | {name: array}
            self._forget_plans()

        self.connection.call(_library.keep, kept_operand(name, array), then=note)

    def forget(self, name: str) -> None:
        def note(_: object) -> None:
            self.kept = {other: array for other, array in self.kept.items() if other != name}
            self._forget_plans()

        self.connection.call(_library.forget, _library.encode(name, "an operand's name"), then=note)

    # ---- Plans ----

    def explain(self, request: Request, array: Shaped, operands: Mapping[str, Shaped]) -> CachedPlan:
        def read(answer: Any) -> CachedPlan:
            try:
                plan = read_plan(answer.contents, operands)
                return CachedPlan(plan, plan.axes[-1] if plan.axes else None)
            finally:
                _library.result_free(answer)

        options = request.options({name: describe(each, f"the operand {name!r}") for name, each in operands.items()})
        described = describe(array, "the input")
        return self.connection.call(_library.explain, request.chain, described, request.axes[-1], options, then=read)

    def plan(self, request: Request, array: Shaped, operands: Mapping[str, Shaped]) -> CachedPlan:
        """As explain, but the daemon is asked only the first time."""
        key: Key = request.chain, request.axes, request.precision, array.shape, array.dtype
        if operands:
            key += tuple((name, each.shape, each.dtype) for name, each in operands.items())
        plans = self._plans
        if not (cached := plans.get(key)):
            if len(plans) >= PLANS_REMEMBERED:
                plans.clear()
            cached = plans[key] = self.explain(request, array, operands)
        request.digest = cached.plan.digest
        if cached.plan.notes:
            warn_of(cached.plan.notes)
        return cached

    def _forget_plans(self) -> None:
        self._plans, self.prepared_calls = {}, {}

    # ---- Jobs ----

    def run(self, request: Request, job: Job, key: Key | None = None) -> Any:
        """Takes the arrays as the caller gave them. With a key, the call may be prepared for `repeat`."""
        try:
            job.expiry = request.expiry
            self._running.add(job)
            try:
                return self._attempt(request, job, key)
            except InvalidError as error:
                if not request.digest or not may_be_stale(job, error):
                    raise
            self._forget_plans()
            request.digest, job.handle, job.outcome = 0, [], []
            return self._attempt(request, job, key)
        except Error as error:
            self._recover(error)
            if job.cancelled and isinstance(error, UnavailableError):
                raise CancelledError("the job was cancelled") from error
            if job.has_expired and isinstance(error, UnavailableError):
                raise ExpiredError(f"the job's deadline passed; {error}") from error
            raise
        finally:
            self._running.discard(job)
            job.free_result()

    @contextmanager
    def _live_input(self, request: Request, job: Job) -> Iterator[_live.Live]:
        """If it ends well, its connection is kept, and so its shared memory; but not with operands at the daemon."""
        try:
            connection = self._spare_connections.pop()
            connection.served.add(job)
        except IndexError:
            connection = Connection(self.options, {job})
        kept, is_spare = self.kept, False
        try:
            with closing(_live.Live(connection, kept, request, job)) as live:
                yield live
            is_spare = not (kept or request.operands or job.cancelled)
        finally:
            if is_spare:
                connection.served.clear()
                self._close_spare_connections()
                self._spare_connections.append(connection)
            else:
                connection.close()

    def stream(self, request: Request, items: Iterable[Any]) -> Generator[Result, None, None]:
        job = Job()
        try:
            self._running.add(job)
            with self._live_input(request, job) as live:
                yield from _live.stream(live, items, request.axes)
        finally:
            self._running.discard(job)

    def _run_recording(
        self, request: Request, job: Job, cached: CachedPlan, array: Array, out: Array | None
    ) -> Array | None:
        apart = None if out is None or np.may_share_memory(out, array) else out
        with self._live_input(request, job) as live:
            if not (outcome := _live.run_recording(live, cached.plan, array, apart)):
                return None
        target, timings = outcome
        if out is None:
            return label(target, Origin(cached.plan, cached.axis, timings))
        if target is not out:
            self.memory.copier.copy(out, target)
        whole: Array = request.out
        return whole

    def _recover(self, error: Error) -> None:
        self._forget_plans()  # a daemon that has restarted may have other presets
        if "may still write" in str(error):
            self.memory.drop_pool()

    def _attempt(self, request: Request, job: Job, key: Key | None) -> Any:
        if request.gpu_stream:
            return _gpu.run(self.connection, self.memory, self.plan, request, job, request.gpu_stream)
        return self._run_on_host(request, job, key)

    def repeat(self, prepared: PreparedCall, out: Array | None) -> Array | None:
        """None if the job must be planned afresh."""
        cached, chain, described, axis, options, fortran = prepared
        if (target := out) is None:
            target = self.memory.borrow(cached.plan.shape, cached.plan.dtype, fortran)
            options = _library.JobOptions.from_buffer_copy(options)
            options.result, options.result_size = address_of(target), room_in(target)
        job = Job()
        try:
            answer = self.connection.run(job, chain, described, axis, options)
            return target if target is out else label(target, Origin(cached.plan, cached.axis, bytes(answer.timings)))
        except Error as error:
            self._recover(error)
            if may_be_stale(job, error):
                return None
            raise
        finally:
            job.free_result()

    def _run_on_host(self, request: Request, job: Job, key: Key | None) -> Array:
        prepared_calls = self.prepared_calls  # which are forgotten with the plan
        array = on_host(request.array, "the input")
        operands = request.operands and {
            name: on_host(each, f"the operand {name!r}") for name, each in request.operands.items()
        }
        cached = self.plan(request, array, operands)
        plan = cached.plan
        if plan.shape_is_guess:
            return self._run_into_own_memory(request, job, cached, array, operands)
        out = None if request.out is None else check_out(request.out, plan)
        if (
            _live.is_long_recording(plan, array)
            and (result := self._run_recording(request, job, cached, array, out)) is not None
        ):
            return result

        axes, result_axes = plan.input_axes, None
        if order := better_order(array, plan, operands, self.kept):
            array, axes = array.transpose(order), tuple(map(order.index, axes))
            result_axes = transposition_of_result(plan, order, axes) if maps_items(plan) else None
        shape = plan.shape
        if result_axes:
            shape = tuple(shape[each] for each in result_axes)
            out = None if out is None else out.transpose(result_axes)

        fortran = is_fortran(array)
        result_fortran = fortran and maps_items(plan)
        target = None if out is None or clashes(out, array, operands, plan) else out
        if must_stream(array, fortran) or (target is not None and must_stream(target, result_fortran)):
            if target is None:
                target = np.empty(shape, plan.dtype)
            answer = _pieces.run(self.options, self.kept, request, job, plan, array, axes, operands, target)
        else:
            as_it_lies = self.memory.takes_as_it_lies(array, fortran)
            array = array if as_it_lies else self.memory.stage(array, fortran)
            if target is None or not self.memory.takes_as_it_lies(target, result_fortran):
                target = self.memory.borrow(shape, plan.dtype, result_fortran)
            room = plan.nbytes if target is out else room_in(target)
            staged = operands and {name: self.memory.stage(each, is_fortran(each)) for name, each in operands.items()}
            options = request.options(describe_each(staged), address_of(target), room, axes)
            described = describe(array, "the input", address_of(array), fortran)
            answer = self.connection.run(job, request.chain, described, axes[-1], options)
            untouched = as_it_lies and array is request.array and (out is None or target is request.out)
            if key and untouched and not plan.notes and plan.input_reads == 1 and not answer.gathers:
                if len(prepared_calls) >= PLANS_REMEMBERED:
                    prepared_calls.clear()
                prepared_calls[key] = PreparedCall(cached, request.chain, described, axes[-1], options, result_fortran)

        plan = with_findings(plan, answer)
        if out is not None:
            if target is not out:
                self.memory.copier.copy(out, target)
            whole: Array = request.out
            return whole
        if result_axes:
            target = target.transpose(np.argsort(result_axes))
        return label(target, Origin(plan, cached.axis, bytes(answer.timings)))

    def _run_into_own_memory(
        self, request: Request, job: Job, cached: CachedPlan, array: Array, operands: Mapping[str, Array]
    ) -> Array:
        """For a result whose shape is not known until the job has had its first looks."""
        staged = {name: self.memory.stage(each, is_fortran(each)) for name, each in operands.items()}
        fortran, axes = is_fortran(array), cached.plan.input_axes
        array = self.memory.stage(array, fortran)
        described = describe(array, "the input", address_of(array), fortran)
        answer = self.connection.run(
            job, request.chain, described, axes[-1], request.options(describe_each(staged), axes=axes)
        )
        plan = dataclasses.replace(read_plan(answer, operands), steps=())
        warn_of([note for note in plan.notes if note not in cached.plan.notes])
        data = view_of(answer.array)
        if request.out is None:
            return label(data.copy(), Origin(plan, cached.axis, bytes(answer.timings)))
        self.memory.copier.copy(check_out(request.out, plan), data)
        whole: Array = request.out
        return whole


def with_findings(plan: Plan, answer: _library.Result) -> Plan:
    """Adds what first looks have found, and warns of the notes that came of the data."""
    if not answer.finding_count and not answer.gathers:
        return plan
    told = read_plan(answer, plan.roles)
    warn_of([note for note in told.notes if note not in plan.notes])
    return dataclasses.replace(plan, findings=told.findings, notes=told.notes)


def may_be_stale(job: Job, error: Error) -> bool:
    """Whether the job may have been refused only because a cached plan is out of date, and can be retried."""
    # Where the library itself works in place, only its message tells whether it had begun.
    return isinstance(error, InvalidError) and not job.spent and "its data is spent" not in str(error)


def describe_each(operands: Mapping[str, Array]) -> dict[str, _library.Array]:
    return {name: describe(each, name, address_of(each), is_fortran(each)) for name, each in operands.items()}


def check_out(out: Any, plan: Plan) -> Array:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    array = on_host(out, "out")
    if (array.shape, native(array.dtype)) != (plan.shape, plan.dtype):
        raise InvalidError(f"out is {array.shape} {array.dtype}, but the result is {plan.shape} {plan.dtype}")
    if not array.flags.writeable:
        raise InvalidError("out is read-only")
    return array


def may_transpose(plan: Plan) -> bool:
    return not plan.row_order_matters and not any(role.streamed_length for role in plan.roles.values())


def better_order(array: Array, plan: Plan, operands: Mapping[str, Array], kept: Mapping[str, Array]) -> Axes | None:
    """A transposition of the input that is quicker to run."""
    axes = plan.input_axes
    # The copy to shared memory then brings the planes' axes together, and they need not cross the socket.
    joins = lie_apart(axes) and max(array.nbytes, plan.nbytes) <= LARGEST_COPY
    if (array.flags.forc and not joins) or not may_transpose(plan):
        return None
    # A shared plane may have the input's axes, which would have to move with them.
    has_planes = len(axes) == 2 or any(step.height for step in plan.steps)
    if has_planes and any(operand.ndim == array.ndim for operand in (*operands.values(), *kept.values())):
        return None
    return tuple(sorted(axes_by_stride(array), key=lambda axis: joins and axis in axes))


def transposition_of_result(plan: Plan, order: Axes, axes: Axes) -> Axes:
    """How the result is transposed, if the input is by `order`, which moves its items to `axes`."""
    own = range(-len(plan.axes), 0)
    return tuple(map(in_result(sorted(order), plan.input_axes, own).index, in_result(order, axes, own)))


def must_stream(array: Array, fortran: bool) -> bool:
    return array.nbytes > LARGEST_COPY and not lies_in_order(array, fortran)


def clashes(out: Array, array: Array, operands: Mapping[str, Array], plan: Plan) -> bool:
    """Whether writing to `out` could spoil what is yet to be read. In place, row on row, it cannot."""
    if any(np.may_share_memory(out, operand) for operand in operands.values()):
        return True
    if not np.may_share_memory(out, array):
        return False
    layouts = {(address_of(each), each.shape, each.strides, each.itemsize) for each in (out, array)}
    return len(layouts) > 1 or not maps_items(plan)
