"""Jobs over HTTP keep the daemon's promises: on slow clients, limits, stopping and faults."""

import contextlib
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.faults import HANG, STICKY, arm
from support.files import npy
from support.library import Connection
from support.probes import get, metrics
from support.programs import TIMEOUT_S
from support.web import FORM, HTTP, answer_on, begin, form, port_of, post, target

pytestmark = pytest.mark.engine

ROWS = np.random.default_rng(7).normal(size=(256, 256)).astype("f4")
BODY = npy(ROWS)
ABS = target("abs")


def wait_for(daemon, **wanted):
    deadline = time.monotonic() + TIMEOUT_S
    while (found := {name: metrics(daemon)[f"rowpipe_{name}"] for name in wanted}) != wanted:
        assert time.monotonic() < deadline, found
        time.sleep(0.005)


def wait_until_idle(daemon):
    wait_for(daemon, http_requests=0, http_spool_bytes=0, jobs_running=0, pool_used_bytes=0, connections=0)


def stalled(daemon, path=ABS, body=BODY, headers=None):
    return begin(daemon, path, len(body), body[:1000], headers)


def check_resumed(client, body=BODY):
    client.sendall(body[1000:])
    assert np.array_equal(answer_on(client).array(), abs(ROWS))


def test_many_clients_at_once_on_every_device(start_daemon, device):
    daemon = start_daemon(*HTTP, "--device", device, engine_pool="2MiB", engine_chunk="16KiB")

    def run(number):
        answer = post(daemon, target(f"add {number}", axis=number % 2), BODY)
        assert np.array_equal(answer.array(), ROWS + number)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(run, range(32)))
    wait_until_idle(daemon)
    assert metrics(daemon)['rowpipe_jobs_total{status="ok"}'] == 32


def test_the_upload_streams_and_a_hang_up_cancels(start_daemon):
    daemon = start_daemon(*HTTP, engine_chunk="4KiB")
    with begin(daemon, ABS, len(BODY), BODY[: 128 + 3 * 4096 + 5]):
        wait_for(daemon, chunks_total=3)
    wait_until_idle(daemon)

    # Each sample takes all its steps, so the job is long, though no chunk is.
    body = npy(np.zeros((2**16, 16), "f4"))
    with begin(daemon, target("escape c=0 limit=20000", axis=1), len(body), body):
        wait_for(daemon, jobs_running=1)
    wait_until_idle(daemon)
    assert metrics(daemon)['rowpipe_jobs_total{status="cancelled"}'] == 2


def test_slow_senders_cannot_hold_the_pool(start_daemon):
    daemon = start_daemon(*HTTP, engine_pool="1MiB")
    with contextlib.ExitStack() as stack:
        holders = [stack.enter_context(stalled(daemon)) for _ in range(3)]
        wait_for(daemon, pool_used_bytes=3 * 2**18)
        with Connection(daemon.address) as pipe:
            assert np.array_equal(pipe.run("abs", ROWS).data, abs(ROWS))
        for client in holders:
            client.sendall(BODY[1000:])
        evicted = [answer for answer in map(answer_on, holders) if answer.status != 200]
    assert len(evicted) == metrics(daemon)["rowpipe_evictions_total"] > 0
    evicted[0].expect(503, "busy", "others needed it")
    wait_until_idle(daemon)


def test_a_client_that_stalls_holds_no_slot_for_its_result_and_is_dropped(start_daemon):
    daemon = start_daemon(*HTTP, limits_stall=1)
    with stalled(daemon) as sender, begin(daemon, target("fft n=8192"), len(BODY), BODY) as reader:
        assert reader.recv(12) == b"HTTP/1.1 200"
        assert sender.recv(1) == b""
        wait_until_idle(daemon)


@pytest.mark.parametrize(("setting", "value"), [("http.jobs", 1), ("http.spool", "400KiB"), ("limits.connections", 1)])
def test_busy_is_worth_a_retry(start_daemon, setting, value):
    daemon = start_daemon(*HTTP, "--set", f"{setting}={value}")
    with stalled(daemon) as first:
        wait_for(daemon, jobs_running=1)
        post(daemon, ABS, BODY).expect(503, "busy", setting)
        check_resumed(first)
    wait_until_idle(daemon)
    assert post(daemon, ABS, BODY).status == 200


def test_a_job_that_could_never_be_spooled_is_not_told_to_retry(start_daemon):
    daemon = start_daemon(*HTTP, http_spool="400KiB")
    post(daemon, target("abs", axis=0), BODY).expect(413, "limit", "http.spool")
    wait_until_idle(daemon)  # the answer goes before the spool does
    post(daemon, ABS, form(("input", ROWS)), FORM).expect(413, "limit", "http.spool")
    wait_until_idle(daemon)


@pytest.mark.parametrize("first_bytes", [b"", b"GET /he"], ids=["silent", "slow"])
def test_a_crowd_locks_out_neither_the_probes_nor_a_job_in_hand(start_daemon, first_bytes):
    daemon = start_daemon(*HTTP, http_jobs=1)
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(stalled(daemon))
        wait_for(daemon, jobs_running=1)
        crowd = [stack.enter_context(socket.create_connection(("127.0.0.1", port_of(daemon)))) for _ in range(200)]
        for client in crowd:
            client.sendall(first_bytes)
        assert get(daemon, "/readyz") == (200, "ready\n")
        if first_bytes:  # The first was closed to make room. Had it timed out, the last would have too.
            assert crowd[0].recv(1) == b""
        crowd[-1].sendall(b"GET /healthz HTTP/1.0\r\n\r\n".removeprefix(first_bytes))
        assert b" 200 " in crowd[-1].recv(100)
        check_resumed(job)


def test_each_of_400_clients_at_once_gets_an_answer(start_daemon):
    daemon = start_daemon(*HTTP, http_jobs=8)
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", port_of(daemon))
        clients = [stack.enter_context(socket.create_connection(address, TIMEOUT_S)) for _ in range(400)]
        for client in clients:
            client.sendall(f"POST {ABS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(BODY)}\r\n\r\n".encode())
            client.sendall(BODY[:1000])
        assert get(daemon, "/healthz")[0] == 200
        wait_for(daemon, jobs_running=8)
        for client in clients:
            client.sendall(BODY[1000:])
        statuses = [int(client.recv(12, socket.MSG_WAITALL)[-3:]) for client in clients]
    assert set(statuses) == {200, 503}
    wait_until_idle(daemon)


def test_in_a_crowd_an_answer_says_that_its_connection_closes(start_daemon):
    """Otherwise it would be closed while idle, perhaps just as the client sent its next request."""
    daemon = start_daemon(*HTTP, http_jobs=4)
    body, closes = npy(ROWS[:1]), []
    with contextlib.ExitStack() as stack:
        for _ in range(140):
            answer = answer_on(stack.enter_context(begin(daemon, ABS, len(body), body)))
            closes.append(answer.headers["Connection"] == "close")
    assert not any(closes[:60]) and any(closes)


def test_sigterm_drains_the_requests_in_hand(start_daemon):
    daemon = start_daemon(*HTTP, daemon_drain=TIMEOUT_S)
    parts = form(("input", ROWS))
    with stalled(daemon) as streaming, stalled(daemon, ABS, parts, FORM) as spooling:
        wait_for(daemon, http_requests=2)
        os.kill(daemon.pid, signal.SIGTERM)
        while get(daemon, "/readyz")[0] == 200:
            time.sleep(0.002)
        assert post(daemon, "/readyz", method="GET").body == b"stopping\n"
        post(daemon, ABS, BODY).expect(503, "unavailable", "stopping")
        check_resumed(streaming)
        check_resumed(spooling, parts)
        assert daemon.process.wait(TIMEOUT_S) == 0


def test_jobs_that_outlast_the_drain_are_worth_a_retry(start_daemon):
    daemon = start_daemon(*HTTP, engine_chunk="1KiB")
    body = npy(np.zeros((2**16, 16), "f4"))
    with stalled(daemon), begin(daemon, target("escape c=0 limit=20000"), len(body), body) as client:
        wait_for(daemon, jobs_running=2)
        daemon.stop()
        answer_on(client).expect(503, "unavailable", "stopping")


@pytest.mark.parametrize("fault", [STICKY, HANG], ids=["sticky", "hang"])
def test_a_fault_is_worth_a_retry(start_daemon, fault):
    daemon = start_daemon(*HTTP, faulty=True, engine_watchdog=1 if fault == HANG else 120)
    assert np.array_equal(post(daemon, ABS, BODY).array(), abs(ROWS))
    arm(daemon, fault)
    post(daemon, ABS, BODY).expect(503, "unavailable", "restarting")
    daemon.wait_for_log("ready on", times=2)
    assert np.array_equal(post(daemon, ABS, BODY).array(), abs(ROWS))
