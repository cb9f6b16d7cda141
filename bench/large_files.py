"""The whole command on files in the page cache, beside what it costs only to read or to copy them."""

import importlib
import importlib.util
import math
import os
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench.context import Context
from bench.figure import Figure, amount
from bench.files import save_hdf5
from bench.timing import FEWEST_ROUNDS, ONCE, Median, seconds
from bench.workload import DISTINCT_ROWS, LENGTH, Array, Workload
from support.accuracy import Expected
from support.cases import LINE_JOB
from support.programs import BUILD, TIMEOUT_S, environment
from support.signals import fringes

GROWTH = 50  # the main job's matrix, to 4 GB
READERS, BLOCK_BYTES = 8, 1 << 20
SMALL_TARGET_MS, SMALL_ROUNDS, COPY_ROUNDS = 25, 21, 3

STACK_FORMATS: dict[str, tuple[str, str, Callable[[Any, Path, Array], object]]] = {
    ".npy": ("npy", "numpy", lambda numpy, path, stack: numpy.save(path, stack)),
    "TIFF": ("tif", "tifffile", lambda tifffile, path, stack: tifffile.imwrite(path, stack, photometric="minisblack")),
    "HDF5": ("h5", "h5py", save_hdf5),
}


def program(*words: object) -> Callable[[], object]:
    """With no timeout, since Python would then poll for the program's end."""
    command, variables = [str(word) for word in words], environment()

    def run() -> None:
        done = subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr.strip() or f"{command[0]} exited with {done.returncode}")

    return run


def rowpipe(context: Context, chain: str, *words: object) -> Callable[[], object]:
    address = context.daemon.address
    return program(BUILD / "rowpipe", "run", chain, *words, "--connect", address, "--deadline", TIMEOUT_S)


def only_read(path: Path) -> None:
    """Each thread takes a part of the file through one buffer, which stays in its core's cache."""
    blocks = range(0, path.stat().st_size, BLOCK_BYTES)
    share = math.ceil(len(blocks) / READERS)

    def read(thread: int) -> int:
        buffer = bytearray(BLOCK_BYTES)
        with path.open("rb", buffering=0) as file:
            return sum(os.preadv(file.fileno(), [buffer], at) for at in blocks[thread * share : (thread + 1) * share])

    with ThreadPoolExecutor(READERS) as threads:
        assert sum(threads.map(read, range(READERS))) == blocks.stop


def rounds_ms(count: int, *calls: Callable[[], object], remove: Path | None = None) -> list[float]:
    """Medians, of the calls in turn. The output is removed before each, so the last call's is left."""

    def timed(call: Callable[[], object]) -> float:
        if remove:
            remove.unlink(missing_ok=True)
        return 1e3 * seconds(call)

    rounds = [[timed(call) for call in calls] for _ in range(1 if ONCE in os.environ else count)]
    return [Median.of(times) for times in zip(*rounds, strict=True)]


def figure(context: Context, name: str, path: Path, time: float, *limit: Any, **others: Any) -> Figure:
    """The limit is a name, a time and a target, which is set only for a GPU's host."""
    limit_name, limit_ms, target = limit
    name = f"{name}, {path.stat().st_size / 1e6:,.0f} MB"
    target = target if context.device == "cuda" else None
    return Figure(name, context.daemon.device, time, "ms", limit_name, limit_ms, target, **others)


def whole_command(context: Context, matrix: Path, result: Path) -> Figure:
    command = rowpipe(context, LINE_JOB, matrix, "-o", result)
    start, time = rounds_ms(SMALL_ROUNDS, program(BUILD / "rowpipe", "--version"), command, remove=result)
    context.line_job.check(np.load(result))
    (replacing,) = rounds_ms(SMALL_ROUNDS, command)
    context.line_job.check(np.load(result))
    notes = (
        f"Starting the program takes {amount(start, 'ms')} of that.",
        f"Over an older output, which is replaced only once the new one is on disk: {amount(replacing, 'ms')}.",
    )
    return figure(context, "The whole command on a .npy", matrix, time, "its target", SMALL_TARGET_MS, 1.0, notes=notes)


def beside_reading(context: Context, name: str, workload: Workload, path: Path, result: Path, target: float) -> Figure:
    command = rowpipe(context, workload.expected.chain, path, "--axis", workload.expected.axis, "-o", result)
    limit, time = rounds_ms(FEWEST_ROUNDS, lambda: only_read(path), command, remove=result)
    workload.check(np.load(result).reshape(workload.result_shape))
    return figure(context, name, path, time, f"{READERS} threads that only read it", limit, target)


def beside_copying(context: Context, block: Array, matrix: Path, result: Path) -> Figure:
    copy = program("cp", "--reflink=never", matrix, result)
    limit, time = rounds_ms(COPY_ROUNDS, copy, rowpipe(context, "add 5", matrix, "-o", result), remove=result)
    sums, expected = np.load(result, mmap_mode="r"), block + np.float32(5)
    assert sums.shape == np.load(matrix, mmap_mode="r").shape, f"the result is {sums.shape}"
    assert all(np.array_equal(part, expected) for part in sums.reshape(-1, *block.shape)), "the sums are wrong"
    return figure(context, "add 5, from .npy to .npy", matrix, time, "cp", limit, 1.2)


def stacks(context: Context, result: Path) -> Iterator[Figure]:
    width = math.gcd(context.rows, DISTINCT_ROWS)
    block = fringes(width, LENGTH, "u2").T.copy()
    workload = Workload("a stack", block, Expected(LINE_JOB, block, axis=0), 2 * GROWTH * context.rows // width)
    stack = workload.input().reshape(LENGTH, -1, width)
    for name, (extension, module, save) in STACK_FORMATS.items():
        if importlib.util.find_spec(module) is None:
            print(f"\nSkipped {name}: {module} is not installed")
            continue
        path = context.folder / f"stack.{extension}"
        with context.attempt(f"a stack as {name}"):
            save(importlib.import_module(module), path, stack)
            title = f"The line job on a uint16 stack along axis 0, as {name}"
            yield beside_reading(context, title, workload, path, result, 3)
        path.unlink(missing_ok=True)


def planes(context: Context, result: Path) -> Iterator[Figure]:
    """A radar's (frames, chirps, antennas, samples): the same maxima, by rows and by planes."""
    path = context.folder / "chirps.npy"
    frame = fringes(128 * 8, LENGTH, "f4").reshape(128, 8, LENGTH)
    frames = max(4 * context.rows // (128 * 8), 1)
    np.save(path, np.broadcast_to(frame, (frames, *frame.shape)))
    by_rows = rowpipe(context, "max", path, "-o", result)
    for axes, title in ("2,3", "neighbours"), ("1,3", "apart"):
        by_planes = rowpipe(context, "max", path, "--axis", axes, "-o", result)
        limit, time = rounds_ms(FEWEST_ROUNDS, by_rows, by_planes, remove=result)
        assert np.array_equal(np.load(result), np.broadcast_to(frame.max(-1), (frames, 128, 8))), "wrong maxima"
        yield figure(context, f"max on planes whose axes are {title}", path, time, "the same by rows", limit, None)
    path.unlink()


def section(context: Context) -> Iterator[Figure]:
    matrix, result = context.folder / "matrix.npy", context.folder / "result.npy"
    with context.attempt("the whole command"):
        np.save(matrix, context.line_job.input())
        yield whole_command(context, matrix, result)
    with context.attempt("a large .npy"):
        large = context.line_job.times(GROWTH)
        matrix.unlink()  # a file that is written over goes to disk at once, which would disturb the timing
        np.save(matrix, large.input())
        yield beside_reading(context, "The line job on a .npy", large, matrix, result, 2)
        yield beside_copying(context, large.block, matrix, result)
    matrix.unlink(missing_ok=True)
    yield from stacks(context, result)
    with context.attempt("planes"):
        yield from planes(context, result)
    result.unlink(missing_ok=True)
