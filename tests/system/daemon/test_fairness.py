"""No client can hold the pool or the device, and none sees another's bytes."""

import contextlib
import socket
import threading
import time

import numpy as np
import pytest

from support import reference
from support.exchanges import (
    ROWS,
    check_works,
    expect_rows,
    expect_status,
    job,
    place,
    send_rows,
    share,
    wait_until,
    wait_until_all_is_back,
)
from support.wire import Request, code_of, frame, greet

pytestmark = pytest.mark.engine

# With its result, a frame of these takes 512 KiB: a sixth of what a pool of 4 MiB has for large slots.
BIG = np.random.default_rng(4).normal(size=(4096, 16)).astype("f4")
BIG_FRAME = frame(Request(id=2, data={"count": len(BIG)}), BIG.tobytes())


# Each connection reports its own slot as overdue, so those that began together may be reported in either order.
HEAD_START_S = 1.5


def check_big_job_works(daemon):
    with greet(daemon.address) as healthy:
        healthy.send(2, job=job(BIG.shape))
        healthy.socket.sendall(BIG_FRAME)
        healthy.expect(2, "acceptance")
        expect_rows(healthy, 2, 0, len(BIG), BIG)
        expect_status(healthy, 2, "OK")


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda address: stack.enter_context(greet(address))


def fill_the_pool(daemon, connect):
    """Six clients that have each sent the start of a frame, the longest waiting first."""
    clients = []
    for count in range(1, 7):
        client = connect(daemon.address)
        client.send(2, job=job(BIG.shape))
        client.socket.sendall(BIG_FRAME[:1000])
        client.expect(2, "acceptance")
        wait_until(daemon, lambda report, count=count: report.pool_used_bytes == count * 2**19)
        clients.append(client)
        time.sleep(HEAD_START_S if count == 1 else 0)
    return clients


def test_the_longest_stalled_job_alone_gives_way_and_its_connection_lives(start_daemon, connect):
    daemon = start_daemon(engine_pool="4MiB")
    first, *others = fill_the_pool(daemon, connect)
    check_big_job_works(daemon)
    expect_status(first, 2, "BUSY", "while others needed it")
    first.socket.sendall(BIG_FRAME[1000:])
    check_works(first)
    for client in others:
        client.socket.sendall(BIG_FRAME[1000:])
        expect_rows(client, 2, 0, len(BIG), BIG)


def test_a_stalled_job_is_left_alone_while_nobody_needs_its_room(start_daemon, connect):
    clients = fill_the_pool(start_daemon(engine_pool="4MiB"), connect)
    time.sleep(1.3)
    for client in clients:
        client.socket.sendall(BIG_FRAME[1000:])
        expect_rows(client, 2, 0, len(BIG), BIG)


def test_trickling_does_not_keep_a_slot(start_daemon, connect):
    daemon = start_daemon(engine_pool="4MiB")
    clients = fill_the_pool(daemon, connect)
    done = threading.Event()

    def trickle():
        while not done.wait(0.02):
            for client in clients:
                client.socket.sendall(b"\0")

    thread = threading.Thread(target=trickle)
    thread.start()
    try:
        check_big_job_works(daemon)
    finally:
        done.set()
        thread.join()
    expect_status(clients[0], 2, "BUSY")


class TestUnreadResults:
    """The result of 56 rows is 14 MiB, which is more than a socket holds. Six of them fill the pool."""

    WIDE = np.ones((1, 2**16), "f4")
    WHOLE = WIDE.tobytes() * 56

    @pytest.fixture
    def daemon(self, start_daemon):
        return start_daemon(engine_pool="128MiB", engine_chunk="16MiB")

    @pytest.fixture
    def ask(self, daemon, connect):
        def ask(rows=56, client=None, then=b""):
            client = client or connect(daemon.address)
            operand = {"name": "m", "array": {"type": "TYPE_F32", "shape": self.WIDE.shape}}
            client.send(2, job=job((rows, 1), "matmul @m", operands=[operand]))
            client.send(2, self.WIDE.tobytes(), operand={"name": "m"})
            client.socket.sendall(frame(Request(id=2, data={"count": 56}), np.ones(56, "f4").tobytes()) + then)
            client.expect(2, "acceptance")
            if then:
                client.expect(3, "acceptance")
            client.socket.recv(1, socket.MSG_PEEK)  # its result has begun to leave
            return client

        return ask

    @pytest.mark.parametrize("rows", [56, 100], ids=["job-has-ended", "job-is-open"])
    def test_they_give_way_and_the_stream_stays_whole(self, ask, rows):
        first = ask(rows)
        time.sleep(HEAD_START_S)
        others = [ask(rows) for _ in range(5)]
        healthy = ask()
        assert healthy.receive()[1] == self.WHOLE
        expect_status(healthy, 2, "OK")

        assert len(first.receive()[1]) == len(self.WHOLE)
        expect_status(first, 2, "BUSY", "while others needed it")
        check_works(first)
        assert all(client.receive()[1] == self.WHOLE for client in others)

    def test_an_older_small_slot_does_not_shield_them(self, ask):
        small = frame(Request(id=3, job=job())) + frame(Request(id=3, data={"count": len(ROWS)}), ROWS.tobytes())
        first = ask(then=small[:-1])
        time.sleep(HEAD_START_S)
        for _ in range(5):
            ask(then=small[:-1])
        assert ask().receive()[1] == self.WHOLE

        first.receive()
        expect_status(first, 2, "BUSY", "while others needed it")
        first.socket.sendall(small[-1:])
        expect_rows(first, 3, 0, len(ROWS))

    def test_a_job_that_ran_in_place_behind_them_is_never_called_back(self, daemon, connect, ask):
        """A retry would add to the sum a second time."""
        addend = np.ones((4096, 64), "f4")
        client = connect(daemon.address)
        memory = share(client, 7, addend.nbytes)
        ask(client=client)
        operand = {"name": "b", "array": {"type": "TYPE_F32", "shape": addend.shape}}
        places = dict.fromkeys(["input_place", "result_place"], place(0, addend.nbytes))
        client.send(3, job=job(addend.shape, "add @b", operands=[operand], **places))
        client.send(3, addend.tobytes(), data={"count": len(addend)})
        wait_until(daemon, lambda report: report.jobs_done == 2)
        time.sleep(HEAD_START_S)
        for _ in range(7):
            ask()

        statuses = {}
        while len(statuses) < 2:
            if (reply := client.receive()[0]).HasField("status"):
                statuses[reply.id] = code_of(reply.status)
        assert statuses == {2: "BUSY", 3: "OK"}
        assert memory[:] == addend.tobytes()


class TestAJobThatWouldTakeHours:
    @pytest.fixture
    def busy(self, start_daemon, connect):
        """A daemon, and a client of it with a way to start the job."""
        daemon = start_daemon()
        client = connect(daemon.address)
        share(client, 7, 2**27)

        def start(**fields):
            places = {"input_place": place(0, 2**26), "result_place": place(2**26, 2**26)}
            client.send(2, job=job((2**24, 1), "escape c=0 limit=200000", chunk_rows=8, **places, **fields))
            client.expect(2, "acceptance")

        return daemon, client, start

    def test_small_jobs_pass_it_and_it_can_be_cancelled(self, busy, connect):
        daemon, client, start = busy
        start()
        check_works(connect(daemon.address))
        check_works(client)
        client.send(2, cancel={})
        expect_status(client, 2, "CANCELLED")

    def test_it_ends_at_its_deadline(self, busy):
        _, client, start = busy
        start(deadline_ms=50)
        assert expect_status(client, 2, "EXPIRED", "deadline").timings.total_ns >= 50e6

    def test_it_goes_with_its_client(self, busy):
        daemon, client, start = busy
        start()
        client.socket.close()
        wait_until_all_is_back(daemon)


def test_each_job_has_its_own_deadline(daemon, connect):
    client = connect(daemon.address)
    for id, deadline_ms in [(2, 3_600_000), (3, 300), (4, 20), (5, 0)]:
        client.send(id, job=job(deadline_ms=deadline_ms))
    ended = [reply for reply, _ in (client.receive() for _ in range(6)) if reply.HasField("status")]
    assert {reply.id: code_of(reply.status) for reply in ended} == {3: "EXPIRED", 4: "EXPIRED"}
    for id in (2, 5):
        send_rows(client, id, 0, len(ROWS))
        expect_rows(client, id, 0, len(ROWS))
        expect_status(client, id, "OK")


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    "chain",
    ["abs", "rfft n=128", "rfft n=127", "irfft n=128", "stencil 1,1,1 origin=1", "total", "imag", "keep :0", "max"],
)
def test_nothing_of_an_earlier_job_shows_in_a_reused_slot(backend, connect, chain, axis):
    """On zeros, each of these gives zeros, unless it reads or returns what the last job left."""
    secrets, zeros = np.full((257, 128), 0x7F7F7F7F, "u4").view("f4"), np.zeros((5, 7), "f4")
    for array, its_chain in [(secrets, "abs"), (secrets[:20], "abs"), (zeros, chain)]:
        client = connect(backend.address)
        client.send(2, job=job(array.shape, its_chain, axis=axis))
        client.send(2, array.tobytes(), data={"count": array.shape[1 - axis]})
        client.expect(2, "acceptance")
        payload = client.receive()[1]
        expect_status(client, 2, "OK")
    expected = reference.run(chain, zeros, axis)
    assert len(payload) == expected.nbytes // 2
    assert not np.frombuffer(payload, "f4").any()
