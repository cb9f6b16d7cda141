"""The Python package, beside the C client and beside libraries that run in the caller's own process."""

import statistics
import time
from collections.abc import Callable, Iterator

import rowpipe
from bench.context import Context, json_from
from bench.figure import Figure
from bench.timing import medians_ms, seconds
from bench.workload import FULL_ROWS, LENGTH, Workload
from support.cases import LINE_JOB
from support.programs import BUILD, Daemon

TURNS, TURN_S = 5, 0.12
PINNED = "PyTorch, pinned"


def c_client_ms(daemon: Daemon, rows: int, duration: float) -> float:
    job = LINE_JOB, "--shape", f"{rows}x{LENGTH}", "--transport", "shm", "--connect", daemon.address
    outcome = json_from(BUILD / "rowpipe", "load", *job, "--seconds", duration, "--json")
    return float(outcome["p50_ms"])


def median_ms(call: Callable[[], object], duration: float) -> float:
    times, end = [seconds(call)], time.perf_counter() + duration
    while time.perf_counter() < end:
        times.append(seconds(call))
    return 1e3 * statistics.median(times)


def check(workload: Workload, call: Callable[[], rowpipe.Result]) -> None:
    """Twice, so that the second result lands on a spoilt one, and must be written afresh."""
    for _ in range(2):
        result = call()
        workload.check(result)
        result.fill(float("nan"))
        del result


def section(context: Context) -> Iterator[Figure]:
    workload, on_gpu = context.line_job, context.device == "cuda"
    turns, duration = (TURNS, TURN_S) if context.rows == FULL_ROWS else (1, 0.02)
    daemon = context.daemon
    with rowpipe.connect(daemon.address) as pipe:
        shared, ordinary = workload.input(pipe.empty), workload.input()

        def from_shared() -> rowpipe.Result:
            return pipe.run(LINE_JOB, shared)

        def from_ordinary() -> rowpipe.Result:
            return pipe.run(LINE_JOB, ordinary)

        check(workload, from_shared)
        both = [(median_ms(from_shared, duration), c_client_ms(daemon, context.rows, duration)) for _ in range(turns)]
        shared_ms, c_ms = map(statistics.median, zip(*both, strict=True))
        (ordinary_ms,) = medians_ms(from_ordinary)
        check(workload, from_ordinary)

    name = "Python, an array from pipe.empty"
    yield Figure(name, daemon.device, shared_ms, "ms", "the C client", c_ms, 1.05 if on_gpu else None)
    peers = context.gpu_peers if on_gpu else {}
    if PINNED in peers:
        yield Figure(name, daemon.device, shared_ms, "ms", PINNED, peers[PINNED], 1.0)

    name = "Python, an ordinary array"
    rivals = {way: peers[way] for way in ("PyTorch", "CuPy") if way in peers}
    if rivals:
        best = min(rivals, key=rivals.__getitem__)
        yield Figure(name, daemon.device, ordinary_ms, "ms", best, rivals.pop(best), 0.5, rivals)
    else:
        yield Figure(name, daemon.device, ordinary_ms, "ms", "an array from pipe.empty", shared_ms)
