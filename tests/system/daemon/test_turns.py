"""Rows that would take hours let other jobs pass, can be cancelled, and do not trip the watchdog."""

import time

import numpy as np
import pytest

from support.accuracy import Expected
from support.cases import LINE_JOB
from support.exchanges import ROWS, job, send_rows
from support.faults import HANG, arm
from support.library import Code, Connection, RowpipeError
from support.signals import fringes
from support.wire import greet

pytestmark = pytest.mark.engine

ENDLESS = f"escape c=0 limit={2**31}"


def start_endless(pipe, jobs):
    """More jobs than a device has room for. Once the report has come, the daemon has them all."""
    rows = pipe.empty((16, 128), "f4")
    rows.fill(0)
    running = [pipe.submit(ENDLESS, rows, out=pipe.empty(rows.shape, "f4")) for _ in range(jobs)]
    assert not running[0].poll(50)
    assert pipe.report().jobs_running == jobs
    return running


def cancel(jobs):
    for each in jobs:
        each.cancel()
    for each in jobs:
        with pytest.raises(RowpipeError) as failure:
            each.wait()
        assert failure.value.code == Code.CANCELLED


def test_other_jobs_pass_them_and_give_the_bits_that_they_give_alone(start_daemon, device):
    daemon = start_daemon("--device", device, cpu_threads=2, limits_escape=2**40)
    rows = fringes(10_000, 128)
    jobs = {
        LINE_JOB: rows,
        "rfft | power | total": rows,
        "div 1000 | escape c=0.3j limit=2000": rows[:200],
        "map sin(x)^3 | rfft n=1009": rows[:1000],
    }
    with Connection(daemon.address) as heavy, Connection(daemon.address) as pipe:
        alone = [pipe.run(*each).data for each in jobs.items()]
        Expected(LINE_JOB, rows).check(alone[0])
        endless = start_endless(heavy, 12)
        for each, expected in zip(jobs.items(), alone, strict=True):
            assert pipe.run(*each).data.tobytes() == expected.tobytes()
        cancel(endless)
        assert np.array_equal(heavy.run("escape c=0 limit=5000000", np.zeros((1, 2), "f4")).data, [[5e6, 5e6]])


def test_they_outlast_the_watchdog_and_so_do_those_that_wait_behind_them(start_daemon, device):
    daemon = start_daemon("--device", device, cpu_threads=1, limits_escape=2**40, engine_watchdog=1)
    with Connection(daemon.address) as pipe:
        endless = start_endless(pipe, 8)
        time.sleep(1.6)
        cancel(endless)
    assert "watchdog" not in daemon.log()


def test_they_hide_no_hang_from_the_watchdog(start_daemon):
    daemon = start_daemon(faulty=True, cpu_threads=1, limits_escape=2**40, engine_watchdog=1)
    with greet(daemon.address) as heavy, greet(daemon.address) as victim:
        zeros = np.zeros((1, 128), "f4")
        heavy.send(2, job=job(zeros.shape, ENDLESS))
        send_rows(heavy, 2, 0, 1, zeros)
        heavy.expect(2, "acceptance")
        time.sleep(0.2)  # for its chunk to begin, so that the fault meets the other's
        arm(daemon, HANG)
        victim.send(2, job=job())
        send_rows(victim, 2, 0, len(ROWS))
        daemon.wait_for_log("no progress for longer than engine.watchdog")
    daemon.wait_for_log("ready on", 2)
