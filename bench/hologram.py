"""A hologram's whole chain on 32 frames of 2,048 x 2,048 float32, on a GPU, from host to host.

`python -m bench.hologram` times and checks it in CuPy, and prints its time in ms.
"""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.fft

from bench.context import Context, json_from
from bench.figure import Figure
from bench.timing import medians_ms
from bench.workload import Array
from support.library import Connection

FRAMES, DISTINCT, SIDE, RIM = 32, 3, 2048, 15
DOWN, ACROSS = (-0.29, -0.11), (-0.22, -0.03)  # the side band
FIELD = "fft2 | fftshift2 | keep {}:{},{}:{} | ifftshift2 | ifft2".format(*DOWN, *ACROSS)
HOLOGRAM = f"{FIELD} | mulconj @b | phase | unwrap2 | level weights=@rim"


def fringes(number: int) -> Array:
    """An off-axis hologram of a bump, which is several turns high. Number 0 is the background, and has none."""
    y, x = np.ogrid[:SIDE, :SIDE]
    bump = 5 * number * np.exp(-((y / SIDE - 0.5) ** 2 + (x / SIDE - 0.45) ** 2) / 0.03)
    return np.asarray(1 + np.cos(bump - 2 * np.pi * (y * (SIDE // 5) + x * (SIDE // 8)) / SIDE), np.float32)


def fill(frames: Array) -> None:
    for number in range(DISTINCT):
        frames[number::DISTINCT] = fringes(number + 1)


def checked_ms(call: Callable[[], object], result: Array, check: Callable[[Array], None]) -> float:
    """The run after the timed ones can pass only by writing every value afresh."""
    (time,) = medians_ms(call)
    check(result)
    result.fill(np.nan)
    call()
    check(result)
    return time


class Hologram:
    """The chain as a careful user of NumPy or CuPy would write it. What does not depend on a frame is ready."""

    def __init__(self, xp: Any = np, fft: Any = scipy.fft) -> None:
        self.xp, self.fft = xp, fft
        frequencies = np.fft.fftfreq(SIDE)
        down, across = ((frequencies >= low) & (frequencies <= high) for low, high in (DOWN, ACROSS))
        self.band = xp.asarray(np.outer(down, across), np.float32)
        self.background = self.field(xp.asarray(fringes(0)))
        self.unturn = self.background.conj()

        eigenvalues = 2 * np.cos(np.pi * np.arange(SIDE) / SIDE) - 2
        laplacian = eigenvalues[:, None] + eigenvalues
        laplacian[0, 0] = np.inf
        self.inverse_laplacian = xp.asarray(1 / laplacian, np.float32)

        self.rim = np.ones((SIDE, SIDE), np.float32)
        self.rim[RIM:-RIM, RIM:-RIM] = 0
        self.ramp = xp.linspace(-1, 1, SIDE, dtype=np.float32)
        y, x = (2 * each / (SIDE - 1) - 1 for each in self.rim.nonzero())
        self.on_rim = xp.asarray(np.flatnonzero(self.rim))
        self.fit = xp.asarray(np.linalg.pinv(np.stack([np.ones_like(y), y, x], 1)), np.float32)

    def field(self, frame: Any) -> Any:
        return self.fft.ifft2(self.fft.fft2(frame) * self.band)

    def unwrapped(self, phase: Any) -> Any:
        xp, turn = self.xp, 2 * np.pi
        source = xp.zeros_like(phase)
        for total, values in ((source, phase), (source.T, phase.T)):
            rises = values[1:] - values[:-1]
            rises -= turn * xp.rint(rises / turn)
            total[:-1] += rises
            total[1:] -= rises
        gap = self.fft.idctn(self.fft.dctn(source) * self.inverse_laplacian) - phase
        gap -= xp.arctan2(xp.sin(gap).sum(), xp.cos(gap).sum())
        return phase + turn * xp.rint(gap / turn)

    def __call__(self, frame: Any) -> Any:
        surface = self.unwrapped(self.xp.angle(self.field(frame) * self.unturn))
        offset, down, across = self.fit @ surface.ravel()[self.on_rim]
        surface -= (offset + down * self.ramp)[:, None]
        surface -= across * self.ramp
        return surface

    def checker(self) -> Callable[[Array], None]:
        expected = [self(fringes(number + 1)) for number in range(DISTINCT)]

        def check(surfaces: Array) -> None:
            for number, surface in enumerate(surfaces):
                error = np.abs(surface - expected[number % DISTINCT]).max()
                if not error < 1e-3:
                    raise AssertionError(f"frame {number} is wrong by {error} rad")

        return check


def cupy_ms() -> float:
    """From pinned memory to pinned memory, a frame at a time. The copies overlap the computing."""
    import cupy
    import cupyx
    import cupyx.scipy.fft

    frames, surfaces = (cupyx.empty_pinned((FRAMES, SIDE, SIDE), np.float32) for _ in range(2))
    fill(frames)
    hologram, on_gpu = Hologram(cupy, cupyx.scipy.fft), cupy.empty(frames.shape, np.float32)
    compute = cupy.cuda.get_current_stream()
    uploads, downloads = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))

    def run() -> None:
        for frame, given, surface in zip(on_gpu, frames, surfaces, strict=True):
            frame.set(given, stream=uploads)
            compute.wait_event(uploads.record())
            frame[...] = hologram(frame)
            downloads.wait_event(compute.record())
            frame.data.copy_to_host_async(surface.ctypes.data, surface.nbytes, downloads)
        cupy.cuda.Device().synchronize()

    return checked_ms(run, surfaces, Hologram().checker())


def section(context: Context) -> Iterator[Figure]:
    """The background and the rim are kept on the GPU, as CuPy's are."""
    on_host = Hologram()
    with context.start_daemon("--set", "cuda.compile=first") as daemon, Connection(daemon.address) as pipe:
        frames, surfaces = (pipe.empty((FRAMES, SIDE, SIDE), np.float32) for _ in range(2))
        fill(frames)
        pipe.keep("b", on_host.background)
        pipe.keep("rim", on_host.rim)
        time = checked_ms(pipe.prepared(HOLOGRAM, frames, (1, 2), out=surfaces), surfaces, on_host.checker())
        device, limit = daemon.device, None
    if importlib.util.find_spec("cupy") is None:
        print("\nSkipped the comparison with CuPy: it is not installed")
    else:
        with context.attempt("the hologram in CuPy"):
            limit = json_from(sys.executable, "-m", "bench.hologram")
    name = f"A hologram's whole chain, on {FRAMES} x {SIDE:,} x {SIDE:,} float32"
    yield Figure(name, device, time, "ms", "CuPy, pinned, host to host", limit, 0.5)


if __name__ == "__main__":
    print(cupy_ms())
