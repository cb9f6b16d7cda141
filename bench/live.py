"""Live input, and a long recording."""

import math
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.io.wavfile
import scipy.signal

import rowpipe
from bench import files, hardware
from bench.context import Context
from bench.figure import Figure, amount
from bench.timing import medians_ms, seconds
from bench.workload import FULL_ROWS, LENGTH, Array, line_job
from support.programs import BUILD, Daemon, environment

ITEM_ROWS = 128  # 64 KiB
ITEMS, WARM_UP_ITEMS, ITEM_INTERVAL_S = 1000, 50, 0.001
FULL_RATE_REPEATS = 4  # so that opening the stream, which happens once, counts for little
RATE, RECORDING_S, WINDOW = 48_000, 1800, 4096


def latency(context: Context) -> Figure:
    """Through the command's pipes, with a pause before each item in which every thread goes to sleep."""
    workload, daemon = line_job(ITEM_ROWS), context.daemon
    item = workload.input().tobytes()
    flags = "--shape", f"Nx{ITEM_ROWS}x{LENGTH}", "--dtype", "f32", "-o", "-.raw", "--connect", daemon.address
    command = BUILD / "rowpipe", "run", workload.expected.chain, "-", *flags
    times, results = [], set()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment()) as process:
        assert process.stdin and process.stdout
        for _ in range(WARM_UP_ITEMS + ITEMS * context.rows // FULL_ROWS + 1):
            time.sleep(ITEM_INTERVAL_S)
            began = time.perf_counter()
            process.stdin.write(item)
            process.stdin.flush()
            result = process.stdout.read(4 * math.prod(workload.result_shape))
            times.append(1e3 * (time.perf_counter() - began))
            results.add(result)
    for result in results:
        workload.check(np.frombuffer(result, np.float32).reshape(workload.result_shape))
    median, slowest = np.percentile(times[WARM_UP_ITEMS:], [50, 99])
    name = "A live item of 64 KiB, from pipe to pipe, p99"
    return Figure(
        name, daemon.device, slowest, "ms", "the target", 2.0, 1.0, notes=(f"Median {amount(median, 'ms')}.",)
    )


def full_rate_command(context: Context) -> Figure:
    """Both read the same file, since no pipe could feed either at its full rate."""
    workload, daemon = context.line_job.times(FULL_RATE_REPEATS), context.daemon
    source = context.folder / "live.raw"
    workload.input().tofile(source)

    def run(rows: object) -> None:
        flags = "--shape", f"{rows}x{LENGTH}", "--dtype", "f32", "-o", context.folder / f"{rows}.raw"
        (context.folder / f"{rows}.raw").unlink(missing_ok=True)  # replacing it would wait for the disk
        files.rowpipe(daemon, workload.expected.chain, source, *flags)

    rows = workload.result_shape[0]
    live_ms, one_job_ms = medians_ms(lambda: run("N"), lambda: run(rows))
    for name in "N", rows:
        workload.check(np.fromfile(context.folder / f"{name}.raw", np.float32).reshape(workload.result_shape))
    source.unlink()
    return Figure(
        "A live stream at full rate, by the command", daemon.device, live_ms, "ms", "one job", one_job_ms, 1.25
    )


def stream_figure(context: Context, name: str, as_items: Callable[[Array], Iterable[Array]]) -> Figure:
    workload, daemon = context.line_job.times(FULL_RATE_REPEATS), context.daemon
    chain, array = workload.expected.chain, workload.input()
    frames = array.reshape(-1, np.gcd(len(array), 1000), LENGTH)
    with rowpipe.connect(daemon.address) as pipe:

        def stream() -> list[rowpipe.Result]:
            return list(pipe.stream(chain, as_items(frames)))

        workload.check(np.concatenate(stream()))
        workload.check(pipe.run(chain, array))
        live_ms, one_job_ms = medians_ms(stream, lambda: pipe.run(chain, array))
    name = f"{name}, on items of {frames[0].nbytes // 1024} KiB"
    return Figure(name, daemon.device, live_ms, "ms", "one job", one_job_ms, 1.25)


def full_rate_python(context: Context) -> Figure:
    return stream_figure(context, "pipe.stream at full rate", lambda frames: frames)


def full_rate_iterator(context: Context) -> Figure:
    """An iterator may reuse its buffer, so each item is copied before the next is drawn."""
    return stream_figure(context, "pipe.stream from an iterator", iter)


def section(context: Context) -> Iterator[Figure]:
    for figure in latency, full_rate_command, full_rate_python, full_rate_iterator:
        with context.attempt(figure.__name__):
            yield figure(context)


def scipy_welch(path: Path) -> Array:
    rate, sound = scipy.io.wavfile.read(path)
    density: Array = scipy.signal.welch(sound.T, rate, nperseg=WINDOW)[1]
    return density


def recording(context: Context) -> Iterator[Figure]:
    """The command's time includes its start. SciPy's is spared that, and its imports."""
    duration_s = max(RECORDING_S * context.rows // FULL_ROWS, 1)
    second = np.random.default_rng(0).integers(-3000, 3000, (RATE, 2), np.int16)
    path, result = context.folder / "sound.wav", context.folder / "density.npy"
    scipy.io.wavfile.write(path, RATE, np.tile(second, (duration_s, 1)))

    count = min(files.TARGET_CORES, len(hardware.cores()))
    with hardware.confined_to(count), Daemon(cpu_threads=count) as daemon:
        arguments = f"welch {WINDOW}", path, "--coords", "-o", result
        (ours,) = medians_ms(lambda: files.rowpipe(daemon, *arguments))
        densities: list[Array] = []
        theirs = 1e3 * seconds(lambda: densities.append(scipy_welch(path)))  # once, since it takes many seconds
    path.unlink()
    np.testing.assert_allclose(np.load(result), densities[0], rtol=1e-4, equal_nan=False)
    name = f"welch {WINDOW} on {duration_s} s of stereo, from a WAV file"
    yield Figure(name, daemon.device, ours, "ms", "SciPy", theirs, 1 / 5)
