"""Small jobs in shared memory, timed from C: one at a time, and from many connections. Then the daemon at rest."""

import time
from collections.abc import Iterator

from bench.context import Context
from bench.figure import Figure
from bench.service import SMALL_ROWS, check_against_reference, latencies, load

MOST_US = 60
CONNECTIONS, LEAST_RATE = 64, 100_000
SETTLING_S = 0.05
MOST_IDLE_SHARE = 0.001  # the GPU's driver has threads of its own, which wake now and then


def section(context: Context) -> Iterator[Figure]:
    daemon, target = context.daemon, 1 if context.device == "cuda" else None
    check_against_reference(daemon, SMALL_ROWS)

    one = load(context, daemon, SMALL_ROWS, transport="shm")
    name, notes = f"One job of {SMALL_ROWS} rows", (f"{one['jobs']:,} jobs: {latencies(one)}",)
    yield Figure(name, daemon.device, 1e3 * one["p50_ms"], "us", "a GPU's target", MOST_US, target, notes=notes)

    many = load(context, daemon, SMALL_ROWS, "--connections", CONNECTIONS, transport="shm")
    name, rate = f"Jobs of {SMALL_ROWS} rows from {CONNECTIONS} connections", many["jobs_per_s"]
    notes = (latencies(many),)
    yield Figure(name, daemon.device, rate, "jobs/s", "a GPU's target", LEAST_RATE, target, notes=notes, at_least=True)

    time.sleep(SETTLING_S)
    before = daemon.cpu_seconds()
    time.sleep(context.duration_s)
    used_ms, passed_ms = 1e3 * (daemon.cpu_seconds() - before), 1e3 * context.duration_s
    name = "The processor time of the daemon, idle after that"
    yield Figure(name, daemon.device, used_ms, "ms", "the time that passed", passed_ms, MOST_IDLE_SHARE)
