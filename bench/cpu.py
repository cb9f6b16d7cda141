"""The CPU device, beside NumPy and SciPy on the same cores."""

from collections.abc import Iterator
from dataclasses import replace

from bench import hardware
from bench.chains import CHAINS, time_chains
from bench.context import Context
from bench.figure import Figure
from bench.peers import TUNED_NUMPY
from bench.workload import in_shared_memory
from support.programs import Daemon

TARGET_CORES = 2


def line(context: Context) -> Iterator[Figure]:
    available = len(hardware.cores())
    for count in sorted({min(TARGET_CORES, available), available}):
        is_targeted = count <= TARGET_CORES
        with hardware.confined_to(count):
            device, time = in_shared_memory(Daemon(cpu_threads=count), context.line_job)
            limit = context.peer("numpy", "cpu").get(TUNED_NUMPY)
            with_peers = is_targeted and context.device == "cpu"  # where there is a GPU, the peers use that
            peers = context.peers("cpu", "torch", "jax") if with_peers else {}
        target = 1 / 12 if is_targeted else None
        yield Figure(f"Shared memory, {count} cores", device, time, "ms", TUNED_NUMPY, limit, target, peers)


def chains(context: Context) -> Iterator[Figure]:
    count = min(TARGET_CORES, len(hardware.cores()))
    with hardware.confined_to(count):
        figures = time_chains(context, Daemon(cpu_threads=count), CHAINS)
        limits = context.chain_peer("numpy", figures)
    for name, figure in figures.items():
        title, target = f"{figure.name}, {count} cores", 2.0 if name == "matmul" else 1.0
        yield replace(figure, name=title, limit_name=TUNED_NUMPY, limit=limits.get(name), target=target)
