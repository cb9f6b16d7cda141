"""Mixed traffic for ROWPIPE_SOAK_SECONDS: the first half with faults, and the second with none.

A restart would hide a leak, so the second half is one life of the daemon. Add -s to see the counts.
"""

import itertools
import os
import random
import time
from dataclasses import dataclass

import pytest

from support.faults import HANG, STICKY
from support.programs import TIMEOUT_S
from support.soak import SETTINGS, Soak

SECONDS = float(os.environ.get("ROWPIPE_SOAK_SECONDS", "4"))
IS_LONG = SECONDS >= 60  # a shorter soak has no time for the watchdog, and its memory is still warming up

WATCHDOG_S = 5
BURST = 3  # faults in a row; a longer streak would only wait out the back-off
SOUND_LIFE_S = 62  # ends a streak
CALM_ROUNDS = 6

# Allocators keep some of what is freed, and a GPU's driver has caches and descriptors of its own.
SPARE_MIB = {"cpu": 8, "cuda": 48}
SPARE_DESCRIPTORS = {"cpu": 0, "cuda": 4}


@dataclass(frozen=True)
class Holdings:
    mib: float
    descriptors: int

    def __repr__(self):
        return f"{self.mib:.1f} MiB and {self.descriptors} descriptors"


def holdings_at_rest(soak):
    """After every case has run, so that a new life has made all that it makes on first use."""
    rng = random.Random(0)
    for case in soak.cases:
        soak.run_case(soak.long_lived, case, rng)
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        report = soak.long_lived.report()
        held = report.jobs_running, report.pool_used_bytes, report.region_bytes, report.operand_bytes
        if report.connections == 1 and not any(held):
            break
        assert time.monotonic() < deadline, f"not everything came back: {report}"
        time.sleep(0.01)
    time.sleep(0.1)  # a connection is counted out just before its socket closes
    return Holdings(soak.daemon.memory_bytes() / 2**20, len(os.listdir(f"/proc/{soak.daemon.pid}/fd")))


def run_round(soak, seconds, fault=None):
    with soak.traffic():
        if fault:
            soak.let_run(seconds / 2)
            soak.fault(fault)
        soak.let_run(seconds / 2 if fault else seconds)
    return holdings_at_rest(soak)


def run_with_faults(soak, seconds):
    """Returns the holdings of each life, the first included."""
    end, round_s = time.monotonic() + seconds, min(seconds / 7, 6)
    faults = itertools.cycle((STICKY, HANG) if IS_LONG else (STICKY,))
    lives = [run_round(soak, round_s)]
    while True:
        lives += [run_round(soak, round_s, next(faults)) for _ in range(BURST if IS_LONG else 1)]
        if time.monotonic() + SOUND_LIFE_S + BURST * round_s > end:
            return lives
        run_round(soak, SOUND_LIFE_S)


@pytest.mark.engine
@pytest.mark.timeout(SECONDS + 300)
def test_soak(start_daemon, device):
    daemon = start_daemon("--device", device, faulty=True, engine_watchdog=WATCHDOG_S if IS_LONG else 120, **SETTINGS)
    soak = Soak(daemon)
    began = time.monotonic()
    lives = run_with_faults(soak, SECONDS / 2)
    calm_s = max(SECONDS / 2, began + SECONDS - time.monotonic())
    rounds = CALM_ROUNDS if IS_LONG else 2
    calm = [run_round(soak, calm_s / rounds) for _ in range(rounds)]
    soak.long_lived.close()

    log = daemon.log()
    print(f"\nSoaked {daemon.device} for {time.monotonic() - began:.0f} s: {soak.tally}")
    print(f"{len(lives) - 1} faults, of which {log.count('engine.watchdog')} hung; {log.count('evicting')} evictions")
    print(f"In each life: {lives}\nThrough the last {calm_s:.0f} s, with no fault: {calm}")

    assert "Sanitizer" not in log, log  # a report from an earlier life leaves no mark on the exit status
    assert log.count("ready on") == len(lives), f"it restarted with no fault:\n{log[-3000:]}"
    assert {"right results", "statuses counted by hand", "clients that vanished"} <= set(soak.tally)
    assert max(each.descriptors for each in lives + calm) <= lives[0].descriptors + SPARE_DESCRIPTORS[device]
    if IS_LONG:
        # A leak lifts every later sample, while an allocator's swings lift only some.
        for samples in lives, calm:
            sizes, third = [each.mib for each in samples], -(-len(samples) // 3)
            assert min(sizes[-third:]) <= max(sizes[:third]) + SPARE_MIB[device], samples
