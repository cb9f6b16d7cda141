"""The line job's bytes in other shapes and precisions, and what a chain or shape costs the first time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.context import Context
from bench.figure import Figure
from bench.timing import seconds
from bench.workload import LENGTH, Array, Job, Workload, checked_ms, repeated
from support.cases import LINE_JOB
from support.library import Connection
from support.signals import fringe_band, fringes

FAMILY = *((length, "float32") for length in (32, 64, 128, 256, 512, 1024, 750, 5000)), (LENGTH, "float64")
DISTINCT_SAMPLES = 150_000  # few, since each member of the family needs a reference of its own

# Each is fused, and differs from all before it in its chain or in its rows' length.
NEWCOMERS = (
    ("dc | rfft | slice 30:40 | phasefit", LENGTH),
    ("detrend | window hann | rfft | slice 20:50 | phasefit", LENGTH),
    (LINE_JOB, 64),
    (LINE_JOB, 1024),
    (f"dc | rfft | {fringe_band(256)} | phasefit", 256),
)
WIDEST_RESULT = 0.25  # of the input's bytes


def same_bytes(chain: str, line_job_rows: int, length: int, dtype: str = "float32") -> Workload:
    """As nearly as whole rows allow, the bytes of so many rows of the line job."""
    rows = max(1, line_job_rows * LENGTH * 4 // (length * np.dtype(dtype).itemsize))
    name = f"{chain}, on {rows:,} x {length:,} {dtype}"
    return repeated(name, chain, rows, lambda count: fringes(count, length, dtype), max(1, DISTINCT_SAMPLES // length))


class Room:
    """Shared memory that one workload after another is laid out in, since pinning takes longer than measuring."""

    def __init__(self, pipe: Connection, context: Context) -> None:
        size = 4 * max(context.rows * LENGTH, *(length for length, _ in FAMILY))
        self.pipe, self.input, self.result = pipe, pipe.empty(size, "u1"), pipe.empty(int(size * WIDEST_RESULT), "u1")

    def job(self, workload: Workload) -> Job:
        places = iter((self.input, self.result))

        def allocate(shape: tuple[int, ...], dtype: Any) -> Array:
            return np.ndarray(shape, dtype, next(places))

        return Job(self.pipe, workload, shared=True, allocate=allocate)


def family(context: Context) -> Iterator[Figure]:
    limit = context.gpu_limits.get("pinned_copy_ms") if context.device == "cuda" else None
    with Connection(context.daemon.address) as pipe:
        room = Room(pipe, context)
        for length, dtype in FAMILY:
            for chain in (LINE_JOB, f"dc | rfft | {fringe_band(length)} | phasefit"):
                with context.attempt(f"{chain} in rows of {length} {dtype}"):
                    workload = same_bytes(chain, context.rows, length, dtype)
                    (time,) = checked_ms(room.job(workload))
                    yield Figure(workload.name, context.daemon.device, time, "ms", "one pinned copy", limit, 1.25)


def first(context: Context) -> Iterator[Figure]:
    """On a daemon that has run only the line job. That runs just before, so that nothing else is new or cold."""
    with context.start_daemon() as daemon, Connection(daemon.address) as pipe:
        room = Room(pipe, context)
        familiar = room.job(same_bytes(LINE_JOB, context.rows, LENGTH))
        room.result.fill(0)
        for chain, length in NEWCOMERS:
            job = room.job(same_bytes(chain, context.rows, length))
            for _ in range(5):
                familiar()
            first_ms = 1e3 * seconds(job)
            assert all(step.fused for step in pipe.explain(chain, job.input).steps), f"{chain} is not fused"
            job.workload.check(job.result)
            (later_ms,) = checked_ms(job)
            name, target = f"The first job of {job.workload.name}", 2 if context.device == "cuda" else None
            yield Figure(name, daemon.device, first_ms, "ms", "its later time", later_ms, target)
