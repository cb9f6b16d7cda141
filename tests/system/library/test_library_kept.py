"""Operands that a connection keeps."""

import time

import numpy as np

from support.expecting import failing
from support.fake_daemon import ROWS
from support.library import Code, Connection, describe
from support.programs import TIMEOUT_S
from support.row_jobs import numbered


def vector(value):
    return np.full(4, value, "f4")


def keep(fake_daemon, pipe, name, value):
    taken = fake_daemon.start(fake_daemon.client.take_keep)
    pipe.keep(name, vector(value))
    assert taken.result() == (name, [value] * 4)


def test_it_is_copied_replaced_hidden_and_forgotten(cpu_pipe):
    original = vector(1)
    cpu_pipe.keep("b", original)
    original[:] = 9
    cpu_pipe.keep("m", numbered((4, 3), "F", "i2"))
    assert np.array_equal(cpu_pipe.run("add @b | matmul @m", ROWS).data, (ROWS + 1) @ numbered((4, 3), "F"))
    cpu_pipe.keep("b", vector(2))
    assert np.array_equal(cpu_pipe.run("add @b", ROWS, operands={"b": vector(3)}).data, ROWS + 3)
    assert np.array_equal(cpu_pipe.run("add @b", ROWS).data, ROWS + 2)
    cpu_pipe.forget("b")
    with failing(Code.INVALID, "no operand @b"):
        cpu_pipe.run("add @b", ROWS)
    with failing(Code.INVALID, 'no operand "b" is kept'):
        cpu_pipe.forget("b")


def test_a_refusal_changes_nothing_and_forgetting_gives_the_memory_back(start_daemon):
    with Connection(start_daemon(limits_operands="1KiB", limits_kept=1).address) as pipe:
        pipe.keep("b", vector(1))
        assert pipe.report().operand_bytes == 16
        with failing(Code.LIMIT, r"cannot keep @b: .*limits\.operands"):
            pipe.keep("b", np.zeros(1 << 20, "f4"))
        with failing(Code.LIMIT, r"limits\.kept"):
            pipe.keep("c", vector(2))
        with failing(Code.INVALID, "data is NULL"):
            pipe.keep("b", describe((4,), "f4"))
        assert np.array_equal(pipe.run("add @b", ROWS).data, ROWS + 1)

        pipe.forget("b")
        deadline = time.monotonic() + TIMEOUT_S
        while pipe.report().operand_bytes:
            assert time.monotonic() < deadline


def test_jobs_that_are_held_back_see_what_was_kept_when_they_were_submitted(start_daemon):
    with Connection(start_daemon(limits_jobs=1).address) as pipe:
        jobs = []
        for value in range(4):
            pipe.keep("b", vector(value))
            jobs += [(value, pipe.submit("add @b", ROWS, chunk_rows=1)) for _ in range(3)]
        pipe.forget("b")
        for value, job in jobs:
            assert np.array_equal(job.wait().data, ROWS + value)


def test_it_outlives_a_killed_daemon(start_daemon, runtime_dir):
    address = f"unix:{runtime_dir}/kept.sock"
    first = start_daemon("--listen", address)
    with Connection(address) as pipe:
        pipe.keep("b", vector(1))
        pipe.keep("c", vector(2))
        first.kill()
        start_daemon("--listen", address)
        assert np.array_equal(pipe.run("add @b | mul @c", ROWS).data, (ROWS + 1) * 2)


def test_small_jobs_send_it_once_and_their_frame_ahead(fake_daemon):
    pipe, client = fake_daemon.connect(chunk_bytes=1 << 20)
    keep(fake_daemon, pipe, "b", 1)
    for _ in range(2):
        pipe.submit("copy", ROWS)
        assert not client.take("job").job.operands
        assert client.take("data").data.count == len(ROWS)
    assert client.is_quiet()


def test_a_retry_sees_what_its_first_attempt_saw(fake_daemon):
    pipe, client = fake_daemon.connect()
    keep(fake_daemon, pipe, "b", 1)
    old = pipe.submit("copy", ROWS)
    attempt = client.take("job")
    keep(fake_daemon, pipe, "b", 2)
    keep(fake_daemon, pipe, "c", 3)

    def retry():
        client.end(attempt, "BUSY")
        forget = client.take("forget")
        client.end(forget)
        changes = forget.forget.name, client.take_keep()
        client.serve()
        return changes

    changes = fake_daemon.start(retry)
    old.wait()
    assert changes.result() == ("c", ("b", [1] * 4))

    changes = fake_daemon.start(lambda: (client.take_keep(), client.take_keep(), client.serve()))
    pipe.run("copy", ROWS)
    assert changes.result()[:2] == (("b", [2] * 4), ("c", [3] * 4))


def test_keeping_is_retried(fake_daemon):
    pipe, client = fake_daemon.connect()
    taken = fake_daemon.start(
        lambda: (client.take_keep("BUSY"), client.take("keep"), fake_daemon.restart().take_keep())
    )
    pipe.keep("b", vector(1))
    assert taken.result()[2] == ("b", [1] * 4)


def test_one_that_the_next_daemon_refuses_fails_jobs_until_it_is_forgotten(fake_daemon):
    pipe, _ = fake_daemon.connect()
    keep(fake_daemon, pipe, "b", 1)
    fake_daemon.start(lambda: (fake_daemon.restart().take_keep("LIMIT"), fake_daemon.client.take_keep("LIMIT")))
    for _ in range(2):
        with failing(Code.LIMIT, "cannot keep @b: no room to keep it"):
            pipe.run("copy", ROWS)
    pipe.forget("b")
    fake_daemon.start(fake_daemon.client.serve)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)


def test_forgetting_needs_no_daemon(fake_daemon):
    pipe, client = fake_daemon.connect()
    keep(fake_daemon, pipe, "b", 1)
    client.socket.close()
    pipe.forget("b")
    fake_daemon.start(lambda: fake_daemon.restart().serve())
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)
