"""Planes, from call to result in shared memory: on a GPU beside the copy of the frames, on two cores beside SciPy."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy.fft

from bench import hardware
from bench.context import Context
from bench.cpu import few_cores
from bench.figure import Figure
from bench.steps import COPIED_BYTES
from bench.timing import medians_ms
from bench.workload import FULL_ROWS, Array, Job, Workload
from support.accuracy import Expected
from support.library import Connection
from support.programs import Daemon
from support.signals import noise

STRONGEST_BIN = "fft2 | abs | peak2"
WINDOW, HOP = 1024, 256
SPECTROGRAM = f"frames {WINDOW} hop={HOP} | window hann | rfft | power"


def on_frames(chain: str, frame: Array, count: int) -> Workload:
    name = f"{chain}, on {count} x {frame.shape[0]:,} x {frame.shape[1]:,} {frame.dtype}"
    return Workload(name, frame[None], Expected(chain, frame[None], (1, 2)), count)


def strongest_bin(context: Context) -> Iterator[Figure]:
    """The frames have stripes at the highest frequency, since any other peak of a real frame has a twin."""
    frame = noise((2048, 2048)) + np.resize(np.array([1, -1], "f4"), (2048, 1))
    with context.start_daemon() as daemon, Connection(daemon.address) as pipe:
        job = Job(pipe, on_frames(STRONGEST_BIN, frame, 32), shared=True)
        (time,) = medians_ms(job)
        job.check()
        limit = context.gpu_limits["pinned_copy_ms"] * job.input.nbytes / COPIED_BYTES
        yield Figure(job.workload.name, daemon.device, time, "ms", "one pinned copy of the frames", limit, 1.3)


def spectrogram(sound: Array, workers: int) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(sound, WINDOW, -1)[..., ::HOP, :]
    bins = scipy.fft.rfft(windows * np.hanning(WINDOW).astype(sound.dtype), workers=workers)
    return np.asarray(bins.real**2 + bins.imag**2)


def beside_scipy(daemon: Daemon, workload: Workload, peer: Callable[[Array], Array], target: float | None) -> Figure:
    with Connection(daemon.address) as pipe:
        job = Job(pipe, workload, shared=True)
        samples = job.input.copy()
        time, limit = medians_ms(job, lambda: peer(samples))
        job.check()
    workload.check(peer(samples))
    return Figure(workload.name, daemon.device, time, "ms", "scipy.fft on the same cores", limit, target)


def section(context: Context) -> Iterator[Figure]:
    if context.device == "cuda":
        yield from strongest_bin(context)
        return
    count, scale = few_cores(), context.rows / FULL_ROWS
    with hardware.confined_to(count), Daemon(cpu_threads=count) as daemon:
        for side in (max(2, round(full * math.sqrt(scale))) for full in (512, 2048)):
            for dtype in "f4", "c8":
                workload = on_frames("fft2", noise((side, side), dtype), 1)
                yield beside_scipy(daemon, workload, lambda frames: scipy.fft.fft2(frames, workers=count), 1)
        sound = noise((1, WINDOW + round(scale * 60 * 48_000)))
        workload = Workload(f"{SPECTROGRAM}, on {sound.size:,} samples", sound, Expected(SPECTROGRAM, sound), 1)
        yield beside_scipy(daemon, workload, lambda samples: spectrogram(samples, count), None)
