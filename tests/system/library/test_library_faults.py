"""The library's retry hides a real daemon's restart, its evictions and its being full."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.certificates import TOKEN
from support.expecting import failing
from support.faults import HANG, STICKY, arm
from support.library import Code, Connection
from support.row_jobs import numbered
from support.streams import stream

pytestmark = pytest.mark.engine

INPUT, DARK = numbered((600, 64)), numbered((64,))


def restarts(daemon):
    return daemon.log().count("ready on") - 1


def test_one_fault_is_hidden_from_every_kind_of_job(guarded, device):
    """One job meets the fault. The others are in flight beside it, or find their connections dead afterwards."""
    daemon = guarded("--device", device, faulty=True)
    with (
        Connection(daemon.address) as local,
        Connection(daemon.tcp_address, TOKEN) as plain,
        Connection(daemon.tls_address, TOKEN, daemon.ca_file) as secure,
        Connection(daemon.address) as idle,
        Connection(daemon.tls_address, TOKEN, daemon.ca_file) as idle_secure,
    ):
        for pipe in local, plain, secure, idle, idle_secure:
            pipe.keep("dark", DARK)
        rows, out, in_place = local.shared_copy(INPUT), local.empty(INPUT.shape, "f4"), idle.shared_copy(INPUT)

        arm(daemon, STICKY)
        jobs = [local.submit("sub @dark", rows, out=out, chunk_rows=100)]
        jobs += [pipe.submit("sub @dark", INPUT, chunk_rows=100) for pipe in (local, plain, secure)]
        for job in jobs:
            assert np.array_equal(job.wait().data, INPUT - DARK)

        assert np.array_equal(idle.run("sub @dark", in_place, out=in_place).data, INPUT - DARK)
        assert np.array_equal(stream(idle_secure, "sub @dark", INPUT, chunk_rows=100), INPUT - DARK)
        assert local.retries() and idle.retries() and idle_secure.retries()
    assert restarts(daemon) == 1


@pytest.mark.parametrize("repeatable", [True, False])
def test_a_fault_in_mid_stream(start_daemon, device, repeatable):
    daemon, firsts = start_daemon("--device", device, faulty=True), []

    def on_read(first):
        firsts.append(first)
        if len(firsts) == 3:
            arm(daemon, STICKY)

    with Connection(daemon.address) as pipe:
        pipe.keep("dark", DARK)
        if not repeatable:
            with failing(Code.UNAVAILABLE):
                stream(pipe, "sub @dark", INPUT, on_read=on_read, chunk_rows=100)
        assert np.array_equal(
            stream(pipe, "sub @dark", INPUT, on_read=on_read, chunk_rows=100, repeatable=repeatable), INPUT - DARK
        )
    assert firsts.count(0) == 2 and restarts(daemon) == 1


def test_a_chunk_that_never_ends_is_hidden_from_a_job_in_shared_memory(start_daemon):
    daemon = start_daemon(faulty=True, engine_watchdog=0.5)
    with Connection(daemon.address) as pipe:
        rows, out = pipe.shared_copy(INPUT), pipe.empty(INPUT.shape, "f4")
        arm(daemon, HANG)
        assert np.array_equal(pipe.run("mul 2", rows, out=out).data, 2 * INPUT)
    assert restarts(daemon) == 1


def test_a_long_pause_before_a_restart_takes_no_more_retries(start_daemon):
    """After the fourth fault in a row, the daemon stays away for as long as all the library's pauses."""
    daemon = start_daemon(faulty=True)
    with Connection(daemon.address) as pipe:
        for _ in range(4):
            arm(daemon, STICKY)
            assert np.array_equal(pipe.run("mul 2", INPUT).data, 2 * INPUT)
    assert restarts(daemon) == 4


@pytest.mark.parametrize("scheme", ["tcp", "tls"])
def test_a_full_daemon_is_called_until_it_has_room(guarded, scheme):
    daemon = guarded(limits_connections=1)
    with Connection(daemon.address) as first, ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: (time.sleep(0.1), first.close()))
        with Connection(daemon.listening_on(scheme), TOKEN, daemon.ca_file) as second:
            assert np.array_equal(second.run("mul 2", INPUT).data, 2 * INPUT)


def test_an_evicted_job_is_run_again(start_daemon):
    daemon, rows = start_daemon(limits_stall=0.3), numbered((4000, 1024))
    with Connection(daemon.address) as pipe:
        job = pipe.submit("mul 2", rows)
        daemon.wait_for_log("neither sent nor read")  # since only a call on the connection would move the job
        assert np.array_equal(job.wait().data, 2 * rows) and pipe.retries()
