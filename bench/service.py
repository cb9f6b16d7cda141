"""The daemon as a service: crowded, beside stalled and greedy clients, after a fault, and overloaded."""

import contextlib
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import numpy as np

from bench.context import Context, json_from
from bench.figure import Figure, amount
from bench.workload import FULL_ROWS, LENGTH, Job, checked_ms, line_job
from support import wire
from support.cases import LINE_JOB
from support.library import Code, Connection, RowpipeError
from support.programs import BUILD, TIMEOUT_S, Daemon

ROW_BYTES = 4 * LENGTH
SMALL_ROWS = 32
CHUNK_ROWS = 8192  # 4 MiB, the default

CROWD = 1000
STALLED = 80
SENT_BEFORE_STALLING = 32 * 1024  # what a socket takes even while nobody reads it
SETTLING_S = 1.2  # longer than a stalled client may keep room that others want
RECOVERIES = 2
OVERLOAD = 4
PEAK_CONNECTIONS = 4, 16, 64  # the last has more chunks in flight than the pool has room for
ALLOWED = "the most allowed"


def load(context: Context, daemon: Daemon, rows: int, *flags: object, transport: str = "socket") -> dict[str, Any]:
    """`rowpipe load` compares each result with a first run's, and fails on any error or difference."""
    job = LINE_JOB, "--shape", f"{rows}x{LENGTH}", "--transport", transport, "--connect", daemon.address
    outcome: dict[str, Any] = json_from(
        BUILD / "rowpipe", "load", *job, "--seconds", context.duration_s, "--json", *flags
    )
    return outcome


def check_against_reference(daemon: Daemon, rows: int) -> None:
    """Vouches for the first runs that `load` trusts."""
    with Connection(daemon.address) as pipe:
        job = Job(pipe, line_job(rows), shared=False)
        job()
        job.check()


@contextlib.contextmanager
def repeating(call: Callable[[], object]) -> Iterator[list[Any]]:
    """Calls it over and over on another thread, and collects what it returns."""
    answers: list[Any] = []
    enough = threading.Event()

    def repeat() -> None:
        while not enough.is_set():
            answers.append(call())

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(repeat)
        try:
            yield answers
        finally:
            enough.set()
        running.result()


def latencies(outcome: dict[str, Any]) -> str:
    return ", ".join(f"{name} {amount(outcome[f'{name}_ms'], 'ms')}" for name in ("p50", "p99", "max"))


def crowd(context: Context) -> Iterator[Figure]:
    daemon = context.daemon
    check_against_reference(daemon, SMALL_ROWS)
    outcome = load(context, daemon, SMALL_ROWS, "--connections", CROWD)
    name = f"Errors and wrong results on {outcome['connections']:,} connections at once"
    note = (
        f"{outcome['jobs_per_s']:,.0f} jobs/s of {SMALL_ROWS} rows; {latencies(outcome)}; {outcome['retries']} retries"
    )
    bad = outcome["errors"] + outcome["wrong"]
    yield Figure(name, daemon.device, bad, "jobs", "all that ran", outcome["jobs"], 0, notes=(note,))


def stall_in_mid_frame(client: wire.Peer) -> int:
    """Returns the size of the frame, which is the largest that the daemon takes."""
    shape = 10 * CHUNK_ROWS, LENGTH
    client.send(2, job={"chain": LINE_JOB, "input": {"type": "TYPE_F32", "shape": shape}, "axis": -1})
    rows: int = client.expect(2, "acceptance").chunk_rows
    frame = wire.frame(wire.Request(id=2, data={"first": 0, "count": rows}), bytes(rows * ROW_BYTES))
    client.socket.sendall(frame[:SENT_BEFORE_STALLING])
    return rows * ROW_BYTES


def settled_report(pipe: Connection) -> Any:
    """The first after which no more jobs are evicted."""
    report = pipe.report()
    while True:
        time.sleep(SETTLING_S)
        earlier, report = report, pipe.report()
        if report.jobs_running == earlier.jobs_running:
            return report


def alone_and_beside_ms(context: Context, job: Job, earlier_ms: float) -> list[float]:
    """A CPU's speed drifts, so there the job takes turns with its twin on a daemon that nobody troubles.

    Two daemons on one GPU would slow each other, and flatter the ratio.
    """
    if context.device != "cpu":
        return [earlier_ms, *checked_ms(job)]
    with context.start_daemon() as twin, Connection(twin.address) as pipe:
        return checked_ms(Job(pipe, job.workload, shared=False), job)


def stalled(context: Context) -> Iterator[Figure]:
    with context.start_daemon() as daemon, Connection(daemon.address) as pipe, contextlib.ExitStack() as clients:
        jobs = {rows: Job(pipe, line_job(rows), shared=False) for rows in (SMALL_ROWS, context.rows)}
        earlier = {rows: checked_ms(job)[0] for rows, job in jobs.items()}

        frame_bytes = max(stall_in_mid_frame(clients.enter_context(wire.greet(daemon.address))) for _ in range(STALLED))
        full = settled_report(pipe)
        room = 0.75 * full.pool_bytes - full.pool_used_bytes  # the other quarter is kept for small frames
        assert room < 2 * frame_bytes and full.jobs_running < STALLED, f"the pool is not exhausted: {full}"

        for rows, job in jobs.items():
            alone, beside = alone_and_beside_ms(context, job, earlier[rows])
            note = (
                f"Settled, {full.jobs_running} of them held {full.pool_used_bytes / 2**20:.0f} MiB of the pool, and "
                f"the rest had been evicted; {pipe.report().jobs_running} still held room afterwards"
            )
            name = f"{rows:,} rows through a socket, beside {STALLED} clients stalled in mid-frame"
            yield Figure(name, daemon.device, beside, "ms", "alone", alone, 2, notes=(note,))


def fairness(context: Context) -> Iterator[Figure]:
    huge = context.line_job.times(-(-(10**9) // (FULL_ROWS * ROW_BYTES)))
    daemon = context.daemon
    with Connection(daemon.address) as pipe:
        check_against_reference(daemon, SMALL_ROWS)
        alone = load(context, daemon, SMALL_ROWS)
        greedy = Job(pipe, huge, shared=True)
        greedy()
        began = time.perf_counter()
        with repeating(greedy) as runs:
            beside = {
                "through a socket": load(context, daemon, SMALL_ROWS),
                "in shared memory": load(context, daemon, SMALL_ROWS, transport="shm"),
            }
        gb = greedy.input.nbytes / 1e9
        stream = f"The stream moved {len(runs) * gb / (time.perf_counter() - began):.3g} GB/s meanwhile"
        greedy.check()
    for way, outcome in beside.items():
        name = f"The p99 of a {SMALL_ROWS}-row job {way}, beside a stream of {gb:.2f} GB jobs"
        notes = f"{outcome['jobs']:,} jobs: {latencies(outcome)}", f"Alone, by socket: {latencies(alone)}", stream
        yield Figure(name, daemon.device, outcome["p99_ms"], "ms", ALLOWED, 0.5, 1, notes=notes)


def logged_at(daemon: Daemon, words: str) -> float:
    """When the last line with these words was written, by the clock of time.time."""
    return datetime.fromisoformat(re.findall(rf"^(\S+) .*{words}", daemon.log(), re.MULTILINE)[-1]).timestamp()


def recover_once(context: Context) -> tuple[str, float, str]:
    """Returns the device, the seconds, and where they went. The daemon is new, since a second fault backs off."""
    with Daemon("--device", context.device, faulty=True) as daemon, Connection(daemon.address) as pipe:
        job = Job(pipe, line_job(SMALL_ROWS), shared=False)
        job()
        job.result.fill(np.nan)
        os.kill(daemon.pid, signal.SIGUSR1)
        time.sleep(0.05)
        called, failures = time.time(), 0
        while True:
            try:
                job()
                break
            except RowpipeError as failure:
                if failure.code != Code.UNAVAILABLE or time.time() > called + TIMEOUT_S:
                    raise
                failures += 1
        answered = time.time()
        job.check()
        struck, ready = logged_at(daemon, "beyond use"), logged_at(daemon, "ready on")
    story = (
        f"The error came {max(0, struck - called):.3f} s into the call; ready {ready - struck:.3f} s later, "
        f"and the result after another {answered - ready:.3f} s; the caller saw {failures} failures"
    )
    return daemon.device, answered - struck, story


def recovery(context: Context) -> Iterator[Figure]:
    devices, times, stories = zip(*(recover_once(context) for _ in range(RECOVERIES)), strict=True)
    name = f"From a sticky error to the next right result, at the worst of {RECOVERIES} tries"
    yield Figure(name, devices[0], max(times), "s", ALLOWED, 2, 1, notes=stories)


def overload_through(context: Context, transport: str, way: str) -> Iterator[Figure]:
    counts = PEAK_CONNECTIONS if context.rows >= CHUNK_ROWS else PEAK_CONNECTIONS[:1]  # few rows fill no pool
    rows, connections = min(context.rows, CHUNK_ROWS), OVERLOAD * counts[-1]
    with context.start_daemon() as daemon:

        def own_mib() -> float:
            time.sleep(0.02)
            return daemon.memory_bytes("RssAnon") / 2**20  # not the regions, which are the clients' memory

        def run(count: int, *flags: object) -> dict[str, Any]:
            return load(context, daemon, rows, "--connections", count, *flags, transport=transport)

        check_against_reference(daemon, rows)
        with repeating(own_mib) as peak_mib:
            rates = {each: run(each)["jobs_per_s"] for each in counts}
        with repeating(own_mib) as overloaded_mib:
            outcome = run(connections, "--rate", round(OVERLOAD * max(rates.values())))
        rates[connections] = run(connections)["jobs_per_s"]  # tells the cost of the connections from that of the load

    name = f"Throughput {way} when {OVERLOAD} times the peak is offered, on {connections} connections"
    notes = (
        f"Jobs of {rows:,} rows; {outcome['missed']:,} that fell due were never started, "
        f"and there were {outcome['retries']} retries",
        "Unforced: " + ", ".join(f"{rate:,.0f} jobs/s on {each} connections" for each, rate in rates.items()),
    )
    peak = max(rates.values())
    yield Figure(
        name, daemon.device, outcome["jobs_per_s"], "jobs/s", "the peak", peak, 0.9, at_least=True, notes=notes
    )
    full = f"on {counts[-1]} connections, unforced"
    yield Figure("The daemon's memory meanwhile", daemon.device, max(overloaded_mib), "MiB", full, max(peak_mib), 1.05)


def overload(context: Context) -> Iterator[Figure]:
    yield from overload_through(context, "socket", "through sockets")
    yield from overload_through(context, "shm", "in shared memory")
