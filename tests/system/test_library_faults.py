"""librowpipe against a scripted daemon, which is slow, goes away, or lies.

The script's jobs copy their input: rows of LENGTH float32.
"""

import contextlib
import fcntl
import mmap
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import wire
from support.library import Code, Connection, RowpipeError
from support.programs import PATIENCE_S, environment

LENGTH = 4
ROW_BYTES = 4 * LENGTH
ROWS = np.arange(6 * LENGTH, dtype="f4").reshape(6, LENGTH)


class Client(wire.Peer):
    """The daemon's end of a connection."""

    def take(self, kind):
        request, self.payload = self.receive()
        assert request.WhichOneof("kind") == kind, request
        return request

    def welcome(self, **changes):
        welcome = {"version": 1, "max_jobs": 8, "max_message_bytes": 65536, "chunk_bytes": 0} | changes
        self.send(self.take("hello").id, welcome=welcome)
        return self

    def accept(self, request, chunk_rows=1000, **changes):
        shape = request.job.input.shape
        form = {"array": {"type": "TYPE_F32", "shape": shape}, "length": shape[-1]} | changes
        self.send(request.id, acceptance={"result": form, "chunk_rows": chunk_rows})

    def end(self, request, code="OK", message="", retry=None):
        retry = code in ("BUSY", "UNAVAILABLE") if retry is None else retry
        self.send(request.id, status={"code": f"CODE_{code}", "message": message, "retry": retry, "device": "script"})

    def echo(self):
        request = self.take("data")
        self.send(request.id, self.payload, result=request.data)
        return request.data.count

    def serve(self, request=None, chunk_rows=1000):
        request = request or self.take("job")
        self.accept(request, chunk_rows)
        rows = request.job.input.shape[0]
        while rows:
            rows -= self.echo()
        self.end(request)
        return request

    def take_region(self, code="OK"):
        """Maps the memory of the next request, a `share`."""
        prefix, (descriptor,), *_ = socket.recv_fds(self.socket, wire.PREFIX.size, 1)
        request = wire.Request.FromString(self.read(wire.PREFIX.unpack(prefix)[1]))
        assert request.HasField("share")
        assert fcntl.fcntl(descriptor, fcntl.F_GET_SEALS) & fcntl.F_SEAL_SHRINK
        memory = np.frombuffer(mmap.mmap(descriptor, 0), "f4")
        os.close(descriptor)
        self.end(request, code, "no more regions")
        return memory

    def is_quiet(self):
        return not select.select([self.socket], [], [], 0.05)[0]


class Stage:
    """A socket, and a thread on which a test plays the daemon."""

    def __init__(self, path, stack):
        self.address, self._stack = f"unix:{path}", stack
        self._thread = stack.enter_context(ThreadPoolExecutor(1))
        self.listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        self.listener.bind(path)
        self.listener.listen()
        self.listener.settimeout(PATIENCE_S)

    def answer(self):
        connected, _ = self.listener.accept()
        connected.settimeout(PATIENCE_S)
        return self._stack.enter_context(Client(connected, incoming=wire.Request))

    def play(self, script):
        """Starts the script. If it fails, everything hangs up, so that the library does not wait for ever."""

        def guarded():
            try:
                return script()
            except BaseException:
                self.listener.close()
                self.client.socket.close()
                raise

        return self._thread.submit(guarded)

    def connect(self, **welcome):
        greeted = self.play(lambda: self.answer().welcome(**welcome))
        pipe = self._stack.enter_context(Connection(self.address))
        self.client = greeted.result()
        return pipe, self.client

    def share(self, pipe, shape):
        """A shared buffer, as the caller and as the daemon see it."""
        theirs = self.play(self.client.take_region)
        return pipe.empty(shape, "f4"), theirs.result()

    def restart(self):
        self.client.socket.close()
        self.client = self.answer().welcome()
        return self.client


@pytest.fixture
def stage(runtime_dir):
    with contextlib.ExitStack() as stack:
        yield Stage(f"{runtime_dir}/rowpipe.sock", stack)


@contextlib.contextmanager
def failing(code, text=""):
    with pytest.raises(RowpipeError, match=text or None) as raised:
        yield
    assert raised.value.code == code


def stream_rows(pipe, **options):
    """Streams ROWS. Returns the result, and what the callbacks were asked."""
    out, calls = np.zeros_like(ROWS), []

    def read(first, rows, piece):
        calls.append(("read", first, rows))
        piece[:] = ROWS[first : first + rows].ravel()

    def write(first, rows, piece):
        out[first : first + rows] = piece.reshape(rows, LENGTH)

    pipe.stream("copy", ROWS.shape, "f4", read, write, begin=lambda _: calls.append("begin"), **options)
    return out, calls


# ---- Connecting ----


def test_no_daemon_is_unavailable(runtime_dir):
    with failing(Code.UNAVAILABLE, "nobody.sock"):
        Connection(f"unix:{runtime_dir}/nobody.sock")
    with socket.socket() as unheard, failing(Code.UNAVAILABLE, "refused"):
        unheard.bind(("127.0.0.1", 0))
        Connection(f"tcp:127.0.0.1:{unheard.getsockname()[1]}")


def test_a_silent_daemon_times_out_also_once_its_backlog_is_full(stage):
    stage.listener.listen(0)
    for _ in range(3):
        with failing(Code.UNAVAILABLE, "did not answer within 20 ms"):
            Connection(stage.address, timeout_ms=20)


@pytest.mark.parametrize(
    ("greeting", "code", "text"),
    [
        (lambda client: client.welcome(version=2), Code.PROTOCOL, "version 2"),
        (lambda client: client.welcome(max_jobs=0), Code.PROTOCOL, "no job"),
        (lambda client: client.socket.sendall(b"HTTP/1.1 400 Bad Request\r\n"), Code.PROTOCOL, "not rowpipe's wire"),
        (lambda client: client.send(0, status={"code": "CODE_BUSY", "message": "too many"}), Code.BUSY, "too many"),
        (lambda client: client.send(0, status={"code": "CODE_OK"}), Code.PROTOCOL, "no cause"),
    ],
)
def test_a_bad_greeting_is_explained(stage, greeting, code, text):
    stage.play(lambda: greeting(stage.answer()))
    with failing(code, text):
        Connection(stage.address)


def test_the_default_address_is_the_environments_and_then_the_users_own(stage, runtime_dir, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", runtime_dir)
    monkeypatch.setenv("ROWPIPE_ADDRESS", f"unix:{runtime_dir}/named.sock")
    with failing(Code.UNAVAILABLE, "named.sock"):
        Connection()
    monkeypatch.delenv("ROWPIPE_ADDRESS")
    greeted = stage.play(lambda: stage.answer().welcome())
    with Connection():
        assert greeted.result()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can listen as another user")
def test_another_users_daemon_is_trusted_only_by_name(stage, runtime_dir, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", runtime_dir)
    monkeypatch.delenv("ROWPIPE_ADDRESS", raising=False)
    # A socket's owner is whoever last called listen on it.
    descriptor = stage.listener.fileno()
    script = f"import os, socket; os.setuid(12345); socket.socket(fileno={descriptor}).listen()"
    subprocess.run([sys.executable, "-I", "-S", "-c", script], pass_fds=[descriptor], env=environment(), check=True)
    with failing(Code.FAILED, r"another user \(uid 12345\)"):
        Connection()
    with pytest.raises(EOFError):
        stage.answer().read(1)
    stage.connect()


# ---- Retries ----


@pytest.mark.parametrize("code", ["BUSY", "UNAVAILABLE"])
def test_a_retryable_job_goes_again_on_a_fresh_id(stage, code):
    pipe, client = stage.connect()

    def script():
        first = client.take("job")
        client.end(first, code)
        return first.id, client.serve().id

    ids = stage.play(script)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)
    assert len(set(ids.result())) == 2


def test_there_are_three_retries_and_none_for_other_failures(stage):
    pipe, client = stage.connect()
    stage.play(lambda: [client.end(client.take("job"), "BUSY", f"attempt {n}") for n in range(1, 5)])
    with failing(Code.BUSY, "attempt 4"):
        pipe.run("copy", ROWS)
    for code in Code.INVALID, Code.LIMIT, Code.PROTOCOL, Code.FAILED:
        stage.play(lambda code=code: client.end(client.take("job"), code.name))
        with failing(code):
            pipe.run("copy", ROWS)
    assert client.is_quiet()


def test_a_job_survives_the_loss_of_its_connection_in_mid_frame(stage):
    pipe, client = stage.connect()

    def script():
        job = client.take("job")
        client.accept(job)
        half = wire.frame(wire.Reply(id=job.id, result=client.take("data").data), bytes(ROWS.nbytes))[:-10]
        client.socket.sendall(half)
        stage.restart().serve(chunk_rows=2)

    stage.play(script)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)


def test_a_dead_daemon_raises_no_sigpipe_and_the_connection_recovers(stage):
    pipe, client = stage.connect()
    client.socket.close()
    caught = []
    previous = signal.signal(signal.SIGPIPE, lambda *_: caught.append(True))
    try:
        stage.play(lambda: stage.restart().serve())
        assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)
    finally:
        signal.signal(signal.SIGPIPE, previous)
    assert not caught


def test_replies_sent_before_a_hang_up_still_count(stage):
    pipe, client = stage.connect()
    done = pipe.submit("copy", ROWS[:0])
    client.serve()
    client.send(0, status={"code": "CODE_PROTOCOL", "message": "farewell"})
    client.socket.close()
    with failing(Code.PROTOCOL, "farewell"):
        pipe.run("copy", ROWS)
    assert done.wait().device == "script"


def test_a_question_is_retried_too(stage):
    pipe, _ = stage.connect()

    def script():
        client = stage.restart()
        client.send(client.take("report").id, report={"pid": 7})

    stage.play(script)
    assert pipe.report().pid == 7


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_stream_is_retried_until_its_input_is_spent(stage, repeatable):
    pipe, client = stage.connect(chunk_bytes=1 << 20)

    def script():
        client.end(client.take("job"), "BUSY")
        job = client.take("job")
        client.accept(job, chunk_rows=3)
        client.echo()
        client.take("data")
        client.end(job, "UNAVAILABLE", "stopping")
        if repeatable:
            client.serve(chunk_rows=6)

    stage.play(script)
    if repeatable:
        out, calls = stream_rows(pipe, repeatable=True)
        assert np.array_equal(out, ROWS)
        assert calls == ["begin", *[("read", 0, 3), ("read", 3, 3)] * 2]
    else:
        with failing(Code.UNAVAILABLE, "stopping"):
            stream_rows(pipe)
        assert client.is_quiet()


# ---- Sending ----


def test_a_small_job_sends_its_frame_ahead_and_again_if_that_was_too_much(stage):
    pipe, client = stage.connect(chunk_bytes=1 << 20)
    job = pipe.submit("copy", ROWS)
    first = client.take("job")
    assert client.take("data").data.count == len(ROWS)
    client.accept(first, chunk_rows=4)
    client.end(first, "PROTOCOL")
    second = stage.play(lambda: client.serve(chunk_rows=4))
    assert np.array_equal(job.wait().data, ROWS)
    assert second.result().id != first.id


def test_jobs_past_the_daemons_limit_are_held_back(stage):
    pipe, client = stage.connect(max_jobs=2)
    jobs = [pipe.submit(str(n), ROWS[:0]) for n in range(4)]
    opened = [client.take("job") for _ in range(2)]
    assert not jobs[0].poll(0) and client.is_quiet()

    jobs[2].cancel()
    with failing(Code.CANCELLED):
        jobs[2].wait()
    client.serve(opened[1])
    jobs[1].wait()
    assert client.take("job").job.chain == "3"


def test_jobs_take_turns_by_frame(stage):
    pipe, client = stage.connect()
    jobs = [pipe.submit("copy", ROWS) for _ in range(2)]
    first, second = client.take("job"), client.take("job")
    client.accept(first, chunk_rows=2)
    client.accept(second, chunk_rows=2)
    jobs[0].poll(0)
    assert [client.take("data").id for _ in range(6)] == [first.id, second.id] * 3


def test_it_reads_while_it_writes(stage):
    pipe, client = stage.connect()
    rows = np.arange(4 << 20, dtype="f4").reshape(-1, LENGTH)
    stage.play(lambda: client.serve(chunk_rows=len(rows) // 4))  # which reads nothing while it sends
    assert np.array_equal(pipe.run("copy", rows).data, rows)


def test_a_half_sent_frame_is_completed_without_the_callers_memory(stage):
    pipe, client = stage.connect()
    rows = np.ones((1 << 20, LENGTH), "f4")
    job = pipe.submit("copy", rows)
    request = client.take("job")
    client.accept(request, chunk_rows=len(rows))
    assert not job.poll(0)
    client.end(request, "FAILED")
    with failing(Code.FAILED):
        job.wait()
    rows[:] = 2

    def script():
        client.take("data")
        sent = np.frombuffer(client.payload, "f4")
        client.serve()
        return sent

    sent = stage.play(script)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)
    assert sent.result().size == rows.size and set(np.unique(sent.result())) == {0, 1}


def test_a_chain_too_long_for_a_message_is_never_sent(stage):
    pipe, client = stage.connect(max_message_bytes=100)
    with failing(Code.LIMIT, r"limits\.message is 100"):
        pipe.run("dc | " * 30, ROWS)
    stage.play(client.serve)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)


def test_a_streams_rows_count_past_32_bits(stage):
    pipe, client = stage.connect()
    rows, pieces = (1 << 33) + 5, []

    def script():
        job = client.take("job")
        client.accept(job, chunk_rows=1 << 32)
        for _ in range(3):
            client.echo()
        client.end(job)

    stage.play(script)
    pipe.stream("copy", (rows, 0), "f4", lambda *_: None, lambda first, count, _: pieces.append((first, count)))
    assert pieces == [(0, 1 << 32), (1 << 32, 1 << 32), (1 << 33, 5)]


# ---- Waiting ----


def test_poll_ends_with_its_time_or_a_signal_but_wait_does_not(stage):
    pipe, client = stage.connect()
    job = pipe.submit("copy", ROWS)
    began = time.monotonic()
    assert not job.poll(30) and time.monotonic() - began >= 0.03

    main, polled = threading.get_ident(), threading.Event()

    def script():
        while not polled.wait(0.005):
            signal.pthread_kill(main, signal.SIGUSR1)
        for _ in range(5):
            time.sleep(0.005)
            signal.pthread_kill(main, signal.SIGUSR1)
        client.serve()

    previous = signal.signal(signal.SIGUSR1, lambda *_: None)
    try:
        stage.play(script)
        assert not job.poll(-1)
        polled.set()
        assert np.array_equal(job.wait().data, ROWS)
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_an_event_loop_is_told_when_to_retry(stage):
    pipe, _ = stage.connect()
    assert pipe.interest().descriptor == -1
    job = pipe.submit("copy", ROWS)
    stage.play(lambda: stage.restart().serve())
    lost = False
    while not job.poll(0):
        interest, watch = pipe.interest(), select.poll()
        if interest.descriptor < 0:
            lost = True
            assert interest.timeout_ms >= 0
        else:
            watch.register(interest.descriptor, interest.events)
        watch.poll(interest.timeout_ms)
    assert lost and np.array_equal(job.wait().data, ROWS)


@pytest.mark.parametrize("ending", ["CANCELLED", "BUSY", "OK"])
def test_a_cancelled_job_waits_for_its_status_and_is_not_retried(stage, ending):
    pipe, client = stage.connect()
    job = pipe.submit("copy", ROWS[:0])
    job.cancel()
    job.cancel()
    request = client.take("job")
    assert client.take("cancel").id == request.id
    assert not job.poll(10)
    client.accept(request)
    client.end(request, ending)
    with contextlib.nullcontext() if ending == "OK" else failing(Code.CANCELLED):
        job.wait()
    assert client.is_quiet()


# ---- Shared memory ----


def test_a_lost_daemon_cannot_write_to_the_result_any_more(stage):
    pipe, client = stage.connect()
    buffer, old_view = stage.share(pipe, (2, *ROWS.shape))
    buffer[0] = ROWS

    def script():
        client.take("job")
        again = stage.restart()
        view = again.take_region().reshape(buffer.shape)
        job = again.take("job")
        assert (job.job.input_place.offset, job.job.result_place.offset) == (0, ROWS.nbytes)
        view[1] = view[0]
        again.accept(job)
        again.end(job)

    stage.play(script)
    pipe.run("copy", buffer[0], out=buffer[1])
    old_view[:] = -1
    assert np.array_equal(buffer, [ROWS, ROWS])


def test_nor_can_one_that_was_dropped_for_a_bad_reply(stage):
    pipe, client = stage.connect()
    out, old_view = stage.share(pipe, ROWS.shape)
    job = pipe.submit("copy", ROWS, out=out)
    client.socket.sendall(b"nonsense")
    with failing(Code.PROTOCOL):
        job.wait()
    old_view[:] = -1
    assert not out.any()


def test_a_buffer_that_the_next_daemon_refuses_fails_one_job(stage):
    pipe, _ = stage.connect()
    rows, _ = stage.share(pipe, ROWS.shape)
    stage.play(lambda: stage.restart().take_region("LIMIT"))
    with failing(Code.LIMIT, "no more regions"):
        pipe.run("copy", rows)

    def script():
        stage.client.take_region()
        stage.client.end(stage.client.take("job"), "INVALID", "it arrived")

    stage.play(script)
    with failing(Code.INVALID, "it arrived"):
        pipe.run("copy", rows)


def test_a_buffer_may_be_freed_while_it_is_being_shared_again(stage):
    pipe, _ = stage.connect()
    rows, _ = stage.share(pipe, ROWS.shape)
    restarted = stage.play(stage.restart)
    job = pipe.submit("copy", rows)
    while not restarted.done() or stage.client.is_quiet():
        job.poll(10)
    job.cancel()
    with failing(Code.CANCELLED):
        job.wait()
    pipe.free(rows)

    def script():
        client = stage.client
        client.take_region()
        job = client.take("job")
        client.end(client.take("unshare"))
        client.serve(job)

    stage.play(script)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)


# ---- Lies ----


def array(shape, type="TYPE_F32"):
    return {"type": type, "shape": shape}


def result(first, count, payload_bytes=None):
    """A lie that follows an honest acceptance of 3 rows a chunk, and both frames."""

    def lie(client, job):
        client.accept(job, chunk_rows=3)
        client.take("data"), client.take("data")
        payload = b"\xff" * (count * ROW_BYTES if payload_bytes is None else payload_bytes)
        client.send(job.id, payload, result={"first": first, "count": count})

    return lie


LIES = {
    "no form": lambda client, job: client.send(job.id, acceptance={"chunk_rows": 1}),
    "no type": lambda client, job: client.accept(job, array=array([6, 4], 0)),
    "an unknown type": lambda client, job: client.accept(job, array=array([6, 4], 99)),
    "nine dimensions": lambda client, job: client.accept(job, array=array([6, 4] + [1] * 7)),
    "a shape that overflows": lambda client, job: client.accept(job, array=array([1 << 62, 1 << 62])),
    "too few rows": lambda client, job: client.accept(job, array=array([5, 4])),
    "rows longer than the shape's": lambda client, job: client.accept(job, length=5),
    "a length that wraps round": lambda client, job: client.accept(job, length=(1 << 63) + 4),
    "too few names": lambda client, job: client.accept(job, columns=["one"]),
    "empty chunks": lambda client, job: client.accept(job, chunk_rows=0),
    "two acceptances": lambda client, job: (client.accept(job), client.accept(job)),
    "another result on a retry": lambda client, job: (
        client.accept(job),
        client.take("data"),
        client.end(job, "BUSY"),
        client.accept(client.take("job"), array=array([6, 4], "TYPE_C128")),
    ),
    "a result before the acceptance": lambda client, job: client.send(job.id, result={"count": 1}),
    "rows out of order": result(3, 3),
    "rows past the end": result(1 << 40, 1),
    "more rows than a chunk": result(0, 4),
    "a count that wraps round": result(0, (1 << 60) + 1, ROW_BYTES),
    "no rows": result(0, 0),
    "a long payload": result(0, 3, 1000),
    "a short payload": result(0, 3, 1),
    "success with no acceptance": lambda client, job: client.end(job),
    "success with rows missing": lambda client, job: (result(0, 3)(client, job), client.end(job)),
    "a status with no code": lambda client, job: client.end(job, "UNSPECIFIED"),
    "a status with a payload": lambda client, job: client.send(job.id, b"x", status={"code": "CODE_BUSY"}),
    "another job's id": lambda client, job: client.send(job.id + 1, status={"code": "CODE_OK"}),
    "a reply of another kind": lambda client, job: client.send(job.id, report={}),
    "an endless message": lambda client, job: client.socket.sendall(wire.PREFIX.pack(b"RPIP", 1 << 31, 0)),
}


@pytest.mark.parametrize("lie", LIES.values(), ids=LIES)
def test_a_lie_is_a_protocol_error_and_stays_inside_the_result(stage, lie):
    pipe, client = stage.connect()
    guarded = np.zeros((3, *ROWS.shape), "f4")
    told = stage.play(lambda: lie(client, client.take("job")))
    with failing(Code.PROTOCOL):
        pipe.run("copy", ROWS, out=guarded[1])
    told.result()
    assert not guarded[::2].any()


def test_a_result_too_large_for_memory_fails_the_job_alone(stage):
    pipe, client = stage.connect()
    job = pipe.submit("copy", ROWS, out=np.zeros_like(ROWS))
    request = client.take("job")
    client.accept(request, array=array([6, 1 << 40]), length=1 << 40)
    client.send(request.id, b"\xff" * 1000, result={"count": 1})
    client.end(request)
    with failing(Code.INVALID, f"needs {24 << 40} bytes, but has room for 96"):
        job.wait()
