"""An ordinary array, striped over several sockets, beside as many bare ones and beside a gRPC service."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench import bare_socket, hardware
from bench.context import Context, json_from
from bench.figure import Figure
from bench.timing import medians_ms
from bench.workload import Job, checked_ms
from support.library import Connection

GRPC = "a gRPC service around CuPy"
SWEEP = 0.5, 0.75, 1.5  # times the usual number of stripes


@contextlib.contextmanager
def bare_sockets(transport: str, job: Job, count: int) -> Iterator[Callable[[], object]]:
    """Gives a function that sends the job's bytes in equal shares, each from a thread to a process of its own."""
    with contextlib.ExitStack() as stack:
        trips = [
            stack.enter_context(bare_socket.exchange(transport, share.data.cast("B"), job.result.nbytes // count))
            for share in np.array_split(job.input, count)
        ]
        threads = stack.enter_context(ThreadPoolExecutor(count))
        yield lambda: list(threads.map(lambda trip: trip(), trips))


def swept(context: Context, address: str, usual: int) -> str:
    times = []
    for count in sorted({round(usual * factor) for factor in SWEEP} - {usual}):
        with Connection(address, stripes=count) as pipe:
            times.append(f"{count}: {checked_ms(Job(pipe, context.line_job, shared=False))[0]:.3g} ms")
    return f"with other numbers of stripes, {', '.join(times)}"


def grpc_ms(context: Context) -> float | None:
    if missing := [module for module in ("grpc", "cupy") if importlib.util.find_spec(module) is None]:
        print(f"\nSkipped the comparison with {GRPC}: {' and '.join(missing)} not installed")
        return None
    result = context.folder / "grpc.raw"
    time: float = json_from(sys.executable, "-m", "bench.grpc_peer", context.matrix_file, result)
    context.line_job.check(np.fromfile(result, np.float32).reshape(-1, 3))
    return time


def section(context: Context) -> Iterator[Figure]:
    count = min(max(len(hardware.cores()) // 2, 2), 8)  # as the library chooses, but never one
    target = 1.3 if context.device == "cuda" else None  # a CPU that computes has less time for copying
    daemon = context.daemon
    for name, address in (("Unix", daemon.address), ("TCP", daemon.tcp_address)):
        with Connection(address, stripes=count) as pipe:
            job = Job(pipe, context.line_job, shared=False)
            with bare_sockets(name.lower(), job, count) as round_trip:
                time, limit = medians_ms(job, round_trip)
            job.check()
        title, notes = f"Striped over {count} {name} sockets", (swept(context, address, count),)
        yield Figure(title, daemon.device, time, "ms", "as many bare sockets", limit, target, notes=notes)
    if context.device == "cuda" and context.with_peers and (peer := grpc_ms(context)):
        yield Figure(title, daemon.device, time, "ms", GRPC, peer, 1 / 20)
