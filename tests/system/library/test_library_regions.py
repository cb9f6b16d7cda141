"""What becomes of shared buffers when a scripted daemon goes away."""

import numpy as np

from support.library import Code
from support.stage import ROWS, failing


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
