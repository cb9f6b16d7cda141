"""The chains of chains.py as a careful user of NumPy or CuPy would write them, from host memory to host memory.

`python -m bench.chain_peers numpy|cupy ROWS NAME...` times and checks each chain, and prints JSON: for each name, its
time in ms, or why it has none.
"""

import functools
import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft

from bench import hardware, peers
from bench.chains import CHAINS, LONG_LENGTH, MATRIX, PASS_BAND, TABLE, TABLE_ENDS
from bench.timing import medians_ms
from bench.workload import LENGTH, Workload

CACHED_ROWS = 512  # NumPy makes several passes over a block of this many while it is in cache

Compute = Callable[[Any, Any], object]  # of the input, into the result


def computations(xp: Any, rfft: Any, irfft: Any) -> dict[str, Compute]:
    """Whatever does not depend on the input is ready beforehand."""
    table, rises, matrix = (xp.asarray(each) for each in (TABLE, np.diff(TABLE, append=TABLE[-1]), MATRIX))
    by_column = xp.asarray(1 / np.arange(1, LENGTH + 1, dtype=np.float32))
    frequencies = np.fft.rfftfreq(LENGTH)
    passing = xp.asarray(((frequencies >= PASS_BAND[0]) & (frequencies <= PASS_BAND[1])).astype(np.float32))
    fit = xp.asarray(peers.fit_matrix(LONG_LENGTH))
    low, high = TABLE_ENDS

    def stencil(rows: Any, out: Any) -> None:
        xp.add(rows[:-1], rows[1:], out=out[:-1])
        out[-1] = rows[-1]

    def lut(rows: Any, out: Any) -> None:
        """The table is even, so this need not search it as np.interp does."""
        place = rows.clip(low, high)
        place -= low
        place *= (len(TABLE) - 1) / (high - low)
        entry = xp.floor(place)
        place -= entry
        index = entry.astype(np.intp)
        place *= rises.take(index)
        xp.add(place, table.take(index), out=out)

    def map_(rows: Any, out: Any) -> None:
        squares = rows * rows
        squares *= by_column
        xp.sin(rows, out=out)
        out *= 2
        out += squares

    def filter_(rows: Any, out: Any) -> None:
        bins = rfft(rows)
        bins *= passing
        out[...] = irfft(bins)

    def line(rows: Any, out: Any) -> None:
        out[...] = peers.numpy_line_job(rows, fit) if xp is np else peers.line_job(xp, rows, fit)

    return {
        "add": lambda rows, out: xp.add(rows, 5, out=out),
        "stencil": stencil,
        "lut": lut,
        "map": map_,
        "matmul": lambda rows, out: xp.dot(rows, matrix, out=out),
        "filter": filter_,
        "line750": line,
    }


def checked_ms(workload: Workload, call: Callable[[], object], result: Any) -> float:
    result.fill(np.finfo(result.dtype).max)
    time = medians_ms(call)[0]
    workload.check(result)
    return time


def numpy_ms(name: str, workload: Workload) -> float:
    """Where it makes several passes, the faster of the whole array at once and a block at a time."""
    transforms = (functools.partial(each, workers=len(hardware.cores())) for each in (scipy.fft.rfft, scipy.fft.irfft))
    compute = computations(np, *transforms)[name]
    rows, out = workload.input(), np.empty(workload.result_shape, np.float32)

    def by_blocks(count: int) -> None:
        for first in range(0, len(rows), count):
            compute(rows[first : first + count], out[first : first + count])

    counts = [len(rows)] if name in ("add", "stencil", "matmul") else [len(rows), CACHED_ROWS]
    return min(checked_ms(workload, functools.partial(by_blocks, count), out) for count in counts)


def cupy_ms(name: str, workload: Workload) -> float:
    """From pinned memory to pinned memory, with the arrays on the GPU made beforehand."""
    import cupy
    import cupyx

    compute = computations(cupy, cupy.fft.rfft, cupy.fft.irfft)[name]
    rows, out = workload.input(cupyx.empty_pinned), cupyx.empty_pinned(workload.result_shape, np.float32)
    rows_on_gpu, out_on_gpu = cupy.empty(rows.shape, np.float32), cupy.empty(out.shape, np.float32)

    def pinned() -> None:
        rows_on_gpu.set(rows)
        compute(rows_on_gpu, out_on_gpu)
        out_on_gpu.get(out=out)
        cupy.cuda.Device().synchronize()

    return checked_ms(workload, pinned, out)


def main(module: str, rows: str, *names: str) -> None:
    answers: dict[str, float | str] = {}
    for name in names:
        try:
            answers[name] = {"numpy": numpy_ms, "cupy": cupy_ms}[module](name, CHAINS[name](int(rows)))
        except Exception as failure:
            answers[name] = f"{type(failure).__name__}: {failure}"
    print(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
