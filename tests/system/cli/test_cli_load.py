"""`rowpipe load`, and its honesty when a proxy meddles with the daemon's replies."""

import contextlib
import json
import os
import pty
import re
import resource
import select
import socket
import struct
import subprocess
import threading
import time

import numpy as np
import pytest

from support.faults import STICKY, arm

JOB = ["dc | rfft | slice 30:40 | phasefit", "--shape", "32x128"]
PREFIX = struct.Struct("<4sIQ")
UNTIMED = 4  # results on a connection before the timed ones: its first run, and the warm-up


class Proxy:
    """Relays frames. Each result's payload goes through `meddle(its number on the connection, payload)`, and if
    that returns None, the proxy goes away for good. `inputs` gathers each connection's payloads."""

    def __init__(self, path, daemon, meddle):
        self.address, self.inputs = f"unix:{path}", []
        self._daemon, self._meddle = daemon, meddle
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(path)
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with contextlib.suppress(OSError), self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        inputs = set()
        self.inputs.append(inputs)
        with client, socket.socket(socket.AF_UNIX) as server:
            server.connect(str(self._daemon.socket_path))
            replies = threading.Thread(target=self._relay, args=[server, client, self._meddle], daemon=True)
            replies.start()
            self._relay(client, server, lambda _, payload: inputs.add(payload) or payload)
            replies.join()

    def _relay(self, source, target, change):
        number = 0
        with contextlib.suppress(OSError), source.makefile("rb") as frames:
            while prefix := frames.read(PREFIX.size):
                message, payload = (frames.read(size) for size in PREFIX.unpack(prefix)[1:])
                if payload:
                    payload, number = change(number, payload), number + 1
                if payload is None:
                    self.close()
                    break
                target.sendall(prefix + message + payload)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def proxy(daemon, runtime_dir):
    with contextlib.ExitStack() as started:
        yield lambda meddle, to=daemon: started.enter_context(
            contextlib.closing(Proxy(f"{runtime_dir}/proxy", to, meddle))
        )


@pytest.fixture
def load(rowpipe):
    def load(address, *flags, job=JOB, status=0):
        done = rowpipe("load", *job, "--connect", address, "--json", *flags)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    return load


def flip_last_bit(payload):
    return payload[:-1] + bytes([payload[-1] ^ 1])


@pytest.mark.engine
@pytest.mark.parametrize("transport", ["shm", "socket"])
@pytest.mark.parametrize("connections", [1, 13])
def test_runs_the_jobs_asked_for(load, daemon, transport, connections):
    report = load(daemon.address, "--transport", transport, "--connections", connections, "--jobs", 100)
    assert (report["jobs"], report["errors"], report["wrong"], report["transport"]) == (100, 0, 0, transport)
    assert 0 < report["p50_ms"] <= report["p99_ms"] <= report["max_ms"]
    assert report["jobs_per_s"] == pytest.approx(100 / report["seconds"])
    assert report["gb_per_s"] == pytest.approx(report["jobs_per_s"] * 32 * 128 * 4 / 1e9)


def test_jobs_of_several_chunks_over_tcp(load, daemon, rowpipe):
    job = ["dc", "--shape", "128x20000", "--axis", "0", "--dtype", "u8"]
    report = load(daemon.tcp_address, "--connections", 2, "--jobs", 3, job=job)
    assert (report["jobs"], report["errors"], report["wrong"], report["transport"]) == (3, 0, 0, "socket")
    assert rowpipe("load", *job, "--connect", daemon.tcp_address, "--transport", "shm").returncode == 2


def test_runs_for_a_time_and_reports_to_people(rowpipe, daemon):
    began = time.monotonic()
    done = rowpipe("load", *JOB, "--connect", daemon.address, "--seconds", 0.2)
    assert time.monotonic() - began >= 0.2
    assert done.returncode == 0 and "0 errors, 0 wrong" in done.stdout and "p99" in done.stdout


def test_a_rate_sets_the_schedule(load, daemon):
    report = load(daemon.address, "--rate", 200, "--seconds", 0.25, "--connections", 3)
    assert report["jobs"] + report["missed"] == 50
    assert report["jobs_per_s"] <= 200.001


def test_latency_counts_from_when_a_job_was_due(load, proxy):
    def hold_up_the_first(number, payload):
        time.sleep(0.4 if number == UNTIMED else 0)
        return payload

    # All 40 fall due in the first 0.04 s, and wait behind the one that is held up.
    report = load(proxy(hold_up_the_first).address, "--transport", "socket", "--rate", 1000, "--jobs", 40)
    assert report["jobs"] == 40 and report["p50_ms"] >= 360


def test_percentiles(load, proxy):
    def hold_up_two(number, payload):
        time.sleep({UNTIMED + 5: 0.2, UNTIMED + 9: 0.4}.get(number, 0))
        return payload

    report = load(proxy(hold_up_two).address, "--transport", "socket", "--jobs", 100)
    assert report["p90_ms"] < 200 <= report["p99_ms"] < report["max_ms"]
    assert report["max_ms"] >= 400


@pytest.mark.parametrize("job", [JOB, ["dc", "--shape", "1000x128"]], ids=["small", "large"])
@pytest.mark.parametrize("corrupted", [{1}, {UNTIMED + 2, UNTIMED + 9}], ids=["warm-up", "timed"])
def test_one_flipped_bit_is_wrong(load, proxy, corrupted, job):
    meddler = proxy(lambda number, payload: flip_last_bit(payload) if number in corrupted else payload)
    report = load(meddler.address, "--transport", "socket", "--jobs", 10, job=job, status=1)
    assert (report["jobs"], report["errors"], report["wrong"]) == (10, 0, len(corrupted))


@pytest.mark.parametrize(("shape", "axis"), [("2000x8", 1), ("8x2000", 0)])
def test_several_devices_may_differ_a_little_or_in_a_few_rows(load, proxy, start_daemon, shape, axis):
    # How many rows are moved, and by what share of each column's range. Three rows are too many.
    moves = [(2000, 0.0009), (2, 0.5), (3, 0.0011), (2, np.nan), (3, np.nan)]
    for_number = dict(enumerate(moves, UNTIMED))

    def move(number, payload):
        array = np.frombuffer(payload, "f4").reshape([int(extent) for extent in shape.split("x")]).copy()
        rows = np.moveaxis(array, axis, 1)
        count, share = for_number.get(number, (0, 0))
        rows[:count] += share * np.ptp(rows, axis=0)
        return array.tobytes()

    meddler = proxy(move, to=start_daemon("--device", "cpu,cpu"))
    job = ["mul 3", "--shape", shape, "--axis", axis]
    report = load(meddler.address, "--transport", "socket", "--jobs", len(moves) + 1, job=job, status=1)
    assert (report["errors"], report["wrong"]) == (0, 2)


def undo_writes_to_regions(listener, daemon):
    """Relays one connection. After its first few requests, the regions come back from a job as they went in."""
    with contextlib.ExitStack() as held:
        client, server = held.enter_context(listener.accept()[0]), held.enter_context(socket.socket(socket.AF_UNIX))
        server.connect(str(daemon.socket_path))
        regions, before, requests = [], {}, 0
        while True:
            source = select.select([client, server], [], [])[0][0]
            data, passed, *_ = socket.recv_fds(source, 2**16, 1)
            if not data:
                return
            regions += [held.enter_context(open(descriptor, "rb")).fileno() for descriptor in passed]
            if source is server:
                for region, content in before.items():
                    os.pwrite(region, content, 0)
            elif (requests := requests + 1) > 10:
                before = {region: os.pread(region, 2**20, 0) for region in regions}
            socket.send_fds(server if source is client else client, [data], passed)


def test_a_result_that_was_never_written_is_wrong(load, daemon, runtime_dir):
    """The memory would still hold the last job's right answer, had it not been poisoned."""
    with socket.create_server(f"{runtime_dir}/proxy", family=socket.AF_UNIX) as listener:
        threading.Thread(target=undo_writes_to_regions, args=[listener, daemon], daemon=True).start()
        report = load(f"unix:{runtime_dir}/proxy", "--transport", "shm", "--jobs", 30, status=1)
    assert (report["jobs"], report["errors"]) == (30, 0) and 20 < report["wrong"] < 30


def test_each_connection_has_its_own_data(load, proxy):
    watcher = proxy(lambda _, payload: payload)
    assert load(watcher.address, "--transport", "socket", "--connections", 4, "--jobs", 8)["wrong"] == 0
    assert [len(inputs) for inputs in watcher.inputs] == [1] * 4
    assert len(set.union(*watcher.inputs)) == 4


def test_a_daemon_that_goes_away_is_errors_and_an_end(load, proxy):
    meddler = proxy(lambda number, payload: payload if number < UNTIMED + 5 else None)
    report = load(meddler.address, "--transport", "socket", "--jobs", 10**9, status=75)
    assert report["jobs"] == 5 and report["errors"] > 0 and report["wrong"] == 0


def slow_down(number, payload):
    time.sleep(0.02 if number >= UNTIMED else 0)
    return payload


def test_an_overloaded_open_loop_reports_what_was_carried(load, proxy):
    report = load(proxy(slow_down).address, "--transport", "socket", "--rate", 1000, "--seconds", 0.3)
    assert report["offered_per_s"] == 1000 and 0 < report["jobs_per_s"] <= 50
    assert report["jobs"] <= 15 and report["jobs"] + report["missed"] == 300


def test_only_timed_jobs_have_the_deadline(load, daemon):
    job = ["rfft | abs | sum", "--shape", "8000x1000"]
    report = load(daemon.address, "--transport", "socket", "--deadline", 0.001, "--jobs", 2, job=job, status=1)
    assert (report["jobs"], report["errors"], report["expired"], report["wrong"]) == (0, 2, 2, 0)


@pytest.mark.parametrize("transport", ["shm", "socket"])
def test_a_restart_shows_only_as_retries(load, start_daemon, transport):
    daemon = start_daemon(faulty=True)
    flags = "--transport", transport, "--connections", 4, "--jobs", 20
    assert load(daemon.address, *flags)["retries"] == 0
    arm(daemon, STICKY)
    report = load(daemon.address, *flags)
    assert (report["jobs"], report["errors"], report["wrong"]) == (20, 0, 0) and report["retries"] > 0


def with_descriptors(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.large
@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4096, reason="it needs 4,096 descriptors")
@pytest.mark.parametrize("transport", ["shm", "socket"])
def test_a_thousand_connections_past_a_low_soft_limit(rowpipe, start_daemon, transport):
    flags = "--connect", start_daemon().address, "--transport", transport, "--connections", 1000, "--jobs", 2000
    done = rowpipe("load", *JOB, *flags, "--json", preexec_fn=with_descriptors(256, 4096))
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert (report["connections"], report["jobs"], report["errors"], report["wrong"]) == (1000, 2000, 0, 0)


def test_too_many_connections_name_the_limit(rowpipe, daemon, start_daemon):
    flags = "--connect", daemon.address, "--connections", 1000
    done = rowpipe("load", *JOB, *flags, preexec_fn=with_descriptors(256, 256))
    assert done.returncode == 2 and "needs 3032 descriptors, and the hard limit (ulimit -Hn) is 256" in done.stderr
    done = rowpipe("load", *JOB, "--connect", start_daemon(limits_connections=2).address, "--connections", 3)
    assert done.returncode == 75 and re.search("connection 3 of 3: .*limits.connections is 2", done.stderr)


def test_progress_shows_on_a_terminal_alone(rowpipe, daemon):
    arguments = "load", *JOB, "--connect", daemon.address, "--seconds", 0.6, "--json"
    assert rowpipe(*arguments).stderr == ""
    screen, terminal = pty.openpty()
    done = rowpipe(*arguments, stdout=subprocess.PIPE, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as lines:
        while part := lines.read(4096):
            shown += part
    counts = [int(count) for count in re.findall(rb"\rload [\d.]+ s: (\d+) jobs, .*?0 errors, 0 wrong", shown)]
    assert counts and 0 < counts[-1] <= json.loads(done.stdout)["jobs"]
    assert shown.endswith(b"\r\033[K")
