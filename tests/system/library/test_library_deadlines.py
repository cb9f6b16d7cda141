"""A job's deadline covers all its waiting, wherever that is."""

import time

import numpy as np
import pytest

from support.expecting import failing
from support.fake_daemon import ROWS
from support.faults import frozen
from support.library import Code, Connection
from support.row_jobs import numbered


def test_a_retry_passes_on_what_remains(fake_daemon):
    pipe, client = fake_daemon.connect()

    def script():
        first = client.take("job")
        client.end(first, "BUSY")
        return [request.job.deadline_ms for request in (first, client.serve(), client.serve())]

    told = fake_daemon.start(script)
    assert np.array_equal(pipe.run("copy", ROWS, deadline_ms=600_000).data, ROWS)
    pipe.run("copy", ROWS)
    first, second, without = told.result()
    assert 500_000 < second <= first - 49 and first <= 600_000 and without == 0


def test_it_ends_a_job_between_retries_and_names_the_last_failure(fake_daemon):
    pipe, client = fake_daemon.connect()
    job = pipe.submit("copy", ROWS, deadline_ms=300)
    client.end(client.take("job"), "BUSY", "no room")
    time.sleep(0.3)
    with failing(Code.EXPIRED, "deadline passed; no room"):
        job.wait()
    assert client.is_quiet()


def test_it_ends_a_job_that_is_held_back_and_no_other(fake_daemon):
    pipe, client = fake_daemon.connect(max_jobs=1)
    first, held = pipe.submit("copy", ROWS), pipe.submit("copy", ROWS, deadline_ms=20)
    assert 0 <= pipe.interest().timeout_ms <= 20
    with failing(Code.EXPIRED):
        held.wait()
    fake_daemon.start(client.serve)
    assert np.array_equal(first.wait().data, ROWS) and client.is_quiet()


def test_it_ends_a_job_that_waits_for_a_new_connection(fake_daemon):
    pipe, client = fake_daemon.connect()
    client.socket.close()
    with failing(Code.EXPIRED):
        pipe.run("copy", ROWS, deadline_ms=100)


def test_a_result_that_came_in_time_outlasts_the_deadline(fake_daemon):
    pipe, client = fake_daemon.connect()
    job = pipe.submit("copy", ROWS[:0], deadline_ms=200)
    client.serve()
    time.sleep(0.2)
    assert job.wait().device == "script"


def test_a_daemon_that_sits_on_an_expired_job_loses_its_reach(fake_daemon):
    pipe, _ = fake_daemon.connect()
    out, theirs = fake_daemon.share(pipe, ROWS.shape)
    with failing(Code.EXPIRED, "did not end"):
        pipe.run("copy", ROWS, out=out, deadline_ms=200)
    theirs[:] = 1
    assert not out.any()


@pytest.mark.engine
def test_the_daemon_ends_a_job_that_it_has(start_daemon):
    with Connection(start_daemon().address) as pipe:
        rows = pipe.shared_copy(numbered((200_000, 8)))
        with failing(Code.EXPIRED, "deadline passed$"):
            pipe.run("dc", rows, chunk_rows=1, deadline_ms=20)
        assert np.array_equal(pipe.run("mul 2", ROWS, deadline_ms=100_000).data, 2 * ROWS)
        assert pipe.retries() == 0


@pytest.mark.engine
def test_a_connection_recovers_from_a_frozen_daemon(start_daemon):
    daemon = start_daemon()
    with Connection(daemon.address) as pipe:
        with frozen(daemon):
            patient = pipe.submit("mul 2", ROWS)
            with failing(Code.EXPIRED):
                pipe.run("mul 2", ROWS, deadline_ms=50)
        assert np.array_equal(patient.wait().data, 2 * ROWS)
