"""When librowpipe runs a job again, against a scripted daemon."""

import signal

import numpy as np
import pytest

from support import wire
from support.expecting import failing
from support.fake_daemon import ROWS, stream_rows
from support.library import Code


@pytest.mark.parametrize("code", ["BUSY", "UNAVAILABLE"])
def test_a_retryable_job_goes_again_on_a_fresh_id(fake_daemon, code):
    pipe, client = fake_daemon.connect()

    def script():
        first = client.take("job")
        client.end(first, code)
        return first.id, client.serve().id

    ids = fake_daemon.start(script)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)
    assert len(set(ids.result())) == 2


def test_there_are_three_retries_and_none_for_other_failures(fake_daemon):
    pipe, client = fake_daemon.connect()
    fake_daemon.start(lambda: [client.end(client.take("job"), "BUSY", f"attempt {n}") for n in range(1, 5)])
    with failing(Code.BUSY, "attempt 4"):
        pipe.run("copy", ROWS)
    for code in Code.INVALID, Code.LIMIT, Code.PROTOCOL, Code.FAILED:
        fake_daemon.start(lambda code=code: client.end(client.take("job"), code.name))
        with failing(code):
            pipe.run("copy", ROWS)
    assert client.is_quiet()


def test_it_is_the_status_that_says_whether_to_retry(fake_daemon):
    pipe, client = fake_daemon.connect()
    fake_daemon.start(lambda: client.end(client.take("job"), "UNAVAILABLE", retry=False))
    with failing(Code.UNAVAILABLE):
        pipe.run("copy", ROWS)
    assert client.is_quiet()
    fake_daemon.start(lambda: (client.end(client.take("job"), "FAILED", retry=True), client.serve()))
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)


def test_a_job_survives_the_loss_of_its_connection_in_mid_frame(fake_daemon):
    pipe, client = fake_daemon.connect()

    def script():
        job = client.take("job")
        client.accept(job)
        half = wire.frame(wire.Reply(id=job.id, result=client.take("data").data), bytes(ROWS.nbytes))[:-10]
        client.socket.sendall(half)
        fake_daemon.restart().serve(chunk_rows=2)

    fake_daemon.start(script)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)


def test_a_dead_daemon_raises_no_sigpipe_and_the_connection_recovers(fake_daemon):
    pipe, client = fake_daemon.connect()
    client.socket.close()
    caught = []
    previous = signal.signal(signal.SIGPIPE, lambda *_: caught.append(True))
    try:
        fake_daemon.start(lambda: fake_daemon.restart().serve())
        assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)
    finally:
        signal.signal(signal.SIGPIPE, previous)
    assert not caught


def test_replies_sent_before_a_hang_up_still_count(fake_daemon):
    pipe, client = fake_daemon.connect()
    done = pipe.submit("copy", ROWS[:0])
    client.serve()
    client.send(0, status={"code": "CODE_PROTOCOL", "message": "farewell"})
    client.socket.close()
    with failing(Code.PROTOCOL, "farewell"):
        pipe.run("copy", ROWS)
    assert done.wait().device == "script"


def test_a_query_is_retried_too(fake_daemon):
    pipe, _ = fake_daemon.connect()

    def script():
        client = fake_daemon.restart()
        client.send(client.take("report").id, report={"pid": 7})

    fake_daemon.start(script)
    assert pipe.report().pid == 7


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_stream_is_retried_until_its_input_is_spent(fake_daemon, repeatable):
    pipe, client = fake_daemon.connect(chunk_bytes=1 << 20)

    def script():
        client.end(client.take("job"), "BUSY")
        job = client.take("job")
        client.accept(job, chunk_rows=3)
        client.echo()
        client.take("data")
        client.end(job, "UNAVAILABLE", "stopping")
        if repeatable:
            client.serve(chunk_rows=6)

    fake_daemon.start(script)
    if repeatable:
        out, calls = stream_rows(pipe, repeatable=True)
        assert np.array_equal(out, ROWS)
        assert calls == ["begin", *[("read", 0, 3), ("read", 3, 3)] * 2]
    else:
        with failing(Code.UNAVAILABLE, "stopping"):
            stream_rows(pipe)
        assert client.is_quiet()
