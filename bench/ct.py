"""A cone-beam and a parallel-beam scan on a GPU, from shared memory to shared memory.

The reference would take hours over a whole volume. So it is given a band of the views' rows, and makes voxels an odd
number of times as large, whose centres are also those of the volume's own.

`python -m bench.ct` times the cone-beam scan in ASTRA, and prints its time in ms.
"""

import importlib.util
import sys
from collections.abc import Callable, Iterator

import numpy as np

from bench.context import Context, json_from
from bench.figure import Figure
from bench.timing import medians_ms
from bench.workload import Array
from support.accuracy import Expected
from support.library import Connection
from support.phantoms import project

CONE_VIEWS, CONE_VOLUME = (496, 960, 1248), (512, 512, 512)
SOD, SDD, PIXEL, VOXEL = 3000, 4500, 1.5, 1.875  # so a pixel is 1 at the axis, and 8 voxels are 15 rows
FDK = f"fdk sod={SOD} sdd={SDD} pixel={PIXEL} center=623.5 mask=no"
FDK_TARGET_MS, STATED_ASTRA_MS = 140, 848

PARALLEL_VIEWS, PARALLEL_VOLUME = (1500, 256, 2048), (256, 2048, 2048)
FBP = "absorb @flat dark=@dark | fbp center=1020.25 mask=no"
FBP_TARGET_RATE = 1000

DISTINCT = 7  # views, which then repeat


def fill(views: Array, low: float, high: float) -> None:
    """With white noise, which hides no error in a position."""
    random = np.random.default_rng(0)
    for number in range(DISTINCT):
        views[number::DISTINCT] = random.uniform(low, high, views.shape[1:]).astype(views.dtype)


def checked_ms(call: Callable[[], object], volume: Array, check: Callable[[], None]) -> float:
    volume.fill(np.nan)
    call()
    if not np.isfinite(volume.sum()):
        raise AssertionError("some voxels were not written")
    check()
    return medians_ms(call)[0]


def check_cone(views: Array, volume: Array) -> None:
    """Rows 360 to 434 lie level with slices 192 to 231, and hold all the shadow of the four that are checked."""
    chain = f"{FDK} middle={479.5 - 360} voxel={5 * VOXEL} size=102 slices=3:7"
    Expected(chain, views[:, 360:435].copy()).check(volume[209:225:5, 3::5, 3::5].copy())


def check_parallel(views: Array, frames: dict[str, Array], volume: Array) -> None:
    for row in 6, 249:
        band = slice(row, row + 1)
        operands = {name: frame[band] for name, frame in frames.items()}
        expected = Expected(f"{FBP} voxel=31 size=66", views[:, band].copy(), **operands)
        expected.check(volume[band, 16::31, 16::31].copy())


def astra_ms() -> float:
    """From host to host, in arrays that ASTRA links and does not copy. A ball's density shows that it worked."""
    import astra

    count, rows, columns = CONE_VIEWS
    views, volume = np.empty((rows, count, columns), np.float32), np.zeros(CONE_VOLUME, np.float32)
    views[...] = project([(1.0, (0, 0, 0), (200, 200, 200))], [0], rows, columns, PIXEL, sod=SOD, sdd=SDD)[0, :, None]
    angles, reach = np.arange(count) * 2 * np.pi / count, VOXEL * len(volume) / 2
    detector = astra.create_proj_geom("cone", PIXEL, PIXEL, rows, columns, angles, SOD, SDD - SOD)
    grid = astra.create_vol_geom(*CONE_VOLUME, *[-reach, reach] * 3)
    options = astra.astra_dict("FDK_CUDA")
    options["ProjectionDataId"] = astra.data3d.link("-sino", detector, views)
    options["ReconstructionDataId"] = astra.data3d.link("-vol", grid, volume)
    algorithm = astra.algorithm.create(options)

    astra.algorithm.run(algorithm)
    np.testing.assert_allclose(volume[240:272, 240:272, 240:272].mean(), 1, rtol=0.01)
    return medians_ms(lambda: astra.algorithm.run(algorithm))[0]


def cone(context: Context, pipe: Connection, device: str) -> Figure:
    views, volume = pipe.empty(CONE_VIEWS, np.float32), pipe.empty(CONE_VOLUME, np.float32)
    fill(views, 0, 1)
    call = pipe.prepared(f"{FDK} voxel={VOXEL} size={len(volume)}", views, out=volume)
    time = checked_ms(call, volume, lambda: check_cone(views, volume))
    pipe.free(views)
    pipe.free(volume)

    peers = {"ASTRA 2.5 on an H100, not run here": float(STATED_ASTRA_MS)}
    if importlib.util.find_spec("astra"):
        with context.attempt("fdk in ASTRA"):
            peers = {"ASTRA, host to host": json_from(sys.executable, "-m", "bench.ct")}
    name = "fdk, of {} views of {} x {:,} float32 into {} x {} x {}".format(*CONE_VIEWS, *CONE_VOLUME)
    return Figure(name, device, time, "ms", "the target for an H100", FDK_TARGET_MS, 1, peers)


def parallel(pipe: Connection, device: str) -> Figure:
    """It has no mask, so every update that is counted is made."""
    views, volume = pipe.empty(PARALLEL_VIEWS, np.uint16), pipe.empty(PARALLEL_VOLUME, np.float32)
    fill(views, 5_000, 40_000)
    random = np.random.default_rng(1)
    frames = {
        name: random.uniform(0.9 * level, level, views.shape[1:]).astype(np.float32)
        for name, level in {"flat": 50_000, "dark": 100}.items()
    }
    call = pipe.prepared(FBP, views, out=volume, operands=frames)
    time = checked_ms(call, volume, lambda: check_parallel(views, frames, volume))
    name = "absorb | fbp, of {:,} views of {} x {:,} uint16".format(*PARALLEL_VIEWS)
    rate = len(views) * volume.size / time / 1e6
    return Figure(name, device, rate, "G updates/s", "the target for an H100", FBP_TARGET_RATE, 1, at_least=True)


def section(context: Context) -> Iterator[Figure]:
    with context.start_daemon("--set", "cuda.compile=first") as daemon, Connection(daemon.address) as pipe:
        yield cone(context, pipe, daemon.device)
        yield parallel(pipe, daemon.device)


if __name__ == "__main__":
    print(astra_ms())
