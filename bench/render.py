"""What each further view of `render` takes, with its way back to shared memory, in the slowest of five directions."""

from collections.abc import Iterator

import numpy as np

from bench.context import Context
from bench.figure import Figure
from bench.timing import medians_ms
from bench.workload import FULL_ROWS, Array
from support.library import Connection
from support.operations.render import ray_positions, shade
from support.operations.tomography import sample

GPU_SIDE, CPU_SIDE, TARGET_MS = 512, 128, 10
DIRECTIONS = (0, 0), (90, 0), (0, 90), (30, 20), (45, 35)  # azimuth and elevation: along each axis, and between
FURTHER_VIEWS, TURN = 16, 0.125
OPACITY = 0.005  # so that the far side still shows
CHECKED_RAYS = 24  # each way


def check(pictures: Array, volume: Array, mode: str, azimuth: float, elevation: float) -> None:
    size, high = pictures.shape[-1], float(volume.max())
    stride = max(size // CHECKED_RAYS, 1)
    for view in 0, len(pictures) - 1:
        values = sample(volume, *ray_positions(volume.shape, size, azimuth + view * TURN, elevation, stride))
        expected = shade(values, mode, span=high, opacity=OPACITY)
        error = np.abs(pictures[view, ::stride, ::stride] - expected).max() / expected.max()
        if not error < 1e-3:
            raise AssertionError(f"view {view} of {mode} from {azimuth}, {elevation} is wrong by {error:.2g}")


def further_view_ms(pipe: Connection, volume: Array, out: Array, mode: str, azimuth: float, elevation: float) -> float:
    def chain(views: int) -> str:
        angles = f"azimuth={azimuth}:{azimuth + views * TURN}:{TURN} elevation={elevation}"
        return f"render {mode} {angles} size={out.shape[-1]} opacity={OPACITY}"

    out.fill(np.nan)
    one, many = medians_ms(*(pipe.prepared(chain(views), volume, out=out[:views]) for views in (1, len(out))))
    check(out, volume, mode, azimuth, elevation)
    return (many - one) / FURTHER_VIEWS


def section(context: Context) -> Iterator[Figure]:
    on_gpu = context.device == "cuda"
    side = GPU_SIDE if on_gpu else max(8, round(CPU_SIDE * (context.rows / FULL_ROWS) ** (1 / 3)))
    limit = TARGET_MS if on_gpu else None
    with context.start_daemon() as daemon, Connection(daemon.address) as pipe:
        volume = pipe.empty((side, side, side), np.float32)
        np.random.default_rng(0).random(dtype=np.float32, out=volume)
        out = pipe.empty((1 + FURTHER_VIEWS, 2 * side, 2 * side), np.float32)
        for mode in "max", "blend":
            times = {each: further_view_ms(pipe, volume, out, mode, *each) for each in DIRECTIONS}
            name = f"render {mode} of {side}^3 float32 at a size of {2 * side:,}, for each further view"
            notes = tuple(f"azimuth={a} elevation={e}: {time:.3g} ms" for (a, e), time in times.items())
            yield Figure(name, daemon.device, max(times.values()), "ms", "the aim for an H100", limit, 1, notes=notes)
