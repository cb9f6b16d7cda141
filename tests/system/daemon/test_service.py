"""What an operator sees: probes, metrics, logs, draining, and systemd's protocols."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

import pytest

from support.exchanges import ROWS, check_works, expect_farewell, expect_rows, expect_status, job, send_rows
from support.probes import get, metrics
from support.programs import BUILD, TIMEOUT_S, environment
from support.web import HTTP
from support.wire import dial, greet

pytestmark = pytest.mark.engine


def test_probes_answer_on_every_device(start_daemon, device):
    daemon = start_daemon(*HTTP, "--device", device)
    assert get(daemon, "/healthz") == (200, "alive\n")
    assert get(daemon, "/readyz?verbose") == (200, "ready\n")
    assert get(daemon, "/readyz", method="HEAD") == (200, "")
    assert get(daemon, "/readyz", method="POST")[0] == 405
    assert get(daemon, "/other")[0] == 404
    assert metrics(daemon)['rowpipe_jobs_total{status="ok"}'] == 0  # probes are not jobs


def test_metrics_count_what_happened(start_daemon):
    daemon = start_daemon(*HTTP)
    with greet(daemon.address) as client:
        check_works(client)
        check_works(client)
        client.send(2, job=job(chain="nope"))
        expect_status(client, 2, "INVALID")
        client.send(3, job=job(chain="sum"))
        client.expect(3, "acceptance")
        send_rows(client, 3, 0, 10)
        client.receive()
        client.send(4, report={})
        client.expect(4, "report")
        seen = metrics(daemon)
    expected = {
        'rowpipe_jobs_total{status="ok"}': 2,
        'rowpipe_jobs_total{status="invalid"}': 1,
        'rowpipe_jobs_total{status="busy"}': 0,
        'rowpipe_job_seconds_bucket{le="+Inf"}': 2,
        "rowpipe_job_seconds_count": 2,
        "rowpipe_chunks_total": 3,
        "rowpipe_input_bytes_total": 2 * ROWS.nbytes + ROWS[:10].nbytes,
        "rowpipe_result_bytes_total": 2 * ROWS.nbytes + 10 * 4,
        "rowpipe_connections": 1,
        "rowpipe_jobs_running": 1,
        "rowpipe_pool_bytes": 2**28,
        "rowpipe_pool_used_bytes": 0,
        "rowpipe_restarts_total": 0,
    }
    assert {name: seen[name] for name in expected} == expected
    assert seen['rowpipe_stage_seconds_total{stage="queue"}'] > 0
    assert seen['rowpipe_stage_seconds_total{stage="compute"}'] > 0
    buckets = [value for name, value in seen.items() if "_bucket" in name]
    assert buckets == sorted(buckets)


def test_metrics_are_in_the_format_that_prometheus_reads(start_daemon):
    from prometheus_client import parser

    daemon = start_daemon(*HTTP)
    families = {family.name: family for family in parser.text_string_to_metric_families(get(daemon, "/metrics")[1])}
    assert {family.type for family in families.values()} == {"counter", "gauge", "histogram"}
    assert all(family.documentation and family.samples for family in families.values())
    assert families["rowpipe_info"].samples[0].labels["device"] == daemon.device


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_client_s_words_stay_inside_one_event(start_daemon, form):
    daemon = start_daemon(daemon_log_format=form, daemon_log_level="debug")
    with greet(daemon.address) as client:
        client.send(2, job=job())
        client.send(2, operand={"name": '"}\nforged \\ \u2028'})
        client.expect(2, "acceptance")
        expect_status(client, 2, "PROTOCOL")
    daemon.stop()
    lines = daemon.log().splitlines()
    if form == "json":
        lines = ["{time} {level} {message}".format(**json.loads(line)) for line in lines]
    assert all(re.match(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z (debug|info) [ -~]+$", line) for line in lines)
    assert sum(r'"}\x0aforged \ \xe2\x80\xa8' in line for line in lines) == 1


class TestDraining:
    @pytest.fixture
    def draining(self, start_daemon):
        """A daemon that has had SIGTERM, and a client that is halfway through a job."""
        daemon = start_daemon(*HTTP, daemon_drain=TIMEOUT_S * 10)
        with greet(daemon.address) as client, greet(daemon.tcp_address) as idle:
            client.send(2, job=job())
            client.expect(2, "acceptance")
            os.kill(daemon.pid, signal.SIGTERM)
            expect_farewell(idle, "UNAVAILABLE", "stopping")
            yield daemon, client

    def test_jobs_in_hand_finish_and_new_ones_are_turned_away(self, draining):
        daemon, client = draining
        assert (get(daemon, "/healthz")[0], get(daemon, "/readyz")) == (200, (503, "stopping\n"))
        with pytest.raises(ConnectionRefusedError):
            dial(daemon.tcp_address)
        client.send(3, job=job())
        expect_status(client, 3, "UNAVAILABLE", "stopping")
        time.sleep(0.1)
        send_rows(client, 2, 0, len(ROWS))
        expect_rows(client, 2, 0, len(ROWS))
        expect_status(client, 2, "OK")
        assert daemon.process.wait(TIMEOUT_S) == 0

    def test_a_second_signal_cuts_it_short(self, draining):
        daemon, client = draining
        os.kill(daemon.pid, signal.SIGINT)
        expect_status(client, 2, "UNAVAILABLE", "stopping")
        assert daemon.process.wait(TIMEOUT_S) == 0


ACTIVATE = """
import os, sys
for number, descriptor in enumerate([os.dup2(int(each), 100 + int(each)) for each in sys.argv[1].split()], 3):
    os.dup2(descriptor, number)
os.execve(sys.argv[2], sys.argv[2:], os.environ | {"LISTEN_PID": str(os.getpid())})
"""


def test_it_takes_activated_sockets_and_says_when_it_is_ready(runtime_dir):
    with (
        socket.create_server(f"{runtime_dir}/jobs", family=socket.AF_UNIX) as jobs,
        socket.create_server(("127.0.0.1", 0)) as http,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(f"{runtime_dir}/notify")
        manager.settimeout(TIMEOUT_S)
        variables = environment(
            LISTEN_FDS="2", LISTEN_FDNAMES="jobs:http", NOTIFY_SOCKET=manager.getsockname(), XDG_RUNTIME_DIR=runtime_dir
        )
        passed = [jobs.fileno(), http.fileno()]
        command = [sys.executable, "-c", ACTIVATE, "{} {}".format(*passed), BUILD / "rowpiped", "--device", "cpu"]
        with subprocess.Popen(command, pass_fds=passed, env=variables) as daemon:
            try:
                assert manager.recv(1000).startswith(b"READY=1\n")
                with greet(f"unix:{runtime_dir}/jobs") as client:
                    check_works(client)
                with socket.create_connection(http.getsockname()) as probe:
                    probe.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
                    assert b" 200 " in probe.recv(100)
                assert sorted(os.listdir(runtime_dir)) == ["jobs", "notify"]
            finally:
                daemon.terminate()
            assert manager.recv(1000) == b"STOPPING=1"
        assert daemon.returncode == 0
        dial(f"unix:{runtime_dir}/jobs").close()  # the socket is still the manager's, for the next daemon
        socket.create_connection(http.getsockname()).close()
