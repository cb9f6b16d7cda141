"""The other chains that have a speed target, each on the line job's number of bytes."""

from collections.abc import Callable, Iterable

import numpy as np

from bench.context import Context
from bench.figure import Figure
from bench.workload import LENGTH, Array, Job, Workload, checked_ms, repeated
from support.cases import LINE_JOB
from support.library import Connection
from support.programs import Daemon
from support.signals import fringes, noise

LONG_LENGTH = 750  # no power of two, so the fused kernel cannot take it
TABLE_ENDS, TABLE_ENTRIES = (-4, 4), 1024
PASS_BAND = 0.1, 0.3


def noise_block(rows: int) -> Array:
    """Its first row is zeros, so that a stencil cannot tell the next repeat from the array's end."""
    block: Array = noise((rows, LENGTH)).copy()
    block[0] = 0
    return block


def on_noise(chain: str, **operands: Array) -> Callable[[int], Workload]:
    return lambda rows: repeated(chain, chain, rows, noise_block, **operands)


def long_line_job(rows: int) -> Workload:
    name, long_rows = f"The line job in rows of {LONG_LENGTH}", max(1, rows * LENGTH // LONG_LENGTH)
    return repeated(name, LINE_JOB, long_rows, lambda count: fringes(count, LONG_LENGTH))


TABLE = np.tanh(np.linspace(*TABLE_ENDS, TABLE_ENTRIES, dtype=np.float32))
MATRIX = noise((LENGTH, LENGTH), seed=1)

# Each makes its workload for a number of rows of 128.
CHAINS: dict[str, Callable[[int], Workload]] = {
    "add": on_noise("add 5"),
    "stencil": on_noise("stencil 1,1"),
    "lut": on_noise("lut @table low={} high={}".format(*TABLE_ENDS), table=TABLE),
    "map": on_noise("map 2*sin(x) + x^2/(1 + col)"),
    "matmul": on_noise("matmul @matrix", matrix=MATRIX),
    "filter": on_noise("rfft | keep {}:{} | irfft".format(*PASS_BAND)),
    "line750": long_line_job,
}


def time_chains(context: Context, daemon: Daemon, names: Iterable[str]) -> dict[str, Figure]:
    """In shared memory. A chain that fails has no figure, and the daemon is stopped before any peer runs."""
    figures = {}
    with daemon:
        for name in names:
            with context.attempt(name), Connection(daemon.address) as pipe:
                workload = CHAINS[name](context.rows)
                figures[name] = Figure(workload.name, daemon.device, checked_ms(Job(pipe, workload, shared=True))[0])
    return figures
