"""Rows too large for the pool: their speed, small jobs' latency beside them, and the daemon's memory."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.context import Context
from bench.figure import Figure
from bench.service import SMALL_ROWS, check_against_reference, latencies, load, repeating
from bench.timing import medians_ms
from bench.workload import FULL_ROWS
from support.library import Connection
from support.programs import Daemon

SOUND_SAMPLES = 600 * 48_000  # ten minutes
SENDERS = 6
ROWS_AT_ONCE = 2  # that the overflow has room for
UNMAPPING_S = 0.1


def own_mib(daemon: Daemon) -> float:
    time.sleep(0.005)
    return daemon.memory_bytes("RssAnon") / 2**20


def section(context: Context) -> Iterator[Figure]:
    length = SOUND_SAMPLES * context.rows // FULL_ROWS
    row = np.random.default_rng(0).random(length, np.float32)
    mean = row.mean(dtype=np.float64)
    name = f"a row of {length:,} float32"

    def run(pipe: Connection, samples: np.ndarray = row) -> None:
        np.testing.assert_allclose(pipe.run("mean", samples).data, mean, rtol=1e-5)

    with Connection(context.daemon.address) as pipe:
        shared = pipe.empty(row.shape, row.dtype)
        shared[:] = row
        ours, theirs = medians_ms(lambda: run(pipe, shared), row.mean)
    yield Figure(f"mean of {name}, in shared memory", context.daemon.device, ours, "ms", "NumPy", theirs)

    overflow = ROWS_AT_ONCE * (row.nbytes + 2**16)
    with context.start_daemon("--set", f"engine.overflow={overflow}B") as daemon:
        check_against_reference(daemon, SMALL_ROWS)
        alone = load(context, daemon, SMALL_ROWS)
        idle_mib = own_mib(daemon)

        def send(_: int) -> None:
            with Connection(daemon.address) as pipe:
                run(pipe)

        with ThreadPoolExecutor(SENDERS) as threads:

            def peak_mib(senders: int) -> float:
                with repeating(lambda: own_mib(daemon)) as sizes:
                    for _ in range(2):
                        list(threads.map(send, range(senders)))
                return float(max(idle_mib, *sizes))

            few_mib, many_mib = peak_mib(ROWS_AT_ONCE), peak_mib(SENDERS)
        with repeating(lambda: send(0)):
            beside = load(context, daemon, SMALL_ROWS)
        time.sleep(UNMAPPING_S)
        after_mib = own_mib(daemon)

    device, notes = daemon.device, (f"Alone: {latencies(alone)}", f"Beside it: {latencies(beside)}")
    title = f"A job of {SMALL_ROWS} rows while {name} is sent over and over, p50"
    yield Figure(title, device, beside["p50_ms"], "ms", "alone", alone["p50_ms"], 3, notes=notes)
    title = f"The daemon's memory with {SENDERS} senders of such rows, and an overflow for {ROWS_AT_ONCE}"
    yield Figure(title, device, many_mib, "MiB", f"with {ROWS_AT_ONCE} senders", few_mib, 1.1)
    title = "What the daemon's memory has grown by afterwards"
    yield Figure(title, device, after_mib - idle_mib, "MiB", "one such row", row.nbytes / 2**20, 0.25)
