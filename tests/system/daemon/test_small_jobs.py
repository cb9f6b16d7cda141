"""The short cuts that a small job takes: one write for its replies, and threads that spin, but only for a moment."""

import json
import socket
import time
from pathlib import Path

import pytest

from support.exchanges import ROWS, expect_status, job, place, share
from support.programs import TIMEOUT_S, Daemon
from support.wire import PREFIX, greet

pytestmark = pytest.mark.engine

IN_PLACE = {"input_place": place(0), "result_place": place(0)}


def eventually(condition):
    """Tries again and again, so that a busy machine can only make it slow."""
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline


@pytest.fixture(scope="module")
def spinning():
    """A daemon that spins however few the cores, as do the clients that start meanwhile."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROWPIPE_SPIN", "yes")
        with Daemon() as daemon:
            yield daemon


def test_acceptance_and_status_leave_together(daemon):
    def both_came_at_once():
        client.send(2, job=job(**IN_PLACE))
        came = client.socket.recv(4096, socket.MSG_PEEK)
        acceptance, _ = client.receive()
        assert acceptance.HasField("acceptance")
        expect_status(client, 2, "OK")
        return len(came) > PREFIX.size + acceptance.ByteSize()

    with greet(daemon.address) as client:
        share(client, 7, ROWS.nbytes)
        eventually(lambda: all(both_came_at_once() for _ in range(20)))


def test_a_slow_chunk_does_not_hold_back_its_acceptance(start_daemon):
    daemon = start_daemon()
    with greet(daemon.address) as client:
        share(client, 7, ROWS.nbytes)
        client.send(2, job=job((1, 1), "escape c=0 limit=4000000000", **IN_PLACE))
        client.expect(2, "acceptance")
        client.send(3, report={})
        assert client.expect(3, "report").jobs_running == 1
        daemon.kill()


@pytest.mark.parametrize("connections", [1, 16])
def test_no_job_is_lost_between_spinning_and_sleeping(rowpipe, spinning, connections):
    flags = "--shape", "32x128", "--transport", "shm", "--connections", connections, "--jobs", 2000, "--json"
    done = rowpipe("load", "dc", *flags, "--connect", spinning.address)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["jobs"] == 2000


def test_an_idle_daemon_uses_no_processor(spinning):
    def rests():
        before = spinning.cpu_seconds()
        time.sleep(0.05)  # ThreadSanitizer's own thread wakes every 0.1 s
        states = {path.read_text().rpartition(") ")[2][0] for path in Path(f"/proc/{spinning.pid}/task").glob("*/stat")}
        return states == {"S"} and spinning.cpu_seconds() == before

    with greet(spinning.address) as client:
        share(client, 7, ROWS.nbytes)
        client.send(2, job=job(**IN_PLACE))
        client.expect(2, "acceptance")
        expect_status(client, 2, "OK")
        eventually(rests)
