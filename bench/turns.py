"""Light jobs beside each kind of heavy client, how soon a heavy job is cancelled, and the watchdog."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench import hardware
from bench.context import Context
from bench.figure import Figure, amount
from bench.service import ALLOWED, SMALL_ROWS, repeating
from bench.timing import ONCE, Median, seconds
from bench.workload import FULL_ROWS, LENGTH, Array, Job, Workload, checked_ms, line_job, repeated
from support.library import Code, Connection, RowpipeError
from support.programs import Daemon
from support.signals import fringes

ESCAPE_LIMIT = 10**6
MAPS = 32
MATRIX_SIDE = 4096
PRIME = 1_000_003
JOBS_AT_ONCE = 32
GPU_AS_CORES = 512  # about how many cores follow orbits as fast
WATCHDOG_S = 0.25
LONG_ORBIT = 2**27  # steps, which take at least twice as long


@dataclass(frozen=True)
class Heavy:
    """What a heavy client sends, over and over."""

    name: str
    chain: str
    input: Array
    result_shape: tuple[int, ...]
    check: Callable[[Array], None]
    operands: dict[str, Array] = field(default_factory=dict)
    jobs: int = 1  # in flight at once


def heavy_from(workload: Workload, jobs: int = 1) -> Heavy:
    chain, shape = workload.expected.chain, workload.result_shape
    return Heavy(workload.name, chain, workload.input(), shape, workload.check, workload.operands, jobs)


def orbits(shape: tuple[int, int], limit: int) -> Heavy:
    """With c=0, a sample within the unit circle never leaves, and one beyond 2 has left already."""
    starts = np.random.default_rng(0).choice(np.array([3, -0.5, 0.25, 0.5], "f4"), shape)
    starts[:, 0] = 0

    def check(counts: Array) -> None:
        assert np.array_equal(counts, np.where(starts < 1, limit, 0)), "some counts are wrong"

    return Heavy(f"escape limit={limit}", f"escape c=0 limit={limit}", starts, shape, check)


def heavy_clients(context: Context) -> Iterator[Heavy]:
    """Each has work for every core, and all shrink with --rows."""
    share, cores = context.rows / FULL_ROWS, len(hardware.cores())

    def scaled(count: float) -> int:
        return max(1, round(count * share))

    def noise(rows: int, length: int) -> Array:
        return np.random.default_rng(length).normal(size=(rows, length)).astype("f4")

    yield orbits((scaled(32 * (cores if context.device == "cpu" else GPU_AS_CORES)), LENGTH), ESCAPE_LIMIT)
    chain = " | ".join(["map cos(x) + sin(x)^2 / 4"] * MAPS)
    yield heavy_from(repeated(f"{MAPS} maps", chain, scaled(20_000 * cores), lambda rows: noise(rows, LENGTH), 50))
    side = scaled(MATRIX_SIDE)
    name, rows, matrix = f"matmul by {side} x {side}", scaled(512 * cores), noise(side, side)
    yield heavy_from(repeated(name, "matmul @m", rows, lambda rows: noise(rows, side), 4, m=matrix))
    length, chain = scaled(PRIME), "rfft | slice 0:64 | abs"
    yield heavy_from(repeated(f"FFTs of {length:,}", chain, scaled(2 * cores), lambda rows: noise(rows, length), 1))
    name, chain = f"{JOBS_AT_ONCE} jobs at once", "dc | window hann | rfft | phasefit"
    yield heavy_from(repeated(name, chain, context.rows, lambda rows: fringes(rows, LENGTH), 500), JOBS_AT_ONCE)


class HeavyClient:
    def __init__(self, pipe: Connection, heavy: Heavy) -> None:
        self.pipe, self.heavy = pipe, heavy
        self.input = pipe.empty(heavy.input.shape, heavy.input.dtype)
        self.input[:] = heavy.input
        self.results = [pipe.empty(heavy.result_shape, "f4") for _ in range(heavy.jobs)]
        for name, operand in heavy.operands.items():
            pipe.keep(name, operand)

    def submit(self) -> list[Any]:
        return [self.pipe.submit(self.heavy.chain, self.input, out=result) for result in self.results]

    def __call__(self) -> None:
        for job in self.submit():
            job.wait()

    def poison(self) -> None:
        for result in self.results:
            result.fill(np.nan)

    def check(self) -> None:
        first, *others = self.results
        self.heavy.check(first)
        assert all(np.array_equal(other, first) for other in others), "equal jobs gave different results"

    def cancel_s(self, after_s: float) -> float:
        """A job ends only when its device has let go of all its chunks."""
        jobs = self.submit()
        jobs[-1].poll(round(1e3 * after_s))
        began = time.perf_counter()
        for job in jobs:
            job.cancel()
        for job in jobs:
            try:
                job.wait()
            except RowpipeError as failure:
                if failure.code != Code.CANCELLED:
                    raise
        return time.perf_counter() - began


def times_ms(job: Job, duration_s: float) -> list[float]:
    """With pauses, so that each run finds the device given over to the other client."""
    times: list[float] = []
    deadline = time.perf_counter() + duration_s
    while len(times) < (1 if ONCE in os.environ else 7) or time.perf_counter() < deadline:
        time.sleep(0.002)
        times.append(1e3 * seconds(job))
    job.check()
    return times


def beside(context: Context, daemon: Daemon, heavy: Heavy, line: Job, small: Job) -> Iterator[Figure]:
    alone_ms = checked_ms(line)[0]
    with Connection(daemon.address) as pipe:
        client = HeavyClient(pipe, heavy)
        client()
        heavy_s = seconds(client)
        client.poison()
        with repeating(client):
            line_ms = times_ms(line, context.duration_s / 2)
            small_ms = times_ms(small, context.duration_s / 2)
        client.check()
        cancel_s = client.cancel_s(heavy_s / 4)

    device, where = daemon.device, f"beside {heavy.name}"
    note = f"The slowest of {len(line_ms)} took {amount(max(line_ms), 'ms')}"
    yield Figure(f"The line job {where}", device, Median.of(line_ms), "ms", "alone", alone_ms, 4, notes=(note,))
    note = f"The median of {len(small_ms)} took {amount(Median.of(small_ms), 'ms')}"
    yield Figure(
        f"The slowest {SMALL_ROWS}-row job {where}", device, max(small_ms), "ms", ALLOWED, 20, 1, notes=(note,)
    )
    note = f"Alone and uncancelled, the work takes {amount(1e3 * heavy_s, 'ms')}"
    yield Figure(f"Cancelling {heavy.name}", device, 1e3 * cancel_s, "ms", ALLOWED, 200, 1, notes=(note,))


def watchdog(context: Context) -> Figure:
    heavy = orbits((1, 3), LONG_ORBIT if context.rows == FULL_ROWS else ESCAPE_LIMIT)
    with Daemon("--device", context.device, engine_watchdog=WATCHDOG_S) as daemon, Connection(daemon.address) as pipe:
        client = HeavyClient(pipe, heavy)
        took_s = seconds(client)
        client.check()
        name = f"Restarts by a watchdog of {WATCHDOG_S} s, during one row that took {amount(took_s, 's')}"
        return Figure(name, daemon.device, daemon.log().count("engine.watchdog"), "restarts", "rows", 1, 0)


def section(context: Context) -> Iterator[Figure]:
    # On a GPU the interpreter is the harder case, and a kernel that arrived midway would mix two speeds.
    with context.start_daemon("--set", "cuda.compile=never") as daemon, Connection(daemon.address) as pipe:
        line, small = Job(pipe, context.line_job, shared=True), Job(pipe, line_job(SMALL_ROWS), shared=False)
        small()
        for heavy in heavy_clients(context):
            yield from beside(context, daemon, heavy, line, small)
    yield watchdog(context)
