"""`connect`, and the pipe that it returns."""

from __future__ import annotations

import ctypes
import operator
import os
import re
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from types import TracebackType
from typing import Any, Literal, NamedTuple, NoReturn, SupportsIndex, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _library, _pieces
from ._arrays import Shaped, describe, native, on_host, shape_alone
from ._axes import Axis
from ._connection import Job
from ._future import Background
from ._prepared import key_of
from ._request import Precision, Request, milliseconds
from ._session import Session
from .errors import InvalidError
from .inspection import Inspection
from .reports import Operation, Plan, Status, read_operation, read_status
from .result import JobFuture, Result

T = TypeVar("T")
Out = TypeVar("Out", bound=Shaped)
Operands = Mapping[str, ArrayLike]

TRANSPORT = "(unix|tcp|tls):"


def connect(
    address: str | Sequence[str] | None = None,
    *,
    token: str | None = None,
    ca_file: str | os.PathLike[str] | None = None,
    timeout: float = 30,
    stripes: int | None = None,
) -> Pipe:
    """Connects to a daemon, or to several, which then share large jobs.

    An address is "unix:PATH", "tcp:HOST:PORT" or "tls:HOST:PORT". The defaults are $ROWPIPE_ADDRESS, or else the user's
    own socket; $ROWPIPE_TOKEN; and $ROWPIPE_CA_FILE, or else the system's store. The daemon has `timeout` seconds to
    answer. `stripes` is the most sockets that one job may use.
    """
    if not timeout > 0:
        raise InvalidError(f"the timeout is {timeout}; it must be above 0")
    if stripes is not None and not 0 < stripes < 2**32:
        raise InvalidError(f"stripes is {stripes}, which is no number of sockets")
    options = _library.ConnectOptions(
        size=ctypes.sizeof(_library.ConnectOptions),
        timeout_ms=milliseconds(timeout),
        token=None if token is None else _library.encode(token, "the token"),
        ca_file=None if ca_file is None else _library.encode(os.fspath(ca_file), "ca_file"),
        stripes=stripes or 0,
    )
    if address is None:
        listed = os.environ.get("ROWPIPE_ADDRESS") or "unix:"
    else:
        listed = address if isinstance(address, str) else _join(list(address))
        options.address = _library.encode(listed, "the address")
    return Pipe(options, local=listed.startswith("unix:") and not re.search(f", *{TRANSPORT}", listed))


def _join(addresses: list[str]) -> str:
    """As the library takes them. One with no transport would pass for the end of the one before it."""
    if not addresses:
        raise InvalidError("the list of addresses is empty")
    for address in addresses:
        if not re.match(TRANSPORT, address):
            raise InvalidError(f"bad address {address!r}: it must be unix:PATH, tcp:HOST:PORT or tls:HOST:PORT")
    return ",".join(addresses)


def _integers(given: SupportsIndex | Iterable[SupportsIndex]) -> tuple[int, ...]:
    return tuple(map(operator.index, given if isinstance(given, Iterable) else [given]))


def _refuse_options_of_run(method: str, named: Mapping[str, object]) -> None:
    """They would otherwise be taken for operands."""
    if given := named.keys() & {"out", "deadline"}:
        raise TypeError(f"{method} takes no {min(given)}; an operand of that name goes in operands")


class _Running(NamedTuple):
    """The part of a pipe that belongs to one process."""

    session: Session
    background: Background


class _Outline(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Pipe:
    """Runs jobs, for any number of threads at once. In a forked child it connects afresh."""

    def __init__(self, options: _library.ConnectOptions, local: bool) -> None:
        self._options, self._local = options, local
        self._closed = False
        self._starting = threading.Lock()
        self._inherited: Mapping[str, NDArray[Any]] = {}
        self._running: _Running | None = None
        _pipes.add(self)
        self._start()

    def __enter__(self) -> Pipe:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        """Waits for the submitted jobs, unless an exception is on its way out."""
        try:
            if self._running and not kind:
                self._running.background.wait()
        finally:
            self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a pipe cannot be pickled: pass its address, and connect there")

    def close(self) -> None:
        """Cancels the jobs that have not ended, and hangs up. Results and shared arrays stay valid."""
        self._closed = True
        running, self._running = self._running, None
        if running:
            try:
                running.background.cancel()
            finally:
                running.session.close()

    # ---- Jobs ----

    @overload
    def run(
        self,
        chain: str,
        array: ArrayLike,
        /,
        axis: Axis = -1,
        *,
        out: None = None,
        precision: Precision | None = None,
        deadline: float | None = None,
        operands: Operands | None = None,
        **named: ArrayLike,
    ) -> Result: ...

    @overload
    def run(
        self,
        chain: str,
        array: Any,
        /,
        axis: Axis = -1,
        *,
        out: Out,
        precision: Precision | None = None,
        deadline: float | None = None,
        operands: Operands | None = None,
        **named: ArrayLike,
    ) -> Out: ...

    def run(
        self,
        chain: str,
        array: Any,
        /,
        axis: Axis = -1,
        *,
        out: Any = None,
        precision: Precision | None = None,
        deadline: float | None = None,
        operands: Operands | None = None,
        **named: ArrayLike,
    ) -> Any:
        """Runs the chain on every row of the array, and waits. A row runs along `axis`.

        With two axes, down and across, it runs on planes. A chain that needs planes takes -1 to mean the last two.

        The chain's `@dark` is passed as `dark=`, or in `operands`, which takes any name. `out` must have the result's
        shape and type, and is what is returned; it may be the input. `deadline` is in seconds from now.
        """
        session = (self._running or self._start()).session
        key = None if named or operands or deadline is not None else key_of(chain, array, axis, out, precision)
        if (prepared := session.prepared_calls.get(key)) and (result := session.repeat(prepared, out)) is not None:
            return result
        return session.run(Request(chain, array, axis, out, precision, deadline, operands, named), Job(), key)

    def submit(
        self,
        chain: str,
        array: ArrayLike,
        /,
        axis: Axis = -1,
        *,
        out: Shaped | None = None,
        precision: Precision | None = None,
        deadline: float | None = None,
        operands: Operands | None = None,
        **named: ArrayLike,
    ) -> JobFuture:
        """As `run`, without waiting. The arrays are the job's until the future is done."""
        request = Request(chain, array, axis, out, precision, deadline, operands, named)
        return self._start().background.submit(request)

    async def run_async(
        self,
        chain: str,
        array: ArrayLike,
        /,
        axis: Axis = -1,
        *,
        out: Shaped | None = None,
        precision: Precision | None = None,
        deadline: float | None = None,
        operands: Operands | None = None,
        **named: ArrayLike,
    ) -> Result:
        """As `run`, for asyncio. Cancelling the task cancels the job."""
        request = Request(chain, array, axis, out, precision, deadline, operands, named)
        result: Result = await self._start().background.submit(request).outcome()
        return result

    def stream(
        self,
        chain: str,
        items: Iterable[ArrayLike],
        /,
        axis: Axis = -1,
        *,
        precision: Precision | None = None,
        operands: Operands | None = None,
        **named: ArrayLike,
    ) -> Generator[Result, None, None]:
        """Runs the chain on each array as it comes, and yields the results in order. `axis` is of one item.

        The items count as one array, stacked along a new first axis, so `stencil` carries on across them, and `total`
        yields once, at the end. If the chain starts with `frames` or `welch`, they are the blocks of one recording,
        joined along `axis`, and each yields the windows that it completes.

        Another thread draws all but the first item, and copies each before it asks for the next.
        """
        _refuse_options_of_run("stream", named)
        request = Request(chain, None, axis, None, precision, None, operands, named)
        return self._start().session.stream(request, items if isinstance(items, np.ndarray) else iter(items))

    def explain(
        self,
        chain: str,
        array: ArrayLike | Shaped,
        /,
        axis: Axis = -1,
        *,
        precision: Precision | None = None,
        operands: Mapping[str, ArrayLike | Shaped] | None = None,
        **named: ArrayLike | Shaped,
    ) -> Plan:
        """Checks the chain and describes its result. Of an array it needs only `shape` and `dtype`."""
        request = Request(chain, array, axis, None, precision, None, operands, named)
        return self._explain(request)

    def _explain(self, request: Request) -> Plan:
        shapes = {name: shape_alone(each, f"the operand {name!r}") for name, each in request.operands.items()}
        return self._start().session.explain(request, shape_alone(request.array, "the input"), shapes).plan

    def inspect(
        self,
        chain: str,
        array: ArrayLike,
        /,
        axis: Axis = -1,
        *,
        row: SupportsIndex | Iterable[SupportsIndex] | None = None,
        precision: Precision | None = None,
        operands: Operands | None = None,
        **named: ArrayLike,
    ) -> Inspection:
        """One row or plane after every step, with the values that it has in a job on the whole array.

        `row` is its index on each of the other axes. By default it is the row with the strongest signal.
        """
        _refuse_options_of_run("inspect", named)
        index = None if row is None else _integers(row)
        if index and max(map(abs, index)) >= 2**63:
            raise InvalidError(f"there is no row at {index}")
        session = self._start().session
        request = Request(chain, array, axis, None, precision, None, operands, named)
        if request.gpu_stream:
            raise InvalidError("inspect takes arrays on the host; copy them there")
        return _pieces.inspect(session.options, session.kept, request, self._explain(request).input_axes, index)

    # ---- Memory ----

    def empty(
        self,
        shape: SupportsIndex | Iterable[SupportsIndex],
        dtype: DTypeLike = np.float64,
        order: Literal["C", "F"] = "C",
    ) -> NDArray[Any]:
        """An array in shared memory, which a local daemon's device reads and writes where it lies.

        It takes milliseconds to make, so keep it for many jobs. It lasts as long as any view of it.
        """
        extents = _integers(shape)
        outline = _Outline(extents, np.dtype(dtype))
        describe(outline, "the array")
        if order not in ("C", "F"):
            raise InvalidError(f'the order is {order!r}; it may be "C" or "F"')
        np.broadcast_to(np.empty((), dtype), extents)  # refuses a negative or overflowing shape
        return self._start().session.memory.empty(*outline, order == "F")

    def keep(self, name: str, array: ArrayLike) -> None:
        """Keeps a copy of an operand that all rows share on the device, for later jobs to name without sending it.

        Like `forget`, it first waits for the jobs submitted so far.
        """
        given = on_host(array, f"the operand {name!r}")
        session, background = self._start()
        background.wait()
        session.keep(name, np.array(given, native(given.dtype), order="C"))

    def forget(self, name: str) -> None:
        session, background = self._start()
        background.wait()
        session.forget(name)

    def release_gpu_memory(self) -> None:
        """Has the daemon let go of the GPU's allocations that no job is using, so that freeing them frees them."""
        self._start().session.connection.release_gpu_memory()

    # ---- About the daemon ----

    def operations(self) -> dict[str, Operation]:
        def read(answer: _library.Catalogue) -> dict[str, Operation]:
            listed = (read_operation(each.contents) for each in answer.operations[: answer.operation_count])
            return {operation.name: operation for operation in listed}

        return self._ask(_library.get_catalogue, read, _library.catalogue_free)

    def presets(self) -> dict[str, str]:
        """The named chains, each of which may stand for a step."""

        def read(answer: _library.Catalogue) -> dict[str, str]:
            listed = (each.contents for each in answer.presets[: answer.preset_count])
            return {_library.decode(preset.name): _library.decode(preset.chain) for preset in listed}

        return self._ask(_library.get_catalogue, read, _library.catalogue_free)

    def status(self) -> Status:
        return self._ask(_library.get_report, read_status, _library.report_free)

    def _ask(self, query: Any, read: Callable[[Any], T], free: Any) -> T:
        def take(answer: Any) -> T:
            try:
                return read(answer.contents)
            finally:
                free(answer)

        return self._start().session.connection.call(query, then=take)

    # ---- Processes ----

    def _start(self) -> _Running:
        with self._starting:
            if self._closed:
                raise InvalidError("the pipe is closed")
            if not (running := self._running):
                session = Session(self._options, self._local)
                for name, array in self._inherited.items():
                    session.keep(name, array)
                running = self._running = _Running(session, Background(session))
            return running

    def _leave_to_parent(self) -> None:
        self._starting = threading.Lock()
        if self._running:
            self._inherited, self._running = self._running.session.kept, None


_pipes: weakref.WeakSet[Pipe] = weakref.WeakSet()


def _in_child() -> None:
    for pipe in _pipes:
        pipe._leave_to_parent()


os.register_at_fork(after_in_child=_in_child)
