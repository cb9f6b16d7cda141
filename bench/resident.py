"""The line job on an array that is already on the GPU, beside a bare launch on another process's behalf.

Two processes take turns on a GPU, and a change of turn takes time. So each way is timed twice: with nothing between
jobs, and after a small kernel of the caller's, as in a program that works on the array too. Both ends of the
bare launch sleep on their socket, where rowpipe's poll for a while.

`python -m bench.resident ADDRESS MATRIX.raw FOLDER` times each way, leaves its result in FOLDER/WAY.raw, and prints the
times as JSON.
"""

import contextlib
import importlib.util
import json
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import rowpipe
from bench import peers
from bench.context import Context, json_from
from bench.figure import Figure
from bench.timing import medians_ms
from support import library
from support.cases import LINE_JOB
from support.programs import BUILD

OURS, BARE, OWN = "rowpipe", "a bare launch for another process", "CuPy in process"
ALONE, BETWEEN = "A CuPy array", "A CuPy array, after a kernel of the caller's"


@contextlib.contextmanager
def bare_launch(cupy: Any, rows: Any) -> Iterator[Callable[[], Any]]:
    result = cupy.zeros((len(rows), 3), np.float32)
    ours, theirs = socket.socketpair()
    with theirs, subprocess.Popen([BUILD / "bare-launch"], stdin=theirs.fileno()), ours:
        theirs.close()
        for memory in (rows.data, result.data):
            handle = cupy.cuda.runtime.ipcGetMemHandle(memory.mem.ptr)
            ours.sendall(struct.pack("64sQ", handle, memory.ptr - memory.mem.ptr))
        wait = cupy.cuda.get_current_stream().synchronize

        def launch() -> Any:
            wait()
            ours.send(b".")
            if not ours.recv(1):
                raise RuntimeError("bare-launch has ended")
            return result

        yield launch


def through_the_library(cupy: Any, connection: library.Connection, rows: Any) -> Callable[[], Any]:
    """One call of rowpipe_run, with its arguments made beforehand."""
    result = cupy.zeros((len(rows), 3), np.float32)
    run = connection.prepared_on_gpu(
        LINE_JOB, library.describe(rows.shape, rows.dtype, data=rows.data.ptr), result.data.ptr, result.nbytes
    )

    def call() -> Any:
        run()
        return result

    return call


def main(address: str, matrix_file: str, folder: str) -> None:
    import cupy

    matrix = np.fromfile(matrix_file, np.float32).reshape(-1, peers.LENGTH)
    rows, counter = cupy.asarray(matrix), cupy.zeros(1)
    with rowpipe.connect(address) as pipe, library.Connection(address) as connection, bare_launch(cupy, rows) as bare:
        out = cupy.zeros((len(rows), 3), np.float32)
        ways: dict[str, Callable[[], Any]] = {
            OURS: lambda: pipe.run(LINE_JOB, rows),
            BARE: bare,
            "rowpipe, with out=": lambda: pipe.run(LINE_JOB, rows, out=out),
            "rowpipe, from C": through_the_library(cupy, connection, rows),
            OWN: peers.cupy_ways(matrix, "cuda")[f"CuPy{peers.RESIDENT}"],
        }
        times: dict[str, dict[str, float]] = {ALONE: {}, BETWEEN: {}}
        # One at a time: taken in turn, each would pay for a change of turn on the GPU.
        for way, call in ways.items():
            (times[ALONE][way],) = medians_ms(call)
            (times[BETWEEN][way],) = medians_ms(lambda call=call: (counter.__iadd__(1), call()))  # type: ignore[misc]
            call().fill(0)
            call().get().tofile(Path(folder, f"{way}.raw"))
    print(json.dumps(times))


def section(context: Context) -> Iterator[Figure]:
    if importlib.util.find_spec("cupy") is None:
        print("\nSkipped arrays on the GPU: CuPy is not installed")
        return
    daemon = context.daemon
    times = json_from(sys.executable, "-m", "bench.resident", daemon.address, context.matrix_file, context.folder)
    for way in times[ALONE]:
        context.line_job.check(np.fromfile(context.folder / f"{way}.raw", np.float32).reshape(-1, 3))
    for name, ways in times.items():
        others = {way: 1e3 * time for way, time in ways.items()}
        ours, bare, own = others.pop(OURS), others.pop(BARE), others.pop(OWN)
        yield Figure(name, daemon.device, ours, "us", BARE, bare, 1.3, others)
        yield Figure(name, daemon.device, ours, "us", OWN, own, 1.0)


if __name__ == "__main__":
    main(*sys.argv[1:])
