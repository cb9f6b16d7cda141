"""The Python package, beside the C client and beside libraries that run in the caller's own process."""

from collections.abc import Callable, Iterator

import rowpipe
from bench.context import Context
from bench.figure import Figure
from bench.timing import Median, medians_ms
from bench.workload import Job, Workload
from support.cases import LINE_JOB
from support.library import Connection

TURNS = 5
PINNED = "PyTorch, pinned"


def check(workload: Workload, call: Callable[[], rowpipe.Result]) -> None:
    """Twice, so that the second result lands on a spoilt one, and must be written afresh."""
    for _ in range(2):
        result = call()
        workload.check(result)
        result.fill(float("nan"))
        del result


def section(context: Context) -> Iterator[Figure]:
    """The C library is called with its arguments made beforehand. The two alternate, since a bus's speed drifts."""
    workload, on_gpu = context.line_job, context.device == "cuda"
    daemon = context.daemon
    with rowpipe.connect(daemon.address) as pipe, Connection(daemon.address) as connection:
        from_c = Job(connection, workload, shared=True)
        shared, ordinary = workload.input(pipe.empty), workload.input()

        def from_shared() -> rowpipe.Result:
            return pipe.run(LINE_JOB, shared)

        def from_ordinary() -> rowpipe.Result:
            return pipe.run(LINE_JOB, ordinary)

        check(workload, from_shared)
        both = [medians_ms(from_shared, from_c) for _ in range(TURNS)]
        from_c.check()
        shared_ms, c_ms = map(Median.of, zip(*both, strict=True))
        (ordinary_ms,) = medians_ms(from_ordinary)
        check(workload, from_ordinary)

    name = "Python, an array from pipe.empty"
    yield Figure(name, daemon.device, shared_ms, "ms", "the C library", c_ms, 1.05 if on_gpu else None)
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
