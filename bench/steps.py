"""Single steps along a row, from call to result in shared memory, on short rows and on long ones.

On a GPU a step is judged by the copies of its input and result. On two cores it may take half of NumPy's or SciPy's
time, or 1.3 times that of `add 5`, whichever is longer. On one very long row, a filter may take as long as SciPy, on
either device.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, signal, special

from bench import hardware
from bench.context import Context
from bench.cpu import few_cores
from bench.figure import Figure
from bench.one_pass import counts
from bench.timing import medians_ms
from bench.workload import BLOCK_SAMPLES, FULL_ROWS, LENGTH, Array, Job, Workload, repeated
from support.library import Connection
from support.programs import Daemon
from support.signals import noise

LONG_ROW = 8_000_000
COPIED_BYTES = FULL_ROWS * LENGTH * 4  # by gpu-limits


@dataclass(frozen=True)
class Case:
    chain: str
    peer: Callable[..., Array] | None  # of the rows and the operands; without one, the case is for a GPU alone
    lengths: tuple[int, ...] = (LENGTH, 4096)
    make: Callable[[int, int], Array] = lambda rows, length: noise((rows, length))
    copies: float = 1.5  # its target on a GPU

    def workload(self, samples: int, length: int) -> Workload:
        operands = {name: make(length) for name, make in OPERANDS.items() if f"@{name}" in self.chain}
        rows = max(1, samples // length)
        name = f"{self.chain}, on {rows:,} x {length:,}"
        return repeated(
            name, self.chain, rows, lambda count: self.make(count, length), max(1, BLOCK_SAMPLES // length), **operands
        )


OPERANDS: dict[str, Callable[[int], Array]] = {
    "few": lambda length: np.hanning(33)[1:-1].astype("f4") / 16,
    "many": lambda length: noise((min(length - 1, 1001),), seed=1),
    "at": lambda length: (length - 1) * np.linspace(0, 1, length) ** 1.1,
    "dark": lambda length: noise((length,), seed=1),
    "gain": lambda length: np.linspace(0.5, 2, length, dtype="f4"),
    "chirp": lambda length: np.exp(40j * np.linspace(-1, 1, length) ** 2).astype("c8"),
}


def catmull_rom(rows: Array, at: Array) -> Array:
    t = (at % 1).astype(rows.dtype)
    weights = -t * (1 - t) ** 2 / 2, (1.5 * t - 2.5) * t**2 + 1, ((2 - 1.5 * t) * t + 0.5) * t, (t - 1) * t**2 / 2
    return np.asarray(sum(rows.take(at.astype(int) + k, 1, mode="clip") * w for k, w in enumerate(weights, -1)))


def refined_peak(rows: Array) -> Array:
    at = rows.argmax(1)
    before, top, after = (rows[np.arange(len(rows)), np.clip(at + k, 0, rows.shape[1] - 1)] for k in (-1, 0, 1))
    shift = (after - before) / (4 * top - 2 * (before + after)) * (at % (rows.shape[1] - 1) > 0)
    return np.stack([at + shift, top + shift * (after - before) / 4], 1, dtype=rows.dtype)


def without_polynomial(rows: Array, order: int) -> Array:
    powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, rows.shape[1]), order)
    basis = np.linalg.qr(powers)[0].astype(rows.dtype)
    return np.asarray(rows - rows @ basis @ basis.T)


def running_median(rows: Array, size: int) -> Array:
    """SciPy is several times quicker on one dimension, so the rows go end to end, each held at its own."""
    padded = np.pad(rows, ((0, 0), (size // 2, size // 2)), "edge")
    return np.asarray(ndimage.median_filter(padded.ravel(), size)).reshape(padded.shape)[:, size // 2 : -(size // 2)]


def convolved(rows: Array, taps: Array) -> Array:
    """By SciPy's quickest way."""
    if len(taps) < 64:
        return (
            np.convolve(rows[0], taps, "same")[None]
            if len(rows) == 1
            else ndimage.convolve1d(rows, taps, mode="constant")
        )
    return np.asarray(signal.oaconvolve(rows, taps[None], "same", 1))


BAND = signal.butter(4, [0.1, 0.2], "bandpass", fs=1, output="sos").astype("f4")
FILTERS = [
    Case("filter 0.1:0.2", lambda rows: signal.sosfiltfilt(BAND, rows)),
    Case("filter 0.1:0.2 causal=yes", lambda rows: signal.sosfilt(BAND, rows)),
    Case("convolve @few", convolved),
    Case("convolve @many", convolved),
    Case("cumsum", lambda rows: rows.cumsum(1)),
]

OCT = "dc | resample @at | mulconj @chirp | window hann | fft | slice :1024 | power | map 10*log10(x)"

CASES = [
    Case(OCT, None, (2048,), lambda rows, length: counts(rows, length, "u2"), copies=1.3),
    Case("resample @at", catmull_rom),
    Case("phasor", lambda rows: np.cos(rows) + 1j * np.sin(rows)),
    Case("map (x - @dark) / @gain", lambda rows, dark, gain: (rows - dark) / gain),
    Case("map where(x > 0.5, x, nan)", lambda rows: np.where(rows > 0.5, rows, np.nan)),
    Case("map erf(x)", special.erf),
    Case("flip", lambda rows: rows[:, ::-1].copy()),
    Case("ifftshift", lambda rows: np.fft.ifftshift(rows, 1)),
    Case("bin 4", lambda rows: rows.reshape(len(rows), -1, 4) @ np.full(4, 0.25, rows.dtype)),
    *FILTERS,
    Case("smooth 11 order=2", lambda rows: signal.savgol_filter(rows, 11, 2)),
    Case("hilbert", signal.hilbert),
    Case("peak refine=yes", refined_peak),
    Case("median", lambda rows: np.median(rows, 1)),
    Case("medfilt 5", lambda rows: running_median(rows, 5)),
    Case("medfilt 31", lambda rows: running_median(rows, 31)),
    Case("welch 64", lambda rows: signal.welch(rows, nperseg=64)[1], (LENGTH,)),
    Case("welch 256", lambda rows: signal.welch(rows, nperseg=256)[1], (4096,)),
    Case("detrend order=3", lambda rows: without_polynomial(rows, 3)),
    Case("detrend order=8", lambda rows: without_polynomial(rows, 8)),
]
ADD = Case("add 5", None)


def beside_copies(context: Context, pipe: Connection, case: Case, length: int) -> Figure:
    """The smaller of the input and the result crosses the bus while as much of the other does."""
    job = Job(pipe, case.workload(context.rows * LENGTH, length), shared=True)
    (time,) = medians_ms(job)
    job.check()
    smaller, larger = sorted([job.input.nbytes / COPIED_BYTES, job.result.nbytes / COPIED_BYTES])
    limit = smaller * context.gpu_limits["both_ways_ms"] + (larger - smaller) * context.gpu_limits["pinned_copy_ms"]
    return Figure(job.workload.name, "", time, "ms", "copying its input and result", limit, case.copies)


def beside_peer(context: Context, pipe: Connection, case: Case, length: int) -> Figure:
    job, adding = (Job(pipe, each.workload(context.rows * LENGTH, length), shared=True) for each in (case, ADD))
    rows, operands, peer = job.input.copy(), job.workload.operands.values(), case.peer
    assert peer
    time, add_ms, peer_ms = medians_ms(job, adding, lambda: peer(rows, *operands))
    job.check()
    job.workload.check(peer(rows, *operands))
    limits = ("NumPy or SciPy", peer_ms, 0.5), (ADD.chain, add_ms, 1.3)
    (other, other_ms, _), (name, limit, target) = sorted(limits, key=lambda each: each[1] * each[2])
    return Figure(job.workload.name, "", time, "ms", name, limit, target, {other: other_ms})


def on_a_long_row(context: Context, pipe: Connection, case: Case, length: int) -> Figure:
    job = Job(pipe, case.workload(length, length), shared=True)
    row, operands, peer = job.input.copy(), job.workload.operands.values(), case.peer
    assert peer
    time, peer_ms = medians_ms(job, lambda: peer(row, *operands))
    job.check()
    job.workload.check(peer(row, *operands))
    return Figure(job.workload.name, "", time, "ms", "NumPy or SciPy", peer_ms, 1)


def figures(context: Context, daemon: Daemon, cases: list[Case], judge: Callable[..., Figure]) -> Iterator[Figure]:
    with daemon:
        for case in cases:
            for length in case.lengths:
                with context.attempt(f"{case.chain} on rows of {length}"), Connection(daemon.address) as pipe:
                    yield replace(judge(context, pipe, case, length), device=daemon.device)


def section(context: Context) -> Iterator[Figure]:
    if context.device == "cuda":
        yield from figures(context, context.start_daemon("--set", "cuda.compile=first"), CASES, beside_copies)
        return
    count = few_cores()
    with hardware.confined_to(count):
        yield from figures(context, Daemon(cpu_threads=count), [case for case in CASES if case.peer], beside_peer)


def long_row(context: Context) -> Iterator[Figure]:
    cases = [replace(case, lengths=(max(LENGTH, LONG_ROW * context.rows // FULL_ROWS),)) for case in FILTERS]
    yield from figures(context, context.start_daemon(), cases, on_a_long_row)
