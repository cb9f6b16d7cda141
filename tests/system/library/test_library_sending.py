"""How librowpipe sends and waits, against a scripted daemon."""

import contextlib
import select
import signal
import threading
import time

import numpy as np
import pytest

from support.expecting import failing
from support.fake_daemon import LENGTH, ROWS
from support.library import Code

# ---- Sending ----


def test_a_small_job_sends_its_frame_ahead_and_again_if_that_was_too_much(fake_daemon):
    pipe, client = fake_daemon.connect(chunk_bytes=1 << 20)
    job = pipe.submit("copy", ROWS)
    first = client.take("job")
    assert client.take("data").data.count == len(ROWS)
    client.accept(first, chunk_rows=4)
    client.end(first, "PROTOCOL")
    second = fake_daemon.start(lambda: client.serve(chunk_rows=4))
    assert np.array_equal(job.wait().data, ROWS)
    assert second.result().id != first.id


def test_jobs_past_the_daemons_limit_are_held_back(fake_daemon):
    pipe, client = fake_daemon.connect(max_jobs=2)
    jobs = [pipe.submit(str(n), ROWS[:0]) for n in range(4)]
    opened = [client.take("job") for _ in range(2)]
    assert not jobs[0].poll(0) and client.is_quiet()

    jobs[2].cancel()
    with failing(Code.CANCELLED):
        jobs[2].wait()
    client.serve(opened[1])
    jobs[1].wait()
    assert client.take("job").job.chain == "3"


def test_jobs_take_turns_by_frame(fake_daemon):
    pipe, client = fake_daemon.connect()
    jobs = [pipe.submit("copy", ROWS) for _ in range(2)]
    first, second = client.take("job"), client.take("job")
    client.accept(first, chunk_rows=2)
    client.accept(second, chunk_rows=2)
    jobs[0].poll(0)
    assert [client.take("data").id for _ in range(6)] == [first.id, second.id] * 3


def test_it_reads_while_it_writes(fake_daemon):
    pipe, client = fake_daemon.connect()
    rows = np.arange(4 << 20, dtype="f4").reshape(-1, LENGTH)
    fake_daemon.start(lambda: client.serve(chunk_rows=len(rows) // 4))  # which reads nothing while it sends
    assert np.array_equal(pipe.run("copy", rows).data, rows)


def test_a_half_sent_frame_is_completed_without_the_callers_memory(fake_daemon):
    pipe, client = fake_daemon.connect()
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

    sent = fake_daemon.start(script)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)
    assert sent.result().size == rows.size and set(np.unique(sent.result())) == {0, 1}


def test_a_chain_too_long_for_a_message_is_never_sent(fake_daemon):
    pipe, client = fake_daemon.connect(max_message_bytes=100)
    with failing(Code.LIMIT, r"limits\.message is 100"):
        pipe.run("dc | " * 30, ROWS)
    fake_daemon.start(client.serve)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)


def test_a_streams_rows_count_past_32_bits(fake_daemon):
    pipe, client = fake_daemon.connect()
    rows, pieces = (1 << 33) + 5, []

    def script():
        job = client.take("job")
        client.accept(job, chunk_rows=1 << 32)
        for _ in range(3):
            client.echo()
        client.end(job)

    fake_daemon.start(script)
    pipe.stream("copy", (rows, 0), "f4", lambda *_: None, lambda first, count, _: pieces.append((first, count)))
    assert pieces == [(0, 1 << 32), (1 << 32, 1 << 32), (1 << 33, 5)]


# ---- Waiting ----


def test_poll_ends_with_its_time_or_a_signal_but_wait_does_not(fake_daemon):
    pipe, client = fake_daemon.connect()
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
        fake_daemon.start(script)
        assert not job.poll(-1)
        polled.set()
        assert np.array_equal(job.wait().data, ROWS)
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_an_event_loop_is_told_when_to_retry(fake_daemon):
    pipe, _ = fake_daemon.connect()
    assert pipe.interest().descriptor == -1
    job = pipe.submit("copy", ROWS)
    fake_daemon.start(lambda: fake_daemon.restart().serve())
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
def test_a_cancelled_job_waits_for_its_status_and_is_not_retried(fake_daemon, ending):
    pipe, client = fake_daemon.connect()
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
