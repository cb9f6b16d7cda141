"""Rows too large for the pool pass through its overflow, in bounded memory and without holding others up."""

import contextlib
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import web
from support.exchanges import check_works, expect_rows, expect_status, job, wait_until
from support.files import npy
from support.library import Code, Connection, RowpipeError
from support.probes import metrics
from support.signals import noise
from support.wire import Request, frame, greet

pytestmark = pytest.mark.engine

MIB = 2**20

# With its result, this row takes 2 MiB. That is twice the pool, and the overflow has room for one.
ROW = noise((1, MIB // 4))
ROW_FRAME = frame(Request(id=2, data={"count": 1}), ROW.tobytes())
TIGHT = {"engine_pool": "1MiB", "engine_overflow": "3MiB"}


def wait_for_overflow(daemon, used):
    deadline = time.monotonic() + 60
    while (now := metrics(daemon)["rowpipe_overflow_used_bytes"]) != used:
        assert time.monotonic() < deadline, now
        time.sleep(0.005)


def begin_row(client, sent_bytes):
    client.send(2, job=job(ROW.shape))
    client.socket.sendall(ROW_FRAME[:sent_bytes])
    client.expect(2, "acceptance")


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ("abs", np.abs),
        ("max", lambda rows: rows.max(1)),
        ("total", lambda rows: rows.sum(0)),
        ("total | flip", lambda rows: rows.sum(0)[::-1]),
        ("stencil 1,1,1 origin=1 edge=nearest", lambda rows: rows[[0, 0, 1, 2, 3]] + rows + rows[[1, 2, 3, 4, 4]]),
    ],
)
def test_every_way_in(start_daemon, run, tmp_path, device, chain, expected):
    daemon = start_daemon(*web.HTTP, "--device", device, engine_pool="1MiB")
    rows = np.random.default_rng(0).integers(-99, 99, (5, 100_003)).astype("f4")
    wanted = expected(rows)
    with Connection(daemon.address) as local, Connection(daemon.tcp_address) as remote:
        shared = local.empty(rows.shape, "f4")
        shared[:] = rows
        assert np.array_equal(local.run(chain, shared).data, wanted)
        assert np.array_equal(remote.run(chain, rows).data, wanted)
        assert np.array_equal(remote.run(chain, np.asfortranarray(rows)).data, wanted)
        if wanted.shape == rows.shape:
            assert np.array_equal(local.run(chain, shared, out=shared).data, wanted)
    for body in (npy(rows), npy(np.asfortranarray(rows))):
        assert np.array_equal(web.post(daemon, web.target(chain), body).array(), wanted)
    np.save(tmp_path / "in.npy", rows)
    assert run(chain, "in.npy", "-o", "out.npy", on=daemon).returncode == 0
    assert np.array_equal(np.load(tmp_path / "out.npy"), wanted)
    wait_for_overflow(daemon, 0)


def test_a_row_past_the_limit_is_refused(start_daemon):
    with Connection(start_daemon(**TIGHT).address) as pipe, pytest.raises(RowpipeError) as refusal:
        pipe.run("fft", ROW)
    assert refusal.value.code == Code.LIMIT and "takes 4 MiB; engine.overflow allows 3 MiB" in str(refusal.value)


def test_a_quarter_of_the_pool_is_always_allowed(start_daemon):
    with Connection(start_daemon(engine_pool="8MiB", engine_overflow="1KiB").tcp_address) as pipe:
        assert np.array_equal(pipe.run("abs", ROW).data, np.abs(ROW))


def test_large_rows_take_turns_and_small_jobs_pass_them(start_daemon):
    daemon = start_daemon(*web.HTTP, **TIGHT)
    with greet(daemon.address) as first, greet(daemon.address) as second, greet(daemon.address) as small:
        begin_row(first, 1000)
        wait_for_overflow(daemon, 2 * MIB)
        begin_row(second, 1000)
        check_works(small)
        assert metrics(daemon)["rowpipe_overflow_used_bytes"] == 2 * MIB
        for client in (first, second):
            client.socket.sendall(ROW_FRAME[1000:])
            expect_rows(client, 2, 0, 1, ROW)
            expect_status(client, 2, "OK")
    wait_for_overflow(daemon, 0)


def test_a_client_that_leaves_gives_its_room_back(start_daemon):
    daemon = start_daemon(*web.HTTP, **TIGHT)
    with greet(daemon.address) as holding, greet(daemon.address) as waiting:
        begin_row(holding, 1000)
        wait_for_overflow(daemon, 2 * MIB)
        begin_row(waiting, 1000)
    wait_until(daemon, lambda report: not report.jobs_running)
    wait_for_overflow(daemon, 0)


def test_a_stalled_sender_is_evicted_for_another(start_daemon):
    daemon = start_daemon(*web.HTTP, **TIGHT)
    with greet(daemon.address) as stalled, Connection(daemon.tcp_address) as pipe:
        begin_row(stalled, 1000)
        wait_for_overflow(daemon, 2 * MIB)
        assert np.array_equal(pipe.run("abs", ROW).data, np.abs(ROW))
        expect_status(stalled, 2, "BUSY", "waiting on the client")


@pytest.mark.large
def test_a_steady_peer_keeps_its_room_however_long_it_takes(start_daemon):
    """It sends, and then reads, for about two seconds each, at four times the least rate."""
    daemon = start_daemon(*web.HTTP, engine_pool="1MiB", engine_overflow="64MiB")
    row = noise((1, 8 * MIB))
    data = frame(Request(id=2, data={"count": 1}), row.tobytes())
    with greet(daemon.address) as steady, greet(daemon.address) as waiting:
        steady.send(2, job=job(row.shape))
        steady.socket.sendall(data[:1000])
        steady.expect(2, "acceptance")
        wait_for_overflow(daemon, 64 * MIB)
        begin_row(waiting, 1000)
        for start in range(1000, len(data), 2 * MIB):
            steady.socket.sendall(data[start : start + 2 * MIB])
            time.sleep(0.125)
        read = steady.read
        steady.read = lambda size: b"".join(
            time.sleep(0.125) or read(min(2 * MIB, size - start)) for start in range(0, size, 2 * MIB)
        )
        expect_rows(steady, 2, 0, 1, row)
        expect_status(steady, 2, "OK")


@pytest.mark.large  # a sanitizer needs the address space
def test_a_row_that_the_system_has_no_memory_for_fails_alone(start_daemon):
    daemon = start_daemon(*web.HTTP)
    with greet(daemon.address) as client:
        check_works(client)
        room = daemon.memory_bytes("VmSize") + 512 * MIB
        resource.prlimit(daemon.pid, resource.RLIMIT_AS, (room, room))
        client.send(2, job=job((1, 128 * MIB)))
        with contextlib.suppress(BrokenPipeError):
            client.send(2, bytes(512 * MIB), data={"count": 1})
        client.expect(2, "acceptance")
        expect_status(client, 2, "FAILED", "no room for a row of 1 GiB")
        check_works(client)
    wait_for_overflow(daemon, 0)


@pytest.mark.large  # a sanitizer keeps freed memory
def test_many_senders_stay_within_the_overflow(start_daemon):
    daemon = start_daemon(*web.HTTP, engine_pool="4MiB", engine_overflow="40MiB", cpu_threads=1)
    row = np.ones(16 * MIB, "u1")
    before = daemon.memory_bytes("VmHWM")

    def last_sample(_):
        with Connection(daemon.tcp_address) as pipe:
            return pipe.run("slice -1:", row).data.tolist()

    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(last_sample, range(12))) == [[1]] * 12
    assert daemon.memory_bytes("VmHWM") < before + (40 + 16) * MIB


@pytest.mark.large
def test_a_row_of_1_gib_needs_no_setting_and_leaves_no_memory_behind(start_daemon, device):
    daemon = start_daemon(*web.HTTP, "--device", device)
    row = np.ones(256 * MIB, "f4")
    row[-1] = 2**28 + 1024
    with Connection(daemon.tcp_address) as pipe:
        pipe.run("mean", ROW)
        before = daemon.memory_bytes()
        assert pipe.run("mean", row).data == pytest.approx(2, rel=1e-5)
    assert web.post(daemon, web.target("mean"), npy(row)).array() == pytest.approx(2, rel=1e-5)
    wait_for_overflow(daemon, 0)
    assert daemon.memory_bytes() < before + 64 * MIB


@pytest.mark.large
def test_ten_minutes_of_sound(start_daemon, device, run, tmp_path):
    sound = np.random.default_rng(1).integers(-3000, 5000, (600 * 48_000, 2), "i2")
    np.save(tmp_path / "sound.npy", sound)
    done = run("mean", "sound.npy", "--axis", "0", "-o", "out.npy", on=start_daemon("--device", device))
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), sound.mean(0), rtol=1e-5)


@pytest.mark.large
def test_a_frame_of_5000_by_5000_goes_through_fft2(start_daemon, device):
    """One bright pixel has a spectrum that is known at every bin."""
    daemon = start_daemon(*web.HTTP, "--device", device)
    picture = np.zeros((5000, 5000), "f4")
    picture[1234, 77] = 1
    down, across = (np.exp(-2j * np.pi * place * np.arange(5000) / 5000).astype("c8") for place in (1234, 77))
    wanted = np.outer(down, across)
    with Connection(daemon.address) as local, Connection(daemon.tcp_address) as remote:
        shared = local.empty(picture.shape, "f4")
        shared[:] = picture
        assert np.abs(local.run("fft2", shared).data - wanted).max() < 1e-5
        assert np.abs(remote.run("fft2", picture).data - wanted).max() < 1e-5
    assert np.abs(web.post(daemon, web.target("fft2"), npy(picture)).array() - wanted).max() < 1e-5
    wait_for_overflow(daemon, 0)
