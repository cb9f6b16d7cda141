"""The CPU device, beside NumPy and SciPy on the same cores, and beside its own single thread.

`python -m bench.cpu ROWS` times and checks tuned NumPy on the line job's long rows, and prints the times as JSON.
"""

import functools
import json
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.fft

from bench import chain_peers, hardware, peers
from bench.chains import CHAINS, time_chains
from bench.context import Context, json_from
from bench.figure import Figure
from bench.peers import TUNED_NUMPY
from bench.shapes import same_bytes
from bench.timing import medians_ms
from bench.workload import HEIGHT_JOB, LENGTH, Job, Workload, checked_ms, in_shared_memory, on_stack
from support.cases import LINE_JOB
from support.library import Connection
from support.programs import BUILD, Daemon

FEW_CORES, MANY_CORES = 2, 16
LONG_LENGTHS = 750, 5000
# Powers of two, products of small primes, an odd one of those, and primes.
SINGLE_LENGTHS = 32, 128, 1024, 16_384, 65_536, 750, 1000, 5000, 1_000_000, 1001, 61, 127, 10_007, 65_521
DOUBLE_LENGTHS = 128, 5000, 65_536, 10_007
FEWEST_ROWS = 10  # of a transform that is worth timing


def few_cores() -> int:
    return min(FEW_CORES, len(hardware.cores()))


def size_of(workload: Workload) -> str:
    rows, length = workload.block.shape
    return f"{workload.repeats * rows:,} x {length:,} {workload.block.dtype}"


def numpy_line_ms(workload: Workload) -> float:
    """The faster of the whole array at once and a block at a time."""
    rows, out = workload.input(), np.empty(workload.result_shape, np.float32)
    fit = peers.fit_matrix(rows.shape[1])

    def by_blocks(count: int) -> None:
        for first in range(0, len(rows), count):
            out[first : first + count] = peers.numpy_line_job(rows[first : first + count], fit)

    counts = len(rows), chain_peers.CACHED_ROWS
    return min(chain_peers.checked_ms(workload, functools.partial(by_blocks, count), out) for count in counts)


def line(context: Context) -> Iterator[Figure]:
    count = few_cores()
    with hardware.confined_to(count):
        device, time = in_shared_memory(Daemon(cpu_threads=count), context.line_job)
        limit = context.peer("numpy", "cpu").get(TUNED_NUMPY)
        others = context.peers("cpu", "torch", "jax") if context.device == "cpu" else {}  # or they use the GPU
        yield Figure(f"Shared memory, {count} cores", device, time, "ms", TUNED_NUMPY, limit, 1 / 25, others)

        limits = json_from(sys.executable, "-m", "bench.cpu", context.rows, OMP_NUM_THREADS=str(count))
        for length, limit in zip(LONG_LENGTHS, limits, strict=True):
            workload = same_bytes(LINE_JOB, context.rows, length)
            device, time = in_shared_memory(Daemon(cpu_threads=count), workload)
            yield Figure(
                f"The line job on {size_of(workload)}, {count} cores", device, time, "ms", TUNED_NUMPY, limit, 1 / 8
            )


def burst(context: Context) -> Iterator[Figure]:
    count, stack = few_cores(), on_stack(HEIGHT_JOB, context.rows)
    with hardware.confined_to(count), Daemon(cpu_threads=count) as daemon, Connection(daemon.address) as pipe:
        time, limit = checked_ms(*(Job(pipe, workload, shared=True) for workload in (stack, context.line_job)))
        yield Figure(f"burst on {stack.name}, {count} cores", daemon.device, time, "ms", "the line job", limit, 5.0)


def threads(context: Context) -> Iterator[Figure]:
    """The target is the looser of two: the threads share the work well, or they wait for memory alone."""
    count = min(MANY_CORES, len(hardware.cores()))
    with hardware.confined_to(count):
        _, alone = in_shared_memory(Daemon(cpu_threads=1), context.line_job)
        device, time = in_shared_memory(Daemon(cpu_threads=count), context.line_job)
        reading = json_from(BUILD / "bare-read", count, context.rows * LENGTH * 4)["read_ms"]
    limits = ("one thread", alone, 0.1), ("as many reading the matrix", reading, 1.3)
    (other, other_ms, _), (name, limit, target) = sorted(limits, key=lambda each: each[1] * each[2])
    figure = Figure(f"Shared memory, {count} threads", device, time, "ms", name, limit, peers={other: other_ms})
    yield replace(figure, target=target) if count == MANY_CORES else figure


def transform_beside_scipy(daemon: Daemon, workload: Workload, count: int) -> Figure:
    with Connection(daemon.address) as pipe:
        job = Job(pipe, workload, shared=True)
        theirs = functools.partial(scipy.fft.rfft, job.input.copy(), workers=count)
        time, limit = medians_ms(job, theirs)
        job.check()
        workload.check(theirs())
    return Figure(f"rfft on {size_of(workload)}, {count} cores", daemon.device, time, "ms", "scipy.fft", limit, 1.0)


def transforms(context: Context) -> Iterator[Figure]:
    """SciPy starts its threads on their first use, which is here, so they keep to the same cores."""
    count = few_cores()
    with hardware.confined_to(count), Daemon(cpu_threads=count) as daemon:
        for dtype, lengths in (("float32", SINGLE_LENGTHS), ("float64", DOUBLE_LENGTHS)):
            for length in (length for length in lengths if length <= context.rows * LENGTH // FEWEST_ROWS):
                with context.attempt(f"rfft of {length} {dtype}"):
                    workload = same_bytes("rfft", context.rows, length, dtype)
                    yield transform_beside_scipy(daemon, workload, count)


def chains(context: Context) -> Iterator[Figure]:
    count = few_cores()
    with hardware.confined_to(count):
        figures = time_chains(context, Daemon(cpu_threads=count), (name for name in CHAINS if name != "line750"))
        limits = context.chain_peer("numpy", figures)
    for name, figure in figures.items():
        title, target = f"{figure.name}, {count} cores", 2.0 if name == "matmul" else 1.0
        yield replace(figure, name=title, limit_name=TUNED_NUMPY, limit=limits.get(name), target=target)


if __name__ == "__main__":
    print(json.dumps([numpy_line_ms(same_bytes(LINE_JOB, int(sys.argv[1]), length)) for length in LONG_LENGTHS]))
