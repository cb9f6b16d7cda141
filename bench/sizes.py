"""The line job's time against its size, from one row to 10 GB, all called from Python and from host to host.

`python -m bench.sizes MODULE cpu|cuda MOST_ROWS` times and checks each way of using a library, and prints JSON: for
each way, its time in ms at each size that it reached.
"""

import contextlib
import functools
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import rowpipe
from bench import hardware, peers
from bench.context import Context
from bench.figure import Figure, amount
from bench.peer_process import PeerProcess, await_start
from bench.timing import medians_ms
from bench.workload import FULL_ROWS, LENGTH, Array, Workload
from support.accuracy import Expected
from support.cases import LINE_JOB
from support.signals import fringes

SHARED, ORDINARY = "rowpipe, shared memory", "rowpipe, an ordinary array"
ROW_BYTES, BLOCK_ROWS = 4 * LENGTH, 1024
MOST_BYTES = {"cuda": 10**10, "cpu": 10**9}
SLOW_MS = 50  # a way that takes longer goes no further, but for shared memory

Curves = dict[str, list[float]]


def ladder(most_rows: int) -> list[int]:
    """Powers of four, and then the most."""
    return [4**power for power in range(32) if 2 * 4**power <= most_rows] + [most_rows]


def most_rows(context: Context) -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    most = min(MOST_BYTES[context.device] * context.rows // FULL_ROWS, memory // 4)
    return BLOCK_ROWS * -(-most // (BLOCK_ROWS * ROW_BYTES))


@functools.cache
def workload(rows: int) -> Workload:
    if rows > BLOCK_ROWS:
        return workload(BLOCK_ROWS).times(rows // BLOCK_ROWS)
    block = fringes(BLOCK_ROWS, LENGTH)[:rows]
    return Workload("the line job", block, Expected(LINE_JOB, block), 1)


def filled(array: Array) -> Array:
    """On all cores, since the first touch of each page is slow. Any size's input is the start of this."""
    block = workload(min(len(array), BLOCK_ROWS)).block
    with ThreadPoolExecutor(count := len(hardware.cores())) as threads:
        shares = np.array_split(array.reshape(-1, *block.shape), count)
        list(threads.map(lambda share: np.copyto(share, block), shares))
    return array


def checked_ms(rows: int, call: Callable[[], Any]) -> float:
    (time,) = medians_ms(call)
    workload(rows).check(peers.on_host(call()))
    return time


def climb(sizes: list[int], ways_on: Callable[[Array], peers.Ways]) -> Curves:
    """Takes each way through ordinary arrays of these sizes, until it gets slow."""
    curves: Curves = {}
    slow: set[str] = set()
    for rows in sizes:
        ways = ways_on(filled(np.empty((rows, LENGTH), np.float32)))
        for way in (way for way in ways if way not in slow and not way.endswith(peers.RESIDENT)):
            curves.setdefault(way, []).append(checked_ms(rows, ways[way]))
        slow = {way for way, times in curves.items() if times[-1] > SLOW_MS}
        if len(slow) == len(curves):
            break
    return curves


def in_shared_memory(pipe: rowpipe.Pipe, matrix: Array, sizes: list[int]) -> list[float]:
    times, results = [], pipe.empty((len(matrix), 3), np.float32)
    for rows in sizes:
        results[:rows] = np.nan
        times.append(checked_ms(rows, functools.partial(pipe.run, LINE_JOB, matrix[:rows], out=results[:rows])))
    return times


def table(sizes: list[int], curves: Curves) -> Iterator[str]:
    yield f"{'Rows':>10}" + "".join(f"  {way:>10}" for way in curves)
    for step, rows in enumerate(sizes):
        cells = ((amount(times[step], "ms") if step < len(times) else "", way) for way, times in curves.items())
        yield (f"{rows:>10,}" + "".join(f"  {cell:>{max(10, len(way))}}" for cell, way in cells)).rstrip()


def section(context: Context) -> Iterator[Figure]:
    sizes = ladder(most_rows(context))
    wanted = (("cupy", "torch", "numpy") if context.device == "cuda" else ("numpy",)) if context.with_peers else ()
    with contextlib.ExitStack() as stack:
        rivals = {
            module: stack.enter_context(PeerProcess("bench.sizes", module, context.device, sizes[-1]))
            for module in wanted
            if importlib.util.find_spec(module)
        }
        with rowpipe.connect(context.daemon.address) as pipe:
            matrix = filled(pipe.empty((sizes[-1], LENGTH), np.float32))
            for rival in rivals.values():
                rival.await_readiness()
            curves = climb(sizes, lambda array: {ORDINARY: functools.partial(pipe.run, LINE_JOB, array)})
            curves = {SHARED: in_shared_memory(pipe, matrix, sizes), **curves}
            for module, rival in rivals.items():
                with context.attempt(f"sizes in {module}"):
                    curves |= rival.answer()
    name = f"The line job in shared memory on {sizes[-1] * ROW_BYTES / 1e9:.3g} GB, and on less"
    data = {"bytes": [rows * ROW_BYTES for rows in sizes], "ms": curves}
    yield Figure(name, context.daemon.device, curves[SHARED][-1], notes=tuple(table(sizes, curves)), data=data)


def main(module: str, device: str, most: str) -> None:
    ways_on = functools.partial(peers.WAYS[module], device=device)
    for call in ways_on(workload(BLOCK_ROWS).input()).values():
        call()
    await_start()
    print(json.dumps(climb(ladder(int(most)), ways_on)))


if __name__ == "__main__":
    main(*sys.argv[1:])
