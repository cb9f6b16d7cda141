"""What becomes of shared buffers when a scripted daemon goes away."""

import os

import numpy as np
import pytest

from support.expecting import failing
from support.fake_daemon import ROWS
from support.library import Code


def test_a_buffer_stays_where_it_is_when_the_daemon_has_closed_the_connection(fake_daemon):
    """Any other mapping of it, such as a child's, still shares it, and no thread's write can miss a move."""
    pipe, client = fake_daemon.connect()
    buffer, other_view = fake_daemon.share(pipe, (2, *ROWS.shape))
    buffer[0] = ROWS

    def script():
        client.take("job")
        again = fake_daemon.restart()
        view = again.take_region().reshape(buffer.shape)
        job = again.take("job")
        assert (job.job.input_place.offset, job.job.result_place.offset) == (0, ROWS.nbytes)
        view[1] = view[0]
        again.accept(job)
        again.end(job)

    fake_daemon.start(script)
    pipe.run("copy", buffer[0], out=buffer[1])
    assert np.array_equal(buffer, [ROWS, ROWS])
    other_view[:] = -1
    assert (buffer == -1).all()


def test_a_job_that_is_told_of_the_connections_end_waits_for_it(fake_daemon):
    """A daemon with a broken device says farewell, and then takes a moment to restart."""
    pipe, client = fake_daemon.connect()
    buffer, other_view = fake_daemon.share(pipe, (2, *ROWS.shape))
    job = pipe.submit("copy", buffer[0], out=buffer[1])
    client.take("job")
    client.send(0, status={"code": "CODE_FAILED", "message": "farewell"})
    assert not job.poll(20)
    client.socket.close()
    with failing(Code.FAILED, "FAILED: farewell"):
        job.wait()
    other_view[:] = -1
    assert (buffer == -1).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("obstacle", ["more than the result", "forked process"])
def test_a_buffer_that_others_may_write_to_is_never_moved(fake_daemon, obstacle):
    pipe, client = fake_daemon.connect()
    buffer, other_view = fake_daemon.share(pipe, (1 + (obstacle == "more than the result"), *ROWS.shape))
    if obstacle == "forked process":
        os.waitpid(os.fork() or os._exit(0), 0)
    job = pipe.submit("copy", ROWS, out=buffer[0])
    client.socket.sendall(b"nonsense")
    with failing(Code.UNAVAILABLE, f"may still write to the result's buffer: .*{obstacle}"):
        job.wait()
    other_view[:] = -1
    assert (buffer == -1).all()
    with failing(Code.FAILED, "a lost daemon may still write to; allocate another"):
        pipe.run("copy", ROWS, out=buffer[0])


def test_a_daemon_that_was_dropped_cannot_write_to_the_results_own_buffer(fake_daemon):
    pipe, client = fake_daemon.connect()
    out, old_view = fake_daemon.share(pipe, ROWS.shape)
    job = pipe.submit("copy", ROWS, out=out)
    client.socket.sendall(b"nonsense")
    with failing(Code.PROTOCOL):
        job.wait()
    old_view[:] = -1
    assert not out.any()


def test_a_buffer_that_the_next_daemon_refuses_fails_one_job(fake_daemon):
    pipe, _ = fake_daemon.connect()
    rows, _ = fake_daemon.share(pipe, ROWS.shape)
    fake_daemon.start(lambda: fake_daemon.restart().take_region("LIMIT"))
    with failing(Code.LIMIT, "no more regions"):
        pipe.run("copy", rows)

    def script():
        fake_daemon.client.take_region()
        fake_daemon.client.end(fake_daemon.client.take("job"), "INVALID", "it arrived")

    fake_daemon.start(script)
    with failing(Code.INVALID, "it arrived"):
        pipe.run("copy", rows)


def test_a_buffer_may_be_freed_while_it_is_being_shared_again(fake_daemon):
    pipe, _ = fake_daemon.connect()
    rows, _ = fake_daemon.share(pipe, ROWS.shape)
    restarted = fake_daemon.start(fake_daemon.restart)
    job = pipe.submit("copy", rows)
    while not restarted.done() or fake_daemon.client.is_quiet():
        job.poll(10)
    job.cancel()
    with failing(Code.CANCELLED):
        job.wait()
    pipe.free(rows)

    def script():
        client = fake_daemon.client
        client.take_region()
        job = client.take("job")
        client.end(client.take("unshare"))
        client.serve(job)

    fake_daemon.start(script)
    assert np.array_equal(pipe.run("copy", ROWS).data, ROWS)
