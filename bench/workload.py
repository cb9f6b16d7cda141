"""The jobs that are timed, each with the check of its result."""

import gzip
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.timing import medians_ms
from support.accuracy import Expected
from support.cases import LINE_JOB
from support.library import Connection
from support.programs import DATA, Daemon
from support.signals import fringes

Array = NDArray[Any]

FULL_ROWS, LENGTH = 160_000, 128
HEIGHT_JOB = "coords step=80 | burst | pick position"
DISTINCT_ROWS = 10_000  # generated rows repeat after this many, so that checking all of them is quick
BLOCK_SAMPLES = 1 << 17  # where rows may be long, they repeat after about so many samples instead


@dataclass(frozen=True)
class Workload:
    """A chain on `repeats` copies of a block of rows. The axis is the block's first or last."""

    name: str
    block: Array
    expected: Expected
    repeats: int
    operands: dict[str, Array] = field(default_factory=dict)  # shared by all rows

    @property
    def _across(self) -> int:
        return -1 if self.expected.axis == 0 else 0

    def _repeated(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        extents = list(shape)
        extents[self._across] *= self.repeats
        return tuple(extents)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self._repeated(self.expected.shape)

    def times(self, factor: int) -> "Workload":
        return replace(self, repeats=self.repeats * factor)

    def input(self, allocate: Any = np.empty) -> Array:
        array: Array = allocate(self._repeated(self.block.shape), self.block.dtype)
        return np.concatenate([self.block] * self.repeats, self._across, out=array)

    def check(self, result: Array) -> None:
        assert result.shape == self.result_shape, f"the result is {result.shape}, not {self.result_shape}"
        first, *others = np.split(result, self.repeats, self._across)
        for block in [first, *(other for other in others if not np.array_equal(other, first))]:
            self.expected.check(block)


class Job:
    """A workload laid out on a connection. Calling it runs it, and nothing else."""

    def __init__(self, pipe: Connection, workload: Workload, *, shared: bool, allocate: Any = None) -> None:
        allocate = allocate or (pipe.empty if shared else np.empty)
        self.workload, self.input = workload, workload.input(allocate)
        self.result: Array = allocate(workload.result_shape, workload.expected.dtype)
        chain, axis = workload.expected.chain, workload.expected.axis
        self._run = pipe.prepared(chain, self.input, axis, out=self.result, operands=workload.operands)

    def __call__(self) -> None:
        self._run()

    def check(self) -> None:
        """Checks the last timed run, and then one more, which can pass only by writing every value afresh."""
        self.workload.check(self.result)
        self.result.fill(np.finfo(self.result.dtype).max)
        self._run()
        self.workload.check(self.result)


def checked_ms(*jobs: Job) -> list[float]:
    times = medians_ms(*jobs)
    for job in jobs:
        job.check()
    return times


def shared_ms(daemon: Daemon, workload: Workload) -> float:
    with Connection(daemon.address) as pipe:
        return checked_ms(Job(pipe, workload, shared=True))[0]


def in_shared_memory(daemon: Daemon, workload: Workload) -> tuple[str, float]:
    """Returns the device and the time. The daemon is stopped, which leaves the machine to the next measurement."""
    with daemon:
        return daemon.device, shared_ms(daemon, workload)


def repeated(
    name: str,
    chain: str,
    rows: int,
    make_block: Callable[[int], Array],
    distinct: int = DISTINCT_ROWS,
    /,
    **operands: Array,
) -> Workload:
    block = make_block(max(count for count in range(1, distinct + 1) if rows % count == 0))
    return Workload(name, block, Expected(chain, block, **operands), rows // len(block), operands)


def line_job(rows: int) -> Workload:
    return repeated("the line job", LINE_JOB, rows, lambda count: fringes(count, LENGTH))


def on_stack(chain: str, rows: int) -> Workload:
    """On a stack of uint8 frames: the interferometer's, where its size is asked for and its file is present."""
    measured = DATA / "interferometer/stack.npy.gz"
    if rows == FULL_ROWS and measured.exists():
        with gzip.open(measured) as file:
            name, block = "the interferometer's stack", np.load(file).reshape(LENGTH, rows)
    else:
        name, block = "a generated stack", fringes(math.gcd(rows, DISTINCT_ROWS), LENGTH, "u1").T.copy()
    return Workload(name, block, Expected(chain, block, axis=0), rows // block.shape[1])
