"""Back-projection on two cores, from call to result in shared memory, beside scikit-image's iradon."""

from collections.abc import Iterator

import numpy as np

from bench import hardware
from bench.context import Context
from bench.cpu import few_cores
from bench.figure import Figure
from bench.timing import medians_ms
from bench.workload import FULL_ROWS
from support.accuracy import Expected
from support.library import Connection
from support.programs import Daemon
from support.signals import noise

UNIT = "G updates/s"  # of one voxel by one view
CONE = "fdk sod=1000 sdd=1500"
SCANS = (  # the step, its views, their rows and columns, and the target
    ("fbp", 360, 1, 512, 20),
    ("fbp", 180, 32, 512, 20),
    (CONE, 180, 96, 256, 5),
    (f"{CONE} tilt=0.5", 180, 96, 256, 5),
)


def iradon_rate(count: int, columns: int) -> float:
    """It updates a slice's corners too, so the jobs beside it have no mask. It runs on one core."""
    from skimage.transform import iradon

    sinogram, angles = noise((count, columns | 1)), np.arange(count) * 180 / count
    options = {"theta": angles, "output_size": columns | 1, "circle": False}
    (time,) = medians_ms(lambda: iradon(sinogram.T, **options))  # type: ignore[no-untyped-call]
    return count * (columns | 1) ** 2 / time / 1e6


def rate(pipe: Connection, step: str, count: int, rows: int, columns: int) -> float:
    chain = f"{step} center={columns / 2 - 0.3} mask=no"
    views, volume = pipe.empty((count, rows, columns), np.float32), pipe.empty((rows, columns, columns), np.float32)
    views[...] = noise(views.shape)
    (time,) = medians_ms(lambda: pipe.run(chain, views, out=volume))
    checked = rows // 5
    Expected(f"{chain} slices={checked}:{checked + 1}", views).check(volume[checked : checked + 1])
    updates = count * volume.size
    pipe.free(views)
    pipe.free(volume)
    return float(updates / time / 1e6)


def section(context: Context) -> Iterator[Figure]:
    cores, scale = few_cores(), (context.rows / FULL_ROWS) ** (1 / 3)

    def scaled(*sizes: int) -> list[int]:
        return [min(size, max(8, round(size * scale))) for size in sizes]

    with hardware.confined_to(cores), Daemon(cpu_threads=cores) as daemon, Connection(daemon.address) as pipe:
        limit = iradon_rate(*scaled(180, 512))
        for step, *sizes, target in SCANS:
            count, rows, columns = scaled(*sizes)
            name = f"{step}, on {count} views of {rows} x {columns} float32"
            ours = rate(pipe, step, count, rows, columns)
            yield Figure(name, daemon.device, ours, UNIT, "scikit-image's iradon", limit, target, at_least=True)
