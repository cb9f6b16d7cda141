"""Fits on a GPU, from call to result in shared memory, beside one pinned copy of their samples."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench.context import Context
from bench.figure import Figure
from bench.steps import COPIED_BYTES
from bench.timing import seconds
from bench.workload import FULL_ROWS, LENGTH, Array, Job, Workload, checked_ms
from support.accuracy import Expected
from support.curve_models import MODELS
from support.library import Connection

FORMULA = "fit a*exp(-((x - c)/s)^2/2) + b a=50 c=64 s=9 b=10"
SPOTS, SPOT_SHAPE = 1_000_000, (7, 7)
DISTINCT = 50  # rows, which then repeat: the reference is slow


def noisy(name: str, shape: tuple[int, ...], *ranges: tuple[float, float]) -> Array:
    """The model's parameters are drawn from the ranges, and the noise is 1."""
    random = np.random.default_rng(0)
    parameters = np.column_stack([random.uniform(*each, DISTINCT) for each in ranges])
    curves: Array = replace(MODELS[name], shape=shape).curves(parameters)
    return (curves + random.standard_normal(curves.shape)).astype(np.float32)


def workload_of(chain: str, block: Array, count: int) -> Workload:
    name = f"{chain}, on {count:,} x {' x '.join(map(str, block.shape[1:]))} float32"
    return Workload(name, block, Expected(chain, block, (1, 2) if block.ndim == 3 else -1), count // len(block))


def timed(context: Context, workload: Workload, target: float, gpufit_ms: float) -> Figure:
    """The daemon is new and has its defaults, so the first job alone must ask for the compiled kernel."""
    with context.start_daemon() as daemon, Connection(daemon.address) as pipe:
        job = Job(pipe, workload, shared=True)
        first_ms = 1e3 * seconds(job)
        workload.check(job.result)
        compiled_s = seconds(lambda: daemon.wait_for_log("compiled a GPU kernel"))
        (time,) = checked_ms(job)
        if not job.result[:, -1].all():
            raise AssertionError("some rows did not converge")
        limit = context.gpu_limits["pinned_copy_ms"] * job.input.nbytes / COPIED_BYTES
        peers = {"Gpufit on an H100, not run here": gpufit_ms}
        notes = (f"Its first job took {first_ms:.3g} ms. Its kernel came {compiled_s:.1f} s after that was checked.",)
        return Figure(workload.name, daemon.device, time, "ms", "one pinned copy of it", limit, target, peers, notes)


def section(context: Context) -> Iterator[Figure]:
    peaks = noisy("gauss", (LENGTH,), (20, 100), (54, 74), (6, 12), (0, 20))
    spots = noisy("spot", SPOT_SHAPE, (20, 100), (2, 4), (2, 4), (0.9, 1.5), (0, 20))
    yield timed(context, workload_of("fit gauss", peaks, FULL_ROWS), 1.3, 33.6)
    yield timed(context, workload_of(FORMULA, peaks, FULL_ROWS), 2.5, 33.6)
    yield timed(context, workload_of("fit2 spot", spots, SPOTS), 2.5, 92.0)
