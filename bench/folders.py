"""A folder of frames beside tifffile, and part of a file as the file grows."""

import gzip
import importlib
import importlib.util
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.context import Context
from bench.figure import Figure
from bench.large_files import rounds_ms, rowpipe
from bench.timing import FEWEST_ROUNDS
from bench.workload import Array
from support.programs import BUILD, environment

ROWS_PER_FRAME = 80  # the main job's rows, to 2,000 frames
SIDE, GROWTH = 256, 10

# A child begins with its parent's peak memory, so a small process of its own starts the command.
PRINT_PEAK_KIB = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def frame_count(context: Context) -> int:
    return max(context.rows // ROWS_PER_FRAME, GROWTH)


def frames(count: int) -> Array:
    return np.random.default_rng(16).integers(0, 4096, (count, SIDE, SIDE), "u2")


def folder_of_frames(context: Context, result: Path) -> Figure:
    """Our time has the command's start, a job and its output in it. tifffile only reads."""
    tifffile = importlib.import_module("tifffile")
    stack = frames(frame_count(context))
    folder = context.folder / "frames"
    folder.mkdir()
    paths = [folder / f"frame_{index:04}.tif" for index in range(len(stack))]
    for path, frame in zip(paths, stack, strict=True):
        tifffile.imwrite(path, frame)

    def theirs() -> object:
        return tifffile.imread(str(folder / "*.tif"))

    assert np.array_equal(np.asarray(theirs()), stack), "tifffile misread the folder"
    limit, time = rounds_ms(FEWEST_ROUNDS, theirs, rowpipe(context, "sum", folder, "-o", result), remove=result)
    assert np.array_equal(np.load(result), stack.sum(-1)), "the sums are wrong"
    for path in paths:
        path.unlink()
    folder.rmdir()
    name = f"The whole command on a folder of {len(stack):,} TIFF frames of {SIDE} x {SIDE}"
    return Figure(name, context.daemon.device, time, "ms", "tifffile.imread", limit, 1.0)


def part_of_file(context: Context, count: int, packed: bool, result: Path) -> tuple[float, float]:
    """The time in ms and the peak memory in MiB."""
    stack, path = frames(count), context.folder / "stack"
    with gzip.open(path, "wb", compresslevel=0) if packed else path.open("wb") as file:
        np.save(file, stack)
    words = ["sum", f"{path}[::-2, 8:-8, ::2]", "--stripes", "1", "-o", str(result)]
    (time,) = rounds_ms(FEWEST_ROUNDS, rowpipe(context, *words), remove=result)
    assert np.array_equal(np.load(result), stack[::-2, 8:-8, ::2].sum(-1)), "the sums are wrong"
    command = [str(BUILD / "rowpipe"), "run", *words, "--connect", context.daemon.address]
    watched = [sys.executable, "-S", "-c", PRINT_PEAK_KIB, *command]
    report = subprocess.check_output(watched, env=environment(), stderr=subprocess.DEVNULL)
    path.unlink()
    return time, int(report.split()[-1]) / 1024


def growth(context: Context, packed: bool, result: Path) -> Iterator[Figure]:
    most = frame_count(context)
    small, large = (part_of_file(context, count, packed, result) for count in (most // GROWTH, most))
    name, device = f"[::-2, 8:-8, ::2] of {most:,} frames in a .npy{'.gz' * packed}", context.daemon.device
    yield Figure(name, device, large[0], "ms", f"{GROWTH} times that of a tenth", GROWTH * small[0], 1.2)
    yield Figure(f"{name}: peak memory", device, large[1], "MiB", "that of a tenth", small[1], 1.2)


def section(context: Context) -> Iterator[Figure]:
    result = context.folder / "result.npy"
    if importlib.util.find_spec("tifffile") is None:
        print("\nSkipped a folder of frames: tifffile is not installed")
    else:
        with context.attempt("a folder of frames"):
            yield folder_of_frames(context, result)
    for packed in False, True:
        with context.attempt("part of a file"):
            yield from growth(context, packed, result)
