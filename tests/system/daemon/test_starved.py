"""The daemon goes on serving when descriptors run out, and when nobody reads its log or its trace."""

import contextlib
import json
import os
import re
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.exchanges import ROWS, check_works, expect_status, job, send_rows, share
from support.faults import STICKY
from support.library import Connection
from support.probes import get
from support.programs import BUILD, TIMEOUT_S, environment
from support.wire import dial, greet, memfd

pytestmark = pytest.mark.engine


@pytest.mark.parametrize("scheme", ["tcp", "http"])
def test_a_crowd_leaves_descriptors_for_the_clients_in_hand(start_daemon, tmp_path, scheme):
    (tmp_path / "ini").write_text("")
    daemon = start_daemon("--listen", "http:127.0.0.1:0", "--config", tmp_path / "ini", limits_hello=TIMEOUT_S)
    limit = len(os.listdir(f"/proc/{daemon.pid}/fd")) + 60
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (limit, limit))
    with greet(daemon.address) as served, contextlib.ExitStack() as crowd:
        for _ in range(100):
            crowd.enter_context(dial(daemon.listening_on(scheme).replace("http:", "tcp:"))).sendall(b"R")
        daemon.wait_for_log("cannot accept connections for now")
        share(served, 7, 4096)
        check_works(served)
        os.kill(daemon.pid, signal.SIGHUP)
        assert daemon.wait_for_log("reloaded|kept the old")[0] == "reloaded"
        if scheme == "tcp":
            assert get(daemon, "/readyz") == (200, "ready\n")
    with greet(daemon.tcp_address) as newcomer:
        check_works(newcomer)
    # This also empties libmicrohttpd's queue, which it frees at a stop in a way that ThreadSanitizer cannot follow.
    assert get(daemon, "/readyz") == (200, "ready\n")


def test_a_share_that_finds_no_descriptor_is_worth_a_retry(start_daemon):
    daemon = start_daemon()
    with greet(daemon.address) as client, open(memfd(4096)[0], "rb") as region:
        limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        client.send(2, descriptors=[region.fileno()], share={"number": 7})
        expect_status(client, 2, "BUSY", "no descriptor free")
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
        share(client, 7, 4096)


@pytest.fixture
def piped(runtime_dir):
    """A daemon that logs every job to a pipe, which has been read as far as "ready"."""
    address = f"unix:{runtime_dir}/socket"
    command = [BUILD / "rowpiped-faulty", "--device", "cpu", "--listen", address, "--set", "daemon.log_level=debug"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, bufsize=0, env=environment()) as process:
        try:
            assert any(b"ready on" in line for line in process.stderr)
            process.address = address
            yield process
        finally:
            process.kill()


def log_lines(daemon, count):
    """Has it log one line for each of so many jobs."""
    with greet(daemon.address) as client:
        for first in range(2, count + 2, 100):
            for id in range(first, first + 100):
                client.send(id, job=job(shape=(0, 16)))
            for _ in range(100):
                while not client.receive()[0].HasField("status"):
                    continue


def test_an_unread_log_holds_up_neither_jobs_nor_the_exit(piped):
    log_lines(piped, 2000)
    piped.terminate()
    assert piped.wait(TIMEOUT_S) == 0


@pytest.mark.parametrize("count", [2000, 22_000], ids=["within the queue", "past it"])
def test_every_line_is_read_or_counted(piped, count):
    log_lines(piped, count)
    piped.terminate()
    log = piped.communicate(timeout=TIMEOUT_S)[1].decode()
    dropped = sum(map(int, re.findall(r"warning dropped (\d+) lines", log)))
    assert (dropped > 0) == (count > 2000)
    # Besides the jobs' lines, there are those of the connection's end and of the signal.
    assert len(re.findall("ended after|closing a connection|stopping on", log)) + dropped == count + 2


def test_a_restart_loses_no_line_of_a_slow_reader(piped):
    log_lines(piped, 2000)
    with greet(piped.address) as victim:
        piped.send_signal(STICKY)
        log = b""
        while b"fault armed" not in log:
            log += piped.stderr.read(4096)
        victim.send(2, job=job())
        send_rows(victim, 2, 0, len(ROWS))
        victim.expect(2, "acceptance")
        expect_status(victim, 2, "UNAVAILABLE")
    while b"ready on" not in log:
        log += (piece := piped.stderr.read(1024))
        assert piece
        time.sleep(0.002)
    assert (log.count(b"ended after"), log.count(b"warning restarting")) == (2001, 1)


@pytest.mark.parametrize("is_read", [True, False], ids=["read late", "never read"])
def test_a_trace_to_a_pipe_holds_up_nothing(start_daemon, tmp_path, is_read):
    os.mkfifo(tmp_path / "trace")
    with open(os.open(tmp_path / "trace", os.O_RDONLY | os.O_NONBLOCK), "rb") as trace:
        daemon = start_daemon("--trace", tmp_path / "trace")
        with Connection(daemon.address) as pipe:
            assert pipe.run("abs", -np.ones((2000, 8), "f4"), chunk_rows=1).data.min() == 1
        if is_read:
            os.set_blocking(trace.fileno(), True)
            with ThreadPoolExecutor() as threads:
                text = threads.submit(trace.read)
                daemon.stop()
            assert sum(event["name"] == "compute" for event in json.loads(text.result())["traceEvents"]) == 2000
        else:
            with pytest.raises(AssertionError, match=r"(?s)status 1.*the trace was not written in full"):
                daemon.stop()
