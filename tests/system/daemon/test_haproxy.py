"""config/haproxy.cfg as it ships, in the real HAProxy, in front of two daemons."""

import contextlib
import http.client
import io
import itertools
import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support.certificates import TOKEN, make_certificate
from support.files import npy
from support.library import Connection
from support.programs import ROOT, TIMEOUT_S, environment
from support.web import HTTP, ask, curl, target

HAPROXY = shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")
pytestmark = [pytest.mark.engine, pytest.mark.skipif(not HAPROXY, reason="HAProxy is not installed")]

SMALL = np.random.default_rng(8).normal(size=(100, 64)).astype("f4")
LARGE = np.tile(SMALL, (80, 1))  # more than HAProxy keeps, so only the client can send it again
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Proxy:
    """It is handed sockets that already listen, so no port has to be guessed."""

    def __init__(self, stack, folder, daemons):
        self.ca_file, _ = authority = make_certificate(folder, "authority")
        (folder / "both.pem").write_text(
            "".join(map(Path.read_text, make_certificate(folder, "proxy", issuer=authority)))
        )
        with socket.create_server(("127.0.0.1", 0)) as https, socket.create_server(("127.0.0.1", 0)) as tls:
            self.https_port, self.wire_address = https.getsockname()[1], f"tls:127.0.0.1:{tls.getsockname()[1]}"
            settings = {"PEM": folder / "both.pem", "HTTPS": f"fd@{https.fileno()}", "TLS": f"fd@{tls.fileno()}"}
            for name, daemon in zip("AB", daemons, strict=True):
                settings[f"{name}_HTTP"] = daemon.listening_on("http").removeprefix("http:")
                settings[f"{name}_WIRE"] = daemon.tcp_address.removeprefix("tcp:")
            process = subprocess.Popen(
                [HAPROXY, "-db", "-f", ROOT / "config/haproxy.cfg"],
                env=environment(**{f"ROWPIPE_{name}": str(value) for name, value in settings.items()}),
                pass_fds=[https.fileno(), tls.fileno()],
            )
        stack.enter_context(process)
        stack.callback(process.kill)

    def https(self):
        context = ssl.create_default_context(cafile=self.ca_file)
        connection = http.client.HTTPSConnection("127.0.0.1", self.https_port, context=context, timeout=TIMEOUT_S)
        return contextlib.closing(connection)


@pytest.fixture
def daemons(start_daemon, tmp_path):
    (tmp_path / "tokens").write_text(TOKEN)
    return [start_daemon(*HTTP, access_token_file=tmp_path / "tokens", daemon_drain=TIMEOUT_S) for _ in range(2)]


@pytest.fixture
def proxy(daemons, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Proxy(stack, tmp_path, daemons)


def small_jobs_over_https(proxy):
    """With no retry of the client's."""
    with proxy.https() as connection:
        for number in itertools.count():
            assert np.array_equal(ask(connection, target(f"add {number}"), npy(SMALL), BEARER).array(), SMALL + number)
            yield


def large_jobs_from_curl(proxy, folder):
    np.save(folder / "large.npy", LARGE)
    options = "--cacert", proxy.ca_file, "--oauth2-bearer", TOKEN, "--fail", "--retry", 3, "--retry-all-errors"
    for number in itertools.count():
        url = f"https://127.0.0.1:{proxy.https_port}{target(f'add {number}')}"
        done = curl(*options, "--data-binary", "@large.npy", url, cwd=folder)
        assert done.returncode == 0, done.stderr
        assert np.array_equal(np.load(io.BytesIO(done.stdout)), LARGE + number)
        yield


def jobs_on_the_wire(proxy, rows):
    with Connection(proxy.wire_address, TOKEN, proxy.ca_file) as pipe:
        for number in itertools.count():
            assert np.array_equal(pipe.run(f"add {number}", rows).data, rows + number)
            yield


def test_no_job_is_lost_when_a_daemon_stops_under_load(proxy, daemons, tmp_path):
    clients = [small_jobs_over_https(proxy) for _ in range(3)] + [large_jobs_from_curl(proxy, tmp_path)]
    clients += [jobs_on_the_wire(proxy, rows) for rows in (SMALL, SMALL, LARGE, LARGE)]
    counts, enough = [0] * len(clients), threading.Event()

    def load(number):
        with contextlib.closing(clients[number]) as jobs:
            while not enough.is_set():
                next(jobs)
                counts[number] += 1

    def wait_for_each(jobs):
        goals, deadline = [count + jobs for count in counts], time.monotonic() + TIMEOUT_S
        while any(count < goal for count, goal in zip(counts, goals, strict=True)):
            assert time.monotonic() < deadline, counts
            for client in running:
                assert not client.done(), client.result()
            time.sleep(0.005)

    with ThreadPoolExecutor(len(clients)) as threads:
        running = [threads.submit(load, number) for number in range(len(clients))]
        try:
            wait_for_each(2)
            for daemon in daemons:
                with Connection(daemon.address) as pipe:
                    report = pipe.report()
                    assert report.jobs_done > 0 and report.connections > 1
            daemons[0].stop()
            wait_for_each(3)
        finally:
            enough.set()
    for client in running:
        client.result()


def test_what_passes_the_proxy(proxy, daemons):
    with proxy.https() as connection:
        assert ask(connection, "/v1/run?chain=abs" + "%20" * 16000, npy(SMALL), BEARER).status == 200
        ask(connection, "/v1/ops", method="GET").expect(401, "denied", "token")
    with proxy.https() as connection:
        connection.request("GET", "/metrics", headers=BEARER)
        assert json.load(connection.getresponse())["code"] == "invalid"
    for daemon in daemons:
        daemon.stop()
    with proxy.https() as connection:
        ask(connection, target("abs"), npy(SMALL), BEARER).expect(503, "unavailable", "no daemon is ready")
